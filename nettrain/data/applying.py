"""Reads the rows of any other data with a stored encoding: whole, or chunk by chunk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names, date_formats, titled
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import matching_roles
from nettrain.data.content import Content, check_count, table_of
from nettrain.data.dataset import Split
from nettrain.data.disk.residency import Holder
from nettrain.data.drift import DriftCheck
from nettrain.data.encoding import Encoding
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.main import Chunk
from nettrain.data.inputs.named import Stream
from nettrain.data.readers import Data, open_reader
from nettrain.data.readers.rows import Indices, Reader, Request, no_rows
from nettrain.data.source import Source
from nettrain.data.splits.reading import hash_examples
from nettrain.data.targets.base import LabelColumns
from nettrain.data.targets.weights import read_weights
from nettrain.errors import DataError, RunError
from nettrain.examples import Residency
from nettrain.notes import warn

MIXED_CHUNK = 512  # rows, where a table's line may stand for a whole image

# required: rows without a label are left out.  where given: the same, unless no row has one.
# optional: every row is kept.  ignored: labels are not even read.
LabelUse = Literal["required", "where given", "optional", "ignored"]


@dataclass(frozen=True)
class ReadOptions:
    labels: LabelUse
    residency: Residency | None = None
    weighted: bool = False  # whether the rows get the weights that the file has
    hashed: bool = False  # whether the split's provenance has hashes


@contextmanager
def blaming_the_data() -> Iterator[None]:
    """Elsewhere, a lack of memory is more likely the network's doing."""
    try:
        yield
    except MemoryError:
        raise RunError(
            "Out of memory while reading the data. Set `data.residency: disk`, leave columns out with "
            "`data.ignore`, or give images a smaller `data.shape`."
        ) from None


def read_split(data: Data, encoding: Encoding, options: ReadOptions) -> Split:
    content, rows = read_content(data, encoding, options)
    hashes = hash_examples(content) if options.hashed else None
    inputs = content.inputs(encoding, rows, sightings := Sightings(content.cells.reader.name))
    sightings.report()
    (drift := DriftCheck(encoding)).add(content.cells, rows)
    filled = {name: each.filled[rows] for name, each in content.named.items()}
    drift.report(sightings, filled)
    sightings.place = content.cells.reader.labels_name or sightings.place
    split = Split.of(content, encoding, inputs, rows, sightings, is_held_out=True)
    return replace(split, provenance=replace(split.provenance, hashes=hashes))


def read_content(data: Data, encoding: Encoding, options: ReadOptions) -> tuple[Content, Indices]:
    """Reads a file as the model's encoding says, and returns its content and the examples that are kept."""
    target, label_map = encoding.target, encoding.label_map
    use, residency, weighted = options.labels, options.residency, options.weighted
    table, reader, roles = open_data(data, encoding)
    holder, picks = Holder(data, reader, residency), encoding.input.pick(reader, roles)
    # An index learner that trained without labels has no classes to match any to.
    classless = use != "required" and not (target.is_learnt or encoding.classes)
    positions = () if use == "ignored" or classless else roles.labels
    if use == "required" and not positions:
        raise _no_labels(reader, encoding)
    text = picks.text | (set(positions) if label_map or not positions else target.text_columns(positions))
    weight = _weight_column(reader, roles, encoding) if weighted else None
    sheet = Sheet(
        reader, holder.rows({*picks.columns, *positions, *(() if weight is None else (weight,))}, text)
    )
    labels = target.read(sheet, positions, label_map) if positions else None
    if labels is not None and use != "required" and not target.labelled(labels).any():
        labels = None
    cells = encoding.input.read(sheet, picks, sightings := Sightings(reader.name))
    sightings.report()
    named = {
        name: each.read(data, table, roles.named[name], residency) for name, each in encoding.named.items()
    }
    content = Content(replace(cells, holder=holder), named, labels)
    if labels is not None:
        target.warn_of_pitfalls(labels, LabelColumns(reader, positions, content.layout))
    if reader.splits and positions:
        warn(f"{reader.name} holds the splits {some_of(reader.splits)}, and all of them are read.")
    rows = (
        np.arange(content.layout.count) if labels is None or use == "optional" else content.labelled(target)
    )
    return replace(
        content, weights=read_weights(sheet, weight, data.weights, rows) if weighted else None
    ), rows


def _weight_column(reader: Reader, roles: Roles, encoding: Encoding) -> int | None:
    name, columns = encoding.schema.weight, roles.inputs if reader.shape is None else titled(reader)
    return None if name is None else Names(columns, reader.name).one(name)


def stream(data: Data, encoding: Encoding) -> Iterator[Chunk]:
    table, reader, roles = open_data(data, encoding, every_row=True)
    input, sightings, drift = encoding.input, Sightings(reader.name), DriftCheck(encoding)
    absent = [name for name in encoding.schema.ids if name not in roles.ids]
    if absent and reader.shape is None and reader.named:
        warn(f"{reader.name} lacks the id column(s) {some_of(absent)}, so the output has none.")
    picks, ids, rows = input.pick(reader, roles), set(roles.ids.values()), None
    named = {name: each.stream(data, table, roles.named[name]) for name, each in encoding.named.items()}
    for rows in reader.chunks(picks.columns | ids, picks.text | ids, whole=False):
        cells = input.read(sheet := Sheet(reader, rows), picks, sightings)
        examples = input.encode(cells, every := np.arange(cells.layout.count), sightings)
        drift.add(cells, every)
        chunk = input.chunk(
            examples, {name: sheet.words(at).cells() for name, at in roles.ids.items()}, cells
        )
        yield from _with_named(chunk, named, encoding) if named else [chunk]
    if rows is None:
        raise no_rows(reader)
    for name, each in named.items():
        check_count(reader, name, each.count, each.given)
    sightings.report()
    drift.report(sightings, {name: each.filled for name, each in named.items()})


def _with_named(chunk: Chunk, named: dict[str, Stream], encoding: Encoding) -> Iterator[Chunk]:
    """A chunk whose ids are those of steps stays whole."""
    size = len(chunk.examples) if encoding.input.answers_each_step else MIXED_CHUNK
    for first in range(0, len(chunk.examples), size):
        examples = chunk.examples.take(part := slice(first, first + size))
        for name, each in named.items():
            examples |= each.next(len(examples)).named(name)
        whole = size >= len(chunk.examples)
        yield Chunk(
            examples, chunk.ids if whole else {name: cells[part] for name, cells in chunk.ids.items()}
        )


def as_source(data: Data) -> Data:
    return Source(Path(data)) if isinstance(data, str | os.PathLike) else data


def open_data(data: Data, encoding: Encoding, every_row: bool = False) -> tuple[Reader, Reader, Roles]:
    """The table that named inputs come from, and the main input's reader with the roles of its columns."""
    schema, needed = encoding.schema, encoding.columns
    reading = replace(encoding.reading, **data.overrides()) if isinstance(data, Source) else encoding.reading
    request = Request(
        reading,
        names=(needed or ()) if schema.named else (),
        as_table=needed is not None,
        decimals=encoding.decimals,
        every_row=every_row,
        **encoding.request,
    )

    def match(reader: Reader) -> Roles:
        roles = matching_roles(reader, schema, needed)
        columns = [*roles.ids.items(), *roles.inputs] if reader.shape is None else titled(reader)
        named = {
            name: _named_column(reader, columns, name, each.column) for name, each in encoding.named.items()
        }
        return replace(roles, dates=date_formats(reader, reading.dates), named=named)

    opened = open_reader(data, request)
    return table_of(opened), *encoding.input.adapt(opened, schema, match)


def _named_column(reader: Reader, columns: list[tuple[str, int]], input: str, column: str) -> int:
    if not reader.is_table or (at := Names(columns, reader.name).one(column)) is None:
        raise DataError(
            f"{reader.name} lacks the column {column!r}, which the model's input {input} is made from. "
            "Give a table that has it; its cells may be empty."
        )
    return at


def _no_labels(reader: Reader, encoding: Encoding) -> DataError:
    if reader.separator is None and (not reader.is_table or not reader.named):
        fault = "has no labels. Give them with `--labels FILE` (in a config: `{inputs: FILE, labels: FILE}`)"
    else:
        held = Names(titled(reader), reader.name)
        absent = [name for name in encoding.schema.labels if not held.every(name)] or encoding.schema.labels
        fault = f"lacks the label column {some_of(absent)}, which scoring needs. Add it"
    command = "predict" if encoding.target.is_learnt else "embed"
    return DataError(f"{reader.name} {fault}, or use `nettrain {command}`, which needs none.")
