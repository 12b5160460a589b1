"""A target that is a class for each pixel of the picture."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.targets.base import LabelColumns, Target, fixed_classes
from nettrain.data.targets.settings import TargetSettings
from nettrain.errors import DataError
from nettrain.examples import IGNORED_PIXEL, Examples
from nettrain.notes import warn
from nettrain.spec import Goal, TargetSpec

if TYPE_CHECKING:  # Pillow is imported only once there are images.
    from nettrain.data.readers.images.masks import MaskSet

_VALUE = re.compile(r"\d{1,7}|#[0-9a-f]{6}")


@dataclass(frozen=True)
class Masks(Target):
    """A mask's values are numbers, or colours such as #ff0000. `data.label_map` may rename and merge them."""

    goal: ClassVar[Goal] = "masks"

    size: tuple[int, ...] = ()  # height and width
    values: tuple[str, ...] = ()  # that a predicted mask has for each class
    palette: dict[str, str] = field(default_factory=dict)  # each value's colour, if they are places in one
    ignore: str | None = None
    pictures: str | None = None  # the training pictures' folder, from that of their masks

    @classmethod
    def unfitted(cls, settings: TargetSettings, reader: Reader, positions: tuple[int, ...]) -> Self:
        return cls(ignore=None if settings.ignore is None else _spelt(str(settings.ignore)))

    def read(self, sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> "MaskSet":
        from nettrain.data.readers.images.masks import read_masks

        renamed = {_spelt(old): new for old, new in label_map.items()}
        return replace(read_masks(sheet.reader, self.pictures), label_map=renamed)

    def labelled(self, labels: "MaskSet") -> Array:
        return np.array(list(map(bool, labels.names)))

    def fitted(
        self,
        labels: "MaskSet",
        rows: Indices,
        counted: Indices,
        columns: LabelColumns,
        settings: TargetSettings,
    ) -> Self:
        """A rare class may lie only in held-out rows, so the values are those of the whole file."""
        own = replace(self, size=labels.size, palette=labels.palette(), pictures=labels.pictures)
        found = {own._value(*each) for each in labels.values()}
        if self.ignore is not None and self.ignore not in found:
            warn(
                f"{columns.place}: no mask has the value of `data.mask_ignore`. "
                f"They have {some_of(_sorted(found))}."
            )
        value_of = {new: old for old, new in reversed(labels.label_map.items())}
        named = {value: labels.label_map.get(value, value) for value in _sorted(found - {self.ignore})}
        value_of |= {name: value for value, name in reversed(named.items())}
        classes = fixed_classes(settings) or tuple(dict.fromkeys(named.values()))
        if not 2 <= len(classes) <= IGNORED_PIXEL:
            besides = " besides `data.mask_ignore`" if self.ignore in found else ""
            raise DataError(
                f"{columns.place}: the masks have {len(classes):,} value(s){besides}: {some_of(classes)}. "
                f"They need from 2 to {IGNORED_PIXEL}, one for each class."
            )
        values = tuple(value_of.get(name, name) for name in classes)
        if odd := [value for value in values if not _VALUE.fullmatch(value)]:
            raise DataError(
                f"{odd[0]!r} is no value of a mask. Say which value each class has with `data.label_map`, as "
                "in {0: background, 255: cell}."
            )
        return replace(own, classes=classes, values=values)

    def kept(self, columns: LabelColumns, settings: TargetSettings) -> Self:
        self._check_kept_classes(settings)
        return self if settings.ignore is None else replace(self, ignore=_spelt(str(settings.ignore)))

    def encode(self, labels: "MaskSet", rows: Indices, place: str) -> Examples:
        if labels.size != self.size:
            raise DataError(
                f"{place}: the masks are not of the model's size, {self.size[0]} × {self.size[1]}."
            )
        masks = np.empty((len(rows), labels.codes.shape[1]), np.uint8)
        for mask, row in zip(masks, rows.tolist(), strict=True):
            classes = np.full(IGNORED_PIXEL + 1, IGNORED_PIXEL, np.uint8)
            own = list(self._classes(labels, row))
            classes[: len(own)] = own
            mask[:] = classes[labels.codes[row]]
        if len(rows) and masks.min() == IGNORED_PIXEL:
            raise DataError(f"{place}: every pixel has the value of `data.mask_ignore`. Give other masks.")
        return Examples({"masks": masks})

    def _classes(self, labels: "MaskSet", row: int) -> Iterator[int]:
        """Gives the class of each code in that row's mask."""
        for value in (self._value(*each) for each in labels.values(row)):
            name = labels.label_map.get(value, value)
            if value != self.ignore and name not in self.classes:
                raise DataError(
                    f"{labels.locate(row)} has the value {value}, which is not among the classes, "
                    f"{some_of(self.classes)}. Rename it with `data.label_map` or, for a new model, add it "
                    "to `data.classes` or give it as `data.mask_ignore`."
                )
            yield IGNORED_PIXEL if value == self.ignore else self.classes.index(name)

    def _value(self, colour: str, place: str | None) -> str:
        """Programs reorder a palette as they save it, so a known colour outranks its place there."""
        if not self.palette or (place is None and colour in (*self.palette, self.ignore)):
            return colour
        known = next((value for value, own in self.palette.items() if own == colour), None)
        return known or (colour if place is None or place in self.palette else place)

    def comparable(self, labels: "MaskSet", rows: Indices) -> Array:
        return np.array(labels.names, object)[rows]

    def columns(self, labels: "MaskSet", rows: Indices) -> dict[str, Array]:
        return {"label": self.comparable(labels, rows)}

    @property
    def spec(self) -> TargetSpec:
        return TargetSpec(self.classes, mask_size=self.size)

    @property
    def metadata(self) -> dict[str, list[Any]]:
        return {"mask_values": list(self.values)}

    @property
    def meaning(self) -> str:
        return f"mask, {len(self.classes):,} classes"

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        own = super().from_json(record)
        if len(own.size) != 2 or len(own.values) != len(own.classes):
            raise ValueError("masks without a size, or without a value for each class")
        if not all(map(_VALUE.fullmatch, (*own.values, *own.palette, *own.palette.values()))):
            raise ValueError("a value that no mask has")
        return own


def _spelt(value: str) -> str:
    """Spells a config's value as masks are read, where a grey is a number."""
    value = value.strip().lower()
    return str(int(value[1:3], 16)) if re.fullmatch(r"#([0-9a-f]{2})\1\1", value) else value


def _sorted(values: set[Any]) -> list[str]:
    """Numbers in their order, and then colours."""
    return sorted(values, key=lambda value: (not value.isdigit(), len(value), value))
