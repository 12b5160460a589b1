"""A target that is one class for each row."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.lists import lists_in
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.columns.spellings import label_values
from nettrain.data.layout import Layout
from nettrain.data.readers.rows import Array, Indices, Reader, Words
from nettrain.data.targets.base import LabelColumns, Target, fixed_classes
from nettrain.data.targets.labels import class_codes, class_labels, labelled
from nettrain.data.targets.settings import TargetSettings
from nettrain.errors import DataError
from nettrain.examples import UNKNOWN_LABEL, Examples
from nettrain.notes import warn
from nettrain.spec import Goal
from nettrain.vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True)
class Classes(Target):
    goal: ClassVar[Goal] = "classes"

    @classmethod
    def unfitted(cls, settings: TargetSettings, reader: Reader, positions: tuple[int, ...]) -> Self:
        return cls(fixed_classes(settings) or ())

    def read(self, sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Words:
        return class_labels(sheet, positions, label_map, self.classes)

    def labelled(self, labels: Words) -> Array:
        return labelled(labels)

    def strata(self, labels: Words) -> Array:
        return class_codes(labels)

    def fitted(
        self, labels: Words, rows: Indices, counted: Indices, columns: LabelColumns, settings: TargetSettings
    ) -> Self:
        counts, reader = labels.tally(rows), columns.reader
        # A count means 0 to N-1, which words cannot be.
        counts_words = settings.classes == len(counts) and not any(map(is_plain_number, counts))
        classes = None if counts_words else fixed_classes(settings)
        if classes is None:
            self._refuse_lists(counts, columns.place)
            verbatim = any(at in reader.textual for at in columns.positions)
            declared = any(at in reader.nominal for at in columns.positions)
            classes = label_values(columns.place, counts, verbatim, declared)
            if self.needs_labels and len(classes) > max(len(rows) / 4, 20):
                warn(
                    f"{columns.place}: {len(rows):,} training rows have {len(classes):,} different labels. "
                    "If the label is a quantity and not a class, end the network with mse."
                )
        if self.needs_labels and len(classes) < 2:
            raise DataError(
                f"{columns.place}: every training row has the label {some_of(classes)}, so there is "
                "nothing to tell apart. Check `data.label`, or give rows of at least two classes."
            )
        return replace(self, classes=classes)

    def _refuse_lists(self, counts: dict[str, int], place: str) -> None:
        if self.needs_labels and (lists := lists_in(counts)) and lists.are_tags and lists.several:
            raise DataError(
                f"{place}: labels such as {lists.several[:60]!r} list several tags, and this head learns one "
                "class a row. End the network with multilabel. If each list is one class, give them all "
                "under `data.classes`."
            )

    def kept(self, columns: LabelColumns, settings: TargetSettings) -> Self:
        self._check_kept_classes(settings)
        return self

    def check_training_labels(self, labels: Words, rows: Indices, layout: Layout) -> None:
        if len(faults := rows[(self.comparable(labels, rows) == UNKNOWN) & labelled(labels)[rows]]):
            raise DataError(
                f"{layout.locate_row(int(faults[0]))}: the label {labels.values[labels.codes[faults[0]]]!r} "
                f"is not among the classes, {some_of(self.classes)}. Rename it with `data.label_map`, or add "
                "it to `data.classes`; a head from `train.init` keeps the classes that it had."
            )

    def encode(self, labels: Words, rows: Indices, place: str) -> Examples:
        found = self.comparable(labels, rows)
        self._report_unknown(labels.tally(rows[found == UNKNOWN]), int(labelled(labels)[rows].sum()), place)
        return Examples({"labels": np.where(found == UNKNOWN, UNKNOWN_LABEL, found).astype(np.int32)})

    def comparable(self, labels: Words, rows: Indices) -> Array:
        return np.asarray(Vocabulary(self.classes, typed=True).find(labels.values)[labels.codes[rows]])

    def columns(self, labels: Words, rows: Indices) -> dict[str, Array]:
        found = zip(labels.values, Vocabulary(self.classes, typed=True).find(labels.values), strict=True)
        names = [value if at == UNKNOWN else self.classes[at] for value, at in found]
        return {"label": np.array(names, object)[labels.codes[rows]]}

    def _report_unknown(self, unknown: dict[str, int], total: int, place: str) -> None:
        if not (strangers := sum(unknown.values())):
            return
        fault = (
            f"{place}: {strangers:,} of {total:,} rows have a label that the model does not know: "
            f"{some_of(unknown)}."
        )
        if 2 * strangers > total:
            raise DataError(
                f"{fault} Its classes are {some_of(self.classes)}. If these are the same under other names, "
                "rename them with `data.label_map`, as in {OLD: NEW}."
            )
        warn(f"{fault} They count as mistakes, and are left out of the NLL.")

    @property
    def meaning(self) -> str:
        return f"label, {len(self.classes):,} classes"


@dataclass(frozen=True)
class OptionalClasses(Classes):
    """Classes for a head that learns without labels. Any that the rows have serve to score its features."""

    goal: ClassVar[Goal] = "optional"
    is_learnt: ClassVar[bool] = False
    needs_labels: ClassVar[bool] = False
