"""`data.forecast`: what is forecast, how far ahead, and from what."""

import re
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Gt, Le

from nettrain.data.keys import ColumnKey, key

Unit = Literal["seconds", "business days", "months", "numbers"]
Steps = Annotated[int, Ge(1), Le(100_000)]

STEPS: dict[str, tuple[Unit, int]] = {
    "second": ("seconds", 1),
    "minute": ("seconds", 60),
    "hour": ("seconds", 3600),
    "day": ("seconds", 86_400),
    "week": ("seconds", 604_800),
    "business day": ("business days", 1),
    "month": ("months", 1),
    "quarter": ("months", 3),
    "year": ("months", 12),
}
_STEP = re.compile(rf"([1-9][0-9]*)? ?({'|'.join(STEPS)})s?", re.IGNORECASE)


@dataclass(frozen=True)
class ForecastSettings:
    main: ClassVar[str] = "horizon"

    horizon: Steps = field(metadata={"help": "How many steps ahead each series is forecast"})
    series: ColumnKey | tuple[ColumnKey, ...] = key("The key columns, which tell the series apart", ())
    known: ColumnKey | tuple[ColumnKey, ...] = key("Columns that are known for the future too", ())
    step: Annotated[float, Gt(0), Le(1e18)] | str | None = key("Such as `15 minutes` or `month`, or a number")
    season: Steps | None = key("The steps after which a series' pattern repeats; 1 for none")
    backtests: Steps | None = key("How many horizons at the end of each series are held out")
    window: Steps | None = key("How many past steps the networks see")
    context: Steps | None = key("How many past steps a pretrained forecaster sees")
    samples: Annotated[int, Ge(1), Le(2**31 - 1)] = key("The most windows to train on", 50_000)

    def __post_init__(self) -> None:
        for name in ("series", "known"):
            if not isinstance(columns := getattr(self, name), tuple):
                object.__setattr__(self, name, (columns,))
        if isinstance(self.step, str) and not _STEP.fullmatch(self.step.strip()):
            raise ValueError(
                f"step is {self.step!r}. Give a count and one of {', '.join(STEPS)}, as in `15 minutes`, or "
                "a number if the times are plain numbers."
            )

    @property
    def keys(self) -> tuple[ColumnKey, ...]:
        assert isinstance(self.series, tuple)
        return self.series

    @property
    def known_columns(self) -> tuple[ColumnKey, ...]:
        assert isinstance(self.known, tuple)
        return self.known

    @property
    def given_step(self) -> tuple[Unit, float] | None:
        if not isinstance(self.step, str):
            return None if self.step is None else ("numbers", self.step)
        count, name = _STEP.findall(self.step.strip())[0]
        unit, size = STEPS[name.lower()]
        return unit, size * int(count or 1)
