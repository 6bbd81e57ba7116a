"""A run or a study again, from its folder alone. The folder may be a stranger's, so nothing in it is trusted."""
