"""Decides what is done together: groups, our own products, and chains of both."""
