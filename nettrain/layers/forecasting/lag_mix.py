"""A small network for each future step, which weighs simple forecasts of it."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from nettrain.layers.base import Context, Size, Weight, register
from nettrain.layers.concat import join
from nettrain.layers.elementwise import FUNCTIONS
from nettrain.layers.forecasting.effects import known_channels, known_effects
from nettrain.layers.forecasting.past import MOST_SEASONS, Past, columns_at, lag_places
from nettrain.layers.forecasting.window import WindowLayer
from nettrain.layers.heads.forecast import LEVELS, NORMAL_QUANTILES
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.spec import INPUT, WindowSpec

FAR = 4  # usual changes, or deviations


@register("lag_mix", main="width")
@dataclass(frozen=True)
class LagMix(WindowLayer):
    """forecast = naive + change × (Σ gate × candidate + exp(spread) × (normal quantiles + offsets)).

    `change` is the window's usual change over a season. A candidate is how far another simple forecast lies
    from the seasonal naive one: an earlier season, a recent mean, a trend, or the known columns' effect.
    Two layers of `width`, the same for every step, make the gates, spread and offsets from the candidates,
    the step's calendar and known columns, and `context` numbers that the entry's own input gives each step.
    It starts as the seasonal naive forecast, and all that it sees is free of the series' units.
    """

    width: Size = 64
    context: Size = 8

    def reads(self) -> tuple[str | None, ...]:
        return INPUT, None

    def output_shape(self, *inputs: Shape) -> Shape:
        return self.window.horizon, len(LEVELS)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        given, width, (candidates, features) = int(np.prod(inputs[1])), self.width, _widths(self.window)

        def matrix(rows: int, columns: int, start: bool = True) -> Weight:
            return Weight((rows, columns), "glorot" if start else 0.0, decays=True, multiplied=True)

        return {
            "shared_context": matrix(given, self.context),
            "step_context": matrix(given, self.window.horizon * self.context, start=False),
            "context_weight": matrix(self.context, width),
            "first_weight": matrix(features, width),
            "first_bias": Weight((width,), multiplied=True),
            "second_weight": matrix(width, width),
            "second_bias": Weight((width,), multiplied=True),
            "out_weight": matrix(width, candidates + 1 + len(LEVELS), start=False),
            "out_bias": Weight((candidates + 1 + len(LEVELS),), multiplied=True),
        }

    def scratch(self, *inputs: Shape) -> int:
        return self.window.horizon * (4 * self.width + 3 * _widths(self.window)[1]) + 3 * inputs[0][0]

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights, horizon, silu = context.plan, context.weights, self.window.horizon, FUNCTIONS["silu"]
        past, given = Past(plan, inputs[0], self.window), plan.flatten(inputs[1])
        candidates, features, change = _step_inputs(past)
        tiles = plan.compute(plan.constant(np.tile(np.eye(self.context), horizon)))
        shared = plan.matmul(plan.matmul(given, weights["shared_context"]), tiles)
        own = plan.compute(shared + plan.matmul(given, weights["step_context"]))
        first = plan.matmul(plan.reshape(own, (past.rows, horizon, self.context)), weights["context_weight"])
        hidden = plan.compute(
            silu(first + plan.matmul(features, weights["first_weight"], bias=weights["first_bias"]))
        )
        hidden = plan.compute(
            hidden + silu(plan.matmul(hidden, weights["second_weight"], bias=weights["second_bias"]))
        )
        out, count = plan.matmul(hidden, weights["out_weight"], bias=weights["out_bias"]), candidates.columns
        shift = plan.row_sum(out.part(0, count) * candidates) * 0.25
        spread = np.exp(FAR * np.tanh(out.part(count, count + 1) * (1 / FAR)))
        bands = spread * (plan.constant(NORMAL_QUANTILES) + out.part(count + 1, out.columns))
        return plan.compute(past.naive + change * (shift + bands))


@cache
def _widths(window: WindowSpec) -> tuple[int, int]:
    """The numbers of candidates and of features."""
    candidates, features, _ = _step_inputs(Past(Plan(), Tensor((2, window.width)), window))
    return candidates.columns, features.columns


def _step_inputs(past: Past) -> tuple[Array, Tensor, Array]:
    """Returns each future step's candidates in units of the usual change, its features, and that unit."""
    plan, window, naive = past.plan, past.window, past.naive
    ahead, season, (lags, seen) = np.arange(window.horizon), window.seasons[0], past.lags
    change = past.for_each_step(past.usual_change)
    turns = past.by_step(ahead[:, None] // season + 1)
    apart = plan.compute((lags - naive) * seen / change)
    levels, shifts, trends, moods = map(past.for_each_step, _summaries(past))
    parts = [apart, _clipped((levels - naive) / change), shifts, trends * turns]
    count = plan.row_sum(seen)
    position = np.column_stack([(ahead + 1) / len(ahead), 1 / (ahead + 1), 1 / (ahead // season + 1)])
    features = [moods, past.by_step(position), _clipped(naive), seen.part(0, 1), count * (1 / seen.columns)]
    features.append(np.log(plan.row_sum(np.abs(apart)) / np.maximum(count, 1) + 0.1))
    if window.cycles:
        features.append(plan.reshape(plan.compute(past.calendar), (past.rows, len(ahead), 2 * window.cycles)))
    if window.known:
        effects, known = _of_known(past)
        parts.append(effects / change)
        features.append(known)
    candidates: Array = join(plan, parts)
    return candidates, join(plan, [candidates / (1 + np.abs(candidates) * (1 / FAR)), *features]), change


def _summaries(past: Past) -> list[Array]:
    """Summarises each window: recent means, recent changes over each season, trends, and how steady it is."""
    plan, (season, *longer), steps = past.plan, past.window.seasons, past.window.steps
    stretch, change = max(season, 3), past.usual_change
    latest = sorted({1, max(season // 4, 2), stretch})
    changes, seen = past.changes(season)
    shifts = [past.latest_means(changes, seen, latest)]
    shifts += [past.latest_means(*past.changes(each), latest) for each in longer]
    levels = past.latest_means(past.values, past.seen, [*latest, 2 * stretch, min(7 * stretch, steps)])
    sizes = past.latest_means(np.abs(changes), seen, [stretch, 3 * stretch])
    moods = [
        np.log(sizes / change + 0.1),
        np.log(change) * 0.5,
        past.level,
        plan.row_sum(past.seen) * (1 / steps),
    ]
    return [
        join(plan, [levels, past.level.part(0, 1) * -10]),
        join(plan, shifts) / change,
        past.latest_means(changes, seen, [2 * stretch, steps]) / change,
        join(plan, moods),
    ]


def _of_known(past: Past) -> tuple[Array, Array]:
    """How far the known columns move each step from its lags, and their values there and at the step."""
    plan, window, lags = past.plan, past.window, lag_places(past.window)
    known, (_, seen) = known_channels(past), past.lags
    places = np.column_stack([window.steps + np.arange(window.horizon), lags])
    effects: Array = columns_at(plan, known_effects(past, known), places)
    moves = plan.compute((effects.part(0, 1) - effects.part(1, effects.columns)) * seen)
    seasons = min(window.steps // window.seasons[0], MOST_SEASONS)
    main = [0, seasons][: len(window.seasons)]  # the first lag of each season
    mean = plan.row_sum(moves) / np.maximum(plan.row_sum(seen), 1)

    def at_steps(channels: Array, places: Array) -> Tensor:
        values = plan.reshape(columns_at(plan, channels, places), (past.rows, window.known, *places.shape))
        return plan.reshape(
            plan.permute(values, (0, 2, 1, 3)),
            (past.rows, window.horizon, values.size // (past.rows * window.horizon)),
        )

    own = at_steps(known, places[:, [0, *(at + 1 for at in main)]])
    overall = at_steps(past.by_channel(past.channels(1, window.known), window.known), places[:, :2])
    return join(plan, [*(moves.part(at, at + 1) for at in main), mean]), join(
        plan, [_clipped(own), _clipped(overall)]
    )


def _clipped(x: Array) -> Array:
    return np.minimum(np.maximum(x, -FAR), FAR)
