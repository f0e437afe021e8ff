"""Zero-shot image recognition in JAX."""
