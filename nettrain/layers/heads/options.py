"""The options that every head takes, and the settings elsewhere that only some heads can honour."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from nettrain.layers.base import Positive

Column = int | str  # a position from 1 (negative: from the end), or a name


def _key(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class HeadOptions:
    """The first four mean what they do under `data`, but for this head alone."""

    label: Column | tuple[Column, ...] | None = _key("This head's own column to predict, or a list.")
    classes: Annotated[int, Ge(2), Le(10_000_000)] | tuple[str, ...] | None = _key("As data.classes.")
    tags: str | None = _key("What separates the tags in its label column.")
    target: Literal["log"] | None = _key("`log` trains on ln(1 + y), and predicts y.")
    loss_factor: Positive = _key("Multiplies its loss, where there are several heads.", 1.0)

    def __post_init__(self) -> None:
        if self.label == ():
            raise ValueError("label lists no column. Name one.")
        for key in ("classes", "tags", "target"):
            if self.label is None and getattr(self, key) is not None:
                raise ValueError(f"{key} on a head goes with its own label. Add that, or write data.{key}.")

    @property
    def columns(self) -> tuple[Column, ...]:
        return () if self.label is None else self.label if isinstance(self.label, tuple) else (self.label,)

    @property
    def name(self) -> str:
        """The label's name in scores and in the columns of predictions.

        It is empty if the head names none.
        """
        return "+".join(map(str, self.columns))


AVERAGING = frozenset({"train.views", "train.ensemble", "train.folds", "train.blend"})
SEVERAL = "several heads"

_NO_PREDICTIONS = (
    "averages predictions, and {kind} makes none. Remove it, and get the features with `nettrain embed`, or "
    "start an ensemble with another head by train.init."
)
_NO_CLASSES = "needs classes to predict, and this model's head is {kind}."
_NO_NEIGHBORS = "is for an index learner's neighbour score, and this model's head is {kind}."

# What an error says after the name of a setting that is not in the head's `accepts`
REFUSALS = {
    "train.schedule newbob": "goes by accuracy, which {kind} lacks. Use cosine.",
    "train.views": "averages predictions, and {kind} makes none. Remove it.",
    "train.top_k": "counts mistakes among classes, which {kind} lacks. Remove it.",
    "train.ensemble": _NO_PREDICTIONS,
    "train.folds": _NO_PREDICTIONS,
    "train.blend": _NO_PREDICTIONS,
    "train.distill": "teaches a student classes, tags or numbers, and {kind} predicts none. Remove it.",
    "data.target": "changes numbers to predict, and the {kind} head has none. Remove it.",
    "data.tags": (
        "lists several labels a row, which the {kind} head cannot learn. Remove it, or end the network with "
        "multilabel."
    ),
    "data.label_tokens": "is for the ctc head, and this is {kind}. Remove it.",
    "--top-k": "counts mistakes among classes, and this model's head is {kind}.",
    "--confusion": _NO_CLASSES,
    "--probabilities": _NO_CLASSES,
    "--layer": _NO_NEIGHBORS,
    "--neighbors": _NO_NEIGHBORS,
    "--neighbors-from": _NO_NEIGHBORS,
    SEVERAL: "cannot include {kind}. Train it in a network of its own.",
}
