"""Image files: those of a folder, or those that a table lists."""
