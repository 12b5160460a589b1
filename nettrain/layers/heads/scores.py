"""The kinds of score that heads declare: what each is called, how it is shown, and which way is better."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from nettrain.layers.base import LAYERS

Score = dict[str, Any]  # as its JSON has it: `rows`, then a value under the name of each kind


@dataclass(frozen=True)
class Figure:
    """One number of a score, for people to read."""

    tag: str  # such as `top_1_mistakes_percent`
    title: str  # such as `top-1 mistakes`
    value: float
    text: str
    count: int | None = None  # the rows that `value` is a percentage for


@dataclass(frozen=True)
class ScoreKind:
    name: str
    title: str
    best: Literal["lowest", "highest"] | None = "lowest"  # None if models cannot be ranked by it
    format: str = ".6g"

    def figures(self, score: Score) -> Iterator[Figure]:
        yield Figure(self.name, self.title, score[self.name], format(score[self.name], self.format))

    def rank(self, score: Score) -> float:
        """Lower is better. A score can lack a kind, as rows of one class lack an AUC, and then comes last."""
        if self.name not in score:
            return math.inf
        return next(self.figures(score)).value * (-1 if self.best == "highest" else 1)


@dataclass(frozen=True)
class RowCount(ScoreKind):
    """A number of rows, or a mapping from k to such numbers. It is shown and ranked as a percentage."""

    def figures(self, score: Score) -> Iterator[Figure]:
        counts = score[self.name] if isinstance(score[self.name], dict) else {0: score[self.name]}
        for k in sorted(counts, key=int):
            title, percent = self.title.format(k=k), 100 * counts[k] / score["rows"]
            tag = f"{title} percent".replace("-", "_").replace(" ", "_")
            yield Figure(tag, title, percent, f"{percent:.2f}", counts[k])


LOSS = ScoreKind("loss", "loss", format=".4f")  # of several heads together
IOU = ScoreKind("iou", "IoU", "highest", ".4f")  # of masks, as is the next
PIXEL_ACCURACY = ScoreKind("pixel_accuracy", "pixel accuracy", "highest", ".4f")


@dataclass(frozen=True, kw_only=True)
class OfHead(ScoreKind):
    """`LABEL.SCORE`: a score of one of several heads."""

    label: str
    own: ScoreKind

    @classmethod
    def of(cls, label: str, own: ScoreKind) -> "OfHead":
        return cls(f"{label}.{own.name}", f"{label} {own.title}", own.best, label=label, own=own)

    def figures(self, score: Score) -> Iterator[Figure]:
        for figure in self.own.figures(score["heads"][self.label]):
            yield replace(figure, tag=f"{self.label}.{figure.tag}", title=f"{self.label} {figure.title}")

    def rank(self, score: Score) -> float:
        return self.own.rank(score["heads"][self.label])


def score_kinds() -> dict[str, ScoreKind]:
    """Returns the kinds of score of all the heads, by name."""
    kinds = (kind for layer in LAYERS.values() for kind in getattr(layer, "scores", ()))
    return {kind.name: kind for kind in (*kinds, LOSS, IOU, PIXEL_ACCURACY)}


def figures(score: Score) -> list[Figure]:
    """Lists a score's figures.

    With several heads those are `loss` and then each head's own, under its label.
    """
    known = score_kinds()
    kinds = [known[name] for name in score if name in known]
    for label, own in score.get("heads", {}).items():
        kinds += [OfHead.of(label, known[name]) for name in own if name in known]
    return [figure for kind in kinds for figure in kind.figures(score)]


def baseline_of(score: Score) -> Score:
    """Its baseline, or under `heads` that of each of several. Empty if there is none."""
    heads = {label: own["baseline"] for label, own in score.get("heads", {}).items() if "baseline" in own}
    return {"heads": heads} if heads else dict(score.get("baseline", {}))
