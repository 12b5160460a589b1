"""What all inputs that are sequences share: their lengths, and the ids of their answers."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np

from nettrain.data.features.features import Features
from nettrain.data.features.stored import features_from_json, features_to_json
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.main import Chunk, Ids, MainInput
from nettrain.data.readers.rows import Array, Indices
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.plan.sequences import MOST_STEPS
from nettrain.spec import INPUT


@dataclass(frozen=True, eq=False)
class Steps(MainInput):
    steps: int = 0  # of the longest training row
    ragged: bool = False  # whether the training rows differ in length
    stepwise: bool = False  # whether the head answers for each step

    @property
    def answers_each_step(self) -> bool:
        return self.stepwise

    def _with_lengths(self, lengths: Array, stepwise: bool) -> Self:
        shortest, longest = int(lengths.min()), int(lengths.max())
        return replace(self, steps=longest, ragged=shortest < longest, stepwise=stepwise)

    @staticmethod
    def _check_lengths(lengths: Array, cells: Cells, rows: Indices, cure: str) -> None:
        if lengths.max(initial=0) > MOST_STEPS:
            raise DataError(
                f"{cells.layout.locate(int(rows[lengths.argmax()]))}: this sequence has {lengths.max():,} "
                f"steps; the limit is {MOST_STEPS:,}. {cure}"
            )

    def chunk(self, examples: Examples, ids: Ids, cells: Cells) -> Chunk:
        lengths, layout = examples.sequences[INPUT].lengths, cells.layout
        if not self.stepwise:
            return Chunk(examples, ids_at(ids, layout.firsts(np.arange(layout.count))))
        owners = np.repeat(np.arange(len(lengths)), lengths)
        places = {
            "sequence": cells.sheet.rows.first + owners,
            "step": np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners],
        }
        own = {name: (numbers + 1).astype(str).tolist() for name, numbers in places.items()}
        return Chunk(examples, own | (ids_at(ids, owners) if layout.lengths is None else ids))

    def to_json(self) -> dict[str, Any]:
        changed = (key.name for key in fields(self)[1:] if getattr(self, key.name) != key.default)
        own = {name: _plain(getattr(self, name)) for name in changed}
        return {"features": features_to_json(self.features), "sequences": own}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        found = cls._of_record(features_from_json(record["features"]), dict(record["sequences"]))
        if not isinstance(found.steps, int) or not 0 < found.steps <= MOST_STEPS:
            raise ValueError(f"sequences of {found.steps} steps")
        return found

    @classmethod
    def _of_record(cls, features: Features, record: dict[str, Any]) -> Self:
        return cls(features, **record)


def ids_at(ids: Ids, rows: Indices) -> Ids:
    return {name: [cells[row] for row in rows.tolist()] for name, cells in ids.items()}


def _plain(value: Any) -> Any:
    return {key.name: getattr(value, key.name) for key in fields(value)} if is_dataclass(value) else value
