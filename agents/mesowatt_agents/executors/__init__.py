"""Running tasks as real commands. Emulated tasks need no executor: the state machine times them."""
