"""Public: what a user's own layers, heads and inputs are written with, and how their file is loaded.

Only `load`, `nettrain --plugin` or the user's own import runs such code. A config or a model never does.
"""

import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from nettrain.config.entries import EntryOptions
from nettrain.config.forms import form_of
from nettrain.config.records import Record
from nettrain.data.inputs.base import Input
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.kinds import INPUTS
from nettrain.errors import InputError
from nettrain.examples import Examples
from nettrain.layers import base
from nettrain.layers.base import (
    LAYERS,
    Context,
    Fraction,
    Layer,
    NonNegative,
    Number,
    Positive,
    ShapeError,
    Size,
    Weight,
)
from nettrain.layers.heads.base import BatchResult, Head, Supervised, Targets, loss_weights
from nettrain.layers.heads.evaluation import Evaluation, HeldOut
from nettrain.layers.heads.options import HeadOptions
from nettrain.layers.heads.regression import Regression
from nettrain.layers.heads.scores import ScoreKind
from nettrain.layers.heads.softmax import Softmax
from nettrain.plan import Plan, Tensor, erf, with_gradient
from nettrain.spec import InputSpec, TargetSpec

__all__ = [
    "BatchResult",
    "Cells",
    "Context",
    "Evaluation",
    "Examples",
    "Fraction",
    "HeldOut",
    "Input",
    "InputSpec",
    "Layer",
    "NonNegative",
    "Number",
    "Plan",
    "Positive",
    "Regression",
    "ScoreKind",
    "ShapeError",
    "Size",
    "Softmax",
    "Supervised",
    "TargetSpec",
    "Targets",
    "Tensor",
    "Weight",
    "erf",
    "load",
    "loss_weights",
    "register",
    "with_gradient",
]

Class = TypeVar("Class", bound=type)

MODULE_PREFIX = "nettrain_plugin_"  # so that a plugin called random.py does not replace Python's own


def register(kind: str, main: str | None = None) -> Callable[[Class], Class]:
    """Makes a frozen dataclass an entry of the config, where `KIND: VALUE` sets its option `main`.

    An `Input` becomes a kind for `data.inputs`.
    """
    if not (isinstance(kind, str) and kind.isidentifier()):
        raise InputError('register takes a name of letters, digits and _, as in @register("my_layer").')

    def add(own: Any) -> Any:
        if not issubclass(own, Layer | Input) or "__dataclass_fields__" not in vars(own):
            raise InputError(
                f"{own.__name__} must derive from Layer, a head or Input, with @dataclass(frozen=True) "
                "below @register."
            )
        module = own.__module__.removeprefix(MODULE_PREFIX)
        if issubclass(own, Input):
            _check_kind(kind, INPUTS, module)
            own.kind, own.plugin, INPUTS[kind] = kind, module, own
            return own
        _check_kind(kind, LAYERS, module)
        _check_names(own, kind, main)
        own.plugin = module
        return base.register(kind, main)(own)

    return add


def _check_kind(kind: str, known: Mapping[str, Any], module: str) -> None:
    """A module may define its own kind again, as a notebook's cell does each time that it runs."""
    if kind in Record(EntryOptions, form_of).keys or (kind in known and known[kind].plugin != module):
        owner = known[kind].plugin if kind in known else None
        raise InputError(f"the name {kind!r} is taken by {owner or 'nettrain'}. Choose another.")


def _check_names(layer: type[Layer], kind: str, main: str | None) -> None:
    shared = Record(EntryOptions, form_of).keys
    layer.main = None  # An inherited one may not be an option here.
    options = Record(layer, form_of).keys  # It refuses a type that a config cannot spell.
    if main not in (None, *options):
        raise InputError(f"main is {main!r}, but {layer.__name__} has no such field.")
    if issubclass(layer, Head):
        shared |= Record(HeadOptions, form_of).keys
    if taken := sorted(options.keys() & shared.keys()):
        raise InputError(f"{layer.__name__} has a field {taken[0]!r}, which every entry takes. Rename it.")
    others = {
        score.name: score
        for name, other in LAYERS.items()
        for score in getattr(other, "scores", ())
        if name != kind
    }
    for score in getattr(layer, "scores", ()):
        if others.get(score.name, score) != score:
            raise InputError(f"another head has a different score named {score.name!r}. Rename this one.")


def load(path: str | os.PathLike[str]) -> None:
    """Runs a Python file for the classes that it registers. Raises InputError at a fault in it."""
    path = Path(path)
    module = ModuleType(MODULE_PREFIX + path.stem.replace(".", "_"))
    module.__file__ = file = str(path.absolute())
    # Dataclasses look their module up by name, and so does another rank when it is sent a layer.
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f"{path}:{lines[-1]}" if lines else path
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{place}: the plugin cannot be loaded: {cause}") from error
