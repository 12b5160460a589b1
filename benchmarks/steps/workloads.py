"""The networks whose training step is timed.

A step gathers a shuffled batch from data held on the GPU, runs forward and backward in bf16 over float32
weights, takes the mean softmax NLL and the top-1 mistakes, and updates with AdamW. An index table takes
plain SGD on the batch's rows alone.
"""

from dataclasses import dataclass

LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.01
DROPOUT = 0.1


@dataclass(frozen=True)
class Workload:
    """A network on rows of numbers."""

    inputs: int
    hidden: tuple[int, ...]  # widths after the activation; glu's dense layer is twice as wide
    activation: str
    classes: int
    batch: int
    steps: int  # in a timed stretch
    index: bool = False  # `classes` is then the table's rows, and the softmax is batch × batch
    channels: tuple[int, ...] = ()  # each a 3 × 3 "same" conv, relu and 2 × 2 max pool, on 28 × 28 × 1
    blocks: int = 0  # residual, after `hidden`: layer norm, dense to twice the width, glu, dropout
    compact: bool = False  # AdamW's state in fewer bytes, as far as each library offers it
    least_rows: int = 65536
    dtype: str = "bfloat16"  # of the activations

    @property
    def rows(self):
        return self.classes if self.index else max(self.least_rows, self.batch * self.steps)

    @property
    def dense_shapes(self):
        """Of the hidden layers and, but under an index learner, the head."""
        flat = self.channels[-1] * (28 >> len(self.channels)) ** 2 if self.channels else self.inputs
        growth = 2 if self.activation == "glu" else 1
        shapes = [(i, o * growth) for i, o in zip((flat, *self.hidden), self.hidden, strict=False)]
        return shapes if self.index else [*shapes, (self.hidden[-1], self.classes)]


DENSE = {
    "tiny": Workload(16, (128, 128), "relu", 26, 128, 512),
    "tiny-100": Workload(16, (100, 100), "relu", 3, 64, 512),
    "tiny-200": Workload(16, (200, 200), "relu", 40, 250, 256),
    "small": Workload(784, (512, 256), "relu", 10, 128, 512),
    "glu": Workload(784, (1024,) * 3, "glu", 10, 1024, 128),
    "speech": Workload(440, (2048,) * 6, "sigmoid", 9000, 256, 128),
    "speech-compact": Workload(440, (2048,) * 6, "sigmoid", 9000, 256, 128, compact=True),
    "wide": Workload(4096, (4096,) * 4, "relu", 1000, 8192, 16),
    "index": Workload(784, (1024, 256), "relu", 1_000_000, 1024, 128, index=True),
    "residual": Workload(784, (512,), "relu", 10, 1024, 64, blocks=6),
    "conv": Workload(784, (128,), "relu", 10, 256, 128, channels=(32, 64)),
    "silu": Workload(784, (1024,) * 3, "silu", 10, 1024, 128),
    "silu-formula": Workload(784, (1024,) * 3, "expr: x * sigmoid(x)", 10, 1024, 128),
}
COMPARED = [name for name in DENSE if not name.startswith("silu")]

CIFAR_STEM, CIFAR_GROUPS = 24, (64, 256, 256)  # filters
RESNET_STEM = 64
RESNET_BLOCKS = [(64, 64), (64, 64), (64, 128), (128, 128), (128, 256), (256, 256), (256, 512), (512, 512)]
UNET_LEVELS = (32, 64, 128, 256, 512)  # filters


@dataclass(frozen=True)
class ImageWorkload:
    """cifar: a 2 × 2 convolution and gelu; three groups, each a 3 × 3 convolution, a 2 × 2 max pool, batch
    norm and gelu, and then the same without the pool; and a 3 × 3 max pool.

    resnet18: as torchvision has it.

    unet: two 3 × 3 convolutions with batch norm and relu at each level, on the way down and on the way up. It
    goes down by 2 × 2 max pools, and up by repeating pixels and joining the level's own. Pixels have classes.
    """

    kind: str
    side: int
    classes: int
    batch: int
    steps: int = 8  # in a timed stretch
    dtype: str = "bfloat16"  # of the activations

    @property
    def features(self):
        """What the head reads."""
        return {"cifar": CIFAR_GROUPS[-1], "resnet18": RESNET_BLOCKS[-1][1], "unet": UNET_LEVELS[0]}[
            self.kind
        ]

    @property
    def labels(self):
        """The shape of the array of labels."""
        return (self.rows, self.side, self.side) if self.kind == "unet" else (self.rows,)

    @property
    def rows(self):
        return self.batch * self.steps


IMAGES = {
    "cifar": ImageWorkload("cifar", 32, 10, 2000),
    "resnet18": ImageWorkload("resnet18", 224, 100, 128),
    "unet": ImageWorkload("unet", 256, 8, 16),
}

TRANSFORMER_DROPOUT = 0.2
GATED_KERNEL, TCN_KERNEL, HEADS = 4, 7, 6


@dataclass(frozen=True)
class SequenceWorkload:
    """Each kind has `depth` layers or blocks of `width` channels.

    gated: layer norm, a causal convolution to twice the width, glu, and the residual sum.
    gpt: pre-norm blocks of causal attention and a gelu layer four times as wide, each with dropout.
    tcn: causal convolutions whose dilation doubles, each with relu and the residual sum.
    """

    kind: str  # or lstm or gru
    depth: int
    width: int
    batch: int
    length: int
    inputs: int  # channels, or different tokens
    classes: int
    stepwise: bool  # a label for each step; otherwise the last step gives the one answer
    steps: int = 8  # in a timed stretch
    dtype: str = "bfloat16"  # of the activations

    @property
    def has_tokens(self):
        return self.kind in ("gated", "gpt")

    @property
    def is_recurrent(self):
        return self.kind in ("lstm", "gru")

    @property
    def rows(self):
        return self.batch * self.steps


SEQUENCES = {
    "gated": SequenceWorkload("gated", 8, 256, 64, 256, 65, 65, stepwise=True),
    "gpt": SequenceWorkload("gpt", 6, 384, 64, 256, 65, 65, stepwise=True),
    "tcn": SequenceWorkload("tcn", 8, 32, 64, 784, 1, 10, stepwise=False),
    "lstm": SequenceWorkload("lstm", 2, 512, 64, 200, 40, 100, stepwise=True),
    "lstm_small": SequenceWorkload("lstm", 1, 128, 32, 100, 12, 9, stepwise=False, steps=32),
    "gru_small": SequenceWorkload("gru", 1, 128, 32, 100, 12, 9, stepwise=False, steps=32),
}


@dataclass(frozen=True)
class PublishedWorkload:
    """A published transformer with random weights, on full rows of random tokens.

    An encoder classifies its first token's features, and has a dropout of 0.1 after each sublayer. nettrain
    updates the vectors of the batch's tokens. The peers leave that table alone, which is less work than any
    sparse update. A language model predicts each next token with its own table, and has no dropout.
    """

    kind: str  # bert, gpt2 or llama
    blocks: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    vocabulary: int
    batch: int
    length: int
    steps: int = 2  # in a timed stretch
    dtype: str = "bfloat16"  # of the activations

    @property
    def is_encoder(self):
        return self.kind == "bert"

    @property
    def classes(self):
        return 77 if self.is_encoder else self.vocabulary

    @property
    def labels(self):
        """The shape of the array of labels."""
        return (self.rows,) if self.is_encoder else (self.rows, self.length)

    @property
    def rows(self):
        return self.batch * self.steps


PUBLISHED = {
    "smollm2": PublishedWorkload("llama", 30, 576, 1536, 9, 3, 49152, 8, 512),
    "gpt2": PublishedWorkload("gpt2", 12, 768, 3072, 12, 12, 50304, 16, 1024),
    "bert": PublishedWorkload("bert", 12, 768, 3072, 12, 12, 30522, 32, 128),
    "minilm_long": PublishedWorkload("bert", 6, 384, 1536, 12, 12, 30522, 32, 256, steps=4),
    "minilm": PublishedWorkload("bert", 6, 384, 1536, 12, 12, 30522, 32, 32, steps=8),
}

WORKLOADS = DENSE | IMAGES | SEQUENCES | PUBLISHED
