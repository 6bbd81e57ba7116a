"""The built-in policies. The registry imports every module here."""
