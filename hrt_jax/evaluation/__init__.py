"""Calibrated prediction and its metrics."""
