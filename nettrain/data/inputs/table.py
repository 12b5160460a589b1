"""An input of numbers, categories and free text: a table's columns, or a matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, ClassVar, Self

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema
from nettrain.data.features.features import Category, Features
from nettrain.data.features.fitting import default_scale, fit_features, pick_by_kind
from nettrain.data.features.gathering import Picks, gather, gather_anew, pick
from nettrain.data.features.scaling import fit_scaler
from nettrain.data.features.sightings import Sightings
from nettrain.data.features.stored import features_from_json, features_to_json
from nettrain.data.inputs.base import CellContent
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import CellForm
from nettrain.data.inputs.main import MainInput, Opened
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers.rows import Indices, Reader, fold
from nettrain.data.readers.sequences.steps import StepReader
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError
from nettrain.examples import Examples, ngrams_field
from nettrain.spec import InputSpec


@dataclass(frozen=True, eq=False)
class Table(MainInput):
    kind: ClassVar[str] = "table"
    cells_hold: ClassVar[CellContent] = "numbers"
    keys: ClassVar[tuple[str, ...]] = ("scale", "bins", "variants", "noise")

    @property
    def spec(self) -> InputSpec:
        own = self.features
        return InputSpec(own.shape, own.embeddings, own.continuous, own.variant_spans, units=own.user_units)

    @classmethod
    def fit(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        return cls(cls._fit_features(cells, rows, settings))

    @classmethod
    def _fit_features(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Features:
        numbers = cells.values.numbers
        scaler, gaps = fit_scaler(numbers, rows, settings.scale or default_scale(numbers), None)
        return fit_features(cells.reader, cells.picks, cells.values, rows, settings, scaler, gaps)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        if cells.holder:
            return cells.holder.encode(self.features, cells.values, rows, sightings)
        return self.features.encode(cells.values, rows, sightings)

    @property
    def cell_form(self) -> CellForm:
        return CellForm("array", shape=(self.features.number_count,))

    @property
    def meaning(self) -> str:
        return "number"

    def meanings(self) -> dict[str, str]:
        features = self.features
        if features.names is None:
            return {f"{features.number_count:,} values": self.meaning}
        meanings = dict.fromkeys(features.names, self.meaning)
        meanings |= dict.fromkeys(features.dates, "date or time")
        meanings |= dict.fromkeys(features.durations, "number, the seconds of a duration")
        meanings |= {name: f"number, in {unit}" for name, unit in features.units.items()}
        for ramps in features.ramps:
            meanings[features.names[ramps.number]] += ", also in bins"
        for at in features.flagged:
            meanings[features.names[at]] += ", with missing cells"
        meanings |= {category.column: _meaning_of(category) for category in features.categories}
        return meanings | {text.column: text.meaning for text in features.texts}

    def source_columns(self) -> dict[str, list[str]] | None:
        numbers = [each["column"] for each in self.arithmetic() if each["op"] not in ("embedding", "ngrams")]
        embeddings = self.features.embeddings
        found = {"numbers": numbers, "codes": [each.column for each in embeddings for _ in range(each.slots)]}
        found |= {
            ngrams_field(place): [each.column] for place, each in enumerate(embeddings) if not each.slots
        }
        return {field: columns for field, columns in found.items() if columns}

    def arithmetic(self, most: float = math.inf) -> list[dict[str, Any]]:
        """Lists the table's inputs.

        More than the `most` unnamed columns, as in sparse data, share one item, to save gigabytes.
        """
        features, inputs = self.features, self.features.inputs()
        if features.names is not None or features.number_count <= most:
            return list(inputs)
        lists = {name: values.tolist() for name, values in vars(features.scaler).items()}
        first = next(inputs) | lists | {"count": features.number_count}
        return [first, *islice(inputs, features.number_count - 1, None)]

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        if not (listed := [at for _, at in roles.inputs if at in reader.lists]):
            return reader, roles
        from nettrain.data.readers.sequences.vectors import VectorColumns

        reader = VectorColumns(reader, dict.fromkeys(listed))
        places = (place for _, at in roles.inputs for place in reader.places.get(at, [at]))
        return reader, replace(roles, inputs=[(reader.title(at), at) for at in places])

    def adapt(self, reader: Reader, schema: Schema, match: Callable[[Reader], Roles]) -> Opened:
        """A column NAME of lists stands for the model's NAME_1, NAME_2, … where the table lacks those."""
        if isinstance(reader, StepReader):
            raise DataError(f"{reader.name} holds sequences, but the model did not learn from any.")
        lacking = {fold(name) for name in self.features.names or ()} - set(map(fold, reader.names))
        if widths := {
            at: next(width for width in count() if f"{fold(name)}_{width + 1}" not in lacking)
            for at, name in enumerate(reader.names)
            if f"{fold(name)}_1" in lacking and name not in schema.columns
        }:
            from nettrain.data.readers.sequences.vectors import VectorColumns

            reader = VectorColumns(reader, widths)
        return reader, match(reader)

    @classmethod
    def survey(cls, sheet: Sheet, roles: Roles, settings: InputSettings) -> Cells:
        picks = Picks(None, {}, []) if sheet.reader.shape is not None else pick_by_kind(sheet, roles)
        return Cells.of(sheet, *gather_anew(sheet, picks))

    def pick(self, reader: Reader, roles: Roles) -> Picks:
        return pick(reader, roles, self.features)

    def read(self, sheet: Sheet, picks: Picks, sightings: Sightings) -> Cells:
        return Cells.of(sheet, picks, gather(sheet, picks, self.features.number_count, sightings))

    def to_json(self) -> dict[str, Any]:
        return {"features": features_to_json(self.features)}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        if (features := features_from_json(record["features"])).z_normalized:
            raise ValueError("z-scores without sequences")
        return cls(features)


def _meaning_of(category: Category) -> str:
    form = f"an embedding of {category.embedding}" if category.embedding else "one-hot"
    gaps = ", with missing cells" if category.flagged else ""
    return f"{len(category.values):,} categories ({some_of(category.values, 3)}), {form}{gaps}"
