"""Matrices that are not held as plain arrays. Indexing one with row numbers gives those rows as an array."""

from nettrain.rows.ragged import RaggedRows
from nettrain.rows.sparse import SparseRows
from nettrain.rows.stored import StoredRows
from nettrain.rows.windows import WindowRows

__all__ = ["RaggedRows", "SparseRows", "StoredRows", "WindowRows"]
