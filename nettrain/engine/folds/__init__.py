"""Choosing among the settings that folds train: each one's best epoch, and a blend of the best."""
