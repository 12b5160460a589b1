"""From a type annotation to its form. A new key, layer, optimizer or schedule needs no change here."""

from dataclasses import is_dataclass
from functools import cache, reduce
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from nettrain.config.blend import AnyValue, Unread
from nettrain.config.containers import FixedList, ListOf, MapOf
from nettrain.config.entries import Entries
from nettrain.config.form import Bounded, Form, OneOf
from nettrain.config.kinds import Kinds
from nettrain.config.records import Record
from nettrain.config.scalars import (
    Boolean,
    Choice,
    FilePath,
    NameOrFolder,
    Number,
    ScoreName,
    Text,
    WholeNumber,
)
from nettrain.engine.training.schedules import SCHEDULES, Schedule
from nettrain.layers import LAYERS
from nettrain.layers.heads.scores import score_kinds
from nettrain.network import Entry
from nettrain.network.pretrained import ARCHITECTURES, Architecture, Repository
from nettrain.optimizers import OPTIMIZERS, Optimizer

Metric = Annotated[str, "a score of any head that models can be ranked by"]
SCALARS = {bool: Boolean(), int: WholeNumber(), float: Number(), str: Text(), Path: FilePath()}


@cache
def form_of(hint: Any) -> Form:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in SCALARS:
        return SCALARS[hint]
    if hint is Unread:
        return AnyValue()
    if hint is Entry:
        return Entries("layer", LAYERS, form_of)
    if hint == Optimizer:
        return Kinds("optimizer", OPTIMIZERS, form_of)
    if hint is Schedule:
        return Kinds("schedule", SCHEDULES, form_of)
    if hint is Architecture:
        return Kinds("architecture", ARCHITECTURES, form_of)
    if hint is Repository:
        return NameOrFolder()
    if hint == Metric:
        return ScoreName(lambda: [name for name, kind in score_kinds().items() if kind.best])
    if origin is Annotated:
        return reduce(Bounded, arguments[1:], form_of(arguments[0]))
    if origin is Literal:
        return Choice(lambda: arguments)
    if origin in (Union, UnionType):
        return OneOf([form_of(each) for each in arguments if each is not NoneType], NoneType in arguments)
    if origin is tuple:
        return ListOf(form_of(arguments[0])) if ... in arguments else FixedList(list(map(form_of, arguments)))
    if origin is dict:
        return MapOf(*map(form_of, arguments))
    if isinstance(hint, type) and is_dataclass(hint):
        return Record(hint, form_of)
    raise TypeError(f"a config has no spelling for {hint}")
