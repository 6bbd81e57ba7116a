"""Fits the constants of the model in `mesowatt_core.power` to measurements."""
