"""The preprocessing record: how it is fitted on the training rows, and applied to any others."""
