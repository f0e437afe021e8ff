"""Files, downloads and terminal output."""
