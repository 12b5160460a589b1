import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.base import Context, Layer, NonNegative, Sample, ShapeError, Size, Weight, register
from nettrain.layers.columns.cuts import FITTERS
from nettrain.layers.columns.relevance import relevance
from nettrain.layers.concat import join
from nettrain.plan import Array, Plan, Shape, Tensor, View, with_gradient
from nettrain.spec import InputSpec

Encoding = Literal["bins", "steps", "splits", "waves"]

GATE_RATE_FACTOR = 5.0  # A gate must be able to fall from 1 to 0 early in a run.
STEEPEST = 1e30
TREES, MILD_L1 = 48, 2e-4


@register("columns", main="encoding")
@dataclass(frozen=True)
class Columns(Layer):
    """Gives gate × soft(x) for every input, where soft(x) = x / √(1 + (x / 3)²), and then for each number
    column a vector of `width`: its gate × (table @ codes). Each `encoding` adds `size` codes to a column.

    `bins`, `steps` and `splits` are ramps, clip((x − low) × slope, 0, 1) − ½, fitted to the training rows.
    `waves` are cos(2π × frequency × soft(x) + phase), which are learnt. The loss gains l1 × Σ |gate|.

    With `screen`, a number's gate acts times a fixed `prior`. That is 1 for a column in which a forest finds
    signal, and falls to MILD_L1 / l1 for one that looks like noise.
    """

    encoding: tuple[Encoding, ...] = ("bins", "steps")
    size: Size = 8
    width: Size = 8
    l1: NonNegative = 0.0
    screen: bool = False
    numbers: int = field(default=0, compare=False, metadata={"key": None})  # the first so many inputs
    screened: int = field(default=0, compare=False, metadata={"key": None})  # likewise

    training_options = ("l1",)
    reads_data = True

    def __post_init__(self) -> None:
        if len(set(self.encoding)) < len(self.encoding):
            raise ValueError("encoding names a kind twice. For more codes of one kind, raise size.")

    def for_data(self, spec: InputSpec) -> "Columns":
        count = spec.continuous
        return replace(self, numbers=count * bool(self.encoding), screened=count * self.screen)

    @property
    def _ramp_kinds(self) -> list[str]:
        return [kind for kind in self.encoding if kind in FITTERS and self.numbers]

    def output_shape(self, *inputs: Shape) -> Shape:
        if len(inputs[0]) != 1:
            raise ShapeError("a table's rows", "Leave it out for other data.")
        return (inputs[0][0] + self.numbers * self.width,)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        def table(codes: int) -> Weight:
            return Weight((self.numbers, self.width, codes), "normal", decays=True, deviation=0.1)

        weights = {"gate": Weight(inputs[0], 1.0, rate_factor=GATE_RATE_FACTOR, l1=self.l1)}
        if self.screened:
            weights["prior"] = Weight((self.screened,), 1.0, learnt=False)
        if ramps := len(self._ramp_kinds) * self.size:
            ends = (self.numbers, ramps, 1)
            weights |= {"low": Weight(ends, learnt=False), "slope": Weight(ends, 1.0, learnt=False)}
            weights["ramp_table"] = table(ramps)
        if "waves" in self.encoding and self.numbers:
            waves = (self.numbers, self.size, 1)
            weights["frequency"] = Weight(waves, "normal", decays=True, deviation=0.5)
            weights["phase"] = Weight(waves, "normal", deviation=math.pi)
            weights["wave_table"] = table(self.size)
        return weights

    def fitted(self, sample: Sample) -> dict[str, NDArray[np.float32]]:
        if not self.screened or self.l1 <= MILD_L1:
            return self._ramps(sample)
        prior = np.maximum(sample.once(relevance, TREES), MILD_L1 / self.l1)
        return self._ramps(sample) | {"prior": prior.astype(np.float32)}

    def _ramps(self, sample: Sample) -> dict[str, NDArray[np.float32]]:
        """A column that needs fewer ramps has flat ones for the rest."""
        low, slope = np.zeros((2, self.numbers, len(self._ramp_kinds), self.size), np.float32)
        for place, kind in enumerate(self._ramp_kinds):
            for column, ramps in enumerate(sample.once(FITTERS[kind], self.size)):
                for at, (start, end) in enumerate(ramps):
                    low[column, place, at], slope[column, place, at] = start, min(1 / (end - start), STEEPEST)
        shape = (self.numbers, -1, 1)
        return {"low": low.reshape(shape), "slope": slope.reshape(shape)} if self._ramp_kinds else {}

    def scratch(self, *inputs: Shape) -> int:
        return self.numbers * (len(self.encoding) * self.size + 2 * self.width)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, (x,) = context.plan, inputs
        gate = context.weights["gate"]
        if count := self.screened:
            others = [gate.part(count, gate.columns)] if count < gate.columns else []
            gate = join(plan, [gate.part(0, count) * context.weights["prior"], *others])
        gated = _soft(x) * gate
        return join(plan, [gated, self._vectors(context, x, gate)]) if self.numbers else plan.compute(gated)

    def _vectors(self, context: Context, x: Tensor, gate: Array) -> Tensor:
        """Until the end the batch is the last axis, which makes each column's product one of a batch."""
        plan, weights = context.plan, context.weights
        # These inputs are data, so they need no gradient, even where learnt embeddings lie beside them.
        numbers = plan.compute(with_gradient(x.part(0, self.numbers) + 0, [], lambda dy, y: []))
        by_column = plan.permute(numbers, (1, 0))
        gates = plan.reshape(plan.compute(gate, "float32"), (x.columns, 1))

        def embedded(codes: Array, table: Tensor) -> Tensor:
            gated = plan.compute(table * self._repeated(plan, gates, self.width))
            return plan.matmul(gated, plan.compute(codes))

        parts: list[Array] = []
        if "low" in weights:
            rise = (self._repeated(plan, by_column, weights["low"].shape[1]) - weights["low"]) * weights[
                "slope"
            ]
            parts.append(embedded(np.minimum(np.maximum(rise, 0), 1) - 0.5, weights["ramp_table"]))
        if "phase" in weights:
            turns = self._repeated(plan, plan.compute(_soft(by_column)), self.size) * weights["frequency"]
            parts.append(embedded(np.cos(2 * math.pi * turns + weights["phase"]), weights["wave_table"]))
        return plan.flatten(plan.permute(plan.compute(sum(parts[1:], parts[0])), (2, 0, 1)))

    def _repeated(self, plan: Plan, rows: Tensor, times: int) -> Array:
        """Each number column's row, so many times."""
        picks = np.arange(self.numbers).repeat(times).reshape(self.numbers, times, 1)
        view: View = rows.pick(plan.constant(picks, "int32"))
        return view


def _soft(x: Array) -> Array:
    """Nearly x up to 1 or so, and never past ± 3. The limit keeps a huge x's square from overflowing."""
    limited = np.minimum(np.maximum(x, -1e9), 1e9)
    return limited / np.sqrt(1 + limited * limited * (1 / 9))
