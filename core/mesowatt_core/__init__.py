"""The vocabulary that master, agents and frameworks share. Nothing here does I/O."""
