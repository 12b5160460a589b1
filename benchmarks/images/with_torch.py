"""An image workload in PyTorch, with the channels last."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from benchmarks.images.workloads import CIFAR_GROUPS, CIFAR_STEM, RESNET_BLOCKS, RESNET_STEM, UNET_LEVELS
from benchmarks.with_torch import stretch_of


def conv(inputs, filters, kernel=3, stride=1):
    return nn.Conv2d(inputs, filters, kernel, stride, kernel // 2, bias=False)


def normed_conv(inputs, filters, kernel=3, stride=1):
    return nn.Sequential(conv(inputs, filters, kernel, stride), nn.BatchNorm2d(filters))


class Block(nn.Module):
    def __init__(self, inputs, filters):
        super().__init__()
        stride = filters // inputs
        self.inner = nn.Sequential(
            normed_conv(inputs, filters, 3, stride), nn.ReLU(), normed_conv(filters, filters)
        )
        self.skip = normed_conv(inputs, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.inner(x) + self.skip(x))


def level(inputs, filters):
    return nn.Sequential(normed_conv(inputs, filters), nn.ReLU(), normed_conv(filters, filters), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, classes, levels=UNET_LEVELS, channels=3):
        super().__init__()
        self.down = nn.ModuleList(map(level, (channels, *levels), levels))
        self.up = nn.ModuleList(level(low + own, own) for low, own in pairwise(reversed(levels)))
        self.head = nn.Linear(levels[0], classes)

    def forward(self, x):
        """The classes come last."""
        skips = [self.down[0](x)]
        for layers in self.down[1:]:
            skips.append(layers(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for layers in self.up:
            x = layers(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1))
        return self.head(x.permute(0, 2, 3, 1))


def network_of(w):
    if w.kind == "unet":
        return UNet(w.classes).to(memory_format=torch.channels_last)
    if w.kind == "cifar":
        layers = [nn.Conv2d(3, CIFAR_STEM, 2), nn.GELU()]
        for inputs, filters in zip((CIFAR_STEM, *CIFAR_GROUPS), CIFAR_GROUPS, strict=False):
            layers += [conv(inputs, filters), nn.MaxPool2d(2), nn.BatchNorm2d(filters), nn.GELU()]
            layers += [normed_conv(filters, filters), nn.GELU()]
        layers.append(nn.MaxPool2d(3))
    else:
        layers = [normed_conv(3, RESNET_STEM, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        layers += [*(Block(*sizes) for sizes in RESNET_BLOCKS), nn.AdaptiveAvgPool2d(1)]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(w.features, w.classes))
    return network.to(memory_format=torch.channels_last)


def prepare(w, device="cuda", **options):
    """Gives a function that runs some steps to their end, and returns how many."""
    x = torch.randn(w.rows, w.side, w.side, 3, dtype=torch.bfloat16, device=device).permute(0, 3, 1, 2)
    y = torch.randint(w.classes, w.labels, device=device)
    return stretch_of(w, network_of(w).to(device), x, y, **options)
