"""Measured power. Modelled power needs no meter: the state machine computes it."""
