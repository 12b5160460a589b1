"""Rows that are kept on disk, because they would not fit in memory or are slow to read again."""
