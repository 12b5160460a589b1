"""The networks on colour images whose training step is timed. The step is that of ../workloads.py."""

from dataclasses import dataclass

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
        """The shape of all the rows'."""
        return (self.rows, self.side, self.side) if self.kind == "unet" else (self.rows,)

    @property
    def rows(self):
        return self.batch * self.steps


IMAGES = {
    "cifar": ImageWorkload("cifar", 32, 10, 2000),
    "resnet18": ImageWorkload("resnet18", 224, 100, 128),
    "unet": ImageWorkload("unet", 256, 8, 16),
}
