"""The command line. To start quickly, each command imports what it needs only when it is called."""
