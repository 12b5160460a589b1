"""Finding and reading saved models, and matching their weights to a network."""
