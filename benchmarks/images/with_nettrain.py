"""An image workload in nettrain, through the Trainer that `nettrain train` runs."""

import numpy as np
import yaml

from benchmarks.images.workloads import CIFAR_GROUPS, CIFAR_STEM
from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY
from nettrain.backends import open_backend
from nettrain.config import NETWORK, from_json
from nettrain.engine import Engine, Recipe, Trainer
from nettrain.engine.training.timing import stretch_of
from nettrain.examples import Examples
from nettrain.network import Network
from nettrain.network.pretrained.resnet import SIZES, ResNet
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec


def entries(*layers):
    return from_json(NETWORK, yaml.safe_load(f"[{', '.join(layers)}]"), "workload")


def group(filters):
    conv = f"conv: {{filters: {filters}, bias: false}}"
    return f"{conv}, max_pool: 2, batch_norm, gelu, {conv}, batch_norm, gelu"


def network_of(w):
    if w.kind == "cifar":
        stem = f"conv: {{filters: {CIFAR_STEM}, kernel: 2, padding: valid}}, gelu"
        body = entries(stem, *map(group, CIFAR_GROUPS), "max_pool: 3")
    else:
        body = [part.entry for part in ResNet(**SIZES[w.kind]).body()]
    signature = Signature(
        {INPUT: InputSpec((w.side, w.side, 3))},
        TargetSpec(classes=tuple(map(str, range(w.classes))), rows=w.rows),
    )
    return Network([*body, *entries("softmax")], signature)


def trainer_of(w, device="cuda"):
    engine = Engine(network_of(w), open_backend(device, "bf16"))
    engine.load(engine.network.initial_weights(seed=0))
    numbers = np.random.default_rng(0).standard_normal((w.rows, w.side * w.side * 3), np.float32)
    labels = np.random.default_rng(0).integers(w.classes, size=w.rows, dtype=np.int32)
    examples = Examples({"numbers": numbers, "labels": labels})
    return Trainer(engine, examples, Recipe(batch_size=w.batch, weight_decay=WEIGHT_DECAY))


def prepare(w, device="cuda"):
    """Gives a function that runs some steps to their end, and returns how many."""
    return stretch_of(trainer_of(w, device), LEARNING_RATE, at_least=w.steps)
