"""The CPU's compiled path: a plan as C for the system's compiler, run on every core."""

from nettrain.backends.compiled import images, sequences  # noqa: F401  (register their operations)
from nettrain.backends.compiled.backend import CompiledBackend

__all__ = ["CompiledBackend"]
