"""What the layers that read a window share, and the two that have no weights."""

from dataclasses import dataclass, field, replace

import numpy as np

from nettrain.layers.base import Context, Layer, ShapeError, Size, register
from nettrain.layers.concat import join
from nettrain.layers.forecasting.past import Past, standardised
from nettrain.layers.heads.forecast import LEVELS, NORMAL_QUANTILES
from nettrain.plan import Shape, Tensor
from nettrain.spec import InputSpec, WindowSpec


@dataclass(frozen=True)
class WindowLayer(Layer):
    """Its first input is the data's own window."""

    spec: WindowSpec | None = field(default=None, kw_only=True, metadata={"key": None})

    def for_data(self, spec: InputSpec) -> Layer:
        return replace(self, spec=spec.window)

    @property
    def window(self) -> WindowSpec:
        if self.spec is None:
            raise ShapeError("the window of `data.forecast`", "Set that, and give this entry from: input.")
        return self.spec


@register("recent", main="steps")
@dataclass(frozen=True)
class Recent(WindowLayer):
    """The window's latest steps and its horizon, with each covariate standardised within them.

    It gives one row: the channels one after another, then the calendar and the level. With `sequence` it
    gives (steps + horizon, channels) instead.
    """

    steps: Size | None = None  # By default, all.
    sequence: bool = False

    @property
    def _steps(self) -> int:
        return min(self.steps or self.window.steps, self.window.steps)

    def output_shape(self, *inputs: Shape) -> Shape:
        window, steps = self.window, self._steps
        if self.sequence:
            return steps + window.horizon, window.channels
        return (window.channels * steps + window.known * window.horizon + window.extras,)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, window, past = context.plan, self.window, Past(context.plan, inputs[0], self.window)
        first, steps, length = window.steps - self._steps, window.steps, window.length
        seen = past.channels(window.columns, 1)
        ahead = seen + plan.constant(np.arange(length) >= steps)
        channels = []
        for at in range(window.channels):
            is_known = 1 <= at <= window.known
            end = length if is_known or self.sequence else steps
            channel, mask = past.channels(at, 1).part(first, end), plan.compute(ahead if is_known else seen)
            channels.append(
                standardised(plan, channel, mask.part(first, end)) if 0 < at < window.columns else channel
            )
        if not self.sequence:
            return join(plan, [*channels, past.x.part(window.channels * length, past.x.columns)])
        return plan.permute(
            plan.reshape(join(plan, channels), (past.rows, len(channels), length - first)), (0, 2, 1)
        )


@register("seasonal_naive")
@dataclass(frozen=True)
class SeasonalNaive(WindowLayer):
    """Forecasts each step as the same point of the last season, with the bands of a seasonal random walk."""

    def output_shape(self, *inputs: Shape) -> Shape:
        return self.window.horizon, len(LEVELS)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        past, window = Past(context.plan, inputs[0], self.window), self.window
        growth = np.sqrt(np.pi / 2 * (np.arange(window.horizon) // window.seasons[0] + 1))
        bands = past.by_step(growth[:, None] * NORMAL_QUANTILES) * past.for_each_step(past.usual_change)
        return context.plan.compute(past.naive + bands)
