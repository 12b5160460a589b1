"""The recipe for masks: a U-Net, which for photos goes down through a pretrained ResNet."""

import math
from typing import Any

import numpy as np

from nettrain.data.readers.images.reader import ImageReader
from nettrain.data.readers.rows import Array
from nettrain.data.settings import DataSettings
from nettrain.data.source import Resize
from nettrain.examples import IGNORED_PIXEL
from nettrain.layers.augment import Augment
from nettrain.notes import note
from nettrain.recipes import photos
from nettrain.recipes.recipe import (
    EPOCH_FACTORS,
    Explained,
    Keys,
    Problem,
    Recipe,
    adamw,
    convolution,
    explained,
    power_of_two,
    wired,
)

MULTIPLE = 32  # of each side, since a ResNet halves it five times
MOST_PIXELS = 512 * 512
MOST_PHOTO_PIXELS = {False: 224 * 224, True: 384 * 384}  # without and with a GPU
WIDTHS = {False: (16, 32, 64, 96), True: (32, 64, 128, 192, 256)}  # the filters of each level
BATCH_PIXELS, WANTED_STEPS, WANTED_EPOCHS, LEAST_EPOCHS = 2 * 512 * 512, {False: 1000, True: 2500}, 40, 4
# Work is counted in pixels that a halved U-Net trains on. A CPU core does 1.2 million a second.
WORK, FULL_SIZE_COST, RESNET_COST = {False: 1.8e8, True: 2e10}, 4, 7
LEAST_SIDE, MOST_FULL_PIXELS = 4, 128 * 128  # of the lowest level, and of pictures that a CPU takes unhalved
STAGES = "stem_conv", "stage1_2", "stage2_2", "stage3_2"  # of ResNet-18, each half the size of the last
CELLS = 2  # a side, of the grid on which the classes' usual places are compared
MOST_MOVED = 0.35  # of a class's pixels may lie in other cells after a change that is still allowed
_SMOOTHLY_UP = {"upsample": {"factor": 2, "how": "bilinear"}}


def decoding(reader: ImageReader, keys: DataSettings, has_gpu: bool) -> Keys:
    """Chooses the shape that pictures and masks are brought to: their usual one, if that is affordable."""
    if keys.shape:
        return {}
    headers = reader.files.headers
    size, channels = np.median(headers.sizes, axis=0), 3 if headers.coloured.any() else 1
    is_photo = (
        channels == 3
        and size.min() >= photos.LEAST_PIXELS
        and photos.can_be_pretrained(keys, "masks", reader.deep)
    )
    size *= min(math.sqrt((MOST_PHOTO_PIXELS[has_gpu] if is_photo else MOST_PIXELS) / size.prod()), 1)
    multiple = MULTIPLE if size.min() >= photos.LEAST_PIXELS else 8
    height, width = (max(round(side / multiple), 1) * multiple for side in size)
    if (headers.sizes != (height, width)).any():
        note(f"The pictures and masks are brought to {height} × {width} pixels. `data.shape` sets another.")
    resize = keys.resize or (Resize("stretch", "bicubic") if is_photo else None)
    return {"shape": (height, width, channels), "resize": resize}


def suits(problem: Problem) -> bool:
    return problem.goal == "masks"


def recipe(problem: Problem) -> Recipe:
    height, width, _ = problem.input.shape
    is_photo = photos.suits(problem) and height % MULTIPLE == width % MULTIPLE == 0
    layers = _on_a_resnet(problem) if is_photo else _from_scratch(problem)
    pixels = height * width
    batch_size = min(power_of_two(BATCH_PIXELS / pixels, 2, 32), power_of_two(problem.rows / 4, 2, 32))
    wanted = max(WANTED_EPOCHS, WANTED_STEPS[problem.has_gpu] * batch_size / problem.rows)
    cost = pixels * problem.rows * (RESNET_COST if is_photo else 1 if _is_halved(problem) else FULL_SIZE_COST)
    epochs = max(min(wanted, WORK[problem.has_gpu] / cost), LEAST_EPOCHS) * EPOCH_FACTORS[problem.effort]
    train = adamw(math.ceil(epochs), batch_size, 0.01)
    if not is_photo:
        train["epochs"] = Explained(
            "Muon, with a learning rate that falls along a cosine.", math.ceil(epochs)
        )
        train["optimizer"] = "muon"
    data: Keys = {"augment": problem.keys.augment or _augment(problem, is_photo)}
    return Recipe(layers, train, data | ({} if is_photo else {"scale": problem.keys.scale or "standard"}))


def _is_halved(problem: Problem) -> bool:
    """Whether the first level has half the picture's height and width, for a quarter of the work."""
    height, width, _ = problem.input.shape
    return height * width > MOST_FULL_PIXELS and height % 2 == width % 2 == 0


def _from_scratch(problem: Problem) -> list[Any]:
    is_halved, sides = _is_halved(problem), np.array(problem.input.shape[:2])
    first, *others = widths = WIDTHS[problem.has_gpu]
    layers = convolution(first, **{"kernel": 4, "stride": 2} if is_halved else {})
    sides, skips = sides // 2 if is_halved else sides, list[tuple[str, int]]()
    for before, filters in zip(widths, others, strict=False):
        if (sides % 2).any() or sides.min() < 2 * LEAST_SIDE:
            break
        skips.append((f"down{len(skips) + 1}", before))
        layers = [*layers[:-1], wired(layers[-1], name=skips[-1][0]), {"max_pool": 2}, *convolution(filters)]
        layers += convolution(filters) if problem.has_gpu or skips[1:] else []
        sides = sides // 2
    # Sides that cannot be halved leave one level, which then sees further by more convolutions.
    layers += _way_up(skips) if skips else [{"repeat": {"times": 4, "layers": convolution(2 * first)}}]
    layers = explained(
        "A U-Net. On the way down, each level has half the height and width of the last.", layers
    )
    return [*layers, _SMOOTHLY_UP] if is_halved else layers


def _on_a_resnet(problem: Problem) -> list[Any]:
    encoder = {"pretrained": photos.QUICK, "pool": "none", "name": "down", "rate_factor": 0.03}
    skips = [
        (f"down.{stage}", filters) for stage, filters in zip(STAGES, WIDTHS[problem.has_gpu], strict=False)
    ]
    how = "It is the way down of a U-Net, and is fine-tuned."
    return [*photos.announced(photos.QUICK, how, [encoder]), *_way_up(skips), _SMOOTHLY_UP]


def _way_up(skips: list[tuple[str, int]]) -> list[Any]:
    """`skips` has the name and the filters of each level, from the largest."""
    layers: list[Any] = []
    for level, (name, filters) in reversed(list(enumerate(skips, 1))):
        layers += [
            {"conv": {"filters": filters, "kernel": 1, "bias": False}},
            {"upsample": 2, "name": f"up{level}"},
        ]
        layers += [{"concat": [f"up{level}", name]}, *convolution(filters)]
    return explained("On the way up, each level also reads what it had on the way down.", layers)


def _augment(problem: Problem, is_photo: bool) -> Augment:
    """Mirrors and turns, unless a class has a place of its own, as a left lung or the sky has."""
    places = _places(problem)

    def keeps_places(changed: Array) -> bool:
        return bool(abs(changed - places).sum(axis=(0, 1)).max() / 2 <= MOST_MOVED)

    flip = keeps_places(places[:, ::-1])
    turns = flip and not is_photo and keeps_places(np.rot90(places))
    return Augment(
        flip=flip, quarter_turns=turns, zoom=0.2, shift=problem.input.shape[0] // 16, brightness=0.1
    )


def _places(problem: Problem) -> Array:
    """Cells × cells × classes: the share of each class's pixels that lie there, in the training masks."""
    (height, width), classes = problem.target.mask_size, len(problem.target.classes)
    down, across = np.indices((height, width)).reshape(2, -1) + 0.5
    cells = (down * CELLS // height * CELLS + across * CELLS // width).astype(int) * (IGNORED_PIXEL + 1)
    masks, counts = problem.dataset.train.examples["masks"], np.zeros(CELLS**2 * (IGNORED_PIXEL + 1))
    for mask in masks[:: 1 + len(masks) // 1000]:
        counts += np.bincount(cells + mask, minlength=len(counts))
    counts = counts.reshape(CELLS, CELLS, -1)[..., :classes]
    return np.asarray(counts / np.maximum(counts.sum(axis=(0, 1)), 1))
