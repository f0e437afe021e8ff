"""Feature extraction, and the store of NumPy shards."""
