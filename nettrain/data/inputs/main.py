"""The kinds that can be a model's main input, which is made of a file's own rows."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from nettrain.data.columns.names import Names
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema
from nettrain.data.features.features import Features
from nettrain.data.inputs.base import Input
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import ARRAY_COLUMN, TEXT, CellForm, forms_of
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.plan import Shape
from nettrain.spec import InputSpec

Opened = tuple[Reader, Roles]
Ids = dict[str, list[str]]


@dataclass(frozen=True)
class Chunk:
    """Some rows to predict."""

    examples: Examples
    ids: Ids  # with a cell for each answer
    line_order: Indices | None = None  # For each line of a table of steps, its place among the real steps.


@dataclass(frozen=True, eq=False)
class MainInput(Input):
    noun: ClassVar[str] = "rows"  # A run can start from a model whose input has the same.
    takes_files: ClassVar[bool] = False  # whether a program may give it a list of paths or contents
    loader: ClassVar[str] = "rows"  # the one in data/loaders/ that makes its examples
    commands: ClassVar[tuple[str, ...]] = ("predict", "embed")  # by which its model answers

    features: Features  # its numbers and categories, of one step if it is a sequence

    @classmethod
    @abstractmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        """The reader that gives its rows, if the training file holds this kind."""

    @abstractmethod
    def adapt(self, reader: Reader, schema: Schema, match: Callable[[Reader], Roles]) -> Opened:
        """The reader that gives its rows from another file. `match` finds the roles of a reader's columns."""

    @property
    def columns(self) -> tuple[str, ...] | None:
        """All that another file must have, or None if it learnt from a matrix."""
        return self.features.columns

    def column_forms(self, labels: tuple[str, ...]) -> dict[str, CellForm]:
        """What a program sends in each column. `labels` names the target's columns."""
        if self.columns is None:
            return {ARRAY_COLUMN: self.cell_form}
        own = forms_of(self.features)
        return {name: own.get(name, TEXT) for name in self.columns}

    def fixed_axes(self, shape: Shape) -> Shape:
        """Returns the axes of one row's array that are the same in all rows."""
        return shape

    def from_list(self, rows: list[Any], as_array: Callable[[Any], Array]) -> Array:
        """Makes one array of a list of rows."""
        return as_array(rows)

    @property
    def rows_stand_alone(self) -> bool:
        """Whether each row is one example and has one answer, so that requests can share a table."""
        return not self.answers_each_step

    @property
    def answers_each_step(self) -> bool:
        return False

    @property
    def predicts_itself(self) -> bool:
        """Whether the label of each step is the next one."""
        return False

    @property
    def companions(self) -> dict[str, InputSpec]:
        """Further inputs that `encode` makes of the same cells, by name."""
        return {}

    def has_entities(self, classes: tuple[str, ...]) -> bool:
        """Whether its steps are words, and these classes IOB tags for them."""
        return False

    def spans(self, ids: Ids, predicted: Any, classes: tuple[str, ...]) -> dict[str, Any]:
        """Further columns of predictions, for what several answers say together."""
        return {}

    @abstractmethod
    def meanings(self) -> dict[str, str]:
        """Says what each of the input's columns holds, for people to read."""

    def source_columns(self) -> dict[str, list[str]] | None:
        """The user's column for each column of each field. None if they only count together."""
        return None

    def chunk(self, examples: Examples, ids: Ids, cells: Cells) -> Chunk:
        """`ids` have a cell for each of the sheet's rows."""
        return Chunk(examples, ids)


def needed_column(reader: Reader, roles: Roles, name: str, purpose: str) -> int:
    found = Names([*roles.ids.items(), *roles.inputs], reader.name).every(name)
    if not found:
        raise DataError(f"{reader.name} lacks the column {name!r}, which the model's {purpose} from. Add it.")
    return found[0]
