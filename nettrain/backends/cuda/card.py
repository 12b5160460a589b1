from dataclasses import dataclass

from nettrain.plan import Precision

PORTABLE_CLUSTER = 8  # blocks; the most that a whole card with clusters is sure to allow


@dataclass(frozen=True)
class Card:
    """What the generated code must suit."""

    capability: tuple[int, int]
    multiprocessors: int
    shared_bytes: int  # the most that a block can have
    cluster_blocks: int = PORTABLE_CLUSTER  # if it has clusters. A small slice of a card allows fewer.
    cuda: tuple[int, int] = (13, 0)  # the newest that its driver runs
    held: bool = False  # A later card is standing in for this one.

    @property
    def architecture(self) -> str:
        return "sm_{}{}".format(*self.capability)

    @property
    def has_tensor_cores(self) -> bool:
        """Whether the card has tensor cores for bf16 and tf32."""
        return self.capability >= (8, 0)

    @property
    def has_clusters(self) -> bool:
        return self.capability >= (9, 0)

    @property
    def has_cudnn(self) -> bool:
        """cuDNN 9.11 dropped the cards before Turing."""
        return self.capability >= (7, 5)

    @property
    def launches_early(self) -> bool:
        """Programmatic dependent launch. Graphs have had edges that can express it since CUDA 12.3."""
        return self.capability >= (9, 0) and self.cuda >= (12, 3)

    def usable(self, wanted: Precision) -> Precision:
        return wanted if self.has_tensor_cores else "float32"


# One of each kind, oldest first. The kernels are compiled for all, and a later card can be held to any.
CARDS = {
    card.architecture: card
    for card in (
        Card((6, 0), 56, 48 << 10),  # P100
        Card((7, 0), 80, 96 << 10),  # V100
        Card((7, 5), 40, 64 << 10),  # T4
        Card((8, 0), 108, 163 << 10),  # A100
        Card((8, 9), 128, 99 << 10),  # RTX 4090
        Card((9, 0), 132, 227 << 10),  # H100
        Card((12, 0), 170, 99 << 10),  # RTX 5090
    )
}
