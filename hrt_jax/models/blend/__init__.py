"""The blend: one classifier from names, descriptions, attributes and photos."""
