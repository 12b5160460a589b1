"""Changing the weights: the step, its schedule and its rows, on one rank or several."""
