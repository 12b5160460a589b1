"""A forecaster's graph takes each series' raw past, and scales it as data/forecasting/windows.py does."""

from functools import partial
from typing import Any

import numpy as np

from nettrain.data.forecasting import windows
from nettrain.data.inputs.window import Window
from nettrain.plan import Tensor
from nettrain.spec import INPUT, WindowSpec, field_of
from nettrain.storage.onnx.graph import ROWS, Graph
from nettrain.storage.onnx.inputs import Fields, Port, declare, metadata

SCALING = ("center", "scale", "floor")  # fields that only the output needs


@metadata.register
def _(input: Window, port: Port) -> dict[str, Any]:
    names = [(name, each.known) for each in input.covariates for name in each.names]
    return {
        "past_channels": ["label", *(name for name, _ in names)],
        "future_channels": [name for name, known in names if known],
        "step": str(input.clock),
    }


@declare.register
def _(input: Window, port: Port) -> Fields:
    graph, specs = (
        port.graph,
        {name: each.window for name, each in ({INPUT: input.spec} | input.companions).items()},
    )
    add, number, main = graph.add, partial(graph.constant, dtype=np.float64), specs[INPUT]
    assert main
    past = add("Transpose", port.declare("past", np.float64, ["steps", main.columns], np.nan), perm=[0, 2, 1])
    label = _slice(graph, past, 1, 0, 1)
    center, scale = _scaling(graph, input, label)
    is_negative = add("ReduceMax", graph.cast(add("Less", label, number(0)), np.float64), graph.integers([2]))
    level = add("Div", center, scale)
    floor = add("Where", graph.cast(is_negative, bool), number(windows.NO_FLOOR), add("Neg", level))
    bounded = add("Max", add("Min", level, number(windows.FARTHEST_LEVEL)), number(-windows.FARTHEST_LEVEL))
    extras = [add("Div", bounded, number(10)), is_negative]
    ahead = add("Expand", number(np.nan), graph.batch_shape(main.columns, main.horizon))
    if main.known:
        known = add(
            "Transpose",
            port.declare("future", np.float64, [main.horizon, main.known], np.nan),
            perm=[0, 2, 1],
        )
        others = _slice(graph, ahead, 1, 1 + main.known, main.columns)
        ahead = add("Concat", _slice(graph, ahead, 1, 0, 1), known, others, axis=1)
    if input.cycles:
        times = add("Unsqueeze", port.declare("times", np.float64, [main.horizon], 0), graph.integers([2]))
        turns = add("Div", times, number(input.cycles))
        angles = graph.cast(add("Mul", add("Sub", turns, add("Floor", turns)), number(2 * np.pi)), np.float32)
        extras.insert(0, graph.join([add("Sin", angles), add("Cos", angles)]))
    steps = graph.join([past, ahead])
    covariates = _slice(graph, steps, 1, 1, main.columns)
    units = np.array([(each.center, each.scale) for each in input.covariates for _ in each.names]).reshape(
        -1, 2
    )
    scaled = [add("Div", add("Sub", _slice(graph, steps, 1, 0, 1), center), scale)]
    scaled += (
        [add("Div", add("Sub", covariates, number(units[:, :1])), number(units[:, 1:]))] if len(units) else []
    )

    def flat(value: str) -> str:
        return graph.cast(add("Flatten", value), np.float32)

    def row(spec: WindowSpec) -> tuple[Tensor, str]:
        values, seen = _latest(graph, add("Concat", *scaled, axis=1), spec.length)
        parts = [values, _slice(graph, seen, 1, 0, spec.masks), *(extras if spec.extras else ())]
        return Tensor((ROWS, spec.width), "float32", "data"), graph.join(list(map(flat, parts)))

    fields = {field_of(name, "numbers"): row(spec) for name, spec in specs.items() if spec}
    both = zip(SCALING, (center, scale, flat(floor)), strict=True)
    return fields | {name: (Tensor((ROWS, 1), "float32", "data"), value) for name, value in both}


def restored(graph: Graph, quantiles: str, center: str, scale: str, floor: str) -> str:
    """Converts the quantiles to the user's units, in float64. The floor is exactly zero."""
    values = graph.add("Add", graph.add("Mul", graph.cast(quantiles, np.float64), scale), center)
    is_above = graph.add("Greater", quantiles, graph.add("Unsqueeze", floor, graph.integers([2])))
    return graph.add("Where", is_above, values, graph.constant(0, np.float64))


def _slice(graph: Graph, value: str, axis: int, start: int, stop: int) -> str:
    return graph.add("Slice", value, *(graph.integers([each]) for each in (start, stop, axis)))


def _latest(graph: Graph, channels: str, count: int) -> tuple[str, str]:
    """Returns the last `count` steps, with 0 for NaN and before the first, and a mask of the real values."""
    padded = graph.add(
        "Pad", channels, graph.integers([0, 0, count, 0, 0, 0]), graph.constant(np.nan, np.float64)
    )
    latest = _slice(graph, padded, 2, -count, 2**62)
    seen = graph.add("Equal", latest, latest)
    return graph.add("Where", seen, latest, graph.constant(0, np.float64)), graph.cast(seen, np.float64)


def _scaling(graph: Graph, input: Window, label: str) -> tuple[str, str]:
    """Each (rows, 1, 1). A window with no value gets the usual level and spread."""
    add, number, (level, spread) = graph.add, partial(graph.constant, dtype=np.float64), input.usual
    values, seen = _latest(graph, label, input.steps)

    def total(value: str) -> str:
        return add("ReduceSum", value, graph.integers([2]))

    def mean(value: str, weights: str) -> str:
        return add("Div", total(add("Mul", value, weights)), total(weights))

    center, count = mean(values, add("Mul", seen, number(windows.center_weights(input)))), total(seen)
    scale, size = mean(add("Abs", add("Sub", values, mean(values, seen))), seen), add("Abs", center)
    flat = add("Div", add("Mul", size, number(windows.FLAT_SPREAD)), add("Mul", count, count))
    flat = add("Where", add("Greater", size, number(0)), flat, number(windows.ZERO_SPREAD * spread))
    scale = add("Where", add("Greater", scale, add("Mul", size, number(windows.ROUNDING))), scale, flat)
    has_any = add("Greater", count, number(0))
    return add("Where", has_any, center, number(level)), add("Where", has_any, scale, number(spread))
