"""From a user's table of classes to class vectors."""
