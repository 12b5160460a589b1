"""What a config says of one thing to predict: under `data`, or on a head of its own."""

from dataclasses import dataclass
from typing import Literal

from nettrain.data.keys import ColumnKey
from nettrain.spec import Goal

TokenUnit = Literal["characters", "words"]


@dataclass(frozen=True)
class TargetSettings:
    goal: Goal
    columns: tuple[ColumnKey, ...] = ()
    classes: int | tuple[str, ...] | None = None
    tags: str | None = None  # what separates them
    log: bool = False
    unit: TokenUnit | None = None  # of transcripts
    scaled: bool = True  # whether numbers are standardised
    ignore: int | str | None = None  # a value of masks
    parts: tuple["TargetSettings", ...] = ()  # of several heads

    @property
    def name(self) -> str:
        """Among several heads: in scores, in the columns of predictions, and in `TargetSpec.parts`."""
        return "+".join(map(str, self.columns))
