"""The NumPy back end. In float64 it is the definition of correct."""

from nettrain.backends.cpu import images, sequences  # noqa: F401  (register their operations)
from nettrain.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
