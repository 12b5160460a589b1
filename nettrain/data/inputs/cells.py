"""What one input has in a file: read and typed, but not yet encoded."""

from dataclasses import dataclass, replace

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.concatenation import concatenated
from nettrain.data.disk.residency import Holder
from nettrain.data.features.features import Values
from nettrain.data.features.gathering import Picks
from nettrain.data.layout import Layout
from nettrain.data.readers.rows import Indices, Reader
from nettrain.data.readers.sequences.steps import Times


@dataclass(frozen=True)
class Cells:
    sheet: Sheet
    picks: Picks  # which of its columns
    values: Values
    layout: Layout
    times: Times | None = None  # of steps, if the file has any
    holder: Holder | None = None  # which may keep what is encoded on disk

    @classmethod
    def of(cls, sheet: Sheet, picks: Picks, values: Values) -> "Cells":
        layout, times = Layout.of(sheet), getattr(sheet.reader, "times", None)
        return cls(sheet, picks, replace(values, owners=layout.owners), layout, times)

    @property
    def reader(self) -> Reader:
        return self.sheet.reader

    def texts(self, rows: Indices) -> list[str]:
        """Returns the cells of these rows as the file spells them, for an input of one column."""
        (column,) = self.values.texts
        return [column.values[code] for code in column.codes[rows].tolist()]

    def followed_by(self, other: "Cells") -> "Cells":
        ours, theirs, times = self.values, other.values, self.times
        numbers = theirs.numbers
        if isinstance(ours.numbers, list) != isinstance(numbers, list):  # One file is a table, one a matrix.
            numbers = np.column_stack(numbers) if isinstance(numbers, list) else list(numbers[:].T)
        values = Values(
            concatenated(ours.numbers, numbers),
            concatenated(ours.categories, theirs.categories),
            concatenated(ours.texts, theirs.texts),
            (layout := self.layout.followed_by(other.layout)).owners,
        )
        return replace(
            self,
            values=values,
            layout=layout,
            times=times and other.times and times._replace(values=np.r_[times.values, other.times.values]),
            holder=self.holder and other.holder and self.holder.followed_by(other.holder),
        )
