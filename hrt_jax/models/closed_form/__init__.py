"""A Gaussian process from class vectors to mean image features."""
