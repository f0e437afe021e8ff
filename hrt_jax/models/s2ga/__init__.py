"""Stacked Semantics-Guided Attention."""
