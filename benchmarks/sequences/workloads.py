"""The networks on sequences whose training step is timed. The step is that of ../workloads.py."""

from dataclasses import dataclass

DROPOUT = 0.2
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
