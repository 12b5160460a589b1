"""What `train` and `eval` say of a head on held-out rows, beyond the scores of every epoch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.heads.confusion import Confusion
from nettrain.layers.heads.scores import Score, figures
from nettrain.spec import TargetSpec

Prior = tuple[Any, ...]  # what a head's baseline knows of the training rows; JSON can hold it
MORE_TRAINING = "Its inputs may say little about the label, or it needs more training."


@dataclass(frozen=True)
class HeldOut:
    """A model's results on rows that it was not trained on."""

    target: TargetSpec
    examples: Examples  # with a row for each answer
    score: Score
    summary: NDArray[Any] | None  # what the head's `summary` kept of each row's outputs
    prior: Prior = ()
    threshold: float | None = None


@dataclass(frozen=True)
class Evaluation:
    score: Score  # with any baseline, and figures that take too long for every epoch
    faults: tuple[str, ...] = ()  # Each goes on from "the model".
    confusion: Confusion | None = None
    charts: dict[str, Any] = field(default_factory=dict)  # the points that a report draws
    heads: Mapping[str, "Evaluation"] = field(default_factory=dict)  # of several, by label

    def warnings(self, place: str, subject: str = "the model") -> Iterator[str]:
        yield from (f"On {place} {subject} {fault}" for fault in self.faults)
        for label, own in self.heads.items():
            yield from own.warnings(place, f"the head for {label!r}")

    def with_confusion(self, widest_matrix: float) -> Score:
        """The score with each confusion. One of more classes than `widest_matrix` lacks its matrix."""
        if self.heads:
            heads = {label: own.with_confusion(widest_matrix) for label, own in self.heads.items()}
            return self.score | {"heads": heads}
        if self.confusion is None:
            return self.score
        return self.score | {
            "confusion": self.confusion.to_json(len(self.confusion.classes) <= widest_matrix)
        }


def no_better(score: Score, name: str, answer: str, advice: str = MORE_TRAINING) -> tuple[str, ...]:
    """A fault, if the score called `name` is no better than its baseline's, which always gives `answer`."""
    if "weighted" in score or "baseline" not in score:  # The baseline knows no weights.
        return ()
    ours, theirs = (
        figures({"rows": each["rows"], name: each[name]})[0] for each in (score, score["baseline"])
    )
    if ours.value < theirs.value:
        return ()
    unit = "%" if ours.count is not None else ""
    return (
        f"is no better than its baseline, always answering {answer}: "
        f"{ours.title} {ours.text}{unit} against {theirs.text}{unit}. {advice}",
    )
