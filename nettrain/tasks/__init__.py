"""What the commands and the Python entry point call. Tasks return values and raise typed errors."""
