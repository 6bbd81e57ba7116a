"""Why jobs waited, and what slowed them, from a stored trace."""
