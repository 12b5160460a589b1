"""A workload in nettrain, through the Trainer that `nettrain train` runs, shuffling and scores included."""

import numpy as np
import yaml

from benchmarks.steps.workloads import (
    CIFAR_GROUPS,
    CIFAR_STEM,
    DROPOUT,
    GATED_KERNEL,
    HEADS,
    LEARNING_RATE,
    TCN_KERNEL,
    TRANSFORMER_DROPOUT,
    UNET_LEVELS,
    WEIGHT_DECAY,
    ImageWorkload,
    PublishedWorkload,
    SequenceWorkload,
    Workload,
)
from nettrain.backends import open_backend
from nettrain.config import NETWORK, from_json
from nettrain.engine import Engine, Hyperparameters, Trainer
from nettrain.engine.training.timing import stretch_of
from nettrain.examples import Examples
from nettrain.layers import Softmax
from nettrain.layers.heads.pixels import PixelSoftmax
from nettrain.network import Entry, Network
from nettrain.network.pretrained import ARCHITECTURES, Pretrained
from nettrain.network.pretrained.resnet import SIZES, ResNet
from nettrain.optimizers import AdamW
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec

MOST_DRAWN_ROWS = 16_384  # Further rows repeat these, which is quicker than drawing them.


def entries(*layers):
    return from_json(NETWORK, yaml.safe_load(f"[{', '.join(layers)}]"), "workload")


def dense_entries(w):
    layers = [f"conv: {channels}, relu, max_pool: 2" for channels in w.channels]
    layers += [f"dense: {size}, {w.activation}" for _, size in w.dense_shapes[: len(w.hidden)]]
    if w.blocks:
        block = (
            f"expr: {{formula: x, name: skip}}, layer_norm, dense: {2 * w.hidden[-1]}, glu, "
            f"dropout: {DROPOUT}, expr: x + skip"
        )
        layers.append(f"repeat: {{times: {w.blocks}, layers: [{block}]}}")
    layers.append(
        f"index_learner: {{normalize: false, rate: {LEARNING_RATE / w.batch:.10f}}}" if w.index else "softmax"
    )
    return entries(*layers)


def dense_network(w):
    classes = () if w.index else tuple(map(str, range(w.classes)))
    signature = Signature(
        {INPUT: InputSpec((28, 28, 1) if w.channels else (w.inputs,))},
        TargetSpec(classes=classes, rows=w.rows),
    )
    return Network(dense_entries(w), signature)


def dense_examples(w):
    random = np.random.default_rng(0)
    numbers = random.standard_normal((min(w.rows, MOST_DRAWN_ROWS), w.inputs), np.float32)
    labels = {} if w.index else {"labels": random.integers(w.classes, size=w.rows, dtype=np.int32)}
    return Examples({"numbers": np.resize(numbers, (w.rows, w.inputs)), **labels})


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


def image_network(w):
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


def image_examples(w):
    random = np.random.default_rng(0)
    numbers = random.standard_normal((w.rows, w.side * w.side * 3), np.float32)
    labels = random.integers(w.classes, size=w.labels, dtype=np.int32)
    own = {"masks": labels.reshape(w.rows, -1).astype(np.uint8)} if w.kind == "unet" else {"labels": labels}
    return Examples({"numbers": numbers, **own})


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
        block = [
            residual("layer_norm", each, f"dropout: {TRANSFORMER_DROPOUT}") for each in (attention, wide)
        ]
        return start + block * w.depth + ["layer_norm"]
    return [f"{w.kind}: {w.width}"] * w.depth


def sequence_network(w):
    spec = InputSpec((w.length, 1 if w.has_tokens else w.inputs), tokens=w.inputs * w.has_tokens)
    signature = Signature({INPUT: spec}, TargetSpec(tuple(map(str, range(w.classes))), stepwise=w.stepwise))
    return Network(
        entries(*layers_of(w), *([] if w.stepwise else ["global_pool: last"]), "softmax"), signature
    )


def sequence_examples(w):
    random = np.random.default_rng(0)
    steps, lengths = w.rows * w.length, np.full(w.rows, w.length)
    labels = random.integers(w.classes, size=steps if w.stepwise else w.rows, dtype=np.int32)
    if w.has_tokens:
        inputs = {"tokens": RaggedRows.of(random.integers(w.inputs, size=steps, dtype=np.int32), lengths)}
    else:
        inputs = {"numbers": RaggedRows.of(random.standard_normal((steps, w.inputs), np.float32), lengths)}
    return Examples(inputs | {"labels": RaggedRows.of(labels, lengths) if w.stepwise else labels})


def published_network(w):
    sizes = {key: getattr(w, key) for key in ("vocabulary", "width", "inner_width", "blocks", "heads")}
    own = {
        "bert": {"window": w.length, "pool": "first", "dropout": DROPOUT},
        "gpt2": {"tied": True, "dropout": 0},
        "llama": {"tied": True, "key_heads": w.key_heads},
    }
    body = Pretrained("", ARCHITECTURES[w.kind](positions=w.length, **sizes, **own[w.kind]))
    is_decoder = not w.is_encoder
    target = TargetSpec(tuple(map(str, range(w.classes))), stepwise=is_decoder, next_token=is_decoder)
    signature = Signature({INPUT: InputSpec((w.length, 1), tokens=w.vocabulary)}, target)
    return Network([Entry(body), Entry(Softmax(tied=is_decoder, bias=w.is_encoder))], signature)


def published_examples(w, lengths=None):
    random, lengths = np.random.default_rng(0), np.full(w.rows, w.length) if lengths is None else lengths
    tokens = RaggedRows.of(random.integers(w.vocabulary, size=lengths.sum(), dtype=np.int32), lengths)
    labels = random.integers(w.classes, size=len(lengths) if w.is_encoder else lengths.sum(), dtype=np.int32)
    return Examples({"tokens": tokens, "labels": labels if w.is_encoder else RaggedRows.of(labels, lengths)})


MAKERS = {
    Workload: (dense_network, dense_examples),
    ImageWorkload: (image_network, image_examples),
    SequenceWorkload: (sequence_network, sequence_examples),
    PublishedWorkload: (published_network, published_examples),
}


def network_of(w):
    return MAKERS[type(w)][0](w)


def examples_of(w):
    return MAKERS[type(w)][1](w)


def trainer_of(w, examples=None, device="cuda"):
    examples = examples_of(w) if examples is None else examples
    engine = Engine(network_of(w), open_backend(device, "bf16"))
    engine.load(engine.network.initial_weights(seed=0))
    optimizer = AdamW(state="compact") if getattr(w, "compact", False) else AdamW()
    sparse = getattr(w, "is_encoder", False)
    hparams = Hyperparameters(optimizer, w.batch, weight_decay=WEIGHT_DECAY, sparse_embeddings=sparse)
    return Trainer(engine, examples, hparams)


def prepare(w, device="cuda"):
    """Gives a function that runs some steps to their end, and returns how many."""
    return stretch_of(trainer_of(w, device=device), LEARNING_RATE, at_least=w.steps)
