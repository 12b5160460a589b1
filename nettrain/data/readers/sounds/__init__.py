"""Sound files, each read as a sequence of log-mel steps."""
