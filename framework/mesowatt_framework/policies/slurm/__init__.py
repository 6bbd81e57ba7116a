"""Slurm's scheduler, configured by a site's own files. `policy.py` says how the parts fit."""
