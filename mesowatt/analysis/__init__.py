"""Every result, computed from the trace alone. `run.Run` is the way in."""
