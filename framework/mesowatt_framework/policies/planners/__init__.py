"""Planners for moldable tasks on the cores and GPUs of one agent. docs/moldable.md describes them."""
