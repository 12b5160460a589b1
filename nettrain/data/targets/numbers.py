"""A target of one or more numbers for each row."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.features.scaling import fit_scaler
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.targets.base import NEW_HEAD, LabelColumns, Target
from nettrain.data.targets.labels import labelled, number_labels
from nettrain.data.targets.settings import TargetSettings
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.notes import warn
from nettrain.spec import LARGEST_LOG, Goal, TargetNumbers, TargetSpec

_DWARFING = 20  # times the spread of the other targets


@dataclass(frozen=True)
class Numbers(Target):
    """Numbers to predict. Its labels are rows × targets, with NaN for none."""

    goal: ClassVar[Goal] = "numbers"

    names: tuple[str, ...] = ()
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    log: bool = False  # The labels, `center` and `scale` are then those of ln(1 + y).

    @classmethod
    def unfitted(cls, settings: TargetSettings, reader: Reader, positions: tuple[int, ...]) -> Self:
        return cls(log=settings.log)

    def text_columns(self, positions: tuple[int, ...]) -> set[int]:
        return set()

    def read(self, sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Array:
        targets = number_labels(sheet, positions, label_map)
        if self.log and len(faults := np.argwhere(targets <= -1)):
            row, column = faults[0]
            raise DataError(
                f"{sheet.row_place(row)}: the target {sheet.reader.title(positions[column])!r} is "
                f"{targets[row, column]:g}, but `data.target: log` takes ln(1 + y), which needs y above -1. "
                "If it stands for no value, list it under `data.missing`. Otherwise train without the log."
            )
        return np.log1p(targets) if self.log else targets

    def labelled(self, labels: Array) -> Array:
        return labelled(labels)

    def fitted(
        self, labels: Array, rows: Indices, counted: Indices, columns: LabelColumns, settings: TargetSettings
    ) -> Self:
        if settings.classes is not None:
            raise DataError(
                "`data.classes` is set, but the head predicts numbers. Remove it, or use softmax."
            )
        scaler, _ = fit_scaler(labels, counted, "standard" if settings.scaled else "none", None)
        scale = np.divide(1, scaler.factor, np.ones(labels.shape[1]), where=scaler.factor > 0)
        return replace(
            self, names=columns.names, center=tuple(scaler.center.tolist()), scale=tuple(scale.tolist())
        )

    def kept(self, columns: LabelColumns, settings: TargetSettings) -> Self:
        self._check_kept_classes(settings)
        if self.log != settings.log:
            raise DataError(
                f"The model that this run starts from was trained with{'' if self.log else 'out'} "
                f"`data.target: log`. Do the same, {NEW_HEAD}"
            )
        return self._renamed("names", columns)

    def warn_of_pitfalls(self, labels: Array, columns: LabelColumns) -> None:
        """Warns of targets such as 9999999 for "unknown".

        Squared, a few such errors outweigh all the others.
        """
        for name, column in zip(columns.names, labels.T, strict=True):
            rows = np.flatnonzero(~np.isnan(column))
            if self.log or len(rows) < 20:
                continue
            distances = np.abs(column[rows] - np.median(column[rows]))
            usual = np.quantile(distances[distances > 0], 0.95, method="lower") if distances.any() else 0
            if (far := distances > _DWARFING * usual).any():
                worst, others = int(rows[distances.argmax()]), column[rows[~far]]
                warn(
                    f"{columns.layout.locate_row(worst)}: the target {name!r} is {column[worst]:.10g} here. "
                    f"{far.sum():,} such outlier(s) dwarf the rest, which lie between {others.min():.6g} "
                    f"and {others.max():.6g}, and will rule the training and the scores. If they stand for "
                    "no value, list them under `data.missing`; if they are real, set `data.target: log`."
                )

    def encode(self, labels: Array, rows: Indices, place: str) -> Examples:
        targets = labels[rows]
        if targets.shape[1] != len(self.names):
            raise DataError(
                f"{place} has {targets.shape[1]} target(s) a row, but the model predicts "
                f"{len(self.names)}: {some_of(self.names)}. Give those."
            )
        if self.log and (far := targets[targets - self.center > LARGEST_LOG]).size:
            raise DataError(
                f"{place}: the target {np.expm1(far.max()):g} is too far above the others to compute with. "
                "If it stands for no value, list it under `data.missing`."
            )
        return Examples({"targets": np.asarray((targets - self.center) / self.scale, np.float32)})

    def comparable(self, labels: Array, rows: Indices) -> Array:
        return np.nan_to_num(labels[rows].astype(np.float32), nan=np.inf)

    def columns(self, labels: Array, rows: Indices) -> dict[str, Array]:
        values = labels[rows]
        if self.log:  # Undoing the log leaves rounding errors in the last digits.
            values = np.char.mod("%.13g", np.expm1(values)).astype(float)
        names = [f"label_{name}" for name in self.names] if self.names[1:] else ["label"]
        return dict(zip(names, values.T, strict=True))

    @property
    def spec(self) -> TargetSpec:
        return TargetSpec(numbers=TargetNumbers(self.names, self.center, self.scale, self.log))

    @property
    def meaning(self) -> str:
        return "target, learnt as ln(1 + y)" if self.log else "target"

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        target = cls(**record)
        if not len(target.names) == len(target.center) == len(target.scale):
            raise ValueError("too few or too many target scales")
        if not np.isfinite([target.center, target.scale]).all():
            raise ValueError("a number that is not finite")
        if not all(isinstance(name, str) for name in target.names):
            raise ValueError("a name that is not text")
        return target
