"""An image workload in nettrain, through the Trainer that `nettrain train` runs."""

import numpy as np
import yaml

from benchmarks.images.workloads import CIFAR_GROUPS, CIFAR_STEM, UNET_LEVELS
from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY
from nettrain.backends import open_backend
from nettrain.config import NETWORK, from_json
from nettrain.engine import Engine, Recipe, Trainer
from nettrain.engine.training.timing import stretch_of
from nettrain.examples import Examples
from nettrain.layers.heads.pixels import PixelSoftmax
from nettrain.network import Entry, Network
from nettrain.network.pretrained.resnet import SIZES, ResNet
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec


def entries(*layers):
    return from_json(NETWORK, yaml.safe_load(f"[{', '.join(layers)}]"), "workload")


def group(filters):
    conv = f"conv: {{filters: {filters}, bias: false}}"
    return f"{conv}, max_pool: 2, batch_norm, gelu, {conv}, batch_norm, gelu"


def level(filters, name):
    conv = f"conv: {{filters: {filters}, bias: false}}, batch_norm"
    return f"{conv}, relu, {conv}, {{relu: {{}}, name: {name}}}"


def unet():
    down = ", max_pool: 2, ".join(level(filters, f"down{filters}") for filters in UNET_LEVELS)
    up = (
        f"{{upsample: 2, name: up{each}}}, concat: [up{each}, down{each}], {level(each, f'joined{each}')}"
        for each in UNET_LEVELS[-2::-1]
    )
    return entries(down, *up)


def network_of(w):
    head = Entry(PixelSoftmax()) if w.kind == "unet" else entries("softmax")[0]
    if w.kind == "unet":
        body = unet()
    elif w.kind == "cifar":
        stem = f"conv: {{filters: {CIFAR_STEM}, kernel: 2, padding: valid}}, gelu"
        body = entries(stem, *map(group, CIFAR_GROUPS), "max_pool: 3")
    else:
        body = [part.entry for part in ResNet(**SIZES[w.kind]).body()]
    signature = Signature(
        {INPUT: InputSpec((w.side, w.side, 3))},
        TargetSpec(classes=tuple(map(str, range(w.classes))), rows=w.rows, mask_size=w.labels[1:]),
    )
    return Network([*body, head], signature)


def trainer_of(w, device="cuda"):
    engine = Engine(network_of(w), open_backend(device, "bf16"))
    engine.load(engine.network.initial_weights(seed=0))
    numbers = np.random.default_rng(0).standard_normal((w.rows, w.side * w.side * 3), np.float32)
    labels = np.random.default_rng(0).integers(w.classes, size=w.labels, dtype=np.int32)
    own = {"masks": labels.reshape(w.rows, -1).astype(np.uint8)} if w.kind == "unet" else {"labels": labels}
    examples = Examples({"numbers": numbers, **own})
    return Trainer(engine, examples, Recipe(batch_size=w.batch, weight_decay=WEIGHT_DECAY))


def prepare(w, device="cuda"):
    """Gives a function that runs some steps to their end, and returns how many."""
    return stretch_of(trainer_of(w, device), LEARNING_RATE, at_least=w.steps)
