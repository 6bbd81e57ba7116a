"""The pool as numpy arrays, for placements that score every agent. Import it only when one is used."""
