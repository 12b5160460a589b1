"""A workload in nettrain, through the Trainer that `nettrain train` runs, shuffling and scores included."""

import numpy as np
import yaml

from benchmarks.workloads import DROPOUT, LEARNING_RATE, WEIGHT_DECAY
from nettrain.backends import open_backend
from nettrain.config import NETWORK, from_json
from nettrain.engine import Engine, Recipe, Trainer
from nettrain.engine.training.timing import stretch_of
from nettrain.examples import Examples
from nettrain.network import Network
from nettrain.optimizers import AdamW
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec


def entries_of(w):
    entries = [f"conv: {channels}, relu, max_pool: 2" for channels in w.channels]
    entries += [f"dense: {size}, {w.activation}" for _, size in w.dense_shapes[: len(w.hidden)]]
    if w.blocks:
        block = (
            f"expr: {{formula: x, name: skip}}, layer_norm, dense: {2 * w.hidden[-1]}, glu, "
            f"dropout: {DROPOUT}, expr: x + skip"
        )
        entries.append(f"repeat: {{times: {w.blocks}, layers: [{block}]}}")
    entries.append(
        f"index_learner: {{normalize: false, rate: {LEARNING_RATE / w.batch:.10f}}}" if w.index else "softmax"
    )
    return from_json(NETWORK, yaml.safe_load(f"[{', '.join(entries)}]"), "workload")


def examples_of(w):
    import cupy

    numbers = cupy.random.default_rng(0).standard_normal((w.rows, w.inputs), np.float32).get()
    cupy.get_default_memory_pool().free_all_blocks()
    return labelled(w, numbers)


def labelled(w, numbers):
    labels = np.random.default_rng(0).integers(w.classes, size=w.rows, dtype=np.int32)
    return Examples({"numbers": numbers} | ({} if w.index else {"labels": labels}))


def network_of(w):
    classes = () if w.index else tuple(map(str, range(w.classes)))
    signature = Signature(
        {INPUT: InputSpec((28, 28, 1) if w.channels else (w.inputs,))},
        TargetSpec(classes=classes, rows=w.rows),
    )
    return Network(entries_of(w), signature)


def trainer_of(w, examples=None, device="cuda"):
    examples = examples_of(w) if examples is None else examples
    engine = Engine(network_of(w), open_backend(device, "bf16"))
    engine.load(engine.network.initial_weights(seed=0))
    optimizer = AdamW(state="compact") if w.compact else AdamW()
    return Trainer(engine, examples, Recipe(optimizer, w.batch, weight_decay=WEIGHT_DECAY))


def prepare(w):
    """Gives a function that runs some steps to their end, and returns how many."""
    return stretch_of(trainer_of(w), LEARNING_RATE, at_least=w.steps)
