"""The virtual driver: the three state machines, joined by a heap."""
