"""One image file as pixels: turned upright, with the channels and the size that are asked for."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from nettrain.data.disk.media import File
from nettrain.data.readers.files.foreign import foreign_bytes
from nettrain.data.readers.images.resizing import MODES, Frame
from nettrain.data.readers.rows import Array
from nettrain.errors import DataError

MAX_PIXELS = 250_000_000
BYTE_IN_16_BITS = 257  # 255 becomes 65,535

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)  # EXIF
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # as Pillow makes colour grey
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def resized(image: Image.Image, frame: Frame) -> Array:
    (height, width, _), resize = frame.shape, frame.resize
    how = Image.Resampling[resize.interpolation.upper()]
    if image.size == (width, height) and resize.crop_fraction == 1:
        return np.asarray(image)
    if resize.fit == "stretch":
        return np.asarray(image.resize((width, height), how))
    if resize.fit == "crop":
        return np.asarray(ImageOps.fit(image, (width, height), how, bleed=(1 - resize.crop_fraction) / 2))
    left, top, right, bottom = frame.box(image.size[::-1])
    padded = Image.new(image.mode, (width, height))
    padded.paste(image.resize((right - left, bottom - top), how), (left, top))
    return np.asarray(padded)


@contextmanager
def open_image(path: File) -> Iterator[Image.Image]:
    """Pillow's own limit on pixels is below what a phone's camera takes, so ours stands in for it."""
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and then scrambles one that is stored turned.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file, _opened(path, file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DataError(
                    f"{path} has {image.height:,} × {image.width:,} pixels; the limit is {MAX_PIXELS:,}. "
                    "Save it smaller."
                )
            yield image
    except UnidentifiedImageError:
        raise DataError(f"{path} is not a whole image of a known format. Replace or remove it.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise DataError(f"{path} is not a whole image ({error}). Replace or remove it.") from None
    finally:
        Image.MAX_IMAGE_PIXELS = theirs


def _opened(path: File, file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS[:2])
    except UnidentifiedImageError:
        file.seek(0)
        if foreign := foreign_bytes(file.read(1024)):
            raise DataError(f"{path} cannot be read: {foreign}") from None
        Image.init()  # It is slow, and the two usual formats do without it.
        return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Height and width, without decoding. A TIFF's size is upright."""
    # A PNG's own `getexif` would decode, and Image's would keep it from the tags that follow the pixels.
    tags = Image.Image()
    tags.info = image.info
    turned = image.format != "TIFF" and tags.getexif().get(_ORIENTATION) in _QUARTER_TURNS
    return image.size if turned else image.size[::-1]


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits a channel."""
    return image.mode[0] in "IF" or _raw_mode(image)[:-1] in ("RGB;16", "RGBA;16", "RGBX;16", "LA;16")


def byte_pixels(image: Image.Image, frame: Frame) -> Array:
    channels = frame.shape[2]
    if frame.drafts:
        image.draft(None, frame.draft_size)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] == "I":  # Pillow would clip 16-bit greys to 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data and channels in (1, 3):  # As a viewer shows it: on white.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != MODES[channels]:
        image = image.convert(MODES[channels])
    return resized(image, frame)


def deep_pixels(image: Image.Image, path: File, frame: Frame) -> Array:
    """The file's own values as floats. An 8-bit image among deep ones is stretched to their range."""
    channels = frame.shape[2]
    if not is_deep(image):
        return byte_pixels(image, frame) * np.float32(BYTE_IN_16_BITS)
    values, white = _all_bits(image, path), np.float32(255 * BYTE_IN_16_BITS)
    colours = 1 if values.shape[2] < 3 else 3
    colour, alpha = values[..., :colours], values[..., colours:]
    if alpha.size and channels in (1, 3):
        colour = white + (colour - white) * (alpha / white)
    if colours == 3 and channels < 3:
        colour = (colour @ _LUMA)[..., None]
    planes = [colour[..., at % colour.shape[2]] for at in range(1 if channels < 3 else 3)]
    if channels in (2, 4):
        planes.append(alpha[..., 0] if alpha.size else np.full_like(planes[0], white))
    return np.stack([resized(Image.fromarray(plane), frame) for plane in planes], axis=2)


def _all_bits(image: Image.Image, path: File) -> Array:
    """Decodes all 16 bits, though Pillow keeps only the high bytes of a colour image.

    Told of the other byte order, it keeps the low ones.
    """
    raw_mode = _raw_mode(image)
    if image.mode[0] in "IF":
        return _decoded(image)[..., None]
    if raw_mode == "LA;16B":  # Its four bytes a pixel pass for those of an 8-bit image.
        both = _decoded(image, "RGBA")
        return np.asarray(256 * both[..., ::2] + both[..., 1::2])
    with open_image(path) as again:
        return np.asarray(256 * _decoded(image) + _decoded(again, raw_mode[:-1] + _OTHER_BYTE[raw_mode[-1]]))


def _decoded(image: Any, raw_mode: str | None = None) -> Array:
    if raw_mode:
        image.tile = [
            tile._replace(args=raw_mode if isinstance(tile.args, str) else (raw_mode, *tile.args[1:]))
            for tile in image.tile
        ]
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image).astype(np.float32)


def _raw_mode(image: Any) -> str:
    """How a PNG or TIFF lays out a pixel's bytes, until it has been decoded."""
    arguments = image.tile[0].args if image.format in ("PNG", "TIFF") and image.tile else ""
    return str(arguments if isinstance(arguments, str) else arguments[0])
