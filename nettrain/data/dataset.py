"""The splits of a config's data, and what `describe` says of them."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nettrain.data.columns.matching import some_of
from nettrain.data.encoding.features import Category
from nettrain.data.encoding.record import Encoding
from nettrain.data.encoding.target import Target
from nettrain.data.readers.rows import Indices, row_blocks
from nettrain.data.splits.record import TRAINED, SeenRows
from nettrain.data.splits.splitter import PARTS, Splitter
from nettrain.examples import Examples
from nettrain.rows import SparseRows
from nettrain.spec import INPUT

# Stored fingerprints went through these in this order, present or not. Any others follow.
ALWAYS_HASHED = ("numbers", "codes", "labels", "targets")


@dataclass(frozen=True)
class Chunk:
    """Some rows to predict."""

    examples: Examples
    ids: dict[str, list[str]]
    line_order: Indices | None = None  # For each line of a table of steps, its place among the real steps.


@dataclass(frozen=True)
class Split:
    examples: Examples
    encoding: Encoding
    missing_cells: int
    known_fingerprint: str | None = None  # where `examples` are not in the form that is hashed
    origins: Splitter | None = None  # of rows from the training file
    locate: Callable[[int], str] | None = None  # the place of a row that has a transcript
    is_held_out: bool = False
    is_refit: bool = False  # whether the validation rows are among these training rows

    @property
    def rows(self) -> int:
        return len(self.examples)

    def with_folds(self, count: int) -> Examples:
        """The training rows that so many folds are validated on, each with its fold."""
        assert self.origins
        folds = self.origins.folds(count)
        examples = self.examples.with_fields(folds=folds)
        return examples.take(np.flatnonzero(folds != TRAINED)) if TRAINED in folds else examples

    @property
    def features(self) -> int:
        """Of a row, or of one step of a sequence."""
        signature = self.encoding.signature
        return math.prod(signature.inputs[INPUT].shape[signature.inputs[INPUT].is_sequence :]) + sum(
            embedding.width for embedding in signature.inputs[INPUT].embeddings
        )

    @property
    def steps(self) -> dict[str, int]:
        lengths = self.examples.sequences[INPUT].lengths
        return {"shortest": int(lengths.min()), "longest": int(lengths.max()), "total": int(lengths.sum())}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows and their order, whatever file they came from."""
        if self.known_fingerprint:
            return self.known_fingerprint
        record = self.encoding.to_json()
        # Scaling hides a change of units from the rows, and a renamed class from their labels.
        meaning = [record["features"][key] for key in ("center", "factor")]
        meaning += [[each["values"] for each in record["features"]["categories"]]]
        meaning += [each["ngrams"] for each in record["features"].get("texts", ())]
        meaning += [record["target"][key] for key in ("classes", "center", "scale")]
        meaning += [record["sequences"].get("tokens")] if "sequences" in record else []
        if self.encoding.audio:  # Its floors follow from the rows.
            meaning += [
                {key: value for key, value in record["sequences"]["audio"].items() if key != "floors"}
            ]
        digest = hashlib.sha256(json.dumps(meaning).encode())
        fields = dict.fromkeys(ALWAYS_HASHED) | dict(self.examples.fields)
        if (steps := self.examples.sequences.get(INPUT)) and (steps.lengths < steps.steps).any():
            last = {name: fields.pop(name) for name in ["transcripts"] if name in fields}
            fields |= {"lengths": steps.lengths} | last
        if self.is_held_out:  # Weights do not say which rows these are.
            fields.pop("weights", None)
        for array in (array for values in fields.values() for array in _arrays(values)):
            digest.update(repr(None if array is None else array.shape).encode())
            if array is not None:
                for block in row_blocks(array.shape[0], math.prod(array.shape[1:])):
                    digest.update(np.ascontiguousarray(array[block]).reshape(-1).data)
        return digest.hexdigest()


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
        origins = {name: split.origins for name, split in self.splits.items() if split.origins}
        parts = {name: np.full(len(each.hashes), PARTS[name]) for name, each in origins.items()}
        if not origins:
            return None
        if folds and not self.train.is_refit:
            parts["train"] = origins["train"].folds(folds)
        hashes = [each.hashes for each in origins.values()]
        return SeenRows.of(np.concatenate(hashes), np.concatenate(list(parts.values())))

    def to_json(self) -> dict[str, Any]:
        figures = {
            name: {"rows": split.rows, "features": split.features, "missing_cells": split.missing_cells}
            | ({"steps": split.steps} if split.examples.sequences else {})
            for name, split in self.splits.items()
        }
        return {**figures, "classes": list(self.encoding.classes)}

    def column_summary(self) -> list[tuple[str, str]]:
        """Each column in order, and how it was understood. A long run of like ones is one entry."""
        schema, features = self.encoding.schema, self.encoding.features
        meanings = _meanings(self.encoding)
        if (record := self.encoding.sequences) and record.is_running_text:
            return [("running text", meanings[""])]
        names = [*schema.columns, *(name for name in schema.labels if name not in schema.columns)]
        runs: list[tuple[list[str], str]] = []
        for name in names:
            meaning = meanings.get(name, "left out")
            if not runs or runs[-1][1] != meaning:
                runs.append(([], meaning))
            runs[-1][0].append(name)
        summary = (
            []
            if features.names is not None
            else [(f"{features.number_count:,} values", _number(self.encoding))]
        )
        for run, meaning in runs:
            long = len(run) > 20
            summary += (
                [(f"{run[0]} … {run[-1]} ({len(run):,})", meaning)]
                if long
                else [(name, meaning) for name in run]
            )
        return summary


def _arrays(values: Any) -> list[Any]:
    return [values.starts, values.indices, values.values] if isinstance(values, SparseRows) else [values]


def _meanings(encoding: Encoding) -> dict[str, str]:
    features = encoding.features
    meanings = dict.fromkeys(features.names or (), _number(encoding))
    meanings |= dict.fromkeys(features.dates, "date or time")
    meanings |= dict.fromkeys(features.durations, "number, the seconds of a duration")
    meanings |= {name: f"number, in {unit}" for name, unit in features.units.items()}
    for ramps in features.ramps if features.names else ():
        meanings[features.number_columns[ramps.number]] += ", also in bins"
    for at in features.flagged if features.names else ():
        meanings[features.number_columns[at]] += ", with missing cells"
    meanings |= {category.column: _category(category) for category in features.categories}
    meanings |= dict.fromkeys(encoding.schema.ids, "id")
    for text in features.texts:
        also = ", and id" * (text.column in encoding.schema.ids)
        meanings[text.column] = f"free text, {len(text.ngrams):,} n-grams, at most {text.slots:,} a row{also}"
    meanings |= encoding.sequences.meanings() if encoding.sequences else {}
    meanings |= {encoding.schema.weight: "row weight"} if encoding.schema.weight else {}
    return meanings | dict.fromkeys(
        encoding.schema.labels,
        _label(encoding.target) + ", for each step" * encoding.signature.target.stepwise,
    )


def _label(target: Target) -> str:
    if target.goal == "numbers":
        return "target, learnt as ln(1 + y)" if target.log else "target"
    if target.unit:
        return f"transcript, in {len(target.classes):,} different {target.unit}"
    if target.goal == "tags":
        return f"label, {len(target.classes):,} tags" if target.separator else "label, 0 or 1"
    return f"label, {len(target.classes):,} classes"


def _number(encoding: Encoding) -> str:
    if audio := encoding.audio:
        return f"log-mel bands of a sound at {audio.rate:,} Hz, every {audio.step_ms:g} ms"
    if encoding.features.z_normalized:
        return "number at each step, also as a z-score"
    image = encoding.features.image
    return (
        f"pixels of a {' × '.join(map(str, image))} image"
        if image
        else "number" + " at each step" * bool(encoding.sequences)
    )


def _category(category: Category) -> str:
    form = f"an embedding of {category.embedding}" if category.embedding else "one-hot"
    gaps = ", with missing cells" * category.flagged
    return f"{len(category.values):,} categories ({some_of(category.values, 3)}), {form}{gaps}"
