"""Files before they are rows: unpacking them, and telling their format."""
