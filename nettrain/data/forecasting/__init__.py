"""From a table of times and values to the windows that a forecaster learns from.

clock.py tells the step, lines.py reads a file, panel.py lays its series out step by step, windows.py cuts
them into examples, and loading.py makes the splits.
"""
