"""One mask as the values that it holds, and which of them each pixel has."""

import numpy as np
from PIL import Image, ImageOps

from nettrain.data.disk.media import File
from nettrain.data.readers.images.pixels import open_image
from nettrain.data.readers.images.resizing import Frame
from nettrain.data.readers.rows import Array
from nettrain.errors import DataError
from nettrain.examples import IGNORED_PIXEL

COLOUR = 1 << 24  # is added to the bytes of red, green and blue, unless they are equal and so a number
ABSENT, FEW_VALUES = -1, 32
_LOSSY = "JPEG", "MPO"
LEAST_BLENDS = (
    6  # So many values that are nowhere wider than a pixel come from smoothing, and are no classes.
)
NEAR, MOSTLY = 48, 0.7  # In a black and white mask, such a share of the pixels is so near to either.

# A code for each pixel, flat; for each code its value and its place in a palette; and whether it was rounded
Decoded = tuple[Array, Array, bool]


def text_of_value(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def decoded_mask(frame: Frame, pair: tuple[File, File, tuple[int, int]]) -> Decoded:
    """`pair` is a mask, its picture, and that picture's height and width. No pixel gets a new value."""
    file, picture, size = pair
    with open_image(file) as image:
        is_lossy = image.format in _LOSSY
        ImageOps.exif_transpose(image, in_place=True)
        if image.size[::-1] != size:
            raise DataError(
                f"{file} has {image.height:,} × {image.width:,} pixels, but its picture {picture} has "
                f"{size[0]:,} × {size[1]:,}. Save the mask at its picture's size."
            )
        palette = _palette(image)
        pixels = _values(image, file)
    shown = pixels if palette is None else palette[pixels]
    if is_rounded := is_lossy or _has_blended_edges(shown):
        pixels, palette = _black_or_white(shown, file), None
    left, top, right, bottom = frame.box(size)
    own = Image.fromarray(pixels).resize((right - left, bottom - top), Image.Resampling.NEAREST)
    codes = np.full(frame.shape[:2], IGNORED_PIXEL, np.uint8)
    codes[top:bottom, left:right], table = coded(np.asarray(own), file, palette)
    return codes.ravel(), table, is_rounded


def looks_like_a_mask(file: File) -> bool:
    """A photo has many values, and few areas of just one."""
    with open_image(file) as image:
        pixels = _values(image, file)
        pixels = _black_or_white(pixels, file) if image.format in _LOSSY else pixels
    return len(np.unique(pixels)) <= FEW_VALUES or 4 * _flat(pixels).size > 3 * pixels.size


def coded(pixels: Array, place: object, palette: Array | None = None) -> tuple[Array, Array]:
    values, codes = np.unique(pixels, return_inverse=True)
    if len(values) > IGNORED_PIXEL:
        raise DataError(
            f"{place} has {len(values):,} different values, but a mask can have {IGNORED_PIXEL} classes. "
            "Give each class one value."
        )
    table = np.full((IGNORED_PIXEL, 2), ABSENT, np.int32)
    table[: len(values), 0] = values if palette is None else palette[values]
    table[: len(values), 1] = ABSENT if palette is None else values
    return codes.reshape(pixels.shape).astype(np.uint8), table


def whole_numbers(pixels: Array, place: object) -> Array:
    if pixels.dtype.kind not in "biuf" or not ((pixels >= 0) & (pixels < COLOUR) & (pixels % 1 == 0)).all():
        raise DataError(f"{place} has a value that is no class. A mask holds whole numbers from 0.")
    return pixels.astype(np.int32)


def _palette(image: Image.Image) -> Array | None:
    """The value of each place. None where colours do not tell the places apart, which are then the values."""
    if image.mode != "P" or not (listed := image.getpalette()):
        return None
    palette = _packed(np.reshape(listed, (-1, 3)))
    used = np.flatnonzero(image.histogram())
    if used[-1] >= len(palette) or len(set(palette[used])) < len(used):
        return None
    return None if len(set(palette)) == 1 < len(palette) else palette


def _values(image: Image.Image, file: File) -> Array:
    if image.mode in ("P", "L") or image.mode[0] in "IF":
        return whole_numbers(np.asarray(image), file)
    both = np.asarray(image.convert("RGBA"), np.int32)
    colour, alpha = both[..., :3], both[..., 3:]
    if alpha.min() == 255:
        return _packed(colour)
    # What is transparent is the background. Black on that is no longer its colour.
    return _packed((colour if (colour * alpha).any() else np.full_like(colour, 255)) * alpha // 255)


def _packed(colours: Array) -> Array:
    red, green, blue = np.moveaxis(colours.astype(np.int32), -1, 0)
    is_grey = (red == green) & (red == blue)
    return np.asarray(np.where(is_grey, red, COLOUR + (red << 16) + (green << 8) + blue))


def _flat(pixels: Array) -> Array:
    """Returns the pixels that equal the ones below them and to their right."""
    corner = pixels[:-1, :-1]
    return np.asarray(corner[(corner == pixels[1:, :-1]) & (corner == pixels[:-1, 1:])])


def _has_blended_edges(pixels: Array) -> bool:
    step = max(min(pixels.shape) // 512, 1)
    pixels = pixels[::step, ::step]
    solid = len(np.unique(flat := _flat(pixels)))
    return 2 * flat.size > pixels.size and len(np.unique(pixels)) - solid >= max(LEAST_BLENDS, solid)


def _black_or_white(pixels: Array, file: File) -> Array:
    """A JPEG's greys may have a slight tint."""
    channels = np.stack([np.where(pixels >= COLOUR, pixels >> shift & 255, pixels) for shift in (0, 8, 16)])
    grey, is_grey = channels[1], np.ptp(channels, axis=0).max() <= NEAR
    is_two_toned = np.mean((grey <= NEAR) | (grey >= 255 - NEAR)) >= MOSTLY and not 0 < grey.max() < 128
    middle = (grey > NEAR) & (grey < 255 - NEAR)
    if not (is_grey and is_two_toned) or grey.max() > 255 or _is_wide(middle):
        raise DataError(
            f"{file} has blended values, as JPEG or smooth resizing makes them, so its classes cannot be "
            "told apart. Save the original as PNG, and resize it only by the nearest pixel."
        )
    return np.where(grey >= 128, 255, 0).astype(np.int32)


def _is_wide(where: Array) -> bool:
    """Whether it has a square of 8 pixels a side, which no edge has. A third class may."""
    height, width = np.array(where.shape) // 8
    return bool(where[: 8 * height, : 8 * width].reshape(height, 8, width, 8).all(axis=(1, 3)).any())
