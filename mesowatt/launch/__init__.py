"""Live runs: each component as a process, and `run`, which starts and minds them all."""
