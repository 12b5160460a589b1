"""Log-mel features as ONNX nodes, so that a server hands over samples and needs no feature code."""

import numpy as np

from nettrain.data.features.mel import FLOOR, QUIETEST_PEAK, Audio
from nettrain.storage.onnx.graph import Graph


def log_mel(graph: Graph, audio: Audio, given: str, may_be_missing: bool) -> str:
    """From rows × samples to rows × steps × mels. In both, a row that is shorter than others ends in NaN.

    If a sound `may_be_missing`, a row without samples has no steps. Otherwise it is silence.
    """
    add, constant, integers = graph.add, graph.constant, graph.integers
    padding = add("IsNaN", given)
    samples = add("Where", padding, constant(0), given)
    if audio.normalize:
        peak = add("ReduceMax", add("Abs", samples), integers([1]))
        samples = add("Div", samples, add("Max", peak, constant(QUIETEST_PEAK)))
    lacking = add("Max", add("Sub", integers([audio.window]), add("Shape", given, start=1)), integers([0]))
    samples = add("Pad", samples, add("Concat", integers([0, 0, 0]), lacking, axis=0))

    # The Fourier transform is a convolution, which every runtime has, at any size of window.
    waves = np.fft.rfft(np.diag(audio.hann)).T
    basis = constant(np.vstack([waves.real, waves.imag])[:, None])
    parts = add("Conv", add("Unsqueeze", samples, integers([1])), basis, strides=[audio.step])
    squares = add("Transpose", add("Mul", parts, parts), perm=[0, 2, 1])
    powers = add("MatMul", squares, constant(np.vstack([audio.filters] * 2)))
    features = add("Log", add("Add", powers, constant(FLOOR)))
    if audio.floors:
        features = add("Max", features, constant(np.array(audio.floors)))

    real = add("ReduceSum", graph.cast(add("Not", padding), np.int64), integers([1]))
    last_start = add("Max", add("Sub", real, integers(audio.window)), integers(0))
    steps = graph.count(add("Squeeze", add("Shape", features, start=1, end=2)))
    fits = add("LessOrEqual", add("Mul", steps, integers(audio.step)), last_start)
    if may_be_missing:
        fits = add("And", fits, add("Greater", real, integers(0)))
    return add("Where", add("Unsqueeze", fits, integers([2])), features, constant(np.nan))
