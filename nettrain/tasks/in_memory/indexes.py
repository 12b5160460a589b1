"""Which levels of a DataFrame's index are columns. Any other data passes through as it is."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import yaml

from nettrain.data.readers.rows import fold
from nettrain.notes import note


def with_wanted_levels(data: Any, columns: Collection[str]) -> Any:
    """Makes columns of the index levels that are among a model's `columns`."""
    return _with_levels(data, [name for name in _levels(data) if fold(name) in map(fold, columns)])


def with_every_level(data: Any) -> Any:
    """Makes a column of every index level. That is for held-out rows, whose spare columns are passed over."""
    return _with_levels(data, list(_levels(data)))


def with_training_levels(data: Any, settings: Any, overrides: Sequence[str], ids: bool = False) -> Any:
    """Makes columns of the index levels that have a name, or that the settings or overrides call for.

    A level that only numbers or names the rows would be learnt by heart. It is left out unless it is called
    for, or `ids` are wanted.
    """
    if not (levels := _levels(data)):
        return data
    keys = list(_leaves([settings, *map(_value_of, overrides)]))
    called, kept = {fold(key) for key in keys if isinstance(key, str)}, []
    for name, level in levels.items():
        is_id = level.dtype.kind in "iuOU" and level.is_unique
        if fold(name) in called or (level.name is not None and (ids or not is_id)):
            kept.append(name)
        elif level.name is not None:
            note(f"The index {name!r} only names the rows, and is left out. reset_index() makes it a column.")
    # A column that a setting counts from the end must keep its place there.
    return _with_levels(data, kept, -min([0, *(key for key in keys if isinstance(key, int))]))


def _levels(data: Any) -> dict[str, Any]:
    """Returns the index levels that are not columns too.

    A MultiIndex's nameless ones are called as `reset_index` calls them.
    """
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(data, pandas.DataFrame)) or data.index.names == [None]:
        return {}
    names = (f"level_{at}" if name is None else str(name) for at, name in enumerate(data.index.names))
    columns = set(map(str, data.columns))
    return {name: data.index.get_level_values(at) for at, name in enumerate(names) if name not in columns}


def _with_levels(data: Any, names: Sequence[str], columns_after: int = 0) -> Any:
    if not names:
        return data
    frame, levels = data.copy(deep=False), _levels(data)
    frame.columns = list(map(str, frame.columns))
    for name in names:
        frame.insert(max(frame.shape[1] - columns_after, 0), name, levels[name])
    return frame.reset_index(drop=True)


def _value_of(override: str) -> Any:
    with suppress(yaml.YAMLError, ValueError):  # Loading the config reports it.
        return yaml.safe_load(override.partition("=")[2]) if override.startswith("data") else None
    return None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(each)
    else:
        yield value
