"""A sequence workload in nettrain, through the Trainer that `nettrain train` runs."""

import numpy as np
import yaml

from benchmarks.sequences.workloads import DROPOUT, GATED_KERNEL, HEADS, TCN_KERNEL
from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY
from nettrain.backends import open_backend
from nettrain.config import NETWORK, from_json
from nettrain.engine import Engine, Recipe, Trainer
from nettrain.engine.training.timing import stretch_of
from nettrain.examples import Examples
from nettrain.network import Network
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec


def residual(*layers):
    return f"repeat: {{times: 1, layers: [{{expr: x, name: skip}}, {', '.join(layers)}, expr: x + skip]}}"


def causal(filters, kernel, dilation=1):
    return f"conv: {{filters: {filters}, kernel: {kernel}, dilation: {dilation}, padding: causal}}"


def layers_of(w):
    start = [f"embedding: {w.width}" if w.has_tokens else f"dense: {w.width}"]
    if w.kind == "gated":
        return start + [residual("layer_norm", causal(2 * w.width, GATED_KERNEL), "glu")] * w.depth
    if w.kind == "tcn":
        return start + [residual(causal(w.width, TCN_KERNEL, 2**n), "relu") for n in range(w.depth)]
    if w.kind == "gpt":
        attention = f"attention: {{heads: {HEADS}, causal: true, rotary: false}}"
        wide = f"dense: {4 * w.width}, gelu, dense: {w.width}"
        block = [residual("layer_norm", each, f"dropout: {DROPOUT}") for each in (attention, wide)]
        return start + block * w.depth + ["layer_norm"]
    return [f"{w.kind}: {w.width}"] * w.depth


def network_of(w):
    text = ", ".join([*layers_of(w), *["global_pool: last"] * (not w.stepwise), "softmax"])
    spec = InputSpec((w.length, 1 if w.has_tokens else w.inputs), tokens=w.inputs * w.has_tokens)
    signature = Signature({INPUT: spec}, TargetSpec(tuple(map(str, range(w.classes))), stepwise=w.stepwise))
    return Network(from_json(NETWORK, yaml.safe_load(f"[{text}]"), "workload"), signature)


def examples_of(w):
    random = np.random.default_rng(0)
    steps, lengths = w.rows * w.length, np.full(w.rows, w.length)
    labels = random.integers(w.classes, size=steps if w.stepwise else w.rows, dtype=np.int32)
    if w.has_tokens:
        inputs = {"tokens": RaggedRows.of(random.integers(w.inputs, size=steps, dtype=np.int32), lengths)}
    else:
        inputs = {"numbers": RaggedRows.of(random.standard_normal((steps, w.inputs), np.float32), lengths)}
    return Examples(inputs | {"labels": RaggedRows.of(labels, lengths) if w.stepwise else labels})


def trainer_of(w, device="cuda"):
    engine = Engine(network_of(w), open_backend(device, "bf16"))
    engine.load(engine.network.initial_weights(seed=0))
    return Trainer(engine, examples_of(w), Recipe(batch_size=w.batch, weight_decay=WEIGHT_DECAY))


def prepare(w, device="cuda"):
    """Gives a function that runs some steps to their end, and returns how many."""
    return stretch_of(trainer_of(w, device), LEARNING_RATE, at_least=w.steps)
