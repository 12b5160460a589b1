"""The layers of a forecaster that cuts each column's long past into patches, as Chronos-2 does.

Between them a window is (columns × patches, width): for each column the past's patches, a marker, and the
future's. They are made for the `pretrained` entry, which alone gives them HISTORY to read.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.base import Context, Positive, Size, Weight
from nettrain.layers.concat import join
from nettrain.layers.forecasting.window import WindowLayer
from nettrain.layers.heads.forecast import LEVELS
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.spec import HISTORY

Along = Literal["time", "columns"]

FLAT_DEVIATION = 1e-5  # of a column that never changes
HIDDEN = -1e30  # added to the score of a patch that has no value


def _matrix(rows: int, columns: int) -> Weight:
    return Weight((rows, columns), "glorot", decays=True, multiplied=True)


@dataclass(frozen=True, kw_only=True)
class PatchLayer(WindowLayer):
    size: Size  # the steps in a patch

    def reads(self) -> tuple[str | None, ...]:
        return HISTORY, None

    @property
    def past_patches(self) -> int:
        return math.ceil(self.window.steps / self.size)

    @property
    def future_patches(self) -> int:
        return math.ceil(self.window.horizon / self.size)

    @property
    def patches(self) -> int:
        return self.past_patches + 1 + self.future_patches

    def columns(self, plan: Plan, x: Tensor) -> tuple[Array, Array]:
        """The values and which are seen, each (batch, columns, steps + horizon)."""
        shape, half = (x.rows, self.window.columns, self.window.length), x.columns // 2
        values, seen = (plan.reshape(plan.compute(x.part(at, at + half)), shape) for at in (0, half))
        return values, seen

    def statistics(self, plan: Plan, values: Array, seen: Array) -> tuple[Array, Array]:
        """The mean and the deviation of each column's past."""
        values, seen = values.part(0, self.window.steps), seen.part(0, self.window.steps)
        count = plan.row_sum(seen)
        # Measured from one of its own values, a constant column has no rounding errors to be scaled up.
        highest = np.where(count > 0, plan.row_max(np.where(seen > 0, values, HIDDEN)), 0)
        mean = plan.compute(
            highest + plan.row_sum((values - highest) * seen) / np.maximum(count, 1), "float32"
        )
        deviation = np.sqrt(plan.row_sum((values - mean) * (values - mean) * seen) / np.maximum(count, 1))
        return mean, plan.compute(
            np.where(deviation > 0, deviation, np.where(count > 0, FLAT_DEVIATION, 1)), "float32"
        )

    def in_patches(self, plan: Plan, steps: Array) -> Tensor:
        """(batch, columns × patches, size), with zeros for the marker and to fill the outer patches."""
        window, leading = self.window, steps.shape[:-1]
        before, after = -window.steps % self.size, -window.horizon % self.size
        gaps = [
            plan.compute(0, shape=(*leading, count)) if count else None
            for count in (before, self.size, after)
        ]
        parts = [
            gaps[0],
            steps.part(0, window.steps),
            gaps[1],
            steps.part(window.steps, window.length),
            gaps[2],
        ]
        joined = join(plan, [part for part in parts if part is not None])
        return plan.reshape(joined, (leading[0], window.columns * self.patches, self.size))

    def by_patch(self, plan: Plan, rows: int, table: NDArray[Any]) -> Array:
        """A constant with a row for each patch, for every column of every window."""
        tiled = np.tile(table, (self.window.columns, 1))
        return plan.reshape(
            plan.compute(plan.constant(tiled.ravel()), shape=(rows, tiled.size)), (rows, *tiled.shape)
        )

    def futures(self, plan: Plan, x: Tensor) -> Tensor:
        """Picks the label's future patches from (batch, columns × patches, width)."""
        own = plan.flatten(x).part((self.past_patches + 1) * x.columns, self.patches * x.columns)
        return plan.reshape(plan.compute(own), (x.shape[0], self.future_patches, x.columns))


def _residual_weights(given: int, inner: int, width: int) -> dict[str, Weight]:
    sizes = {"hidden": (given, inner), "output": (inner, width), "residual": (given, width)}
    return {
        name: weight
        for layer, shape in sizes.items()
        for name, weight in (
            (f"{layer}_weight", _matrix(*shape)),
            (f"{layer}_bias", Weight(shape[1:], multiplied=True)),
        )
    }


def _residual_block(context: Context, x: Tensor) -> Array:
    def dense(name: str, x: Tensor) -> Array:
        return context.plan.matmul(x, context.weights[f"{name}_weight"], bias=context.weights[f"{name}_bias"])

    return dense("output", context.plan.compute(np.maximum(dense("hidden", x), 0))) + dense("residual", x)


@dataclass(frozen=True, kw_only=True)
class EmbedPatches(PatchLayer):
    """A residual block on each patch's times, values and mask. A value is the arcsinh of its z-score."""

    kind = "embed_patches"

    width: Size
    inner_width: Size
    time_scale: Positive  # the steps that count as a time of 1

    def reads(self) -> tuple[str | None, ...]:
        return (HISTORY,)

    def output_shape(self, *inputs: Shape) -> Shape:
        return self.window.columns * self.patches, self.width

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        return _residual_weights(3 * self.size, self.inner_width, self.width) | {
            "marker": Weight((self.width,), "normal")
        }

    def scratch(self, *inputs: Shape) -> int:
        return self.window.columns * self.patches * self.inner_width

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, rows = context.plan, inputs[0].rows
        values, seen = self.columns(plan, inputs[0])
        mean, deviation = self.statistics(plan, values, seen)
        z = (values - mean) / deviation * seen
        squashed = plan.compute(np.sign(z) * np.log1p(np.abs(z) + z * z / (1 + np.sqrt(1 + z * z))))
        numbers = np.arange(-self.past_patches, self.future_patches + 1)
        times = ((numbers - (numbers > 0))[:, None] * self.size + np.arange(self.size)) / self.time_scale
        parts = [
            self.by_patch(plan, rows, times),
            self.in_patches(plan, squashed),
            self.in_patches(plan, seen),
        ]
        marker: Array = context.weights["marker"]
        is_marker = self.by_patch(plan, rows, numbers[:, None] == 0) > 0
        return plan.compute(np.where(is_marker, marker, _residual_block(context, join(plan, parts))))


@dataclass(frozen=True, kw_only=True)
class PatchAttention(PatchLayer):
    """softmax(q kᵀ) v among the patches that hold a value: `along` one column's time, with rotary positions,
    or across the columns at one time. With one column the latter is just v, and so a single product."""

    kind = "patch_attention"

    heads: Size
    along: Along
    rotary_base: Positive = 10_000.0

    @property
    def _is_trivial(self) -> bool:
        return self.along == "columns" and self.window.columns == 1

    def output_shape(self, *inputs: Shape) -> Shape:
        return inputs[1]

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        names = ("value_out",) if self._is_trivial else ("query", "key", "value", "out")
        return dict.fromkeys(names, _matrix(inputs[1][-1], inputs[1][-1]))

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights, (history, x) = context.plan, context.weights, inputs
        if self._is_trivial:
            return plan.matmul(x, weights["value_out"])
        shape = (history.rows, self.window.columns, self.patches, self.heads, x.columns // self.heads)
        axes = (0, 1, 3, 2, 4) if self.along == "time" else (0, 2, 3, 1, 4)
        parts = [plan.matmul(x, weights[name]) for name in ("query", "key", "value")]
        if self.along == "time":
            parts[:2] = [self._rotated(plan, each) for each in parts[:2]]
        query, key, value = (plan.permute(plan.reshape(each, shape), axes) for each in parts)
        scores: Array = plan.matmul(query, key, transpose_b=True)
        scores = plan.compute(scores + plan.reshape(self._hiding(plan, history), scores.shape), "float32")
        shares = plan.compute(np.exp(scores - plan.row_max(scores)), "float32")
        mixed = plan.compute(plan.matmul(plan.compute(shares), value) / plan.row_sum(shares))
        mixed = plan.reshape(plan.permute(mixed, tuple(np.argsort(axes).tolist())), x.shape)
        return plan.matmul(mixed, weights["out"])

    def _rotated(self, plan: Plan, x: Tensor) -> Tensor:
        """Numbers i and i + size / 2 of each head turn by the angle patch / base^(2i / size)."""
        half, rows = x.columns // self.heads // 2, x.shape[0]
        angles = np.arange(self.patches)[:, None] * self.rotary_base ** -(np.arange(half) / half)
        angles = np.broadcast_to(angles[:, None, None], (self.patches, self.heads, 2, half))
        shape = (rows, self.window.columns, angles.size)
        heads: Array = plan.reshape(x, (rows, x.shape[1] * self.heads, 2 * half))
        crossed: Array = plan.reshape(join(plan, [-heads.part(half, 2 * half), heads.part(0, half)]), shape)
        cosines, sines = (plan.constant(each(angles).ravel()) for each in (np.cos, np.sin))
        return plan.compute(plan.reshape(x, shape) * cosines + crossed * sines)

    def _hiding(self, plan: Plan, history: Tensor) -> Tensor:
        """What is added to the scores, for each query."""
        rows, columns = history.rows, self.window.columns
        filled = plan.row_sum(self.in_patches(plan, self.columns(plan, history)[1]))
        always = self.by_patch(plan, rows, np.arange(self.patches)[:, None] >= self.past_patches)
        hiding = plan.reshape(
            plan.compute(np.where(filled + always > 0, 0, HIDDEN)), (rows, columns, self.patches)
        )
        hiding = hiding if self.along == "time" else plan.permute(hiding, (0, 2, 1))
        _, groups, keys = hiding.shape
        ones = plan.compute(1, shape=(rows, groups, self.heads * keys, 1))
        return plan.matmul(ones, plan.reshape(hiding, (rows, groups, 1, keys)))


@dataclass(frozen=True, kw_only=True)
class FuturePatches(PatchLayer):
    """Keeps the label's future patches, which are all that the later layers need."""

    kind = "future_patches"

    def output_shape(self, *inputs: Shape) -> Shape:
        return self.future_patches, inputs[1][-1]

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        return self.futures(context.plan, inputs[1])


@dataclass(frozen=True, kw_only=True)
class PatchQuantiles(PatchLayer):
    """A residual block from each future patch to its steps' quantiles, which then get the window's units."""

    kind = "patch_quantiles"

    inner_width: Size

    def output_shape(self, *inputs: Shape) -> Shape:
        return self.window.horizon, len(LEVELS)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        return _residual_weights(inputs[1][-1], self.inner_width, self.size * len(LEVELS))

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, shape = context.plan, self.output_shape()
        squashed: Array = plan.flatten(plan.compute(_residual_block(context, inputs[1]))).part(
            0, math.prod(shape)
        )
        statistics = self.statistics(plan, *self.columns(plan, inputs[0]))
        mean, deviation = (plan.flatten(each).part(0, 1) for each in statistics)
        bounded = np.minimum(np.maximum(squashed, -30), 30)
        values = mean + deviation * 0.5 * (np.exp(bounded) - np.exp(-bounded))
        return plan.reshape(plan.compute(values), (inputs[0].rows, *shape))
