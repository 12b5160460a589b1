"""Plans that take a causal network through one sequence step by step, so that no step is computed twice.

A `PromptPlan` is the usual pass over the first steps, which also stores what later ones will need: keys and
values, a span's inputs, or a cell's state. A `StepPlan` computes one more step from those. Layers know of
neither, since only the functions of sequences.py look past a step.
"""

from collections.abc import Iterator
from functools import cache
from itertools import count

import numpy as np

from nettrain.plan.builder import Plan
from nettrain.plan.expressions import Array, Shape, Tensor
from nettrain.plan.sequences import Attend, AttendStep, Heads, Scan, Span, attend, scan, step_numbers, unfold


class Past:
    """The state of a sequence of at most `window` steps. All plans ask for it in the same order."""

    def __init__(self, window: int) -> None:
        self.window = window
        self._tensors: dict[int, Tensor] = {}

    def tensor(self, number: int, shape: Shape) -> Tensor:
        return self._tensors.setdefault(number, Tensor(shape, life="state"))


class DecodingPlan(Plan):
    def __init__(self, past: Past) -> None:
        super().__init__()
        self.past, self._numbers = past, count()
        self.position: Array = Tensor((1, 1), "int32", "feed")  # of its last real step, from 0
        self.rows = cache(self._rows)

    def state(self, *shape: int) -> Tensor:
        return self.past.tensor(next(self._numbers), shape)

    def key_cache(self, heads: Heads) -> Tensor:
        """Allocates the cache of keys and values, laid out as `AttendStep` reads it."""
        return self.state(heads.queries + 2 * heads.keys * self.past.window, heads.size)

    def _rows(self, first: int, steps: int) -> Tensor:
        """Picks so many rows in order, as the steps of a sequence."""
        return self.constant(first + np.arange(steps).reshape(1, steps, 1), "int32")


class PromptPlan(DecodingPlan):
    """Whatever it stores for the steps past `position` is replaced before it is read."""


class StepPlan(DecodingPlan):
    def __init__(self, past: Past) -> None:
        super().__init__(past)
        self.here = self.compute(self.position, "int32")
        self.length = self.compute(self.position + 1, "int32")
        self.cache_rows = cache(self._cache_rows)
        self.rotation = cache(self._rotation)

    def _cache_rows(self, heads: Heads) -> Tensor:
        """Where this step's queries, keys and values go in a `key_cache`."""
        kept = np.arange(heads.count)[:, None] - heads.queries
        starts: Array = self.constant(heads.queries + kept * np.where(kept < 0, 1, self.past.window))
        return self.compute(starts + self.position * self.constant(1.0 * (kept >= 0)), "int32")

    def _rotation(self, heads: Heads) -> tuple[Tensor, Tensor]:
        """A cosine and a sine for each point of each head. The values turn by 0."""
        is_turned = np.arange(heads.count)[:, None] < heads.queries + heads.keys
        circles = self.position * self.constant(is_turned * heads.turns)
        angles = (circles - np.floor(circles)) * (2 * np.pi)
        return self.compute(np.cos(angles)), self.compute(np.sin(angles))


@step_numbers.register
def _(plan: StepPlan, steps: int) -> Array:
    return plan.position


@unfold.register
def _(
    plan: PromptPlan, x: Tensor, span: Span, repeats: bool = False, lengths: Tensor | None = None
) -> Tensor:
    if span != Span(1):
        plan.assign(plan.state(plan.past.window, x.columns).pick(plan.rows(0, x.rows)), x)
    return unfold.dispatch(Plan)(plan, x, span, repeats, lengths)


@unfold.register
def _(plan: StepPlan, x: Tensor, span: Span, repeats: bool = False, lengths: Tensor | None = None) -> Tensor:
    if span == Span(1):
        return x
    inputs = plan.state(plan.past.window, x.columns)
    plan.assign(inputs.pick(plan.here), x)
    steps = plan.position + plan.constant(np.arange(span.size)[:, None] * span.dilation - span.before)
    taps: Array = inputs.pick(plan.compute(np.maximum(steps, 0), "int32"))
    taps = plan.compute(taps if repeats else np.where(steps < 0, 0, taps))
    return plan.reshape(taps, (1, 1, taps.size))


@attend.register
def _(plan: PromptPlan, qkv: Tensor, heads: Heads, causal: bool, lengths: Tensor | None) -> Tensor:
    out = attend.dispatch(Plan)(plan, qkv, heads, causal, lengths)
    attending, stored, size = plan.written[-1], plan.key_cache(heads), heads.size
    assert isinstance(attending, Attend)
    for head in range(2 * heads.keys):  # What it has read is turned already, and has a key for each query.
        first = (heads.queries + head * heads.queries // heads.keys) * size
        rows = plan.rows(heads.queries + head * plan.past.window, qkv.rows)
        plan.assign(stored.pick(rows), attending.qkv.part(first, first + size))
    return out


@attend.register
def _(plan: StepPlan, qkv: Tensor, heads: Heads, causal: bool, lengths: Tensor | None) -> Tensor:
    stored, size, half = plan.key_cache(heads), heads.size, heads.size // 2
    x, places = plan.reshape(qkv, (heads.count, size)), stored.pick(plan.cache_rows(heads))
    if heads.rotary_base:
        (cosine, sine), first, second = plan.rotation(heads), x.part(0, half), x.part(half, size)
        plan.assign(places.part(0, half), first * cosine - second * sine)
        plan.assign(places.part(half, size), second * cosine + first * sine)
    else:
        plan.assign(places, x)
    out = plan.append(AttendStep(plan.temporary((heads.queries, size)), heads.keys, stored, plan.length))
    return plan.reshape(out, (1, 1, out.size))


@scan.register
def _(plan: PromptPlan, operation: Scan) -> Tensor:
    out, last = plan.append(operation), plan.compute(plan.position, "int32")
    plan.assign(plan.state(1, out.columns), out.pick(last))
    if operation.cell == "lstm":
        plan.assign(plan.state(1, out.columns), _memories(plan, operation).pick(last))
    return out


@scan.register
def _(plan: StepPlan, operation: Scan) -> Tensor:
    shape, goes_on = operation.out.shape, plan.position > 0
    state: Array = plan.state(1, shape[-1])
    previous = plan.compute(np.where(goes_on, state, 0), shape=shape)
    if operation.cell == "lstm":
        enter, forget, candidate, show = (own + more for own, more in _gates(plan, operation, previous))
        memory: Array = plan.state(1, shape[-1])
        kept = np.where(goes_on, _sigmoid(forget) * memory, 0)
        plan.assign(memory, kept + _sigmoid(enter) * np.tanh(candidate))
        out = plan.compute(_sigmoid(show) * np.tanh(memory))
    else:
        reset, update, (own, of_state) = _gates(plan, operation, previous)
        candidate = np.tanh(own + _sigmoid(reset[0] + reset[1]) * of_state)
        out = plan.compute(candidate + _sigmoid(update[0] + update[1]) * (previous - candidate))
    plan.assign(state, out)
    return out


def _memories(plan: Plan, lstm: Scan) -> Tensor:
    """An LSTM's c at every step, which its scan does not give out.

    Once the outputs are known, c = kept × the previous c + added. Each round doubles the steps summed.
    """

    def earlier(x: Tensor, gap: int) -> Tensor:
        return unfold.dispatch(Plan)(plan, x, Span(1, before=gap, after=-gap))

    enter, forget, candidate, _ = (own + more for own, more in _gates(plan, lstm, earlier(lstm.out, 1)))
    kept, added = plan.compute(_sigmoid(forget)), plan.compute(_sigmoid(enter) * np.tanh(candidate))
    for gap in (1 << power for power in range((lstm.out.rows - 1).bit_length())):
        kept, added = (
            plan.compute(kept * earlier(kept, gap)),
            plan.compute(added + kept * earlier(added, gap)),
        )
    return added


def _gates(plan: Plan, operation: Scan, previous: Tensor) -> Iterator[tuple[Array, Array]]:
    """Gives, for each gate, the step's own part and the state's."""
    of_state, size = plan.matmul(previous, operation.weight), previous.columns
    of_state = plan.compute(of_state + operation.bias) if operation.bias else of_state
    for first in range(0, of_state.columns, size):
        yield operation.inputs.part(first, first + size), of_state.part(first, first + size)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)
