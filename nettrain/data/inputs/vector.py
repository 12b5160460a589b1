"""An input that is a list of numbers of one length, such as an embedding that another model made."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from nettrain.data.columns.roles import Roles
from nettrain.data.inputs.base import Column
from nettrain.data.inputs.table import Table
from nettrain.data.readers.arrays import ArrayReader, open_array
from nettrain.data.readers.rows import Array, Reader
from nettrain.examples import Examples


@dataclass(frozen=True, eq=False)
class Vector(Table):
    kind: ClassVar[str] = "vector"
    keys: ClassVar[tuple[str, ...]] = ("scale", "noise")

    def missing(self) -> Examples:
        """The training rows' mean."""
        return self.features.of_row(np.nan)

    @property
    def meaning(self) -> str:
        return f"a vector of {self.features.number_count:,} numbers"

    @classmethod
    def open_column(cls, column: Column, earlier: Self | None) -> tuple[Reader | None, Roles, Array]:
        from nettrain.data.readers.sequences.vectors import vectors_in

        table = column.table
        vectors = vectors_in(table, column.at, earlier.features.number_count if earlier else None)
        if not (filled := np.asarray(~np.isnan(vectors).all(axis=1))).any():
            return None, Roles([]), filled
        reader, rows = ArrayReader(open_array(vectors[filled]), None, column.request), np.flatnonzero(filled)
        reader.name = table.name
        reader.locate = lambda row: table.locate(int(rows[row]))  # type: ignore[method-assign]
        return reader, Roles([]), filled
