"""The first layer for a table, and the cuts that it fits to the training rows."""

from nettrain.layers.columns.layer import Columns

__all__ = ["Columns"]
