"""Log-mel features as ONNX nodes, so that a server hands over samples and needs no feature code."""

import numpy as np

from nettrain.data.features.mel import FLOOR, QUIETEST_PEAK, WHISPER_FLOOR, WHISPER_RANGE, Audio
from nettrain.storage.onnx.graph import Graph


def log_mel(graph: Graph, audio: Audio, given: str, may_be_missing: bool) -> str:
    """Turns rows × samples into rows × steps × mels. In both, a row that is shorter than others ends in NaN.

    If a sound `may_be_missing`, a row without samples has no steps. Otherwise it is silence.
    """
    add, constant, integers = graph.add, graph.constant, graph.integers
    padding = add("IsNaN", given)
    samples = add("Where", padding, constant(0), given)
    if audio.normalize:
        peak = add("ReduceMax", add("Abs", samples), integers([1]))
        samples = add("Div", samples, add("Max", peak, constant(QUIETEST_PEAK)))
    least = integers([audio.least_samples])
    lacking = add("Max", add("Sub", least, add("Shape", given, start=1)), integers([0]))
    samples = add("Pad", samples, add("Concat", integers([0, 0, 0]), lacking, axis=0))
    real = add("ReduceSum", graph.cast(add("Not", padding), np.int64), integers([1]))
    style = _whisper if audio.style == "whisper" else _htk
    features, fits = style(graph, audio, samples, add("Max", real, least))
    if may_be_missing:
        fits = add("And", fits, add("Unsqueeze", add("Greater", real, integers(0)), integers([2])))
    return add("Where", fits, features, constant(np.nan))


def _htk(graph: Graph, audio: Audio, samples: str, lengths: str) -> tuple[str, str]:
    """Returns the features, and which of their steps are real."""
    add, constant = graph.add, graph.constant
    features = add("Log", add("Add", _powers(graph, audio, samples), constant(FLOOR)))
    if audio.floors:
        features = add("Max", features, constant(np.array(audio.floors)))
    return features, _real_steps(graph, audio, features, add("Sub", lengths, graph.integers(audio.window)))


def _whisper(graph: Graph, audio: Audio, samples: str, lengths: str) -> tuple[str, str]:
    """Each row is mirrored at its own two ends."""
    add, constant, integers, half = graph.add, graph.constant, graph.integers, audio.window // 2
    count = add("Add", _size(graph, samples), integers(audio.window - audio.step))
    places, last = (
        add("Abs", add("Sub", graph.count(count), integers(half))),
        add("Sub", lengths, integers(1)),
    )
    places = add("Max", add("Sub", last, add("Abs", add("Sub", last, places))), integers(0))
    powers = _powers(graph, audio, add("GatherElements", samples, places, axis=1))
    logs = add("Div", add("Log", add("Max", powers, constant(WHISPER_FLOOR))), constant(np.log(10)))
    fits = _real_steps(graph, audio, logs, add("Sub", lengths, integers(audio.step)))
    peak = add("ReduceMax", add("Where", fits, logs, constant(np.log10(WHISPER_FLOOR))), integers([1, 2]))
    logs = add("Max", logs, add("Sub", peak, constant(WHISPER_RANGE)))
    return add("Add", add("Div", logs, constant(4)), constant(1)), fits


def _powers(graph: Graph, audio: Audio, samples: str) -> str:
    """The Fourier transform is a convolution, which every runtime has, at any size of window."""
    add, constant, waves = graph.add, graph.constant, np.fft.rfft(np.diag(audio.hann)).T
    basis = constant(np.vstack([waves.real, waves.imag])[:, None])
    parts = add("Conv", add("Unsqueeze", samples, graph.integers([1])), basis, strides=[audio.step])
    squares = add("Transpose", add("Mul", parts, parts), perm=[0, 2, 1])
    return add("MatMul", squares, constant(np.vstack([audio.filters] * 2)))


def _real_steps(graph: Graph, audio: Audio, features: str, last_start: str) -> str:
    starts = graph.add("Mul", graph.count(_size(graph, features)), graph.integers(audio.step))
    return graph.add("Unsqueeze", graph.add("LessOrEqual", starts, last_start), graph.integers([2]))


def _size(graph: Graph, rows: str) -> str:
    return graph.add("Squeeze", graph.add("Shape", rows, start=1, end=2))
