"""LSTM and GRU. Only what needs the step before is done step by step."""

import numpy as np

from nettrain.backends.cpu.calls import Calls, Matrix
from nettrain.backends.cpu.operations import lower
from nettrain.backends.cpu.sequences.arrays import lengths_of, shaped
from nettrain.plan import Tensor
from nettrain.plan.sequences import Scan, ScanGradient


def _sigmoid(x: Matrix) -> Matrix:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))


def _lstm_gates(own: Matrix, of_state: Matrix) -> list[Matrix]:
    enter, forget, candidate, show = np.split(own + of_state, 4, -1)
    return [_sigmoid(enter), _sigmoid(forget), np.tanh(candidate), _sigmoid(show)]


def _gru_gates(own: Matrix, of_state: Matrix) -> list[Matrix]:
    """Returns the reset gate, the update gate, the candidate, and the state's part of the candidate."""
    edge = 2 * own.shape[-1] // 3
    reset, update = np.split(_sigmoid(own[..., :edge] + of_state[..., :edge]), 2, -1)
    return [reset, update, np.tanh(own[..., edge:] + reset * of_state[..., edge:]), of_state[..., edge:]]


class _Timeline:
    """A scan's arrays as (steps, batch, …), in the order in which it takes the steps."""

    def __init__(self, scan: Scan | ScanGradient, calls: Calls) -> None:
        self._calls, self._direction = calls, -1 if scan.reverse else 1
        self._lengths, self._bias = lengths_of(calls, scan.lengths, scan.inputs), scan.bias
        self.inputs, self.weight = self.of(scan.inputs), calls.arrays[scan.weight]

    def of(self, tensor: Tensor) -> Matrix:
        return shaped(self._calls, tensor)[0].swapaxes(0, 1)[:: self._direction]

    def real(self) -> Matrix:
        return np.arange(len(self.inputs))[:: self._direction, None, None] < self._lengths

    def of_state(self, previous: Matrix) -> Matrix:
        product = previous.reshape(-1, previous.shape[-1]) @ self.weight
        if self._bias:
            product += self._calls.arrays[self._bias]
        return product.reshape(*previous.shape[:-1], -1)


@lower.register
def _scan(scan: Scan, calls: Calls) -> None:
    timeline = _Timeline(scan, calls)
    calls.add(_run_lstm if scan.cell == "lstm" else _run_gru, timeline, timeline.of(scan.out))


def _run_lstm(timeline: _Timeline, out: Matrix) -> None:
    state = memory = np.zeros_like(out[0])
    for own, real, y in zip(timeline.inputs, timeline.real(), out, strict=True):
        enter, forget, candidate, show = _lstm_gates(own, timeline.of_state(state))
        memory = (forget * memory + enter * candidate) * real
        y[...] = state = show * np.tanh(memory)


def _run_gru(timeline: _Timeline, out: Matrix) -> None:
    state = np.zeros_like(out[0])
    for own, real, y in zip(timeline.inputs, timeline.real(), out, strict=True):
        _, update, candidate, _ = _gru_gates(own, timeline.of_state(state))
        y[...] = state = (candidate + update * (state - candidate)) * real


@lower.register
def _scan_gradient(scan: ScanGradient, calls: Calls) -> None:
    timeline = _Timeline(scan, calls)
    y, dy, out = map(timeline.of, (scan.y, scan.dy, scan.out))
    backward = _lstm_backward if scan.cell == "lstm" else _gru_backward
    calls.add(lambda: backward(timeline, np.concatenate([np.zeros_like(y[:1]), y[:-1]]), dy, out))


def _lstm_backward(timeline: _Timeline, previous: Matrix, dy: Matrix, out: Matrix) -> None:
    enter, forget, candidate, show = _lstm_gates(timeline.inputs, timeline.of_state(previous))
    real, memory = timeline.real(), np.zeros((len(dy) + 1, *dy.shape[1:]), dy.dtype)
    for step in range(len(dy)):
        memory[step + 1] = (forget[step] * memory[step] + enter[step] * candidate[step]) * real[step]
    shown = np.tanh(memory[1:])
    to_memory, to_show = show * (1 - shown * shown), shown * show * (1 - show)
    slopes = candidate * enter * (1 - enter), memory[:-1] * forget * (1 - forget), enter * (1 - candidate**2)
    dstate = dmemory = np.zeros_like(dy[0])
    for step in reversed(range(len(dy))):
        dstate = (dstate + dy[step]) * real[step]
        dmemory = (dmemory + dstate * to_memory[step]) * real[step]
        gates = np.concatenate([*(dmemory * slope[step] for slope in slopes), dstate * to_show[step]], -1)
        out[step], dstate, dmemory = gates, gates @ timeline.weight.T, dmemory * forget[step]


def _gru_backward(timeline: _Timeline, previous: Matrix, dy: Matrix, out: Matrix) -> None:
    reset, update, candidate, of_state = _gru_gates(timeline.inputs, timeline.of_state(previous))
    to_candidate = (1 - update) * (1 - candidate * candidate)
    to_reset = to_candidate * of_state * reset * (1 - reset)
    slopes = to_reset, (previous - candidate) * update * (1 - update), to_candidate, to_candidate * reset
    real, dstate = timeline.real(), np.zeros_like(dy[0])
    for step in reversed(range(len(dy))):
        dstate = (dstate + dy[step]) * real[step]
        gates = [dstate * slope[step] for slope in slopes]
        out[step] = np.concatenate(gates, -1)
        dstate = dstate * update[step] + np.concatenate([*gates[:2], gates[3]], -1) @ timeline.weight.T
