"""What a table's columns are for, and what their cells mean."""
