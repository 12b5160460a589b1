"""A table with a line for each of a model's answers on labelled rows: where it is, its label and its loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.data import Split
from nettrain.data.readers.rows import Indices, Words
from nettrain.spec import INPUT

Losses = Mapping[str, NDArray[np.float64]]  # of each answer, by the label of each head


@dataclass(frozen=True)
class Answers:
    """A model gives one for each example of a split or, where each step has a label, for each step."""

    split: Split
    examples: Indices  # of each answer, in the split
    steps: Indices | None

    @classmethod
    def of(cls, split: Split) -> "Answers":
        if not split.encoding.signature.target.stepwise:
            return cls(split, np.arange(split.rows), None)
        lengths = split.examples.sequences[INPUT].lengths
        examples = np.repeat(np.arange(split.rows), lengths)
        return cls(split, examples, np.arange(len(examples)) - (np.cumsum(lengths) - lengths)[examples])

    def take(self, answers: Indices) -> "Answers":
        return Answers(
            self.split, self.examples[answers], None if self.steps is None else self.steps[answers]
        )

    @property
    def places(self) -> Indices:
        """The place of each answer's example in its file, from 0."""
        return self.split.provenance.places[self.examples]

    @property
    def file_rows(self) -> Indices:
        return self.split.provenance.file_rows(self.examples, 0 if self.steps is None else self.steps)

    def numbers(self) -> dict[str, Any]:
        """The columns `row` and `step`, which count from 1."""
        return {"row": self.places + 1} | ({} if self.steps is None else {"step": self.steps + 1})

    def cells(self, columns: Mapping[str, Words]) -> dict[str, list[str]]:
        """Returns each answer's cells, from columns that have one for each of the file's examples or of their
        steps."""
        lengths = self.split.provenance.lengths

        def own(column: Words) -> list[str]:
            has_steps = lengths is not None and len(column.codes) > len(lengths)
            return Words(column.values, column.codes[self.file_rows if has_steps else self.places]).cells()

        return {name: own(column) for name, column in columns.items()}

    def labels(self) -> dict[str, Any]:
        labels = self.split.provenance.labels
        return {} if labels is None else self.split.encoding.target.columns(labels, self.file_rows)


def total_loss(losses: Losses) -> NDArray[np.float64]:
    """NaN for a row that has no head's label."""
    each = np.array(list(losses.values()))
    return np.where(np.isnan(each).all(axis=0), np.nan, np.nansum(each, axis=0))


def loss_columns(losses: Losses) -> dict[str, Any]:
    """`loss` and, with several heads, each one's part of it."""
    return {"loss": total_loss(losses)} | {f"loss_{label}": each for label, each in losses.items() if label}


def as_table(columns: Mapping[str, Any]) -> pa.Table:
    """A number that is not finite becomes an empty cell."""

    def column(values: Any) -> Any:
        is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
        return pa.array(values, mask=~np.isfinite(values)) if is_float else values

    return pa.table({name: column(values) for name, values in columns.items()})
