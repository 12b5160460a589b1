"""Training a config into a run folder, and resuming it."""
