"""Fits the blend: trials on the seen classes, the channels' weights, and findings."""
