"""Unfolding, pooling and rotary positions: the routines of steps.cuh."""

import math

from nettrain.backends.cuda.layout import ALIGNMENT
from nettrain.backends.cuda.ready import Ready, blocks_for, call, template
from nettrain.plan.sequences import Fold, PoolSteps, PoolStepsGradient, Rotate, Span, Unfold


def spans(operation: Unfold | Fold) -> Ready:
    out, span = operation.out, operation.span
    name, x, source = (
        ("unfold", operation.x, operation.x) if isinstance(operation, Unfold) else ("fold", out, operation.dy)
    )
    vector, places = math.gcd(x.columns, ALIGNMENT), span.places(x.shape[1])
    kind = template("Spans", *x.shape, vector, places, span.size, span.stride, span.dilation, span.before)
    function = f"{kind}::{template(name, operation.repeats)}"
    return call(function, blocks_for(out.size // vector), [out], [source, operation.lengths])


def pool(operation: PoolSteps | PoolStepsGradient) -> Ready:
    out, x = operation.out, operation.x
    span, how = operation.span or Span(x.shape[1]), f"STEP_{operation.how.upper()}"
    kind = template("StepPool", *x.shape, span.places(x.shape[1]), span.size, span.stride, how)
    if isinstance(operation, PoolSteps):
        return call(f"{kind}::forward", blocks_for(out.size), [out], [x, operation.lengths])
    read = [x, operation.y, operation.dy, operation.lengths]
    # Each maximum takes a search, and those of one thread would run in turn.
    vector = 1 if operation.how == "max" else math.gcd(x.columns, ALIGNMENT)
    return call(f"{kind}::{template('backward', vector)}", blocks_for(out.size // vector), [out], read)


def rotate(operation: Rotate) -> Ready:
    out, half = operation.out, operation.turns.size
    vector = math.gcd(half, ALIGNMENT)
    function = template("rotate", *out.shape, half, vector, operation.sign)
    return call(function, blocks_for(out.size // 2 // vector), [out], [operation.qkv, operation.turns])
