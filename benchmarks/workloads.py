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


WORKLOADS = {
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
COMPARED = [name for name in WORKLOADS if not name.startswith("silu")]
