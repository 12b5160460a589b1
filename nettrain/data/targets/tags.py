"""A target of any number of tags for each row."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.targets.base import LabelColumns, Target, fixed_classes
from nettrain.data.targets.labels import mapped
from nettrain.data.targets.settings import TargetSettings
from nettrain.data.targets.tag_lists import Tags, fit_tags, read_tags
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.spec import Goal, TargetSpec

LIST_SEPARATOR = ";"  # between predicted tags, where the training file had them in lists


@dataclass(frozen=True)
class TagSet(Target):
    goal: ClassVar[Goal] = "tags"
    classes_title: ClassVar[str] = "Tags"

    separator: str | None = None  # of tags that one column lists

    @classmethod
    def unfitted(cls, settings: TargetSettings, reader: Reader, positions: tuple[int, ...]) -> Self:
        return cls(separator=settings.tags)

    def read(self, sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Tags:
        return read_tags(sheet, positions, self.separator, lambda words: mapped(words, label_map))

    def labelled(self, labels: Tags) -> Array:
        return labels.labelled

    def fitted(
        self, labels: Tags, rows: Indices, counted: Indices, columns: LabelColumns, settings: TargetSettings
    ) -> Self:
        if settings.classes is not None and not labels.listed:
            raise DataError("`data.classes` is set, but the label columns name the tags. Remove it.")
        tags = fixed_classes(settings) or fit_tags(labels, rows, columns.place)
        return replace(
            self, classes=tags, separator=self.separator or (labels.listed and LIST_SEPARATOR) or None
        )

    def kept(self, columns: LabelColumns, settings: TargetSettings) -> Self:
        self._check_kept_classes(settings)
        if settings.tags:
            return replace(self, separator=settings.tags)
        if len(columns.positions) == 1 and (self.separator or len(self.classes) > 1):
            return self
        return replace(self._renamed("classes", columns), separator=None)

    def encode(self, labels: Tags, rows: Indices, place: str) -> Examples:
        return Examples({"tags": labels.matrix(rows, self.classes, place)})

    def comparable(self, labels: Tags, rows: Indices) -> Array:
        return np.asarray(labels.sets[labels.codes[rows]])

    def columns(self, labels: Tags, rows: Indices) -> dict[str, Array]:
        names = np.array(labels.names if labels.listed else self.classes, object)
        join, sets = self.spec.tag_separator.join, labels.sets[labels.codes[rows]]
        return {"label": np.array([join(sorted(names[each > 0])) for each in sets], object)}

    @property
    def spec(self) -> TargetSpec:
        return TargetSpec(self.classes, tag_separator=self.separator or LIST_SEPARATOR)

    @property
    def meaning(self) -> str:
        return f"label, {len(self.classes):,} tags" if self.separator else "label, 0 or 1"
