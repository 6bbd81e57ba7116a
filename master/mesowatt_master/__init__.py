"""The master: it offers agents to frameworks, validates launches and writes the trace."""
