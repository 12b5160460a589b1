"""First on the PYTHONPATH of the commands that tests start, which then run as in an install without extras.

pyarrow imports pandas wherever it finds it, and that is a third of a short command's time.
"""

raise ImportError("pandas is hidden")
