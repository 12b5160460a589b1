"""Reads any other data with a stored record: whole, or chunk by chunk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names, date_formats, titled
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import matching_roles
from nettrain.data.dataset import Chunk, Split
from nettrain.data.disk.residency import Holder
from nettrain.data.encoding.gathering import gather_for, pick
from nettrain.data.encoding.labels import Labels, labelled, read_labels
from nettrain.data.encoding.record import Encoding
from nettrain.data.encoding.sightings import Sightings
from nettrain.data.encoding.weights import read_weights, relative
from nettrain.data.pitfalls import warn_of_dwarfing_targets
from nettrain.data.readers import Data, open_reader
from nettrain.data.readers.rows import Indices, Reader, Request, no_rows
from nettrain.data.sequences.opening import for_model
from nettrain.data.sequences.packing import pack, transcript_places
from nettrain.data.sequences.predicting import packed_chunk, text_chunks
from nettrain.data.sequences.running import read_text
from nettrain.data.sequences.steps import SoundSteps, StepReader
from nettrain.data.source import Source
from nettrain.errors import DataError, RunError
from nettrain.examples import Examples, Residency
from nettrain.notes import note, warn

# required: rows without a label are left out.  where given: the same, unless no row has one.
# optional: every row is kept.  ignored: labels are not even read.
LabelUse = Literal["required", "where given", "optional", "ignored"]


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


def read(data: Data, encoding: Encoding, labels: LabelUse = "required") -> Examples:
    return read_split(data, encoding, labels).examples


@blaming_the_data()
def read_split(
    data: Data, encoding: Encoding, use: LabelUse, residency: Residency | None = None, weighted: bool = False
) -> Split:
    """If `weighted`, the rows get the weights that the file has."""
    if encoding.signature.target.next_token:
        return read_text(_as_source(data), encoding)
    reader, roles = _open(data, encoding)
    holder = Holder(_as_source(data), reader, residency)
    picks, sightings = pick(reader, roles, encoding.features), Sightings()
    # An index learner that trained without labels has no classes to match any to.
    classless = use != "required" and encoding.goal == "optional" and not encoding.classes
    positions = () if use == "ignored" or classless else roles.labels
    if use == "required" and not positions:
        raise _no_labels(reader, encoding)
    text = picks.text | set(positions if encoding.goal != "numbers" or encoding.label_map else ())
    weight = _weight_column(reader, roles, encoding) if weighted else None
    sheet = Sheet(
        reader, holder.rows({*picks.columns, *positions, *(() if weight is None else (weight,))}, text)
    )
    target, label_map = encoding.target, encoding.label_map
    labels = (
        read_labels(sheet, positions, target.goal, label_map, target.classes, target.separator, target.log)
        if positions
        else None
    )
    if isinstance(labels, np.ndarray) and not target.log:
        warn_of_dwarfing_targets(sheet, positions, labels)
    if reader.splits and positions:
        warn(f"{reader.name} holds the splits {some_of(reader.splits)}, and all of them are read.")
    if labels is not None and use != "required" and not labelled(labels).any():
        labels = None
    rows = (
        np.arange(sheet.rows.count) if labels is None or use == "optional" else labelled_rows(reader, labels)
    )
    examples = holder.encode(
        encoding, gather_for(sheet, picks, encoding.features, sightings), rows, sightings
    )
    sightings.report(reader.name)
    if labels is not None:
        examples = encoding.target.attach(examples, labels, rows, reader.labels_name or reader.name)
    if weighted and (weights := read_weights(sheet, weight, data.weights, [rows])) is not None:
        examples = examples.with_fields(weights=relative(weights[rows], reader.name))
    if encoding.sequences and isinstance(reader, StepReader):
        examples = pack(encoding.sequences, reader, examples, rows, reader.name)
    examples = target.spell(examples, labels, reader.name)
    return Split(
        examples,
        encoding,
        sightings.missing_cells,
        locate=transcript_places(reader, rows, examples),
        is_held_out=True,
    )


def _weight_column(reader: Reader, roles: Roles, encoding: Encoding) -> int | None:
    name, columns = encoding.schema.weight, roles.inputs if reader.shape is None else titled(reader)
    return None if name is None else Names(columns, reader.name).one(name)


def stream(data: Data, encoding: Encoding) -> Iterator[Chunk]:
    """Every row in order, in memory that does not grow with the file, unless that holds sequences."""
    with blaming_the_data():
        if encoding.signature.target.next_token:
            yield from text_chunks(_as_source(data), encoding)
        else:
            yield from _chunks(*_open(data, encoding, every_row=True), encoding)


def _chunks(reader: Reader, roles: Roles, encoding: Encoding) -> Iterator[Chunk]:
    picks, sightings = pick(reader, roles, encoding.features), Sightings()
    if (
        reader.shape is None
        and reader.named
        and (absent := [name for name in encoding.schema.ids if name not in roles.ids])
    ):
        warn(f"{reader.name} lacks the id column(s) {some_of(absent)}, so the output has none.")
    ids, rows = set(roles.ids.values()), None
    for rows in reader.chunks(picks.columns | ids, picks.text | ids, whole=False):
        sheet = Sheet(reader, rows)
        values = gather_for(sheet, picks, encoding.features, sightings)
        examples = encoding.features.encode(values, np.arange(rows.count), sightings)
        chunk = Chunk(examples, {name: sheet.words(at).cells() for name, at in roles.ids.items()})
        record = encoding.sequences
        yield packed_chunk(record, reader, chunk) if record and isinstance(reader, StepReader) else chunk
    if rows is None:
        raise no_rows(reader)
    sightings.report(reader.name)


def _as_source(data: Data) -> Data:
    return Source(Path(data)) if isinstance(data, str | os.PathLike) else data


def _open(data: Data, encoding: Encoding, every_row: bool = False) -> tuple[Reader, Roles]:
    data = _as_source(data)
    features, schema = encoding.features, encoding.schema
    reading = replace(encoding.reading, **data.overrides()) if isinstance(data, Source) else encoding.reading
    record = encoding.sequences
    needed = None if features.columns is None else (*features.columns, *(record.columns if record else ()))
    request = Request(
        reading,
        names=(needed or ()) if schema.named else (),
        shape=features.image,
        as_table=features.columns is not None,
        decimals=encoding.decimals,
        headerless=not schema.named,
        audio=encoding.audio,
        every_row=every_row,
        **features.conventions,
    )

    def match(reader: Reader) -> Roles:
        return replace(matching_roles(reader, schema, needed), dates=date_formats(reader, reading.dates))

    return for_model(open_reader(data, request), encoding, match)


def labelled_rows(reader: Reader, labels: Labels) -> Indices:
    has_label = labelled(labels)
    if not has_label.any():
        in_folders = reader.ids and not reader.is_table
        kind = "sounds" if isinstance(reader, StepReader) else "images"
        where = (
            f"Put the {kind} in one subfolder for each class" if in_folders else "Fill in the label column"
        )
        raise DataError(
            f"{reader.labels_name or reader.name}: no row has a label. {where}, or use `nettrain predict`, "
            "which needs none."
        )
    if lacking := int((~has_label).sum()):
        first = reader.locate(int(has_label.argmin()))
        if isinstance(reader, SoundSteps):
            lacking = len(np.unique(reader.owners()[~has_label]))
        note(f"{reader.name}: {lacking:,} row(s) without a label are left out; the first is at {first}.")
    return np.flatnonzero(has_label)


def _no_labels(reader: Reader, encoding: Encoding) -> DataError:
    if reader.separator is None and (not reader.is_table or not reader.named):
        fault = "has no labels. Give them with `--labels FILE` (in a config: `{inputs: FILE, labels: FILE}`)"
    else:
        fault = f"lacks the label column {some_of(encoding.schema.labels)}, which scoring needs. Add it"
    command = "embed" if encoding.goal == "optional" else "predict"
    return DataError(f"{reader.name} {fault}, or use `nettrain {command}`, which needs none.")
