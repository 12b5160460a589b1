"""Train a neural network from ten lines of YAML, on a GPU or a CPU.

What `__all__` lists is public, and so are `nettrain.plugins` and `nettrain.sklearn`. The other modules are
internal, and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING

from nettrain import extras
from nettrain.errors import ConfigError, DataError, InputError, ModelError, NettrainError, RunError

if TYPE_CHECKING:
    from nettrain.api import Model, compare, init, load, train

__all__ = [
    "ConfigError",
    "DataError",
    "InputError",
    "Model",
    "ModelError",
    "NettrainError",
    "RunError",
    "compare",
    "init",
    "load",
    "train",
]

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        """Imports NumPy and the rest only on first use, so that `nettrain --help` is quick."""
        if name in ("plugins", "sklearn"):
            return importlib.import_module(f"nettrain.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'nettrain' has no attribute {name!r}")
        extras.refuse_windows()
        return getattr(importlib.import_module("nettrain.api"), name)

    def __dir__():
        return __all__
