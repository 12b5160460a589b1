"""The form that a model's images are brought to, and the steps that get a file there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nettrain.data.features.features import Features
from nettrain.data.readers.rows import Rules
from nettrain.data.source import Reading, Resize

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Frame:
    shape: tuple[int, ...]
    resize: Resize
    deep: bool  # Its pixels are floats, with the values that the files hold.
    drafts: bool  # A large JPEG may be decoded at a fraction of its size, which is several times quicker.

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.deep else np.uint8)

    def box(self, size: tuple[int, ...]) -> tuple[int, int, int, int]:
        """Where a picture of that height and width comes to lie: left, top, right and bottom."""
        height, width = self.shape[:2]
        if self.resize.fit != "pad":
            return 0, 0, width, height
        factor = min(height / size[0], width / size[1])
        tall, wide = (max(round(side * factor), 1) for side in size)
        left, top = (width - wide) // 2, (height - tall) // 2
        return left, top, left + wide, top + tall

    @property
    def draft_size(self) -> tuple[int, int]:
        """Twice the size that is needed leaves the smoothing to the resampling."""
        return 2 * max(self.shape[:2]), 2 * max(self.shape[:2])


def image_steps(features: Features, reading: Reading, rules: Rules) -> list[dict[str, Any]]:
    """What `predict` does to an image file, in Pillow's terms, for a program that must do the same."""
    resize = reading.resize or Resize()
    if features.shape[2] not in MODES:
        return []
    frame, (height, width, channels) = (
        Frame(features.shape, resize, features.deep, rules.drafts),
        features.shape,
    )
    fit = {"step": resize.fit, "size": [width, height], "interpolation": resize.interpolation}
    return [
        *([{"step": "draft", "size": list(frame.draft_size)}] if frame.drafts else []),
        {"step": "exif_transpose"},
        *([{"step": "on_white"}] if channels in (1, 3) else []),
        {"step": "convert", "mode": MODES[channels]},
        fit | ({"crop_fraction": resize.crop_fraction} if resize.fit == "crop" else {}),
        *([{"step": "to_16_bits"}] if frame.deep else []),
    ]
