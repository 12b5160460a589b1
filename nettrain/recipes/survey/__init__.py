"""Looks at the data before a recipe is chosen: how to read it, what its label is, and what ties its rows."""
