"""The splits of a config's data, and what `describe` says of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from nettrain.data.content import Content
from nettrain.data.encoding import Encoding
from nettrain.data.features.sightings import Sightings
from nettrain.data.fingerprint import fingerprint
from nettrain.data.provenance import Provenance
from nettrain.data.readers.rows import Indices
from nettrain.data.splits.record import TRAINED, SeenRows
from nettrain.data.splits.splitter import PARTS, Splitter
from nettrain.data.targets.weights import relative
from nettrain.examples import Examples
from nettrain.spec import INPUT


@dataclass(frozen=True)
class Split:
    examples: Examples
    encoding: Encoding
    missing_cells: int
    provenance: Provenance
    known_fingerprint: str | None = None  # where `examples` are not in the form that is hashed
    splitter: Splitter | None = None  # of rows from the training file
    locate: Callable[[int], str] | None = None  # the place of a row that has a transcript
    is_held_out: bool = False
    is_refit: bool = False  # whether the validation rows are among these training rows

    @classmethod
    def of(
        cls,
        content: Content,
        encoding: Encoding,
        inputs: Examples,
        rows: Indices,
        sightings: Sightings,
        is_held_out: bool,
    ) -> "Split":
        """Makes a split of the examples `rows`, whose encoded `inputs` are given."""
        examples, locate = content.with_labels(encoding, inputs, rows, sightings), content.layout.locate
        if content.weights is not None:
            examples = examples.with_fields(weights=relative(content.weights[rows], sightings.place))
        # Only transcripts can turn out not to suit a network. For other rows, the reader is let go.
        spelt = any(name.endswith("transcripts") for name in examples.fields)
        own = (lambda row: locate(int(rows[row]))) if spelt else None
        provenance = Provenance(rows, content.labels, content.layout.lengths)
        return cls(
            examples, encoding, sightings.missing_cells, provenance, locate=own, is_held_out=is_held_out
        )

    @property
    def rows(self) -> int:
        return len(self.examples)

    def take(self, rows: Indices) -> "Split":
        """Some of its examples, in ascending order, to be scored."""
        if len(rows) == self.rows:
            return self
        return Split(self.examples.take(rows), self.encoding, self.missing_cells, self.provenance.take(rows))

    def in_folds(self, count: int) -> "Split":
        """The training rows that so many folds are validated on, each with its fold."""
        assert self.splitter
        folds = self.splitter.folds(count)
        return replace(self, examples=self.examples.with_fields(folds=folds)).take(
            np.flatnonzero(folds != TRAINED)
        )

    def with_folds(self, count: int) -> Examples:
        return self.in_folds(count).examples

    @property
    def features(self) -> int:
        """The number of features in a row, counting one step of each sequence."""
        return sum(
            math.prod(spec.shape[spec.is_sequence :]) + sum(each.width for each in spec.embeddings)
            for spec in self.encoding.signature.inputs.values()
        )

    @property
    def steps(self) -> dict[str, int]:
        lengths = self.examples.sequences[INPUT].lengths
        return {"shortest": int(lengths.min()), "longest": int(lengths.max()), "total": int(lengths.sum())}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows and their order, whatever file they came from."""
        return self.known_fingerprint or fingerprint(self.examples, self.encoding, self.is_held_out)


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    train: Split
    valid: Split | None = None
    test: Split | None = None

    @property
    def splits(self) -> dict[str, Split]:
        splits = {"train": self.train, "valid": self.valid, "test": self.test}
        return {name: split for name, split in splits.items() if split is not None}

    def seen_rows(self, folds: int | None) -> SeenRows | None:
        """The part that each row of the training file has in a run with so many folds."""
        splitters = {name: split.splitter for name, split in self.splits.items() if split.splitter}
        parts = {name: np.full(len(each.hashes), PARTS[name]) for name, each in splitters.items()}
        if not splitters:
            return None
        if folds and not self.train.is_refit:
            parts["train"] = splitters["train"].folds(folds)
        hashes = [each.hashes for each in splitters.values()]
        return SeenRows.of(np.concatenate(hashes), np.concatenate(list(parts.values())))

    def to_json(self) -> dict[str, Any]:
        figures = {
            name: {"rows": split.rows, "features": split.features, "missing_cells": split.missing_cells}
            | ({"steps": split.steps} if INPUT in split.examples.sequences else {})
            for name, split in self.splits.items()
        }
        return {**figures, "classes": list(self.encoding.classes)}

    def column_summary(self) -> list[tuple[str, str]]:
        """Each column in order, and how it was understood. A long run of like ones is one entry."""
        schema, meanings = self.encoding.schema, self.encoding.meanings()
        columns = dict.fromkeys([*schema.columns, *schema.labels])
        names = [*(name for name in meanings if name not in columns), *schema.columns]
        names += [name for name in schema.labels if name not in schema.columns]
        summary = []
        for meaning, alike in groupby(names, lambda name: meanings.get(name, "left out")):
            run = list(alike)
            summary += [
                (name, meaning) for name in ([f"{run[0]} … {run[-1]} ({len(run):,})"] if run[20:] else run)
            ]
        return summary
