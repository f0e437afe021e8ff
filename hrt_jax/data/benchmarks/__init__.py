"""Readers of the public benchmarks' files."""
