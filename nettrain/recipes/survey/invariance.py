"""Whether images keep their labels when they are mirrored or moved, as augmentation takes for granted."""

import math
import re

import numpy as np

from nettrain.data import Dataset
from nettrain.data.columns.numbers import looks_numeric
from nettrain.data.readers.rows import Array
from nettrain.spec import INPUT

SAMPLE_ROWS, SAMPLE_PIXELS = 1500, 16  # a side, to which images are shrunk
FEW_NUMBERS = 10  # More classes that are a table's numbers may be coordinates or angles.
# The share of its right answers, beyond chance, that a nearest neighbour must keep. Pixels are never quite
# indifferent to a move, so it may cost more than a mirror.
KEPT_UNDER_A_MIRROR, KEPT_UNDER_A_MOVE = 0.75, 0.4
_SIDES = re.compile(r"(?<![a-z])(left|right|east|west|clockwise)(?![a-z])", re.IGNORECASE)


def are_numbers(dataset: Dataset) -> bool:
    """Whether some targets are numbers, also where they are learnt as classes."""
    encoding = dataset.encoding
    is_listed = bool(encoding.reading.files or encoding.named)
    return any(
        each.goal == "numbers"
        or (is_listed and len(each.classes) > FEW_NUMBERS and all(map(looks_numeric, each.classes)))
        for each in encoding.target.parts.values() or [encoding.target]
    )


def allowed_changes(dataset: Dataset) -> tuple[bool, bool]:
    """Whether the images may be mirrored, and whether they may be moved by a sixteenth of their size.

    Only classes may. A number or a tag can say where something is, and would not move with the picture.
    """
    encoding, examples = dataset.encoding, dataset.train.examples
    if encoding.goal != "classes" or are_numbers(dataset):
        return False, False
    sample = examples.take(np.sort(np.random.default_rng(0).permutation(len(examples))[:SAMPLE_ROWS]))
    images = np.asarray(sample["numbers"][np.arange(len(sample))]).reshape(
        -1, *encoding.signature.inputs[INPUT].shape
    )
    labels, known = sample["labels"].ravel(), _shrunk(images)
    plain = _recognised(known, known, labels)
    beyond_chance = plain.sum() - np.sum(np.bincount(labels) ** 2) / len(labels)

    def keeps_labels(changed: Array, share: float) -> bool:
        still = _recognised(_shrunk(changed), known, labels)
        lost, noise = min(plain.sum() - still.sum(), beyond_chance), math.sqrt((plain != still).sum())
        return bool(lost <= max(3 * noise, (1 - share) * beyond_chance))

    mirrors = not any(map(_SIDES.search, encoding.classes)) and keeps_labels(
        images[:, :, ::-1], KEPT_UNDER_A_MIRROR
    )
    distance = max(min(images.shape[1:3]) // 16, 1)
    return mirrors, keeps_labels(np.roll(images, distance, (1, 2)), KEPT_UNDER_A_MOVE)


def _shrunk(images: Array) -> Array:
    """Flat, with a mean of 0 and a length of 1, so that products are correlations."""
    count, height, width, channels = images.shape
    side = max(min(height, width) // SAMPLE_PIXELS, 1)
    cells = images[:, : height - height % side, : width - width % side]
    cells = cells.reshape(count, height // side, side, width // side, side, channels)
    flat = cells.sum(axis=2, dtype=np.float32).sum(axis=3).reshape(count, -1)
    flat -= flat.mean(axis=1, keepdims=True)
    return np.asarray(flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-12))


def _recognised(images: Array, known: Array, labels: Array) -> Array:
    """Whether the most similar of the other known images has each one's label."""
    similarities = images @ known.T
    np.fill_diagonal(similarities, -np.inf)
    return np.asarray(labels[similarities.argmax(axis=1)] == labels)
