"""Sequences. Each format is read as a table with a row for each step, which is encoded as any table is.

Only then are the steps packed into a row for each sequence. Text is cut into tokens at that point.
"""
