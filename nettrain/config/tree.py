"""A config as it was written: text that has no type yet, and the place where each piece stands.

Nodes never change, so an alias can share its anchor's node and an override cannot reach through it.
"""

import os
from collections import abc
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TypeAlias

from nettrain.errors import ConfigError

MAX_DEPTH = 32


@dataclass(frozen=True)
class Scalar:
    place: str
    text: str
    quoted: bool = False
    folder: Path = Path()  # what a relative path starts from


@dataclass(frozen=True)
class Sequence:
    place: str
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Mapping:
    place: str
    values: dict[str, "Node"]
    key_places: dict[str, str]

    def with_value(self, key: str, value: "Node") -> "Mapping":
        return Mapping(self.place, self.values | {key: value}, self.key_places | {key: value.place})

    def without(self, *keys: str) -> "Mapping":
        return Mapping(self.place, {k: v for k, v in self.values.items() if k not in keys}, self.key_places)


Node: TypeAlias = Scalar | Sequence | Mapping


def is_blank(node: Node) -> bool:
    return isinstance(node, Scalar) and not node.quoted and not node.text


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and not node.quoted and node.text in ("null", "Null", "NULL", "~")


def shown(node: Node) -> str:
    """What was found, for a message."""
    if isinstance(node, Scalar):
        return (
            "nothing" if is_blank(node) else repr(node.text if len(node.text) < 70 else node.text[:60] + "…")
        )
    if isinstance(node, Sequence):
        return f"a list of {len(node.items)}"
    return f"a mapping with the key {next(iter(node.values))!r}" if node.values else "an empty mapping"


def locate(node: Node, dotted_key: str) -> str:
    """The place of a key, or of as much of it as was written."""
    place = node.place
    for key in dotted_key.split("."):
        if not isinstance(node, Mapping) or key not in node.values:
            break
        place, node = node.key_places[key], node.values[key]
    return place


def too_deep(place: str) -> ConfigError:
    return ConfigError(
        f"{place}: this is nested {MAX_DEPTH + 1} or more levels deep; the limit is {MAX_DEPTH}."
    )


def tree_of(data: object, place: str, depth: int = 1) -> Node:
    """The tree of a config that is held as Python or JSON data."""
    if depth > MAX_DEPTH:
        raise too_deep(place)
    match data:
        case abc.Mapping():
            values = {str(key): tree_of(value, place, depth + 1) for key, value in data.items()}
            return Mapping(place, values, dict.fromkeys(values, place))
        case list() | tuple():
            return Sequence(place, tuple(tree_of(item, place, depth + 1) for item in data))
        case str() | os.PathLike():
            return Scalar(place, os.fspath(data), quoted=True)
        case None:
            return Scalar(place, "null")
        case bool():
            return Scalar(place, str(data).lower())
        case Integral() | Real():
            return Scalar(place, str(data))
    raise ConfigError(
        f"{place}: a config holds text, numbers, lists and mappings, not {type(data).__name__}."
    )
