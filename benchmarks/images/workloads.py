"""The networks on colour images whose training step is timed. The step is that of ../workloads.py."""

from dataclasses import dataclass

CIFAR_STEM, CIFAR_GROUPS = 24, (64, 256, 256)  # filters
RESNET_STEM = 64
RESNET_BLOCKS = [(64, 64), (64, 64), (64, 128), (128, 128), (128, 256), (256, 256), (256, 512), (512, 512)]


@dataclass(frozen=True)
class ImageWorkload:
    """cifar: a 2 × 2 convolution and gelu; three groups, each a 3 × 3 convolution, a 2 × 2 max pool, batch
    norm and gelu, and then the same without the pool; and a 3 × 3 max pool.

    resnet18: as torchvision has it.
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
        return CIFAR_GROUPS[-1] if self.kind == "cifar" else RESNET_BLOCKS[-1][1]

    @property
    def rows(self):
        return self.batch * self.steps


IMAGES = {
    "cifar": ImageWorkload("cifar", 32, 10, 2000),
    "resnet18": ImageWorkload("resnet18", 224, 100, 128),
}
