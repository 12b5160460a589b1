"""The operations on sequences, in NumPy. Importing a module registers its own."""

from nettrain.backends.cpu.sequences import attention, scans, spans

__all__ = ["attention", "scans", "spans"]
