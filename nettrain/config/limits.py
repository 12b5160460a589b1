"""Refuses a config that is too large or too deep, from the parser's events and before anything is built."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import yaml

from nettrain.config.tree import MAX_DEPTH, too_deep
from nettrain.errors import ConfigError
from nettrain.network.entries import MOST_LAYERS

MAX_VALUES = 100_000


@dataclass
class _Open:
    """A list or mapping whose end has not come yet."""

    line: int
    anchor: str | None
    values_before: int
    is_mapping: bool
    lists_layers: bool
    children: int = 0


def check_size(events: Iterable[yaml.Event], place: Callable[[int], str]) -> None:
    """An alias counts as all that it stands for. A key that is plain text does not count."""
    written = values = 0  # without and with what aliases stand for
    opened, sizes = list[_Open](), dict[str | None, int]()
    key: str | None = None  # the latest
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            ended = opened.pop()
            sizes[ended.anchor] = size = values - ended.values_before
            if ended.lists_layers and ended.children > MOST_LAYERS:
                raise ConfigError(
                    f"{place(ended.line)}: this lists {ended.children:,} layers; "
                    f"the limit is {MOST_LAYERS:,}."
                )
            if size > MAX_VALUES:
                raise _too_many(place(ended.line), f"{size:,} values with its aliases written out")
        if not isinstance(event, yaml.NodeEvent):
            continue
        is_key = bool(opened) and opened[-1].is_mapping and opened[-1].children % 2 == 0
        if opened:
            opened[-1].children += 1
        line = event.start_mark.line if event.start_mark else 0
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping, of_layers = isinstance(event, yaml.MappingStartEvent), key in ("network", "layers")
            opened.append(_Open(line, event.anchor, values, is_mapping, of_layers and not is_mapping))
        elif is_key:
            key = getattr(event, "value", None)
            continue
        written += 1
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) and event.anchor else 1
        if len(opened) > MAX_DEPTH:
            raise too_deep(place(line))
        if written > MAX_VALUES:
            raise _too_many(place(line), f"{written:,} values or more")


def _too_many(place: str, found: str) -> ConfigError:
    return ConfigError(f"{place}: this holds {found}; the limit is {MAX_VALUES:,}.")
