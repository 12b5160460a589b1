"""An input that is a sequence of steps, each of which is encoded as a table's row is."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema, matching_roles
from nettrain.data.features.features import Features, Values
from nettrain.data.features.gaps import Gaps
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import COUNT, DATE, CellForm, forms_of
from nettrain.data.inputs.main import Chunk, Ids, Opened, needed_column
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.inputs.step_columns import StepColumns
from nettrain.data.inputs.steps import Steps, ids_at
from nettrain.data.inputs.table import Table
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.rows import Array, Indices, Reader, fold
from nettrain.data.readers.sequences.arrays import array_steps
from nettrain.data.readers.sequences.lines import LineSteps
from nettrain.data.readers.sequences.opening import list_steps, training_steps
from nettrain.data.readers.sequences.steps import StepReader, stem
from nettrain.data.readers.sequences.wide import ColumnSteps
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.plan import Shape
from nettrain.rows import RaggedRows
from nettrain.spec import InputSpec

_PURPOSE = "sequences come"


@dataclass(frozen=True, eq=False)
class Series(Steps, Table):
    kind: ClassVar[str] = "series"
    noun: ClassVar[str] = "sequences"
    keys: ClassVar[tuple[str, ...]] = ("scale", "bins", "z_normalize", "masks", "noise")

    # If the training file had a line for each step: the columns that say whose it is, and where it lies
    by: tuple[str, ...] | None = None
    order: str | None = None
    order_style: DateStyle | None = None  # if `order` holds dates
    blank_ends: bool | None = None  # whether a training sequence ended in a line of missing cells, if known

    step_columns: tuple[str, ...] = ()  # if it had a column for each step
    channels_first: bool = False  # Arrays are rows × channels × steps.
    gaps: Gaps | None = None  # one more number at each step, after the features' own

    @property
    def spec(self) -> InputSpec:
        step = super().spec
        units = step.units
        if units and self.gaps:
            units = np.append(units[0], 0), np.append(units[1], 1)
        return replace(
            step, shape=(self.steps, step.shape[0] + bool(self.gaps)), ragged=self.ragged, units=units
        )

    @classmethod
    def fit(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        steps = cells.layout.rows_of(rows)
        wants_gaps = not isinstance(settings.sequence, StepColumns) or settings.sequence.gaps
        gaps = Gaps.fit(cells.times, cells.layout, steps) if wants_gaps else None
        return cls(cls._fit_features(cells, steps, settings), gaps=gaps).kept(cells, rows, settings)

    def kept(self, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        """Returns this input with the lengths and columns of another training file."""
        reader, layout = cells.reader, cells.layout
        assert isinstance(reader, StepReader)
        own = replace(self, by=None, order=None, order_style=None, blank_ends=None, step_columns=())
        if isinstance(reader, LineSteps):
            order = None if reader.order is None else reader.title(reader.order)
            blank_ends = _any_blank(cells.values, layout.firsts(rows) + layout.sizes(rows) - 1)
            by = tuple(map(reader.title, reader.by))
            own = replace(own, by=by, order=order, order_style=reader.style, blank_ends=blank_ends)
        if isinstance(reader, ColumnSteps):
            own = replace(own, step_columns=tuple(map(reader.title, reader.columns)))
        own = replace(own, channels_first=reader.channels_first)
        return own._with_lengths(layout.sizes(rows), settings.stepwise)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        layout = cells.layout
        own = layout.rows_of(rows)
        steps = self.features.encode(cells.values, own, sightings)
        if self.gaps:
            gaps = self.gaps.encode(cells.times, layout, own, cells.reader.name)
            steps = steps.with_fields(numbers=np.column_stack([np.asarray(steps["numbers"]), gaps]))
        self._check_lengths(lengths := layout.sizes(rows), cells, rows, "Cut it into shorter ones.")
        return steps.with_fields(
            **{name: RaggedRows.of(each[:], lengths) for name, each in steps.fields.items()}
        )

    @property
    def cell_form(self) -> CellForm:
        shape = self.steps, self.features.number_count
        return CellForm("array", shape=shape[::-1] if self.channels_first else shape)

    def column_forms(self, labels: tuple[str, ...]) -> dict[str, CellForm]:
        if self.step_columns:
            return dict.fromkeys(self.step_columns, CellForm("number", 0.0, required=False))
        if self.columns is not None and self.by is None:
            own = forms_of(self.features).items()
            return {name: CellForm("steps", [each.example] * self.steps) for name, each in own}
        order = {self.order: DATE if self.order_style else COUNT} if self.order else {}
        return super().column_forms(labels) | order

    def fixed_axes(self, shape: Shape) -> Shape:
        return shape[:-1] if self.channels_first else shape[1:]

    def from_list(self, rows: list[Any], as_array: Callable[[Any], Array]) -> Array:
        return nan_padded(list(map(as_array, rows)), self.channels_first)

    @property
    def rows_stand_alone(self) -> bool:
        return super().rows_stand_alone and self.by is None and not self.step_columns

    @property
    def meaning(self) -> str:
        return "number at each step" + (", also as a z-score" if self.features.z_normalized else "")

    def meanings(self) -> dict[str, str]:
        own = dict.fromkeys(self.by or (), "which sequence a line belongs to")
        own |= dict.fromkeys(self.step_columns, "a step of its line's sequence")
        if self.order:
            also = "; the time between steps is an input" if self.gaps else ""
            own[self.order] = f"the order of a sequence's steps{also}"
        return super().meanings() | own

    def arithmetic(self, most: float = math.inf) -> list[dict[str, Any]]:
        """Lists the numbers of one step. Embeddings stay last."""
        every = [*super().arithmetic(most), *([self.gaps.to_input()] if self.gaps else [])]
        return sorted(every, key=lambda each: each["op"] == "embedding")

    @property
    def columns(self) -> tuple[str, ...] | None:
        own = self.features.columns
        return None if own is None else (*own, *(self.by or ()), *filter(None, [self.order]))

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        return training_steps(reader, roles, settings, stepwise, getattr(earlier, "channels_first", None))

    def adapt(self, reader: Reader, schema: Schema, match: Callable[[Reader], Roles]) -> Opened:
        if isinstance(reader, ArrayReader) and reader.inputs.dtype.kind in "biuf":
            reader = array_steps(reader, self.stepwise, self.channels_first)
        if self.step_columns and reader.shape is None:
            return self._from_step_columns(reader, schema)
        roles, learnt = match(reader), set(map(fold, self.features.columns or ()))
        used = learnt | {name.removesuffix("_1") for name in learnt}
        inputs = [at for name, at in roles.inputs if fold(name) in used]
        if steps := list_steps(reader, inputs, roles.labels if self.stepwise else ()):
            known, added = set(map(fold, schema.columns)), steps.names[len(reader.names) :]
            if spare := [name for name in added if fold(name) not in known]:
                raise DataError(
                    f"{reader.name} has more channels than the model takes, which has none for "
                    f"{some_of(spare)}. Give steps like those of its training data."
                )
            return steps, match(steps)
        return reader if isinstance(reader, StepReader) else self._from_lines(reader, roles), roles

    def _from_lines(self, table: Reader, roles: Roles) -> Reader:
        if self.by is None:
            raise DataError(
                f"{table.name} holds no sequences, which the model takes. Give an array of rows × steps × "
                "channels, a .ts file, or a table of lists like its training data."
            )
        order = None if self.order is None else needed_column(table, roles, self.order, _PURPOSE)
        by = tuple(needed_column(table, roles, name, _PURPOSE) for name in self.by)
        return LineSteps(table, roles, by, order, self.order_style, bool(self.gaps and not self.gaps.in_days))

    def _from_step_columns(self, table: Reader, schema: Schema) -> Opened:
        """A file may end before the training file's last step, or go on under names of the same kind."""
        names, known = self.step_columns, set(map(fold, schema.columns))
        roles = matching_roles(table, schema, names)
        held = Names(roles.inputs, table.name)
        last = max((step for step, name in enumerate(names) if held.every(name)), default=0)
        columns = [needed_column(table, roles, name, _PURPOSE) for name in names[: last + 1]]
        columns += [
            at for name, at in roles.inputs if fold(name) not in known and stem(name) == stem(names[-1])
        ]
        return ColumnSteps(table, columns), replace(roles, inputs=[])

    def chunk(self, examples: Examples, ids: Ids, cells: Cells) -> Chunk:
        lines = np.argsort(cells.reader.file_order) if isinstance(cells.reader, LineSteps) else None
        if self.stepwise and lines is not None:
            return Chunk(examples, ids_at(ids, lines), lines)
        ids = {name: each for name, each in ids.items() if self.stepwise or name != self.order}
        return replace(super().chunk(examples, ids, cells), line_order=lines)

    @classmethod
    def _of_record(cls, features: Features, record: dict[str, Any]) -> Self:
        gaps = Gaps(**record["gaps"]) if "gaps" in record else None
        if gaps and not math.isfinite(gaps.center + gaps.factor):
            raise ValueError("a number that is not finite")
        style = DateStyle(**record["order_style"]) if "order_style" in record else None
        return replace(cls(features, **record), gaps=gaps, order_style=style)


def _any_blank(values: Values, rows: Indices) -> bool:
    """Whether one of these rows of a table has no cell that is learnt from."""
    if not isinstance(values.numbers, list):
        return False
    blank = [np.isnan(column[rows]) for column in values.numbers]
    blank += [np.equal(words.values, "")[words.codes[rows]] for words in values.categories]
    return bool(np.all(blank, axis=0).any())


def nan_padded(rows: list[Array], channels_first: bool) -> Array:
    """Sequences of their own lengths as one array."""
    if channels_first:
        return np.moveaxis(nan_padded([row.T for row in rows], False), 1, -1)
    if any(
        row.dtype.kind not in "biuf" or not row.ndim or row.shape[1:] != rows[0].shape[1:] for row in rows
    ):
        raise DataError(
            "Each sequence in a list must be numbers, as steps × channels, with the same channels. "
            "Give text as a table's column."
        )
    padded = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), np.nan)
    for place, row in zip(padded, rows, strict=True):
        place[: len(row)] = row
    return padded
