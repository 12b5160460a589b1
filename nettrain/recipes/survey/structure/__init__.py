"""Measures what ties a table's rows together: subjects, codes and time; and whether its text helps.

Nothing here goes by a column's name, or by the order of the rows.
"""
