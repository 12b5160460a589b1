"""Prints fused work as CUDA source."""
