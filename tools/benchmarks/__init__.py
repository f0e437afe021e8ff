"""The rows of benchmark.py, and its PyTorch peers."""
