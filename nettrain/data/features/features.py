"""The input half of the record: what each column becomes. The one place where inputs are encoded.

A row of inputs is the scaled numbers, their missing-cell indicators, the dates' phases, the z-scores, the
ramps, any variants of those, the one-hot categories, and last the embeddings of categories and free text.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.features.ngrams import Text
from nettrain.data.features.piecewise import Ramps
from nettrain.data.features.scaling import Numbers, Scaler, each_band, has_gaps, sparse_subset
from nettrain.data.features.sightings import Sightings
from nettrain.data.features.z_scores import z_scores
from nettrain.data.readers.rows import Array, Indices, Words
from nettrain.examples import Examples, Rows, Scaling, ngrams_field
from nettrain.rows import SparseRows
from nettrain.spec import INPUT, Embedding
from nettrain.vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True)
class Values:
    """A file's input columns, typed but not yet encoded, in the order of the record."""

    numbers: Numbers  # dates among them, as days since 1970
    categories: list[Words]
    texts: list[Words] = field(default_factory=list)
    owners: Indices | None = None  # the sequence of each row, where the rows are steps


@dataclass(frozen=True)
class Phase:
    """The sine or cosine of a date's place in a cycle of `period` days."""

    number: int  # which of the number columns
    op: Literal["sin", "cos"]
    period: float
    fill: float = 0.0

    def of(self, days: Array) -> Array:
        wave = np.sin if self.op == "sin" else np.cos
        return np.where(np.isnan(days), self.fill, wave(2 * np.pi * (days % self.period) / self.period))


@dataclass(frozen=True)
class Category:
    column: str
    values: tuple[str, ...]
    flagged: bool  # training rows had missing cells, so a one-hot column has an indicator
    embedding: int  # the width of its learnt vectors, or 0 for one-hot

    @property
    def one_hot_width(self) -> int:
        return 0 if self.embedding else len(self.values) + self.flagged

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.values)

    def knows(self, spelling: str) -> bool:
        return spelling in self._vocabulary.exact

    def indices(self, words: Words, rows: Indices, sightings: Sightings) -> Array:
        found = self._vocabulary.find(words.values)
        if UNKNOWN in found:
            self._report(words, found == UNKNOWN, words.counts(rows), sightings)
        return np.asarray(found[words.codes[rows]])

    def _report(self, words: Words, unknown: Array, counts: Array, sightings: Sightings) -> None:
        for at in np.flatnonzero(unknown & (counts > 0)):
            if not words.values[at]:
                sightings.missing_cells += int(counts[at])
                continue
            sightings.unknown_categories[self.column] += int(counts[at])
            examples = sightings.examples.setdefault(self.column, [])
            if len(examples) < 4 and words.values[at] not in examples:
                examples.append(words.values[at])


@dataclass(frozen=True, eq=False)
class Features:
    names: tuple[str, ...] | None  # of the number columns; None if the inputs were one matrix
    scaler: Scaler
    image: tuple[int, ...] | None = None
    first_index: int = 1  # what LIBSVM calls the first column
    flagged: tuple[int, ...] = ()  # number columns that have an indicator
    dates: dict[str, DateStyle] = field(default_factory=dict)
    phases: tuple[Phase, ...] = ()
    categories: tuple[Category, ...] = ()
    ramps: tuple[Ramps, ...] = ()
    texts: tuple[Text, ...] = ()
    variants: dict[str, "Features"] = field(default_factory=dict)  # the numbers again, for a blend's members
    durations: tuple[str, ...] = ()  # number columns that are lengths of time, in seconds
    units: dict[str, str] = field(default_factory=dict)  # of number columns such as `12.5 kg`
    deep: bool = False  # the pixels are 16-bit, or floats as their files hold them
    z_normalized: bool = False  # each number is given again, as its z-score within its sequence
    float64: bool | None = None  # whether float32 is too coarse for the raw numbers, if that was measured

    @classmethod
    def none(cls) -> "Features":
        """Returns no features, for a model that reads tokens alone."""
        return cls((), Scaler(np.zeros(0), np.zeros(0), np.zeros(0)))

    @property
    def number_count(self) -> int:
        return len(self.scaler.center)

    @property
    def number_columns(self) -> tuple[str, ...]:
        if self.names is not None:
            return self.names
        return tuple(f"column_{at + self.first_index}" for at in range(self.number_count))

    @property
    def category_columns(self) -> tuple[str, ...]:
        return tuple(each.column for each in self.categories)

    @cached_property
    def columns(self) -> tuple[str, ...] | None:
        """All the columns that another file must have."""
        if self.names is None:
            return None
        return (*self.names, *self.category_columns, *(each.column for each in self.texts))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        one_hot = sum(category.one_hot_width for category in self.categories)
        return self.image or (self._variant_starts[-1] + one_hot,)

    @property
    def continuous(self) -> int:
        """How many inputs come before the ramps."""
        return self._first_z_score + self.number_count * self.z_normalized

    @property
    def _first_z_score(self) -> int:
        return self.number_count + len(self.flagged) + len(self.phases)

    @cached_property
    def _ramp_starts(self) -> list[int]:
        """The place among the inputs at which each column's ramps start, and last that at which they end."""
        return list(accumulate((len(each.centers) for each in self.ramps), initial=self.continuous))

    @cached_property
    def _variant_starts(self) -> list[int]:
        """The place among the inputs at which each variant starts, and last that of the categories."""
        return list(
            accumulate((each.shape[0] for each in self.variants.values()), initial=self._ramp_starts[-1])
        )

    @property
    def variant_spans(self) -> dict[str, tuple[range, ...]]:
        """The ranges of inputs that each variant's members read."""
        one_hot = range(self._variant_starts[-1], self.shape[0])
        ends = zip(self.variants, pairwise(self._variant_starts), strict=True)
        return {name: tuple(filter(None, [range(*own), one_hot])) for name, own in ends}

    def variant(self, scaler: Scaler, ramps: tuple[Ramps, ...]) -> "Features":
        """Returns features of the same number columns alone, encoded in another way."""
        return replace(self, scaler=scaler, ramps=ramps, categories=(), texts=(), variants={})

    @property
    def embeddings(self) -> tuple[Embedding, ...]:
        embedded = (category for category in self.categories if category.embedding)
        return (
            *(Embedding(each.column, len(each.values) + 1, each.embedding) for each in embedded),
            *(text.embedding for text in self.texts),
        )

    def encode(self, values: Values, rows: Indices, sightings: Sightings) -> Examples:
        """`rows` must be in ascending order."""
        if compact := self._compact(values.numbers, rows):
            return compact
        out = np.zeros((len(rows), math.prod(self.shape)), np.float32)
        blank = self._encode_numbers(values.numbers, rows, out, sightings)
        if self.z_normalized:
            self._encode_z_scores(values, rows, out[:, self._first_z_score :])
        for variant, (start, stop) in zip(
            self.variants.values(), pairwise(self._variant_starts), strict=True
        ):
            variant._encode_numbers(values.numbers, rows, out[:, start:stop], Sightings())
        start, codes = self._variant_starts[-1], []
        for category, words in zip(self.categories, values.categories, strict=True):
            indices = category.indices(words, rows, sightings)
            blank += [category.column] if (indices == UNKNOWN).all() else []
            if category.embedding:
                codes.append(indices + 1)
                continue
            hot = np.where(indices == UNKNOWN, len(category.values), indices)
            shown = np.flatnonzero(hot < category.one_hot_width)
            out[shown, start + hot[shown]] = 1
            start += category.one_hot_width
        ragged: dict[str, Rows] = {}
        for place, (text, cells) in enumerate(zip(self.texts, values.texts, strict=True), len(codes)):
            ngrams = text.encode(cells, rows)
            blank += [] if len(ngrams.values) else [text.column]
            if text.longest:
                ragged[ngrams_field(place)] = ngrams
            else:
                codes.append(ngrams.padded_to(text.slots)[:])
        sightings.add_rows(len(rows), blank)
        return Examples({"numbers": out, **({"codes": np.column_stack(codes)} if codes else {}), **ragged})

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.scaler.center.astype(np.float32), self.scaler.factor.astype(np.float32))

    @property
    def user_units(self) -> tuple[Array, Array]:
        """A center and a scale that give back each scaled number. Derived inputs have 0 and 1."""
        factor, derived = self.scaler.factor, (0, math.prod(self.shape) - self.number_count)
        scale = np.divide(1, factor, np.zeros(len(factor)), where=factor != 0)
        return np.pad(self.scaler.center, derived), np.pad(scale, derived, constant_values=1)

    def of_row(self, value: Any) -> Examples:
        """One row of numbers alone, all of this value."""
        return self.encode(Values(np.full((1, self.number_count), value), []), np.arange(1), Sightings())

    def unscaled(self) -> "Features":
        """Returns these features with numbers left in the file's own units."""
        count = self.number_count
        return replace(self, scaler=replace(self.scaler, center=np.zeros(count), factor=np.ones(count)))

    def _compact(self, numbers: Numbers, rows: Indices) -> Examples | None:
        """Bytes and sparse rows stay as they are where scaling is all that they need."""
        if (
            isinstance(numbers, list)
            or math.prod(self.shape) != self.number_count
            or self.categories
            or self.texts
        ):
            return None
        if isinstance(numbers, SparseRows):
            scaling = None if self.scaler.is_identity else self.scaling
            scalings = {INPUT: scaling} if scaling else {}
            return (
                None if has_gaps(numbers) else Examples({"numbers": sparse_subset(numbers, rows)}, scalings)
            )
        if numbers.dtype != np.uint8:
            return None
        kept = np.ascontiguousarray(numbers if len(rows) == len(numbers) else numbers[rows])
        return Examples({"numbers": kept}, {INPUT: self.scaling})

    def _encode_numbers(self, numbers: Numbers, rows: Indices, out: Array, sightings: Sightings) -> list[str]:
        """Returns the names of the columns that hold no value."""
        flagged, blank = np.array(self.flagged, np.intp), np.zeros(self.number_count, bool)
        largest = np.finfo(np.float32).max

        def encode(span: slice, band: Array) -> int:
            for at, phase in enumerate(self.phases, self.number_count + len(flagged)):
                if span.start <= phase.number < span.stop:
                    out[:, at] = phase.of(band[phase.number - span.start])
            for ramps, (start, stop) in zip(self.ramps, pairwise(self._ramp_starts), strict=True):
                if span.start <= ramps.number < span.stop:
                    out[:, start:stop] = ramps.of(band[ramps.number - span.start])
            if (holes := np.isnan(band)).any():
                blank[span] = holes.all(axis=1)
                inside = np.flatnonzero((span.start <= flagged) & (flagged < span.stop))
                out[:, self.number_count + inside] = holes[flagged[inside] - span.start].T
                np.copyto(band, self.scaler.fill[span, None], where=holes)
            band -= self.scaler.center[span, None]
            band *= self.scaler.factor[span, None]
            out[:, span] = band.clip(-largest, largest, out=band).astype(np.float32).T
            return int(np.count_nonzero(holes))

        sightings.missing_cells += sum(each_band(numbers, rows, encode, order="K"))
        return [self.names[at] for at in np.flatnonzero(blank)] if self.names else []

    def _encode_z_scores(self, values: Values, rows: Indices, out: Array) -> None:
        assert values.owners is not None
        owners = values.owners[rows]
        each_band(values.numbers, rows, lambda span, band: np.copyto(out[:, span], z_scores(band, owners).T))

    def inputs(self) -> Iterator[dict[str, Any]]:
        """Each input of the network in order, with its column and the arithmetic that makes it."""
        names, scaler = self.number_columns, self.scaler
        arithmetic = zip(
            names, scaler.fill.tolist(), scaler.center.tolist(), scaler.factor.tolist(), strict=True
        )
        for name, fill, center, factor in arithmetic:
            yield {"column": name, "op": "scale", "fill": fill, "center": center, "factor": factor}
        for at in self.flagged:
            yield {"column": names[at], "op": "missing"}
        for phase in self.phases:
            yield {"column": names[phase.number], "op": phase.op, "period": phase.period, "fill": phase.fill}
        yield from ({"column": name, "op": "z_score"} for name in names if self.z_normalized)
        for ramps in self.ramps:
            yield from ramps.inputs(names[ramps.number])
        for variant in self.variants.values():
            yield from variant.inputs()
        for each in (category for category in self.categories if not category.embedding):
            yield from ({"column": each.column, "op": "equals", "value": value} for value in each.values)
            if each.flagged:
                yield {"column": each.column, "op": "missing"}
        for each in (category for category in self.categories if category.embedding):
            yield {
                "column": each.column,
                "op": "embedding",
                "values": list(each.values),
                "width": each.embedding,
            }
        for text in self.texts:
            yield {"column": text.column, "op": "ngrams", "slots": text.slots, "width": text.width}
