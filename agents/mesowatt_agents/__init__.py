"""Agents: they advertise resources, run tasks and account for power."""
