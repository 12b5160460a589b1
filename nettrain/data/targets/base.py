"""What every kind of target does: it reads a file's labels, is fitted to them, and encodes them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.layout import Layout
from nettrain.data.readers.rows import Array, Indices, Reader, composed, fold
from nettrain.data.targets.settings import TargetSettings
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.spec import Goal, TargetSpec

NEW_HEAD = "or start a new head with `train.init: {from: MODEL, layers: N}`."
TARGETS: dict[str, type["Target"]] = {}  # by goal


@dataclass(frozen=True)
class LabelColumns:
    """The columns in which a training file has its labels."""

    reader: Reader
    positions: tuple[int, ...]
    layout: Layout

    @property
    def place(self) -> str:
        return self.reader.labels_name or self.reader.name

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(self.reader.title, self.positions))


@dataclass(frozen=True)
class Target(ABC):
    """A kind of target. Its `labels` are whatever `read` gives, with an item for each row of the file."""

    goal: ClassVar[Goal]
    needs_labels: ClassVar[bool] = True  # Otherwise a row without one is trained on too.
    is_learnt: ClassVar[bool] = True  # Otherwise labels only score the features, and a file may have none.
    classes_title: ClassVar[str] = "Classes"

    classes: tuple[str, ...] = ()  # or the tags, or the tokens of transcripts

    def __init_subclass__(cls) -> None:
        TARGETS[cls.goal] = cls

    @classmethod
    @abstractmethod
    def unfitted(cls, settings: TargetSettings, reader: Reader, positions: tuple[int, ...]) -> Self:
        """Returns a target that has all that `read` needs, and has learnt nothing yet."""

    def text_columns(self, positions: tuple[int, ...]) -> set[int]:
        """Returns the label columns that must keep their spelling."""
        return set(positions)

    @abstractmethod
    def read(self, sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Any: ...

    @abstractmethod
    def labelled(self, labels: Any) -> Array:
        """Tells which rows have a label."""

    def strata(self, labels: Any) -> Array | None:
        """A number for each row, whose shares every split is to keep."""
        return None

    @abstractmethod
    def fitted(
        self, labels: Any, rows: Indices, counted: Indices, columns: LabelColumns, settings: TargetSettings
    ) -> Self:
        """Fits the target to the training `rows`. Those that are `counted` have a weight above 0."""

    @abstractmethod
    def kept(self, columns: LabelColumns, settings: TargetSettings) -> Self:
        """The outputs of a head that was trained before, for the labels of this file."""

    def check_training_labels(self, labels: Any, rows: Indices, layout: Layout) -> None:  # noqa: B027
        """Raises DataError for one that the head cannot be trained on."""

    def warn_of_pitfalls(self, labels: Any, columns: LabelColumns) -> None:  # noqa: B027
        """Labels may be read rightly, and still mislead."""

    @abstractmethod
    def encode(self, labels: Any, rows: Indices, place: str) -> Examples: ...

    @abstractmethod
    def comparable(self, labels: Any, rows: Indices) -> Array:
        """Equal for rows that have the same label."""

    @abstractmethod
    def columns(self, labels: Any, rows: Indices) -> dict[str, Array]:
        """Returns these rows' labels as predictions spell them, under `label` or, of several,
        `label_NAME`."""

    @property
    def spec(self) -> TargetSpec:
        return TargetSpec(self.classes)

    @property
    def metadata(self) -> dict[str, list[Any]]:
        """What an export must say besides the classes, for its outputs to be understood."""
        return {}

    @property
    def parts(self) -> dict[str, "Target"]:
        """Each head's target, by the name of its label. A model of one head has the name ""."""
        return {"": self}

    @property
    @abstractmethod
    def meaning(self) -> str:
        """What the target's columns hold, for people to read."""

    def meanings(self, columns: tuple[str, ...]) -> dict[str, str]:
        return dict.fromkeys(columns, self.meaning)

    def to_json(self) -> dict[str, Any]:
        return {"goal": self.goal} | {key: value for key, value in vars(self).items() if value}

    @staticmethod
    def of_json(record: dict[str, Any]) -> "Target":
        return TARGETS[record["goal"]].from_json({key: each for key, each in record.items() if key != "goal"})

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """Raises ValueError, TypeError or KeyError if it is damaged."""
        target = cls(**record)
        if not all(isinstance(name, str) for name in target.classes):
            raise ValueError("a name that is not text")
        return target

    def _check_kept_classes(self, settings: TargetSettings) -> None:
        if settings.classes != len(self.classes) and fixed_classes(settings) not in (None, self.classes):
            raise DataError(
                "`data.classes` differs from the classes of the model that this run starts from. "
                f"Remove it, {NEW_HEAD}"
            )

    def _renamed(self, field: str, columns: LabelColumns) -> Self:
        """Returns the target with this file's names for the columns that `field` lists.

        They may not be reordered.
        """
        old = getattr(self, field)
        ours, theirs = list(map(fold, columns.names)), list(map(fold, old))
        if len(ours) != len(theirs) or any(a != b and a in theirs for a, b in zip(ours, theirs, strict=True)):
            raise DataError(
                f"`data.label` gives {some_of(columns.names)}, but the model that this run starts from "
                f"predicts {some_of(old)}. Give those in that order, {NEW_HEAD}"
            )
        return self if ours == theirs else replace(self, **{field: columns.names})


def fixed_classes(settings: TargetSettings) -> tuple[str, ...] | None:
    if isinstance(settings.classes, int):
        return tuple(map(str, range(settings.classes)))
    return None if settings.classes is None else tuple(composed(name.strip()) for name in settings.classes)
