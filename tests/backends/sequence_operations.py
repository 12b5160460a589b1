"""The rows of operations.py for sequences. NumPy takes each row of the batch alone, without its padding."""

from functools import partial
from itertools import groupby, product

import numpy as np

from nettrain.plan import Plan
from nettrain.plan.ctc import NO_PATH, ctc_loss
from nettrain.plan.sequences import GATES, Attend, Rotate, Scan, Span, pool_steps, unfold


def row_by_row(work, x, lengths, steps=None):
    results = [work(row[:length]) for row, length in zip(x, lengths or [None] * len(x), strict=True)]
    return np.stack([np.pad(each, [(0, (steps or x.shape[1]) - len(each)), (0, 0)]) for each in results])


def tensor_of(plan, lengths):
    return lengths and plan.compute(plan.constant(np.c_[lengths]), "int32")


def unfolded(on, x, span, lengths=None):
    if isinstance(on, Plan):
        return unfold(on, x, span, bool(lengths), tensor_of(on, lengths))
    places = span.places(x.shape[1])

    def work(row):
        padded = np.pad(row, [(span.before, 99), (0, 0)], "edge" if lengths else "constant")
        return np.array(
            [padded[at * span.stride :: span.dilation][: span.size].ravel() for at in range(places)]
        )

    return row_by_row(work, x, lengths, places)


def pooled(on, x, how, span, lengths):
    x = on.permute(x, (0, 2, 1))  # No two steps of a channel are then equal.
    if isinstance(on, Plan):
        return pool_steps(on, x, how, tensor_of(on, lengths), span)
    reduce = (lambda steps: steps[-1]) if how == "last" else partial(getattr(np, how), axis=0)
    if span is None:
        return row_by_row(lambda row: reduce(row)[None], x, lengths, 1)[:, 0]
    places = span.places(x.shape[1])
    return row_by_row(
        lambda row: [reduce(row[at:][: span.size]) for at in range(0, len(row), span.stride)][:places],
        *(x, lengths, places),
    )


def scanned(on, inputs, weight, bias=None, *, cell, reverse, lengths):
    size = weight.shape[0]
    weight = weight * 2.0 ** -(size.bit_length() // 2)
    if isinstance(on, Plan):
        out, bias = on.temporary((*inputs.shape[:2], size)), bias and on.compute(bias, "float32")
        return on.append(Scan(out, cell, reverse, inputs, on.compute(weight), bias, tensor_of(on, lengths)))

    def work(row):
        h, c, outputs = np.zeros(size), 0, []
        for x in row.reshape(len(row), -1, size):
            own = (h @ weight + (0 if bias is None else bias)).reshape(-1, size)
            gates = 1 / (1 + np.exp(-x - own))
            if cell == "lstm":
                c = gates[1] * c + gates[0] * np.tanh(x[2] + own[2])
                h = gates[3] * np.tanh(c)
            else:
                h = (1 - gates[1]) * np.tanh(x[2] + gates[0] * own[2]) + gates[1] * h
            outputs.append(h)
        return outputs

    return row_by_row((lambda row: work(row[::-1])[::-1]) if reverse else work, inputs, lengths)


def rotated(on, qkv, half):
    turns = 0.3 ** np.arange(1, half + 1)
    if isinstance(on, Plan):
        return on.append(Rotate(on.temporary(qkv.shape), qkv, on.constant(turns)))
    parts = qkv.reshape(*qkv.shape[:2], 3, -1, 2, half)
    points = parts[..., 0, :] + 1j * parts[..., 1, :]
    points[:, :, :2] *= np.exp(2j * np.pi * np.arange(qkv.shape[1])[:, None, None, None] * turns)
    return np.stack([points.real, points.imag], -2).reshape(qkv.shape)


def attended(on, qkv, heads, causal, lengths):
    if isinstance(on, Plan):
        out = on.temporary((*qkv.shape[:2], qkv.columns // 3))
        return on.append(Attend(out, heads, causal, qkv, tensor_of(on, lengths)))

    def work(row):
        q, k, v = row.reshape(len(row), 3, heads, -1).transpose(1, 2, 0, 3)
        shares = np.exp(q @ k.mT / np.sqrt(q.shape[-1])) * (np.tri(len(row)) if causal else 1)
        return (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(len(row), -1)

    return row_by_row(work, qkv, lengths)


def spelt(on, x, labels):
    """NumPy tries every path. A label that none spells gives 0."""
    if isinstance(on, Plan):
        picks = np.array([np.pad(label, (0, 3 - len(label))) for label in labels])
        loss = ctc_loss(on, on.compute(x, "float32"), on.compute(on.constant(picks), "int32"))
        return np.where(loss > NO_PATH, 0, loss)
    totals, (_, steps, columns) = np.zeros((len(x), 1)), x.shape
    for path in product(range(columns), repeat=steps):
        if (label := [column for column, _ in groupby(path) if column]) in labels:
            totals[labels.index(label)] += np.exp(x[labels.index(label), range(steps), path].sum())
    return -np.log(np.where(totals > 0, totals, 1))


def sequence_rows():
    for span, shape in [
        (Span(3, 2, 2, 2, 2), (3, 9, 5)),
        (Span(4, before=3), (2, 5, 16)),
        (Span(7, 3), (2, 3, 2)),
    ]:
        yield f"unfold {span}", partial(unfolded, span=span), [shape]
    yield "context", partial(unfolded, span=Span(6, before=2, after=3), lengths=[1, 7, 4]), [(3, 7, 4)]
    for how, span, lengths in [
        *((how, None, [9, 1, 4]) for how in ("sum", "max", "last")),
        ("mean", None, None),
        ("mean", Span(2, 3), [9, 1, 4]),
        ("max", Span(3, 2), [9, 1, 4]),
    ]:
        yield f"{how} of {span}", partial(pooled, how=how, span=span, lengths=lengths), [(3, 5, 9)]
    for cell, size, reverse, lengths in [
        ("lstm", 5, True, [3, 1, 2, 3, 3, 2, 1, 3, 2]),
        ("gru", 33, False, [3, 1]),
        ("gru", 1, True, None),
        ("lstm", 130, False, [2]),  # Too many weights for one block
    ]:
        gates = GATES[cell] * size
        shapes = [(len(lengths or [3]), 3, gates), (size, gates), (gates,)][: 2 + (cell == "gru")]
        yield cell, partial(scanned, cell=cell, reverse=reverse, lengths=lengths), shapes
    yield "rotate", partial(rotated, half=3), [(2, 5, 36)]
    yield "rotate", partial(rotated, half=8), [(1, 40, 48)]
    for heads, size, steps, causal, lengths in [
        (2, 3, 5, False, [5, 1, 3]),
        (1, 24, 18, False, None),
        (1, 8, 140, True, [131]),  # Several blocks, each with several tiles
    ]:
        shape = (len(lengths or [steps]), steps, 3 * heads * size)
        yield "attend", partial(attended, heads=heads, causal=causal, lengths=lengths), [shape]
    for depth, columns in (21, 9), (37, 40):
        one_step = [(1, 1, depth), (depth, columns), (columns,)]
        yield "one step", (lambda on, a, b, bias: on.matmul(a, b, bias=bias)), one_step
    shapes = [(1, 1, 19), (13, 19), (13,)]
    yield "one step bT", (lambda on, a, b, bias: on.matmul(a, b, transpose_b=True, bias=bias)), shapes
    labels = [[1, 2, 1], [2, 2], [], [1], [1, 1, 2], [1, 1, 1], [2, -1]]
    yield from (("ctc", partial(spelt, labels=labels), [(7, steps, 3)]) for steps in (1, 4))
