"""Files before they are rows: unpacking them, telling their format, and listing images and sounds."""
