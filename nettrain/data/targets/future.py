"""A target that is the next steps of a series."""

from dataclasses import dataclass, replace
from typing import ClassVar

from nettrain.data.targets.numbers import Numbers
from nettrain.spec import Goal, TargetSpec


@dataclass(frozen=True)
class Future(Numbers):
    """Each window scales its own future. `scale` only keeps the sums of the scores within float32."""

    goal: ClassVar[Goal] = "future"

    horizon: int = 1
    widening: float = 1.0  # of the bands around the median, as the backtest asked for

    @property
    def spec(self) -> TargetSpec:
        return replace(super().spec, horizon=self.horizon, widening=self.widening)

    @property
    def meaning(self) -> str:
        return f"forecast {self.horizon:,} step{'s' if self.horizon > 1 else ''} ahead"
