"""From tables and text to class vectors and attribute vectors."""
