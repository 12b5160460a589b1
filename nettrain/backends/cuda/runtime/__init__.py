"""Runs tasks on the card: its libraries, feeding, graphs and the persistent kernel."""
