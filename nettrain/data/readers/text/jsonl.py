"""JSON Lines: an object for each row, read as the same table in CSV would be.

The keys of a nested object are columns too, with names such as `size.width`.
"""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import CELL_BYTES, Reader, Request, Rows, nested_name
from nettrain.data.readers.text.cells import cell_chunks
from nettrain.errors import DataError

_WORDS = {None: "", True: "true", False: "false"}
Decode = Callable[[str], Any]  # It gives an object as a tuple of pairs.


class JsonLinesReader(Reader):
    """Any row may bring a new key, so finding the columns takes a pass through the file."""

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.path, self.decimal = path, request.reading.decimal
        # Numbers keep their spelling, so that a long id loses no digit.
        self._decode = json.JSONDecoder(
            parse_int=str,
            parse_float=(lambda text: text.replace(".", ",")) if self.decimal == "," else str,
            parse_constant=lambda text: "" if text == "NaN" else text,
            object_pairs_hook=tuple,
        ).decode
        self._parents: dict[str, str] = {}  # the outermost key of each nested one
        keys: dict[str, Any] = {}
        kinds: set[tuple[str, type]] = set()
        self._count = 0
        for _, row in self._objects():
            keys |= row
            kinds.update(zip(row, map(type, row.values()), strict=True))
            self._count += 1
        lists = {key for key, kind in kinds if kind is list}
        if not keys:
            raise DataError(f"{path} has no columns: its objects are all empty. Give each a key or more.")
        if self._count == 1 and not request.fitted and (lists or self._parents):
            raise DataError(
                f"{path} is a JSON document. Save it as JSON Lines, with one object on each line, as pandas "
                'does with to_json(orient="records", lines=True).'
            )
        self._keys = self._in_order(list(keys), {key for key, kind in kinds if kind is not type(None)})
        self.names = tuple(key.strip() for key in self._keys)
        self.lists = {at for at, key in enumerate(self._keys) if key in lists}
        if self._parents:
            self.parents = tuple(map(self._outermost, self._keys))

    def _in_order(self, keys: list[str], filled: set[str]) -> list[str]:
        """Keeps an object's keys together. A `null` in an object's place is no column of its own."""
        objects = {key[:at] for key in self._parents for at, sign in enumerate(key) if sign == "."}
        outermost = dict.fromkeys(map(self._outermost, keys))
        places = {key: place for place, key in enumerate(outermost)}
        columns = (key for key in keys if key in filled or key not in objects)
        return sorted(columns, key=lambda key: places[self._outermost(key)])

    def _outermost(self, key: str) -> str:
        return self._parents.get(key, key)

    def list_column(self, at: int) -> Any:
        decode = json.JSONDecoder(parse_int=float, object_pairs_hook=tuple).decode
        cells = {number: row.get(self._keys[at]) for number, row in self._objects(decode)}
        if any(isinstance(cell, str | float | bool) for cell in cells.values()):
            number = next(number for number, cell in cells.items() if isinstance(cell, list))
            raise DataError(
                f"{self.path}:{number}: column {self.title(at)!r} holds a list here, and single values on "
                "other lines. Make them alike, or leave it out with `data.ignore`."
            )
        try:
            return pa.array(list(cells.values()), from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, UnicodeError):
            raise DataError(
                f"{self.path}: column {self.title(at)!r} holds lists, but not all of numbers or all of text. "
                "Make them alike, or leave it out with `data.ignore`."
            ) from None

    def load_bytes(self) -> int:
        return 2 * CELL_BYTES * self._count * len(self.names)

    def locate(self, row: int) -> str:
        return f"{self.path}:{next(islice(self._objects(), row, None))[0]}"

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        keys = [key if at in wanted else None for at, key in enumerate(self._keys)]
        rows = (self._cells(number, row, keys, text) for number, row in self._objects())
        try:
            yield from cell_chunks(self, rows, wanted, text, whole)
        except UnicodeEncodeError as error:
            raise DataError(
                f"{self.path}: the text {error.object[:40]!a} holds half of a character. Mend its escapes."
            ) from None

    def _objects(self, decode: Decode | None = None) -> Iterator[tuple[int, dict[Any, Any]]]:
        with closing(read_lines(self.path, self.reading.encoding)) as lines:
            for number, line in islice(enumerate(lines, 1), self.reading.skip or 0, None):
                if line := line.strip().lstrip("\ufeff"):  # Joined files each bring a byte order mark.
                    yield number, self._object(f"{self.path}:{number}", line, decode or self._decode)

    def _object(self, place: str, line: str, decode: Decode) -> dict[str, Any]:
        try:
            pairs = decode(line)
            if isinstance(pairs, tuple) and "{" in line[1:]:
                pairs = tuple(self._leaves(pairs))
        except (json.JSONDecodeError, RecursionError) as error:
            cause = f"{error.msg}: character {error.colno}" if isinstance(error, ValueError) else "too deep"
            raise DataError(
                f"{place}: this line is not valid JSON ({cause}). Put one whole object on each line."
            ) from None
        if not isinstance(pairs, tuple):
            raise DataError(f"{place}: found {line[:40]!r} where JSON Lines has an object. Mend the line.")
        if len(row := dict(pairs)) < len(pairs):
            keys = sorted(key for key, _ in pairs)
            twin = next(key for key, following in pairwise(keys) if key == following)
            raise DataError(f"{place}: the key {twin!r} is given twice. Keep one.")
        return row

    def _leaves(self, pairs: tuple[Any, ...], parent: str | None = None) -> Iterator[tuple[str, Any]]:
        for key, value in pairs:
            name = key if parent is None else nested_name(parent, key)
            if parent is not None:
                self._parents[name] = self._outermost(parent)
            if isinstance(value, tuple) and value:
                yield from self._leaves(value, name)
            else:
                yield name, None if value == () else value

    def _cells(
        self, number: int, row: dict[Any, Any], keys: list[str | None], text: Collection[int]
    ) -> list[str]:
        cells: list[Any] = list(map(row.get, keys))
        for at in (at for at in self.lists if isinstance(cells[at], list)):
            if at not in text:
                raise DataError(
                    f"{self.path}:{number}: column {keys[at]!r} holds a list, which is neither a number, a "
                    "date nor text. Leave it out with `data.ignore`, or save its parts as keys of their own."
                )
            cells[at] = json.dumps(cells[at])
        return [cell if type(cell) is str else _WORDS[cell] for cell in cells]
