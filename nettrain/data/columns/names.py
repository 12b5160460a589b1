"""Finds the columns that a name or a position in the settings means."""

import re
from functools import cached_property

from nettrain.data.keys import ColumnKey
from nettrain.data.readers.rows import Reader, fold
from nettrain.errors import DataError, suggestion

OF_HEAD = "label of a head"  # in place of a key under `data`
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")  # what pandas calls a saved index


def width_of(reader: Reader) -> int:
    return len(reader.names) - reader.padding


def titled(reader: Reader) -> list[tuple[str, int]]:
    return [(reader.title(at), at) for at in range(len(reader.names))]


class Names:
    """Looks columns up by name: as it is spelt, or else in another letter case."""

    def __init__(self, columns: list[tuple[str, int]], file: str) -> None:
        self.file, self._columns = file, columns
        self.exact: dict[str, list[int]] = {}
        for name, at in columns:
            self.exact.setdefault(name, []).append(at)

    @cached_property
    def folded(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for name, at in self._columns:
            found.setdefault(fold(name), []).append(at)
        return found

    def every(self, name: str) -> list[int]:
        return self.exact.get(name) or self.folded.get(fold(name), [])

    def one(self, name: str) -> int | None:
        found = self.every(name)
        if len(found) > 1:
            raise DataError(
                f"{self.file}: columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. "
                "Rename one, or leave both out with `data.ignore`."
            )
        return found[0] if found else None


def resolve(reader: Reader, names: Names, setting: str, key: ColumnKey) -> list[int]:
    """The columns that a name or position in the settings means."""
    width = width_of(reader)
    if isinstance(key, str):
        found = names.every(key)
        if found := found + _nested_in(reader, key) * (setting == "ignore" or not found):
            return found
        if not reader.is_table:
            advice = "Its inputs are not columns with names; remove the key."
        elif reader.named:
            advice = suggestion(key, map(reader.title, range(width)))
        else:
            advice = f"No header was found, so give a position from 1 to {width}, or set `data.header`."
        raise DataError(f"{reader.name} has no column {key!r}, which {_spelt(setting)} names. {advice}")
    if not reader.is_table and not (setting in ("label", OF_HEAD) and key == 1):
        raise DataError(
            f"{reader.name}: its inputs are not columns, so `data.{setting}: {key}` cannot apply. "
            "Remove the key."
        )
    outermost = list(dict.fromkeys(reader.parents))  # A position counts a nested object as one column.
    width = len(outermost) or width
    width -= len(reader.labels) if reader.is_table and 0 not in reader.labels else 0
    at = key - 1 if key > 0 else width - reader.appended + key
    namesakes = [other for other in names.every(str(key)) if other != at]
    if namesakes and not 0 <= at < width:  # A year, say, which is too large to be a position.
        return namesakes
    if namesakes:
        raise DataError(
            f"{reader.name}: `data.{setting}: {key}` is a position, but column {namesakes[0] + 1} "
            f"is called {key}. "
            f"Give the name of the column you mean in quotes, as in \"data.{setting}='{key}'\"."
        )
    if not 0 <= at < width:
        advice = f"Give a position from 1 to {width}." if reader.is_table else "Remove the key."
        if reader.is_table and not reader.named:
            advice += " If it is a name, set `data.header: true`, since no header was found."
        raise DataError(f"{reader.name} has no column {key}, which `data.{setting}` names. {advice}")
    return [place for place, name in enumerate(reader.parents) if name == outermost[at]] or [at]


def _spelt(setting: str) -> str:
    return "a head's `label`" if setting == OF_HEAD else f"`data.{setting}`"


def _nested_in(reader: Reader, name: str) -> list[int]:
    """The columns that come from the keys of an object, or the fields of a struct."""
    start = f"{fold(name)}."
    return [at for at in range(len(reader.parents)) if fold(reader.names[at]).startswith(start)]


def columns_of(reader: Reader, setting: str, keys: tuple[ColumnKey, ...]) -> list[int]:
    """Returns the positions of the columns that a setting lists."""
    names = Names(titled(reader) if keys else [], reader.name)
    return list(dict.fromkeys(at for key in keys for at in resolve(reader, names, setting, key)))


def column_of(reader: Reader, setting: str, key: ColumnKey) -> int:
    """Returns the position of the one column that a setting names."""
    names = Names(titled(reader), reader.name)
    first, *namesakes = resolve(reader, names, setting, key)
    if namesakes:
        names.one(reader.title(first))
        raise DataError(
            f"{reader.name}: `data.{setting}` takes one column, but {key!r} holds several. "
            f"Name one, such as {reader.title(first)!r}."
        )
    return first


def date_formats(reader: Reader, dates: dict[ColumnKey, str] | None) -> dict[int, str]:
    """Returns each column's date format. The settings' outrank those that the file declares."""
    names = Names(titled(reader) if dates else [], reader.name)
    given = {
        at: format for key, format in (dates or {}).items() for at in resolve(reader, names, "dates", key)
    }
    return {**reader.date_formats, **given}


def is_index(reader: Reader, at: int) -> bool:
    return reader.named and (
        (at == 0 and not reader.names[0]) or bool(_INDEX_NAME.fullmatch(reader.names[at]))
    )
