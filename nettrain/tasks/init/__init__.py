"""`nettrain init`: a first config for a data file."""
