"""CSV, TSV and space-aligned text."""
