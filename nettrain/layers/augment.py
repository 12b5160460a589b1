"""Random changes to the training rows, made anew in every step."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, cast

import numpy as np
from annotated_types import Ge, Gt, Le

from nettrain.examples import Scaling
from nettrain.layers.base import Fraction
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.plan.images import Warp
from nettrain.spec import InputSpec, field_of

CLEAN = "clean"  # a field of a training batch: an input's numbers before noise, cutout and masks
FIRST_STREAM = 1 << 20  # The layers' streams of random numbers count from 0.
# What each stream decides. New ones go last, or a run that is resumed would draw other numbers.
DRAWS = (
    *("down", "across", "turn", "size", "mirror", "light", "area", "crop down", "crop across"),
    *("height", "width", "hole down", "hole across", "channel 0", "channel 1", "channel 2", "channel 3"),
    *("masked steps", "first step", "masked channels", "first channel", "quarter"),
)

Share = Annotated[float, Ge(0), Le(1)]
Count = Annotated[int, Ge(0), Le(10**6)]
Draw = Callable[[str], Array]  # a number within ± 1 for each image


def _key(help: str, default: float = 0.0) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Augment:
    """Each image draws its own amounts, uniformly within ± these."""

    shift: Annotated[float, Ge(0), Le(1e6)] = _key("Pixels, down and across")
    rotate: Annotated[float, Ge(0), Le(180)] = _key("Degrees about the centre")
    zoom: Fraction = _key("The size is multiplied by 1 ± this")
    brightness: Share = _key("The file's pixel values are multiplied by 1 ± this")
    flip: bool | Literal["alternate"] = _key("Mirror half of the images, or each in every other epoch", False)
    quarter_turns: bool = _key("Turn by any multiple of 90°, or of 180° if the image is not square", False)
    crop: Annotated[float, Gt(0), Le(1)] = _key("The least share of the area that is kept and enlarged", 1.0)
    stretch: Fraction = _key("Height and width are each multiplied by a 1 ± this of their own")
    colour: Share = _key("Each channel is multiplied by a 1 ± this of its own")
    cutout: Count = _key("Pixels a side of a square that is blacked out", 0)
    time_mask: Count = _key("Of a sequence: the most steps in a stretch that is blanked", 0)
    channel_mask: Count = _key("Of a sequence: the most neighbouring channels that are blanked", 0)
    noise: Annotated[float, Ge(0), Le(1e6)] = _key("The spread of Gaussian noise on each scaled number")

    @property
    def masks(self) -> bool:
        return bool(self.time_mask or self.channel_mask)

    @property
    def changes_images(self) -> bool:
        return replace(self, time_mask=0, channel_mask=0, noise=0) != Augment()

    def corrupted(
        self,
        plan: Plan,
        key: Tensor,
        fields: Mapping[str, Array],
        name: str,
        spec: InputSpec,
        scaling: Scaling | None,
    ) -> dict[str, Array]:
        """Returns a batch's scaled numbers for the input `name` with noise, cutout and masks, and without."""
        numbers = clean = fields[field_of(name, "numbers")]
        if self.noise:
            numbers = numbers + self.noise * _gaussian(plan, numbers.shape, key, name)
        if self.cutout:
            black = scaling.apply(0, plan.constant) if scaling else 0
            numbers = self._cut_out(plan, spec.shape, key, numbers, black)
        if self.masks:
            steps = numbers.columns // spec.shape[-1]
            numbers = self.masked(plan, steps, key, numbers, fields.get(field_of(name, "lengths"), steps))
        return {field_of(name, "numbers"): numbers, field_of(name, CLEAN): clean}

    def masked(self, plan: Plan, steps: int, key: Tensor, numbers: Array, lengths: Array) -> Array:
        """`numbers` has a flat sequence in each row, already scaled, so 0 is a channel's mean.

        A stretch lies within a row's real steps, and takes at most half of them, or of the channels.
        """
        draw, channels = _draws(plan, numbers.rows, key), numbers.columns // steps
        step, channel = np.indices((steps, channels)).reshape(2, -1)
        for axis, most, size, places in [
            ("step", self.time_mask, lengths, step),
            ("channel", self.channel_mask, channels, channel),
        ]:
            if most:
                width = _up_to(draw(f"masked {axis}s"), np.minimum(most, np.floor(size * 0.5)))
                first, at = _up_to(draw(f"first {axis}"), size - width), cast(Array, plan.constant(places))
                numbers = np.where((at >= first) & (at < first + width), 0, numbers)
        return numbers

    def moved(self, plan: Plan, shape: Shape, key: Tensor, images: Array, turns: Array = None) -> Array:
        """`images` has a flat image in each row, in the file's own units, in which 0 is black.

        `turns` is each image's row number, plus 1 in every other epoch, by which flips alternate.
        """
        draw = _draws(plan, images.rows, key)
        images = self.warped(plan, shape, key, images, turns)
        if self.brightness:
            images = images * (1 + draw("light") * self.brightness)
        if self.colour:
            own, channel = range(min(shape[2], 4)), np.indices(shape)[2].ravel()
            casts = (draw(f"channel {at}") * plan.constant(1.0 * (channel % 4 == at)) for at in own)
            images = images * (1 + self.colour * sum(casts))
        return images

    def warped(
        self, plan: Plan, shape: Shape, key: Tensor, images: Array, turns: Array, nearest: bool = False
    ) -> Array:
        """Only the changes of place. With the same `key`, a row's mask goes where its picture does."""
        if not (self.shift or self.flip or self.quarter_turns or self._resamples):
            return images
        maps = plan.temporary((images.rows, 6), "float32")
        for column, term in enumerate(self._map(_draws(plan, images.rows, key), shape, turns)):
            plan.assign(maps.part(column, column + 1), term)
        return warped(plan, images, shape, maps, nearest)

    def _cut_out(self, plan: Plan, shape: Shape, key: Tensor, images: Array, black: Array) -> Array:
        draw, (down, across, _) = _draws(plan, images.rows, key), np.indices(shape).reshape(3, -1)
        rows = self._hole(draw("hole down"), plan.constant(down), shape[0])
        columns = self._hole(draw("hole across"), plan.constant(across), shape[1])
        return np.where(rows & columns, black, images)

    @property
    def _resamples(self) -> bool:
        return bool(self.rotate or self.zoom or self.stretch or self.crop < 1 or self.shift % 1)

    def _map(self, draw: Draw, shape: Shape, turns: Array) -> list[Array]:
        """Maps the pixels of the changed image to those of the original, in the form that `Warp` takes."""
        angle, shrink = draw("turn") * math.radians(self.rotate), 1 / (1 + draw("size") * self.zoom)
        down, across = self._offset(draw("down")), self._offset(draw("across"))
        if self.crop < 1:
            kept = np.sqrt(self.crop + (1 - self.crop) * (draw("area") + 1) / 2)  # of each side
            shrink = shrink * kept
            down = down + draw("crop down") * (1 - kept) * (shape[0] / 2)
            across = across + draw("crop across") * (1 - kept) * (shape[1] / 2)
        if self.quarter_turns:
            ways = 4 if shape[0] == shape[1] else 2
            angle = angle + _up_to(draw("quarter"), ways - 1) * (2 * math.pi / ways)
        cos, sin = np.cos(angle) * shrink, np.sin(angle) * shrink
        tall, wide = 1, np.where(self._mirrored(draw, turns), -1, 1) if self.flip else 1
        if self.stretch:
            tall, wide = tall / (1 + draw("height") * self.stretch), wide / (1 + draw("width") * self.stretch)
        return [cos * tall, sin * wide, down, -sin * tall, cos * wide, across]

    def _mirrored(self, draw: Draw, turns: Array) -> Array:
        return np.floor(turns / 2) < turns / 2 if self.flip == "alternate" else draw("mirror") < 0

    def _offset(self, draw: Array) -> Array:
        """Whole pixels where nothing else calls for resampling, which blurs what is then scored sharp."""
        if self._resamples:
            return draw * self.shift
        return np.minimum(np.floor((draw + 1) * (self.shift + 0.5)) - self.shift, self.shift)

    def _hole(self, draw: Array, places: Array, side: int) -> Array:
        """Along one axis. Its middle may be any pixel, so some of it can lie outside the image."""
        first = np.floor((draw + 1) * (side / 2)) - self.cutout // 2
        return (places >= first) & (places < first + self.cutout)


def _draws(plan: Plan, rows: int, key: Tensor) -> Draw:
    return lambda purpose: 2 * plan.noise((rows, 1), key, FIRST_STREAM + DRAWS.index(purpose)) - 1


def _gaussian(plan: Plan, shape: Shape, key: Tensor, name: str) -> Array:
    """Draws normal noise by the Box-Muller transform. Each input's name gives it streams of its own."""
    first = 2 * (FIRST_STREAM + zlib.crc32(name.encode()) % FIRST_STREAM)
    radius, angle = (cast(Array, plan.noise(shape, key, stream)) for stream in (first, first + 1))
    return np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * math.pi * angle)


def _up_to(draw: Array, most: Array) -> Array:
    """Any whole number from 0 to `most`."""
    return np.minimum(np.floor((draw + 1) * 0.5 * (most + 1)), most)


def warped(plan: Plan, images: Array, shape: Shape, maps: Tensor, nearest: bool = False) -> Tensor:
    source = plan.compute(images, "float32")
    return plan.append(Warp(plan.temporary(source.shape, "float32"), shape, source, maps, nearest))
