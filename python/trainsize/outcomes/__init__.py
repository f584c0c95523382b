"""The arithmetic of each type of outcome. Each is an `Outcome`, listed in `registry`."""
