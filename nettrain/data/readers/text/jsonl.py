"""JSON Lines: an object for each row, read as the same table in CSV would be."""

import json
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import CELL_BYTES, Reader, Request, Rows
from nettrain.data.readers.text.cells import cell_chunks
from nettrain.errors import DataError

_WORDS = {None: "", True: "true", False: "false"}


class JsonLinesReader(Reader):
    """Any row may bring a new key, so finding the columns takes a pass through the file."""

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.path, self.decimal = path, request.reading.decimal
        # Numbers keep their spelling, so that a long id loses no digit. An object becomes a tuple of pairs.
        self._decode = json.JSONDecoder(
            parse_int=str,
            parse_float=(lambda text: text.replace(".", ",")) if self.decimal == "," else str,
            parse_constant=lambda text: "" if text == "NaN" else text,
            object_pairs_hook=tuple,
        ).decode
        keys: dict[str, Any] = {}
        self._count = 0
        for _, row in self._objects():
            keys |= row
            self._count += 1
        if not keys:
            raise DataError(f"{path} has no columns: its objects are all empty. Give each a key or more.")
        if (
            self._count == 1
            and not request.fitted
            and any(isinstance(each, list | tuple) for each in keys.values())
        ):
            raise DataError(
                f"{path} is a JSON document. Save it as JSON Lines, with one object on each line, as pandas "
                'does with to_json(orient="records", lines=True).'
            )
        self._keys = list(keys)
        self.names = tuple(key.strip() for key in keys)

    def load_bytes(self) -> int:
        return 2 * CELL_BYTES * self._count * len(self.names)

    def locate(self, row: int) -> str:
        return f"{self.path}:{next(islice(self._objects(), row, None))[0]}"

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        keys = [key if at in wanted else None for at, key in enumerate(self._keys)]
        rows = (self._cells(number, row, keys) for number, row in self._objects())
        try:
            yield from cell_chunks(self, rows, wanted, text, whole)
        except UnicodeEncodeError as error:
            raise DataError(
                f"{self.path}: the text {error.object[:40]!a} holds half of a character. Mend its escapes."
            ) from None

    def _objects(self) -> Iterator[tuple[int, dict[Any, Any]]]:
        with closing(read_lines(self.path, self.reading.encoding)) as lines:
            for number, line in islice(enumerate(lines, 1), self.reading.skip or 0, None):
                if line := line.strip().lstrip("\ufeff"):  # Joined files each bring a byte order mark.
                    yield number, self._object(f"{self.path}:{number}", line)

    def _object(self, place: str, line: str) -> dict[str, Any]:
        try:
            pairs = self._decode(line)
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

    def _cells(self, number: int, row: dict[Any, Any], keys: list[str | None]) -> list[str]:
        try:
            return [value if type(value) is str else _WORDS[value] for value in map(row.get, keys)]
        except (KeyError, TypeError):
            key = next(key for key in keys if isinstance(row.get(key), list | tuple))
            raise DataError(
                f"{self.path}:{number}: column {key!r} holds "
                f"{'a list' if isinstance(row[key], list) else 'an object'}, which is neither a number, a "
                "date nor text. Leave it out with `data.ignore`, or save its parts as keys of their own."
            ) from None
