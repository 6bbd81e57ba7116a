"""Searches a study's options for the best trade-off, and judges it on replicates that were held out."""
