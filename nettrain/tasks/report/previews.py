"""Rows' images as thumbnails, and their sounds as players, held in the page itself."""

import io
from collections.abc import Iterator
from functools import singledispatch
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from nettrain.data.disk.media import File
from nettrain.data.inputs.base import Input
from nettrain.data.inputs.image import Image as ImageInput
from nettrain.data.inputs.sound import Sound
from nettrain.data.readers.files.listed import FileTable
from nettrain.data.readers.rows import Array, Indices
from nettrain.data.targets.masks import Masks
from nettrain.examples import IGNORED_PIXEL, Examples
from nettrain.spec import INPUT, InputSpec
from nettrain.tasks.analysis.worst import WorstRows
from nettrain.tasks.report.charts import colors
from nettrain.tasks.report.markup import Html, data_url, image, tag

THUMBNAIL_PIXELS = 192  # on the longer side, which is twice what is shown, for fine screens
MOST_SECONDS = 10


def previews(worst: WorstRows) -> dict[str, list[Html]]:
    """Returns a heading and a cell for each row, for each input that can be shown."""
    inputs = worst.answers.split.encoding.inputs.items()
    each = {input.kind if name == INPUT else name: cells_of(input, name, worst) for name, input in inputs}
    if isinstance(target := worst.answers.split.encoding.target, Masks):
        masks = worst.answers.split.examples["masks"][worst.answers.examples].reshape(-1, *target.size)
        each["mask"] = [mask_thumbnail(mask, target, "This row's mask") for mask in masks]
        each["prediction"] = [
            mask_thumbnail(own.argmax(axis=2), target, "The predicted mask") for own in worst.predictions
        ]
    return {heading: cells for heading, cells in each.items() if cells}


@singledispatch
def cells_of(input: Input, name: str, worst: WorstRows) -> list[Html]:
    return []


@cells_of.register
def _thumbnails(input: ImageInput, name: str, worst: WorstRows) -> list[Html]:
    own = worst.answers.split.examples.of(name)
    return [thumbnail(own.take(row), input.spec) for row in worst.answers.examples[:, None]]


@cells_of.register
def _players(input: Sound, name: str, worst: WorstRows) -> list[Html]:
    assert worst.file
    return list(players(*worst.file.reader_of(name), worst.answers.places))


def thumbnail(example: Examples, spec: InputSpec) -> Html:
    """Draws an image as the network sees it. Pixels that are not bytes are stretched from black to white."""
    center, scale = spec.units or (0, 1)
    pixels = (example.scaled()[0] * scale + center).reshape(spec.shape)
    pixels = pixels[..., :3] if spec.shape[2] >= 3 else pixels[..., 0]
    if not (pixels.min() > -0.5 and 1.5 < pixels.max() < 255.5):
        pixels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    picture = _shrunk(Image.fromarray(pixels.round().astype(np.uint8)))
    picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return image(content.getvalue(), "image/jpeg", "This row's image")


def mask_thumbnail(classes: Array, target: Masks, description: str) -> Html:
    """The first class is black, and ignored pixels are white. A mask's own values are often all but black."""
    others = [ImageColor.getrgb(each) for each in colors(len(target.classes) - 1)]
    palette = np.full((IGNORED_PIXEL + 1, 3), 255, np.uint8)
    palette[: len(target.classes)] = [(0, 0, 0), *others]
    picture = Image.fromarray(classes.astype(np.uint8))
    picture.putpalette(palette.tobytes())
    _shrunk(picture).save(content := io.BytesIO(), "PNG")
    return image(content.getvalue(), "image/png", description)


def _shrunk(picture: Image.Image) -> Image.Image:
    factor = THUMBNAIL_PIXELS / max(picture.size)
    size = max(round(factor * picture.width), 1), max(round(factor * picture.height), 1)
    return picture.resize(size, Image.Resampling.NEAREST if factor > 2 else Image.Resampling.BICUBIC)


def players(reader: Any, filled: Array | None, places: Indices) -> Iterator[Html]:
    """`reader` has the sounds of the examples that are `filled`."""
    from nettrain.data.readers.sounds.stretches import stretches_of

    is_listed = reader is not None and isinstance(reader.listing, FileTable)
    times = stretches_of(reader.listing, reader.files, fitted=True) if is_listed else None
    for place in places.tolist():
        if filled is not None and not filled[place]:
            yield Html()
            continue
        row = place if filled is None else int(filled[:place].sum())
        start, end = (0, np.inf) if times is None else times[row]
        content = _clip(reader.listing.files[row], start, min(end, start + MOST_SECONDS))
        yield tag("audio", controls="", src=data_url(content, "audio/wav"))


def _clip(file: File, start: float, end: float) -> bytes:
    """Encodes a stretch of a sound as a WAV file, which every browser plays."""
    import soundfile

    from nettrain.data.readers.sounds.recordings import mono, open_recording

    with open_recording(file) as recording:
        first, last, parts = round(start * recording.rate), round(end * recording.rate), []
        for block in recording.blocks:
            if len(part := block[max(first, 0) : last]):
                parts.append(mono(part))
            first, last = first - len(block), last - len(block)
            if last <= 0:
                break
    soundfile.write(content := io.BytesIO(), np.concatenate(parts).clip(-1, 1), recording.rate, format="WAV")
    return content.getvalue()
