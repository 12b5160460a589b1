"""From a table of times and values to the windows that a forecaster learns from.

clock.py tells the step, lines.py reads a file, panel.py lays its series out step by step, and
windows.py cuts them into examples.
"""
