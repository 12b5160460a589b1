"""Readers of sequences. Each gives a table with a row for each step, one sequence after another."""
