"""A new run from a finished one, and further classes or photos."""
