"""A model's answers for each pixel as masks: at each picture's own size, and in the training masks' form."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from nettrain.data import Data
from nettrain.data.readers.files.pairing import from_common_folder
from nettrain.data.readers.images.reader import ImageReader
from nettrain.data.source import Source
from nettrain.data.source_file import SourceFile
from nettrain.data.targets.masks import Masks
from nettrain.errors import InputError
from nettrain.spec import INPUT
from nettrain.storage.atomic import replacing, writing
from nettrain.storage.model import Model
from nettrain.tasks.prepare import as_configured

SIGNATURE = "Software", "nettrain"  # in a PNG's text, so that only our own are ever replaced


class Drawer:
    """Is given the probabilities of the pictures of `data`, in their order."""

    def __init__(self, model: Model, data: Data) -> None:
        if not isinstance(target := model.encoding.target, Masks):
            raise InputError("This model did not learn from data.masks, so it gives no masks.")
        data = Source(data) if isinstance(data, Path) else data
        reader = SourceFile(as_configured(model, data), model.encoding).reader_of(INPUT)[0]
        self._target, self._reader, self._row = target, reader if isinstance(reader, ImageReader) else None, 0

    def draw(self, batch: NDArray[Any]) -> Iterator[Image.Image]:
        for probabilities in batch:
            size = probabilities.shape[:2]
            if self._reader:
                size = tuple(self._reader.files.headers.sizes[self._row].tolist())
                left, top, right, bottom = self._reader.frame.box(size)
                probabilities = probabilities[top:bottom, left:right]
            self._row += 1
            yield painted(likeliest(probabilities, size), self._target)

    def in_base64(self, batch: NDArray[Any]) -> list[str]:
        return [base64.b64encode(as_png(mask)).decode() for mask in self.draw(batch)]

    def save(self, batches: Iterable[NDArray[Any]], folder: Path) -> None:
        paths = self._paths(folder)
        for path in paths or folder.glob("[0-9]*.png"):
            with writing(path):
                if path.exists() and "\0".join(SIGNATURE).encode() not in path.read_bytes()[:1024]:
                    raise InputError(f"{path} exists, and is no mask of nettrain's.\nGive -o another folder.")
        for row, mask in enumerate(mask for batch in batches for mask in self.draw(batch)):
            with replacing(paths[row] if paths else folder / f"{row + 1}.png") as temporary:
                temporary.write_bytes(as_png(mask))

    def _paths(self, folder: Path) -> list[Path] | None:
        """Names each mask's file after its picture. None if the pictures have only their rows' numbers."""
        if not self._reader or (files := self._reader.listing.files).in_memory:
            return None
        names = list(files.names)
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in names):
            names = from_common_folder(list(map(Path, files.paths())))[1]
        if (
            not self._reader.lists_files
            and Path(files.place).is_dir()
            and folder.resolve().is_relative_to(files.folder.resolve())
        ):
            raise InputError(
                f"{folder} lies among the pictures, where masks would pass for more.\nGive -o another folder."
            )
        stems = Counter(str(Path(name).with_suffix("")).casefold() for name in set(names))
        plain = ((name, str(Path(name).with_suffix(""))) for name in names)
        return [folder / f"{stem if stems[stem.casefold()] == 1 else name}.png" for name, stem in plain]


def likeliest(probabilities: NDArray[Any], size: tuple[int, ...]) -> NDArray[np.uint8]:
    """The probabilities are resampled, and not the classes, so that edges stay smooth."""
    classes = probabilities.argmax(axis=2).astype(np.uint8)
    if classes.shape == size:
        return np.asarray(classes)
    winners, classes, highest = np.unique(classes), np.zeros(size, np.uint8), np.zeros(size, np.float32)
    for each in winners:
        own = Image.fromarray(np.float32(probabilities[..., each])).resize(
            (size[1], size[0]), Image.Resampling.BILINEAR
        )
        classes[np.asarray(own) > highest] = each
        np.maximum(highest, np.asarray(own), out=highest)
    return np.asarray(classes)


def painted(classes: NDArray[np.uint8], target: Masks) -> Image.Image:
    if not all(value.isdigit() for value in target.values):
        return Image.fromarray(np.array(list(map(colour_of, target.values)), np.uint8)[classes])
    numbers = np.array(list(map(int, target.values)))
    image = Image.fromarray(numbers.astype(np.uint8 if numbers.max() < 256 else np.uint16)[classes])
    if target.palette and image.mode == "L":
        image.putpalette(
            [each for at in map(str, range(256)) for each in colour_of(target.palette.get(at, at))]
        )
    return image


def colour_of(value: str) -> tuple[int, ...]:
    return (min(int(value), 255),) * 3 if value.isdigit() else tuple(bytes.fromhex(value[1:]))


def as_png(mask: Image.Image) -> bytes:
    (text := PngImagePlugin.PngInfo()).add_text(*SIGNATURE)
    mask.save(content := io.BytesIO(), "PNG", pnginfo=text)
    return content.getvalue()
