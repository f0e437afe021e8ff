"""Run and sweep folders, and their checkpoints."""
