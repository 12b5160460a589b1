"""The targets of several heads, each with its own columns. A row may lack any of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import columns_of
from nettrain.data.layout import Layout
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.targets.base import NEW_HEAD, TARGETS, LabelColumns, Target
from nettrain.data.targets.settings import TargetSettings
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.spec import Goal, TargetSpec, label_owner

Labels = dict[str, Any]  # each part's own, by its name


@dataclass(frozen=True)
class Several(Target):
    goal: ClassVar[Goal] = "several"
    needs_labels: ClassVar[bool] = False  # One of the heads may learn without.

    targets: dict[str, Target] = field(default_factory=dict)
    places: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of each one's columns among them all

    @classmethod
    def unfitted(cls, settings: TargetSettings, reader: Reader, positions: tuple[int, ...]) -> Self:
        own = {each.name: tuple(columns_of(reader, "label", each.columns)) for each in settings.parts}
        targets = {
            each.name: TARGETS[each.goal].unfitted(each, reader, own[each.name]) for each in settings.parts
        }
        return cls((), targets, {name: tuple(map(positions.index, each)) for name, each in own.items()})

    def _own(self, name: str, of_all: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(of_all[place] for place in self.places[name])

    def _columns(self, name: str, columns: LabelColumns) -> LabelColumns:
        return replace(columns, positions=self._own(name, columns.positions))

    def _each(self, labels: Labels) -> Iterator[tuple[str, Target, Any]]:
        return ((name, target, labels[name]) for name, target in self.targets.items())

    def text_columns(self, positions: tuple[int, ...]) -> set[int]:
        return {
            at for name, each in self.targets.items() for at in each.text_columns(self._own(name, positions))
        }

    def read(self, sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Labels:
        return {
            name: each.read(sheet, self._own(name, positions), label_map)
            for name, each in self.targets.items()
        }

    def labelled(self, labels: Labels) -> Array:
        return np.asarray(np.any([target.labelled(own) for _, target, own in self._each(labels)], axis=0))

    def strata(self, labels: Labels) -> Array | None:
        found = (target.strata(own) for _, target, own in self._each(labels))
        return next((strata for strata in found if strata is not None), None)

    def fitted(
        self, labels: Labels, rows: Indices, counted: Indices, columns: LabelColumns, settings: TargetSettings
    ) -> Self:
        targets = {}
        for (name, target, own), part in zip(self._each(labels), settings.parts, strict=True):
            known = target.labelled(own)
            if not known[counted].any():
                raise DataError(
                    f"{columns.place}: no training row has a {name!r}. Fill it in, or remove its head."
                )
            own_rows = rows[known[rows]], counted[known[counted]]
            targets[name] = target.fitted(own, *own_rows, self._columns(name, columns), part)
        return replace(self, targets=targets)

    def kept(self, columns: LabelColumns, settings: TargetSettings) -> Self:
        if [(each.name, each.goal) for each in settings.parts] != [
            (name, each.goal) for name, each in self.targets.items()
        ]:
            raise DataError(
                f"The model that this run starts from has heads for {some_of(self.targets)}. Give the same, "
                f"{NEW_HEAD}"
            )
        placed = self.unfitted(settings, columns.reader, columns.positions)
        targets = {
            each.name: self.targets[each.name].kept(placed._columns(each.name, columns), each)
            for each in settings.parts
        }
        return replace(placed, targets=targets)

    def check_training_labels(self, labels: Labels, rows: Indices, layout: Layout) -> None:
        for _, target, own in self._each(labels):
            target.check_training_labels(own, rows, layout)

    def warn_of_pitfalls(self, labels: Labels, columns: LabelColumns) -> None:
        for name, target, own in self._each(labels):
            target.warn_of_pitfalls(own, self._columns(name, columns))

    def encode(self, labels: Labels, rows: Indices, place: str) -> Examples:
        """A row that lacks a label has zeros in its place, which `known` keeps from counting."""

        def part(name: str, target: Target, own: Any) -> Examples:
            known = target.labelled(own)[rows]
            fields: dict[str, Any] = {"known": known.astype(np.float32)}
            for key, values in target.encode(own, rows[known], place).fields.items():
                fields[key] = np.zeros((len(rows), *values.shape[1:]), values.dtype)
                fields[key][known] = values
            return Examples(fields).named(label_owner(name))

        return reduce(or_, (part(*each) for each in self._each(labels)))

    def comparable(self, labels: Labels, rows: Indices) -> Array:
        return np.column_stack([target.comparable(own, rows) for _, target, own in self._each(labels)])

    def columns(self, labels: Labels, rows: Indices) -> dict[str, Array]:
        return {
            f"label_{name}" if column == "label" else column: values
            for name, target, own in self._each(labels)
            for column, values in target.columns(own, rows).items()
        }

    @property
    def spec(self) -> TargetSpec:
        return TargetSpec(parts={name: target.spec for name, target in self.targets.items()})

    @property
    def parts(self) -> dict[str, Target]:
        return self.targets

    @property
    def meaning(self) -> str:
        return "label"

    def meanings(self, columns: tuple[str, ...]) -> dict[str, str]:
        return reduce(or_, (each.meanings(self._own(name, columns)) for name, each in self.targets.items()))

    def to_json(self) -> dict[str, Any]:
        targets = {name: target.to_json() for name, target in self.targets.items()}
        return {"goal": self.goal, "targets": targets, "places": self.places}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        targets = {name: Target.of_json(each) for name, each in record["targets"].items()}
        return cls((), targets, {name: tuple(record["places"][name]) for name in targets})
