"""Normalisation over the batch and over the features. Scales and shifts go along the last axis."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

from nettrain.layers.base import Context, Layer, Weight, register
from nettrain.plan import Array, Shape, Tensor, with_gradient
from nettrain.plan.gradients import Summed

Epsilon = Annotated[float, Ge(1e-30), Le(1)]  # A smaller one would be lost in float32.
LEAST_SQUARE = 1e-24


def _scale_and_shift(shape: Shape, learn_scale: bool = True) -> dict[str, Weight]:
    return {"scale": Weight(shape[-1:], 1.0, learnt=learn_scale), "shift": Weight(shape[-1:])}


@register("batch_norm")
@dataclass(frozen=True)
class BatchNorm(Layer):
    """y = (x − mean) / √(variance + epsilon) × scale + shift, for each feature or channel.

    Training takes the batch's statistics, and moves the running ones `momentum` of the way to them.
    Evaluation, a frozen layer, a batch of one row and one of unusually long rows take the running ones.
    """

    momentum: Annotated[float, Gt(0), Le(1)] = 0.1
    epsilon: Epsilon = 1e-5
    learn_scale: bool = True

    training_options = ("momentum", "learn_scale")

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        shape = inputs[0][-1:]
        return _scale_and_shift(shape, self.learn_scale) | {
            "running_mean": Weight(shape, learnt=False),
            "running_variance": Weight(shape, 1.0, learnt=False),
        }

    def looks_ahead(self) -> str | None:
        return "Its statistics take in all the steps. Use layer_norm, which is causal."

    def mixes_rows(self, frozen: bool) -> str | None:
        return None if frozen else "Use layer_norm, freeze this entry, or lower train.batch_size instead."

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights, (x,) = context.plan, context.weights, inputs
        is_sample = plan.is_fair_sample and plan.whole(x.shape[0]) > 1
        from_batch = context.training and not context.frozen and is_sample
        running = weights["running_mean"], weights["running_variance"]
        lengths: Array = context.lengths
        rows: Array = plan.all_reduce(plan.column_sum(lengths * 1)) if lengths else plan.whole(x.rows)
        mean, variance = self._measure(context, x, rows) if from_batch else running
        inverse_deviation = 1 / np.sqrt(variance + self.epsilon)
        standard = (x - mean) * inverse_deviation

        def gradients(dy: Array, y: Array, x: Array, scale: Array, shift: Array) -> list[Array]:
            """The two sums that scale and shift need also give all that goes through the statistics."""
            dscale, dshift = plan.column_sum(dy * standard), plan.column_sum(dy)
            all_dshift, all_dscale = plan.all_reduce(dshift), plan.all_reduce(dscale)
            through_statistics = all_dshift / rows + standard * (all_dscale / rows) if from_batch else 0
            return [(dy - through_statistics) * (scale * inverse_deviation), Summed(dscale), Summed(dshift)]

        scale, shift = weights["scale"], weights["shift"]
        return plan.compute(with_gradient(standard * scale + shift, [x, scale, shift], gradients))

    def _measure(self, context: Context, x: Tensor, rows: Array) -> tuple[Array, Array]:
        """`rows` counts only the real steps of sequences, whose padding is zeros."""
        plan = context.plan
        if x.dtype == "bf16":  # One pass will do: with so few digits in x, float32 has enough to cancel.
            squares: Array = plan.column_sum(x * x)
            total = plan.all_reduce(plan.column_sum(x))
            mean = total * (1 / rows)
            squares = np.maximum(plan.all_reduce(squares) - total * mean, 0)
        else:
            mean = plan.all_reduce(plan.column_sum(x)) * (1 / rows)
            centered = context.masked(x - mean)
            squares = plan.all_reduce(plan.column_sum(centered * centered))
        for name, seen in (("running_mean", mean), ("running_variance", squares / (rows - 1))):
            running = context.weights[name]
            plan.assign(running, running + self.momentum * (seen - running))
        return mean, squares * (1 / rows)


@register("layer_norm")
@dataclass(frozen=True)
class LayerNorm(Layer):
    """y = (x − mean) / √(variance + epsilon) × scale + shift, with statistics along the last axis."""

    epsilon: Epsilon = 1e-5

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        return _scale_and_shift(inputs[0])

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights, (x,) = context.plan, context.weights, inputs

        def mean(value: Array) -> Array:
            return plan.row_sum(value) * (1 / x.columns)

        centered = x - mean(x)
        inverse_deviation = plan.compute(1 / np.sqrt(mean(centered * centered) + self.epsilon), "float32")
        standard = centered * inverse_deviation

        def gradients(dy: Array, y: Array, x: Array, scale: Array, shift: Array) -> list[Array]:
            """Both means are taken in one pass. By the primitives, one would wait for the other."""
            dstandard = dy * scale
            dx = (dstandard - mean(dstandard) - standard * mean(dstandard * standard)) * inverse_deviation
            # The column sums come after dx. Before it, they would keep its passes from fusing.
            return [dx, Summed(plan.column_sum(dy * standard)), Summed(plan.column_sum(dy))]

        scale, shift = weights["scale"], weights["shift"]
        return plan.compute(with_gradient(standard * scale + shift, [x, scale, shift], gradients))


@register("rms_norm")
@dataclass(frozen=True)
class RMSNorm(Layer):
    """y = x / √(mean(x²) + epsilon) × scale, with the mean along the last axis. The scale starts at 1."""

    epsilon: Epsilon = 1e-5

    keeps_padding = True

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        return {"scale": Weight(inputs[0][-1:], 1.0)}

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, scale, (x,) = context.plan, context.weights["scale"], inputs
        mean_square = plan.row_sum(x * x) * (1 / x.columns)
        inverse_size = plan.compute(1 / np.sqrt(mean_square + self.epsilon), "float32")
        unit = x * inverse_size

        def gradients(dy: Array, y: Array, x: Array, scale: Array) -> list[Array]:
            dunit = dy * scale
            along = plan.row_sum(dunit * unit) * (1 / x.columns)
            return [(dunit - unit * along) * inverse_size, Summed(plan.column_sum(dy * unit))]

        return plan.compute(with_gradient(unit * scale, [x, scale], gradients))


@register("l2_norm")
@dataclass(frozen=True)
class L2Norm(Layer):
    """y = x / √(Σ x²) along the last axis, so that a dot product is a cosine. Zeros stay zeros."""

    keeps_padding = True

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        x: Array = inputs[0]
        return context.plan.compute(x / np.sqrt(np.maximum(context.plan.row_sum(x * x), LEAST_SQUARE)))
