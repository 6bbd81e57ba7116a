"""Studies: many runs, made in parallel and only once, and how they compare."""
