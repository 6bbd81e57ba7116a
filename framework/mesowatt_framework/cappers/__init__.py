"""The built-in cappers. The registry imports every module here."""
