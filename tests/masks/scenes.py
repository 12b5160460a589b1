"""Pictures of a bright square on a dark ground, and their masks."""

from pathlib import Path

import numpy as np
from PIL import Image

from nettrain.config import load_config
from nettrain.data import load

CONFIG = """\
data:
  train: images
  masks: {folder: masks}
  valid: 0.25
  shape: [16, 16, 1]
  augment: {flip: true, shift: 2}
network:
  - {conv: 4, name: down}
  - avg_pool: 2
  - {upsample: 2, name: up}
  - concat: [up, down]
  - softmax
train: {epochs: 12, batch_size: 3, learning_rate: 0.05, schedule: constant, keep: last}
"""


def square(number, size=(16, 16)):
    """1 in the square, whose place goes by the number."""
    mask = np.zeros(size, np.uint8)
    top, left = np.random.default_rng(number).integers(0, 4, 2) * size // 8
    mask[top : top + size[0] // 2, left : left + size[1] // 2] = 1
    return mask


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def picture(number, size=(16, 16)):
    return square(number, size) * 200 + np.random.default_rng(number).integers(0, 40, size, np.uint8)


def project(root=".", numbers=range(8), size=(16, 16)):
    """Its files are numbered from 0, whichever scenes they show."""
    for name, number in enumerate(numbers):
        save(f"{root}/images/{name}.png", picture(number, size))
        save(f"{root}/masks/{name}.png", square(number, size) * 255)
    Path("net.yaml").write_text(CONFIG)


def with_palette(places, colours):
    image = Image.fromarray(places.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def loaded(**keys):
    data = {"train": "images", "masks": {"folder": "masks"}} | keys
    return load(load_config({"data": data, "network": ["softmax"]}).data, "masks")
