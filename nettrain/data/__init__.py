"""Everything between a user's files and `Examples`."""
