"""What every kind of input does: it reads cells, is fitted to them, encodes them and stores itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.features.features import Values
from nettrain.data.features.gathering import Picks
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import TEXT, CellForm
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers import Data, whole_rows
from nettrain.data.readers.rows import Array, Indices, Reader, Request
from nettrain.data.readers.subset import Subset
from nettrain.examples import Examples
from nettrain.rows import RaggedRows
from nettrain.spec import InputSpec

CellContent = Literal["text", "numbers", "paths"]

INPUTS: dict[str, type["Input"]] = {}  # by kind


@dataclass(frozen=True)
class Column:
    """The column of a table that a named input is made from."""

    data: Data
    table: Reader
    at: int
    request: Request  # with the input's own keys


@dataclass(frozen=True, eq=False)
class Input(ABC):
    """A kind of input. Its fields are what it has learnt from the training rows, and a model stores them.

    A kind that reads one column as text needs only `spec` and `encode`, and `fit` if it has fields.
    """

    kind: ClassVar[str]
    plugin: ClassVar[str | None] = None  # the module that defines it, if that is a user's
    keys: ClassVar[tuple[str, ...]] = ()  # those of InputSettings that it takes, besides its column
    cells_hold: ClassVar[CellContent] = "text"  # in a named input's column

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            INPUTS[cls.kind] = cls

    @property
    @abstractmethod
    def spec(self) -> InputSpec:
        """What the layers get."""

    @classmethod
    def fit(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        """Fits the input to the examples `rows`, which are those that are trained on."""
        return cls()

    def kept(self, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        """Returns the input of a run that starts from a model with this one.

        What the layers get must not change.
        """
        return self

    @abstractmethod
    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        """The fields that `spec` names, for the examples `rows`, which are in ascending order."""

    def for_training(
        self, examples: Examples, settings: InputSettings, place: str, encode: Callable[[Self], Examples]
    ) -> Examples:
        """The training rows, where they differ from rows that are scored. `encode` makes them anew."""
        return examples

    def missing(self) -> Examples:
        """One example, which stands for an empty cell."""
        zeros = {name: np.zeros((1, width), dtype) for name, (width, dtype) in self.spec.fields.items()}
        if not self.spec.is_sequence:
            return Examples(zeros)
        return Examples({name: RaggedRows.of(step, np.ones(1, int)) for name, step in zeros.items()})

    @property
    def meaning(self) -> str:
        """What the input's column holds, for people to read."""
        return self.kind

    @property
    def cell_form(self) -> CellForm:
        """What a program sends for the input, where that is one cell."""
        return TEXT

    # Reading a file

    @property
    def request(self) -> dict[str, Any]:
        """What a reader's `Request` must say, for a file to be read as the training data was."""
        return {}

    @classmethod
    def open_column(cls, column: Column, earlier: Self | None) -> tuple[Reader | None, Roles, Array]:
        """Returns a reader of the rows that have a cell, if any, its columns' roles, and which rows those
        are."""
        table, at = column.table, column.at
        cells = Sheet(table, whole_rows(table, {at}, {at})).words(at)
        filled = np.not_equal(cells.values, "")[cells.codes]
        return Subset(table, np.flatnonzero(filled)) if filled.any() else None, Roles([], texts=(at,)), filled

    @classmethod
    def survey(cls, sheet: Sheet, roles: Roles, settings: InputSettings) -> Cells:
        """Reads a training file. What its columns hold is judged from all its rows."""
        return _as_text(sheet, Picks([], {}, [], texts=roles.texts))

    def pick(self, reader: Reader, roles: Roles) -> Picks:
        """Finds its columns in another file."""
        return Picks([], {}, [], texts=roles.texts)

    def read(self, sheet: Sheet, picks: Picks, sightings: Sightings) -> Cells:
        return _as_text(sheet, picks)

    # Storing

    def to_json(self) -> dict[str, Any]:
        return {"fields": asdict(self)}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """Lists come as tuples. Raises ValueError, TypeError or KeyError if it is damaged."""
        return cls(**record["fields"])

    def arithmetic(self, most: float = math.inf) -> list[dict[str, Any]]:
        """Lists for the manifest each number that the layers get, with its column and how it is made."""
        return []


def _as_text(sheet: Sheet, picks: Picks) -> Cells:
    return Cells.of(sheet, picks, Values([], [], [sheet.words(at) for at in picks.texts]))
