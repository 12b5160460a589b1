"""What a network knows of its data: the form of each input, and of what it predicts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.plan import Array, DType, Shape

INPUT = "input"  # the name of the input that a file's own rows make, as against those of `data.inputs`
PIECES = "word pieces"  # the input that comes with an INPUT of words: what an encoder cuts them into
HISTORY = "long window"  # the input that comes with an INPUT of windows, for a pretrained forecaster
# Under a log, a target is at most e^40 times its center, so that its square is finite in float32.
LARGEST_LOG = 40
# What a head needs the label to be: a class, numbers, any number of tags, a text to spell, a class
# for each pixel, a series' next steps, or a class if there is one. Several heads each have their own.
Goal = Literal["classes", "numbers", "tags", "transcripts", "masks", "future", "optional", "several"]
MakeConstant = Callable[[NDArray[Any]], Array]  # `plan.constant` in a plan, and `np.asarray` on the host


def label_owner(label: str) -> str:
    """What one of several targets is called among the inputs, whose names have no spaces."""
    return f"label {label}"


def field_of(owner: str, name: str) -> str:
    """What examples call that field of an input, or of one of several targets."""
    return name if owner == INPUT else f"{owner}/{name}"


@dataclass(frozen=True)
class Embedding:
    """A column that is looked up in a learnt table of `count` vectors, `width` numbers each.

    A category has one code. Free text has up to `slots` of them, then zeros, and sums their vectors.
    """

    column: str
    count: int
    width: int
    slots: int = 1
    factors: tuple[float, ...] = field(default=(), repr=False)  # of each vector in that sum; the first is 0


@dataclass(frozen=True)
class WindowSpec:
    """A window on a series. Its row has channels of `length` steps, one after another, and then `extras`.

    The channels are the label, the known columns, the others, and then 1 at each step where the label, or
    each of those, has a value. What is missing or may not be seen is 0.
    """

    steps: int  # of the past
    horizon: int
    seasons: tuple[int, ...]
    known: int = 0
    others: int = 0
    cycles: int = 0  # The extras are their sines and cosines for each future step, then 2 for the level.
    extras: int = 0
    has_all_masks: bool = False

    @property
    def length(self) -> int:
        return self.steps + self.horizon

    @property
    def columns(self) -> int:
        return 1 + self.known + self.others

    @property
    def masks(self) -> int:
        return self.columns if self.has_all_masks else 1

    @property
    def channels(self) -> int:
        return self.columns + self.masks

    @property
    def width(self) -> int:
        return self.channels * self.length + self.extras


@dataclass(frozen=True)
class InputSpec:
    """The layers read its numbers, then each embedding. Those of a sequence are given for each step."""

    shape: Shape  # of one row's numbers: (features,), (steps, channels) or (height, width, channels)
    embeddings: tuple[Embedding, ...] = ()
    continuous: int = 0  # So many first inputs of a table are numbers, and not categories or bins.
    # Where a blend's members encode the numbers in several ways: for each way, the inputs that it reads.
    variants: Mapping[str, tuple[range, ...]] = field(default_factory=dict, hash=False)
    # Of sequences, whose `shape` has the steps of the longest training row:
    ragged: bool = False  # whether they differ in length
    tokens: int = 0  # If each step is a token, how many different ones there are.
    window: WindowSpec | None = None
    # A center and a scale for each of a row's or a step's `numbers`, which give back the user's value
    units: tuple[NDArray[np.float64], NDArray[np.float64]] | None = field(
        default=None, compare=False, repr=False
    )

    @property
    def is_sequence(self) -> bool:
        return len(self.shape) == 2

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def fields(self) -> dict[str, tuple[int, DType]]:
        """The width and type of each field that the layers read, for one row or one step, once scaled."""
        if self.tokens:
            return {"tokens": (1, "int32")}
        slots = sum(embedding.slots for embedding in self.embeddings)
        codes: dict[str, tuple[int, DType]] = {"codes": (slots, "int32")} if slots else {}
        return {"numbers": (math.prod(self.shape[self.is_sequence :]), "float32"), **codes}


@dataclass(frozen=True)
class TargetNumbers:
    """The numbers to predict. A network sees each as `(y - center) / scale`, after ln(1 + y) if `log`."""

    names: tuple[str, ...] = ()
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    log: bool = False

    def restore(self, standardised: Array, constant: MakeConstant = np.asarray) -> Array:
        """Converts standardised numbers to the user's units."""
        restored = self._centered(standardised, constant) + constant(np.array(self.center))
        return np.expm1(restored) if self.log else restored

    def linear(self, standardised: Array, constant: MakeConstant) -> Array:
        """The user's values, but for a shift and `units`. In float32 their differences keep more digits."""
        return np.expm1(self._centered(standardised, constant)) if self.log else standardised

    @property
    def units(self) -> NDArray[np.float64]:
        """The size of 1 in `linear`."""
        return np.exp(self.center) if self.log else np.array(self.scale)

    def _centered(self, standardised: Array, constant: MakeConstant) -> Array:
        centered = standardised * constant(np.array(self.scale))
        return np.minimum(centered, LARGEST_LOG) if self.log else centered


@dataclass(frozen=True)
class TargetSpec:
    """What a head predicts."""

    classes: tuple[str, ...] = ()  # or the tags, or the tokens of transcripts
    numbers: TargetNumbers = TargetNumbers()
    rows: int = 0  # of the training data; the index learner owns a vector for each
    tag_separator: str = ";"  # in predictions, also between tokens
    stepwise: bool = False  # whether each step of INPUT has a label
    next_token: bool = False  # whether a step's label is the token after it
    entities: bool = False  # whether the steps are words, and the classes IOB tags
    mask_size: Shape = ()  # the height and width, if each pixel of INPUT has a label
    horizon: int = 0  # the steps that are forecast
    widening: float = 1.0  # of a forecast's bands
    parts: Mapping[str, "TargetSpec"] = field(default_factory=dict, hash=False)  # of several heads, by label


@dataclass(frozen=True)
class Signature:
    inputs: Mapping[str, InputSpec] = field(hash=False)  # by name
    target: TargetSpec = TargetSpec()

    @property
    def sequences(self) -> dict[str, InputSpec]:
        return {name: spec for name, spec in self.inputs.items() if spec.is_sequence}

    @property
    def images(self) -> dict[str, InputSpec]:
        return {name: spec for name, spec in self.inputs.items() if spec.is_image}
