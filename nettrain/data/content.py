"""A file that has been read whole, and how its examples are encoded. Every split is made here."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nettrain.data.concatenation import concatenated
from nettrain.data.encoding import Encoding
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.named import ColumnCells
from nettrain.data.layout import Layout
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.settings import DataSettings
from nettrain.data.targets.base import Target
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.notes import note
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT


@dataclass(frozen=True)
class Content:
    cells: Cells  # of the main input
    named: dict[str, ColumnCells]
    labels: Any = None  # as the target reads them
    weights: Array | None = None  # of each example

    def __post_init__(self) -> None:
        for name, column in self.named.items():
            check_count(self.cells.reader, name, len(column.filled), self.layout.count)

    @property
    def layout(self) -> Layout:
        return self.cells.layout

    def labelled(self, target: Target, dropped: bool = True) -> Indices:
        """The examples that have a label. If the others are `dropped`, a note says so."""
        reader, has_label = self.cells.reader, self.layout.labelled(target.labelled(self.labels))
        if dropped and not has_label.any():
            in_folders = reader.ids and not reader.is_table
            where = (
                "Put the files in one subfolder for each class" if in_folders else "Fill in the label column"
            )
            raise DataError(
                f"{reader.labels_name or reader.name}: no row has a label. {where}, or use "
                "`nettrain predict`, which needs none."
            )
        if dropped and (lacking := int((~has_label).sum())):
            first = self.layout.locate(int(has_label.argmin()))
            note(f"{reader.name}: {lacking:,} row(s) without a label are left out; the first is at {first}.")
        return np.flatnonzero(has_label)

    def followed_by(self, other: "Content") -> "Content":
        """Joins the rows of two files.

        Where only one of the two has weights, each row of the other counts as its average row.
        """
        weights = [each.weights for each in (self, other) if each.weights is not None]
        counts = self.layout.count, other.layout.count

        def filled(own: Array | None, count: int) -> Array:
            return np.full(count, np.nanmean(weights[0])) if own is None else own

        return Content(
            self.cells.followed_by(other.cells),
            concatenated(self.named, other.named),
            concatenated(self.labels, other.labels),
            np.concatenate(list(map(filled, (self.weights, other.weights), counts))) if weights else None,
        )

    def inputs(self, encoding: Encoding, rows: Indices, sightings: Sightings) -> Examples:
        examples = encoding.input.encode(self.cells, rows, sightings)
        for name, named in encoding.named.items():
            examples |= named.encode(self.named[name], rows, sightings).named(name)
        return examples

    def for_training(
        self, encoding: Encoding, inputs: Examples, rows: Indices, settings: DataSettings
    ) -> Examples:
        """The `inputs` of these rows, as training takes them."""
        place, quiet = self.cells.reader.name, Sightings(were_fitted=True)

        def encode(name: str, input: Any) -> Examples:
            if name == INPUT:
                return Examples(input.encode(self.cells, rows, quiet).fields, residency=inputs.residency)
            return replace(encoding.named[name], input=input).encode(self.named[name], rows, quiet)

        own = {INPUT: settings.main_input(encoding.input.answers_each_step), **settings.inputs}
        for name, input in encoding.inputs.items():
            inputs |= input.for_training(inputs.of(name), own[name], place, partial(encode, name)).named(name)
        return inputs

    def with_labels(
        self, encoding: Encoding, inputs: Examples, rows: Indices, sightings: Sightings
    ) -> Examples:
        if self.labels is None:
            return inputs
        target, layout, place = encoding.target, self.layout, sightings.place
        change = layout.first_change(rows, partial(target.comparable, self.labels))
        if not encoding.input.answers_each_step:
            if change:
                raise DataError(
                    f"{change}: the label changes within a sequence, but the network gives one answer for "
                    "each. To answer for each step, leave out its global_pool or flatten."
                )
            return inputs | target.encode(self.labels, layout.firsts(rows), place)
        if sightings.were_fitted and not change:
            note(
                f"{place}: each sequence has one label, but the network answers for each step, so every step "
                "learns that label. For one answer a sequence, put global_pool before the head."
            )
        lengths = inputs.sequences[INPUT].lengths
        steps = layout.rows_of(rows) if change else np.repeat(layout.firsts(rows), lengths)
        labels = target.encode(self.labels, steps, place).fields
        return inputs.with_fields(**{name: RaggedRows.of(each[:], lengths) for name, each in labels.items()})


def table_of(reader: Reader) -> Reader:
    """Returns the reader of the named inputs' columns, given the reader that opened the file."""
    return reader.file_table or reader


def check_count(reader: Reader, name: str, rows: int, examples: int) -> None:
    if rows != examples:
        raise DataError(
            f"{reader.name} has {rows:,} lines for {examples:,} examples, but `data.inputs.{name}` needs a "
            "line for each example. Give each sequence as a row of lists, or of a column for each step."
        )
