import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from nettrain.layers.augment import Augment
from nettrain.optimizers import AdamW, Average, Clip, Decay, Optimizer, Penalty, RateFactors, Rule


@dataclass(frozen=True)
class Hyperparameters:
    """How the engine trains one network. The learning rate is apart, since it changes with each step."""

    optimizer: Optimizer = field(default_factory=AdamW)
    batch_size: int = 128
    seed: int = 0
    shuffle: bool = True
    weight_decay: float = 0.0
    clip_norm: float | None = None
    average: float | None = None
    sparse_embeddings: bool = False
    text_rate_factor: float = 1.0
    top_k: tuple[int, ...] = (1,)
    augments: Mapping[str, Augment] = field(default_factory=dict)  # by the name of the input
    accumulate: int = 1

    def part_size(self, rows: int) -> int:
        """How many rows of such a batch go through the network at once."""
        return math.ceil(rows / self.accumulate)

    @property
    def rules(self) -> list[Rule]:
        """The update rules, in the order in which they act on a step's gradients."""
        clip = [Clip(self.clip_norm)] if self.clip_norm else []
        average = [Average(self.average)] if self.average else []
        return [
            Penalty(),
            *clip,
            Decay(self.weight_decay),
            RateFactors(self.text_rate_factor),
            self.optimizer,
            *average,
        ]
