"""The last entry of a network: what it predicts, and the loss it learns from."""
