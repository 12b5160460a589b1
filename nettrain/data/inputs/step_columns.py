"""`data.sequence`: how a file's rows or lines make up sequences."""

from dataclasses import dataclass
from typing import Literal

from nettrain.data.keys import ColumnKey, key


@dataclass(frozen=True)
class StepColumns:
    """`channels` is for an array. The other keys are for a table with a line for each step."""

    by: ColumnKey | tuple[ColumnKey, ...] | None = key(
        "Lines that share this column, or these, are one sequence; by default, all lines are"
    )
    order: ColumnKey | None = key("The column that orders a sequence's steps; by default, the file does")
    gaps: bool = key("Whether the time between steps is an input, where `order` moves unevenly", True)
    channels: Literal["first", "last"] | None = key("Whether an array has channels before or after steps")

    def __post_init__(self) -> None:
        if self.channels and self.columns:
            raise ValueError("channels is for an array, and `by` and `order` are for a table. Keep one.")

    @property
    def keys(self) -> tuple[ColumnKey, ...]:
        """The columns of `by`."""
        if self.by is None:
            return ()
        return self.by if isinstance(self.by, tuple) else (self.by,)

    @property
    def columns(self) -> tuple[ColumnKey, ...]:
        return self.keys if self.order is None else (*self.keys, self.order)
