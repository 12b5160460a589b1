"""The operations on sequences, in NumPy. Importing a module registers its own."""

from nettrain.backends.cpu.sequences import attention, ctc, scans, spans

__all__ = ["attention", "ctc", "scans", "spans"]
