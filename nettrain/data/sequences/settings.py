"""`data.sequence`: how a file's rows or lines make up sequences."""

from dataclasses import dataclass, field

from nettrain.data.keys import ColumnKey, key


@dataclass(frozen=True)
class StepColumns:
    """For a table with a line for each step."""

    by: ColumnKey = field(metadata={"help": "Lines that share this column are one sequence"})
    order: ColumnKey | None = key("The column that orders a sequence's steps; by default, the file does")

    @property
    def columns(self) -> tuple[ColumnKey, ...]:
        return tuple(column for column in (self.by, self.order) if column is not None)
