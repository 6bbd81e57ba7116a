"""The built-in placements. The registry imports every module here."""
