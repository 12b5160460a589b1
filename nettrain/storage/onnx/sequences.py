"""The ONNX forms of the operations on sequences. None of them fixes the number of steps."""

import math

import numpy as np

from nettrain.plan import Tensor
from nettrain.plan.operations import MatMul
from nettrain.plan.sequences import Attend, PoolSteps, Rotate, Scan, Span, Unfold
from nettrain.storage.onnx.printer import Printer

ONNX_GATES = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2)}  # Each of its gates, by its place among PyTorch's


def _steps(printer: Printer, sequence: Tensor) -> str:
    """How many it has, as a scalar."""
    return printer.graph.add("Squeeze", printer.graph.add("Shape", printer.number(sequence), start=1, end=2))


def _lengths(printer: Printer, lengths: Tensor | None, sequence: Tensor, axes: int) -> str:
    """Integers along the first of so many axes."""
    if lengths is None:
        return _steps(printer, sequence)
    return printer.graph.reshape(printer.graph.cast(printer.number(lengths), np.int64), (1,) * axes)


def _under(printer: Printer, span: Span, x: Tensor, out: Tensor) -> str:
    """(places, taps): the step that each tap lies on."""
    add, integers = printer.graph.add, printer.graph.integers
    spare = add("Max", add("Sub", _steps(printer, x), integers(span.lost + 1)), integers(0))
    places = add("Add", add("Div", spare, integers(span.stride)), integers(1))
    if x.shape[1] in printer.graph.varying:
        printer.graph.varying[out.shape[1]] = places
    firsts = add("Mul", printer.graph.reshape(printer.graph.count(places), (1, 1)), integers(span.stride))
    return add("Add", firsts, integers(np.arange(span.size) * span.dilation - span.before))


def _gathered(printer: Printer, x: Tensor, span: Span, under: str) -> str:
    """(batch, places, taps, channels), with zeros outside the tensor."""
    add, integers = printer.graph.add, printer.graph.integers
    padded = add("Pad", printer.number(x), integers([0, span.before, 0, 0, span.extent, 0]))
    return add("Gather", padded, add("Add", under, integers(span.before)), axis=1)


@Printer.result.register(Unfold)
def _unfold(printer: Printer, operation: Unfold) -> str:
    add, integers, x = printer.graph.add, printer.graph.integers, operation.x
    under = _under(printer, operation.span, x, operation.out)
    if not operation.repeats:
        return printer.graph.reshape(_gathered(printer, x, operation.span, under), operation.out.shape)
    last = add("Sub", _lengths(printer, operation.lengths, x, 3), integers(1))
    nearest = add("Expand", add("Max", add("Min", under, last), integers(0)), printer.graph.batch_shape(1, 1))
    taps = add("GatherND", printer.number(x), add("Unsqueeze", nearest, integers([3])), batch_dims=1)
    return printer.graph.reshape(taps, operation.out.shape)


@Printer.result.register(PoolSteps)
def _pool_steps(printer: Printer, pool: PoolSteps) -> str:
    graph, add, x = printer.graph, printer.graph.add, pool.x
    if pool.span:
        under = _under(printer, pool.span, x, pool.out)
        values = _gathered(printer, x, pool.span, under)
    else:
        under, values = graph.count(_steps(printer, x)), printer.number(x)
    under, axes = add("Unsqueeze", under, graph.integers([-1])), 3 + bool(pool.span)
    lengths, axis = _lengths(printer, pool.lengths, x, axes), graph.integers([axes - 2])
    last = add("Sub", lengths, graph.integers(1))
    counted = add("Equal", under, last) if pool.how == "last" else add("Less", under, lengths)
    if pool.how == "max":
        lowest = graph.constant(np.finfo(np.float32).min)
        return add("ReduceMax", add("Where", counted, values, lowest), axis, keepdims=0)
    total = add("ReduceSum", add("Where", counted, values, graph.constant(0)), axis, keepdims=0)
    if pool.how != "mean":
        return total
    counts = add("ReduceSum", graph.cast(counted, np.float32), graph.integers([-2]), keepdims=0)
    return add("Div", total, add("Max", counts, graph.constant(1)))


@Printer.result.register(Scan)
def _scan(printer: Printer, scan: Scan) -> str:
    """ONNX's LSTM and GRU make the steps' own part of the gates themselves, so they get its operands."""
    graph, add, size, own = printer.graph, printer.graph.add, scan.out.columns, printer.makers[scan.inputs]
    assert isinstance(own, MatMul) and own.bias
    order = (np.array(ONNX_GATES[scan.cell])[:, None] * size + np.arange(size)).ravel()

    def arranged(tensor: Tensor) -> np.ndarray:
        return np.asarray(printer.stored[tensor][1].T[None, order])

    of_state = arranged(scan.bias) if scan.bias else np.zeros((1, len(order)))
    weights = arranged(own.b), arranged(scan.weight), np.hstack([arranged(own.bias), of_state])
    lengths = add("Expand", _lengths(printer, scan.lengths, own.a, 1), graph.batch_shape())
    y = add(
        scan.cell.upper(),
        add("Transpose", printer.number(own.a), perm=[1, 0, 2]),
        *map(graph.constant, weights),
        graph.cast(lengths, np.int32),
        hidden_size=size,
        direction="reverse" if scan.reverse else "forward",
        **({"linear_before_reset": 1} if scan.cell == "gru" else {}),
    )
    return add("Transpose", add("Squeeze", y, graph.integers([1])), perm=[1, 0, 2])


@Printer.result.register(Rotate)
def _rotate(printer: Printer, rotate: Rotate) -> str:
    """Each number times a cosine, plus its partner times a sine. The values turn by 0."""
    graph, add, qkv, turns = printer.graph, printer.graph.add, rotate.qkv, printer.stored[rotate.turns][1]
    columns = np.arange(qkv.columns).reshape(3, -1, 2, len(turns))
    rates = np.broadcast_to(turns * np.reshape([1, 1, 0], (3, 1, 1, 1)) * [[-1], [1]], columns.shape)
    steps = graph.reshape(graph.cast(graph.count(_steps(printer, qkv)), np.float32), (1, 1))
    circles = add("Mul", steps, graph.constant(rates.ravel() * rotate.sign))
    angles = add("Mul", add("Sub", circles, add("Round", circles)), graph.constant(2 * math.pi))
    partners = add("Gather", printer.number(qkv), graph.integers(columns[:, :, ::-1].ravel()), axis=2)
    own = add("Mul", printer.number(qkv), add("Cos", angles))
    return add("Add", own, add("Mul", partners, add("Sin", angles)))


@Printer.result.register(Attend)
def _attend(printer: Printer, attend: Attend) -> str:
    graph, add, (batch, steps, width) = printer.graph, printer.graph.add, attend.out.shape
    size, qkv = width // attend.heads, printer.number(attend.qkv)

    def by_head(part: int, order: list[int]) -> str:
        own = graph.columns(qkv, part * width, (part + 1) * width)
        return add("Transpose", graph.reshape(own, (batch, steps, attend.heads, size)), perm=order)

    queries = add("Mul", by_head(0, [0, 2, 1, 3]), graph.constant(1 / math.sqrt(size)))
    scores = add("MatMul", queries, by_head(1, [0, 2, 3, 1]))
    if attend.causal or attend.lengths:
        keys = graph.count(_steps(printer, attend.qkv))
        seen = add("Less", keys, _lengths(printer, attend.lengths, attend.qkv, 4))
        if attend.causal:
            seen = add("And", seen, add("LessOrEqual", keys, graph.reshape(keys, (1, 1))))
        scores = add("Where", seen, scores, graph.constant(-np.inf))
    mixed = add("MatMul", add("Softmax", scores, axis=3), by_head(2, [0, 2, 1, 3]))
    return graph.reshape(add("Transpose", mixed, perm=[0, 2, 1, 3]), attend.out.shape)
