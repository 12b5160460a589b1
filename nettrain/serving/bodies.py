"""From a request's body to its data and its options."""

import base64
import codecs
import json
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from nettrain.data.disk.media import FileInMemory
from nettrain.data.inputs.forms import ARRAY_COLUMN
from nettrain.data.readers.rows import fold, nested_name
from nettrain.errors import DataError
from nettrain.serving import limits
from nettrain.serving.columns import Columns
from nettrain.serving.rows import NUMBERS, SCALARS, Arrays, Number, Records, Row, with_floats
from nettrain.serving.tables import place
from nettrain.serving.uploads import Csv, check_sizes, received_file

Sent = Records | Arrays | Csv
Upload = tuple[str, bytes]  # a file's name and its content


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = iter(found)
        twin = next(key for key, _ in pairs if key != next(keys, None))
        raise DataError(f"The key {twin[:60]!r} is given twice. Keep one.")
    return found


_decode = json.JSONDecoder(
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda text: None if text == "NaN" else Number(text),
    object_pairs_hook=_object,
).decode


def json_object(body: bytes) -> dict[str, Any]:
    try:
        found = _decode(text := body.removeprefix(codecs.BOM_UTF8).decode())
        if "\\ud" in text or "\\uD" in text:
            json.dumps(found, ensure_ascii=False).encode()
    except UnicodeError:
        raise DataError("The body is not UTF-8, or an escape in it is half of a character.") from None
    except ValueError as error:
        raise DataError(f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise _too_deep() from None
    if type(found) is not dict:
        raise DataError('The body must be an object, as in {"rows": [{COLUMN: VALUE}]}.')
    return found


def from_rows(rows: Any, columns: Columns) -> Sent:
    if type(rows) is not list or not rows:
        raise DataError('"rows" must be a list of one row or more, as in {"rows": [{COLUMN: VALUE}]}.')
    limits.check(len(rows), limits.ROWS, "rows")
    if arrays := _arrays(rows, columns):
        return arrays
    numbers, unusual = columns.numbers, set()
    for number, row in enumerate(rows):
        if type(row) is not dict:
            raise DataError(f"{place(number)} is no object. Give each row as {{COLUMN: VALUE}}.")
        if not SCALARS.issuperset(map(type, row.values())) or ("base64" in row and columns.file_columns):
            row = rows[number] = _flat(row, number, columns)
            unusual |= {(name, type(cell)) for name, cell in row.items() if type(cell) not in SCALARS}
        # Text among numbers is often a fault. Kept apart, it does not make a batch be run twice.
        if not NUMBERS.issuperset(map(type, map(row.get, numbers))):
            unusual |= {(name, str) for name in numbers if type(row.get(name)) not in NUMBERS}
    names = tuple(rows[0] if len(rows) == 1 else dict.fromkeys(chain.from_iterable(rows)))
    limits.check(len(names), columns.count + limits.SPARE_COLUMNS, "columns")
    limits.check(len(names) * len(rows), limits.VALUES, "values")
    if (positions := columns.positions) and positions.keys() >= set(names):
        names = tuple(sorted(names, key=positions.__getitem__))
    has_files = any(kind is FileInMemory for _, kind in unusual)
    if has_files:
        _check_files(rows, columns)
    # A model that learnt from a folder also takes a table of pixels, which has many columns.
    files = columns.files if has_files or len(names) == 1 or columns.encoding.reading.files else None
    # Whether pixels run to 1 or to 255 is judged from all the rows.
    can_join = columns.encoding.input.rows_stand_alone and (files or not columns.encoding.features.image)
    return Records(rows, names, files, (names, frozenset(unusual)) if can_join else None)


def from_form(parts: list[tuple[str, str | Upload]], columns: Columns) -> Sent:
    """Each part is a cell, and a name that is repeated starts another row. Or the one part is a table."""
    if len(parts) == 1 and isinstance(upload := parts[0][1], tuple) and not columns.file_columns:
        return Csv(upload[1], columns)
    cells: dict[str, list[Any]] = {}
    for name, part in parts:
        is_blank = part in ("", ("", b""))  # A browser sends these for a field that was left alone.
        cells.setdefault(name, []).append(None if is_blank else part)
    return from_rows([dict(zip(cells, row, strict=True)) for row in zip_longest(*cells.values())], columns)


def _flat(row: Row, number: int, columns: Columns) -> Row:
    """Returns a row with each file decoded, and a column for each key of another object."""
    cells = list(_leaves({"": row} if "base64" in row and columns.file_columns else row, number, None, 0))
    files = [at for at, (_, cell) in enumerate(cells) if type(cell) is FileInMemory]
    if len(files) == len(wanted := columns.file_columns) == 1 and all(
        fold(name) != fold(wanted[0]) for name, _ in cells
    ):
        cells[files[0]] = wanted[0], cells[files[0]][1]  # One file can only be for the one column.
    return _object(cells)


def _leaves(cells: Row, number: int, parent: str | None, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > limits.NESTING:
        raise _too_deep()
    for key, cell in cells.items():
        name = key if parent is None else nested_name(parent, key)
        if type(cell) is tuple or (type(cell) is dict and "base64" in cell):
            yield name, _file(cell, number, name)
        elif type(cell) is dict and cell:
            yield from _leaves(cell, number, name, depth + 1)
        else:
            _check_nesting(cell, depth)
            yield name, None if cell == {} else cell


def _file(cell: Row | Upload, number: int, column: str) -> FileInMemory:
    where = place(number, column or None)
    if isinstance(cell, tuple):
        name, content = cell
    else:
        try:  # The `base64` command breaks its output into lines.
            name, content = (
                cell.get("name", ""),
                base64.b64decode("".join(cell["base64"].split()), validate=True),
            )
        except (ValueError, AttributeError):
            raise DataError(f"{where} is not valid base64.") from None
    return received_file(where, content, str(name or "").strip() or f"row {number + 1}")


def _check_files(rows: list[Row], columns: Columns) -> None:
    holds = {fold(name): columns.all[name].holds for name in columns.file_columns}
    files = [(name, cell) for row in rows for name, cell in row.items() if type(cell) is FileInMemory]
    check_sizes(
        *([file for name, file in files if holds.get(fold(name)) == kind] for kind in ("image", "sound"))
    )


def _check_nesting(cell: Any, depth: int) -> None:
    level = [cell]
    while level := [each for each in level if type(each) is list or type(each) is dict]:
        if (depth := depth + 1) > limits.NESTING:
            raise _too_deep()
        level = list(chain.from_iterable(each.values() if type(each) is dict else each for each in level))


def _too_deep() -> limits.Refusal:
    return limits.Refusal(
        413, f"The request nests too deeply. The limit is {limits.NESTING} levels in a cell."
    )


def _arrays(rows: list[Any], columns: Columns) -> Arrays | None:
    """Reads rows as arrays, or returns None unless the first is a list of numbers.

    The list may be bare, or the one cell of a model of arrays.
    """
    features = columns.encoding.features

    def content(row: Any) -> Any:
        if type(row) is dict and len(row) == 1 and features.names is None and not columns.encoding.named:
            return next(iter(row.values()))
        return row

    if type(content(rows[0])) is not list:
        return None
    arrays = []
    for number, cell in enumerate(map(content, rows)):
        _check_nesting(cell, 0)
        try:
            arrays.append(np.array(with_floats(cell) if type(cell) is list else "", np.float64))
        except (ValueError, TypeError):
            raise DataError(f"{place(number, ARRAY_COLUMN)} is no regular list of numbers.") from None
    input = columns.encoding.input
    channels_first, form = getattr(input, "channels_first", False), input.fixed_axes(arrays[0].shape)
    if odd := next((at for at, array in enumerate(arrays) if input.fixed_axes(array.shape) != form), 0):
        raise DataError(f"{place(odd, ARRAY_COLUMN)} has another shape than the first row.")
    return Arrays(arrays, channels_first, form if input.rows_stand_alone and not features.image else None)
