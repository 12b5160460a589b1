"""The kinds of score that heads declare: what each is called, how it is shown, and which way is better."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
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


def score_kinds() -> dict[str, ScoreKind]:
    """Those of all the heads, by name."""
    return {kind.name: kind for layer in LAYERS.values() for kind in getattr(layer, "scores", ())}


def figures(score: Score) -> list[Figure]:
    kinds = score_kinds()
    return [figure for name in score if name in kinds for figure in kinds[name].figures(score)]
