"""All that `train` and `eval` say of a model on held-out rows, beyond its head's own scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.engine import Engine, Scorer
from nettrain.engine.inference.outputs import OutputJudge, Outputs
from nettrain.examples import Examples
from nettrain.layers.heads.scores import Score
from nettrain.storage.formats import Json
from nettrain.storage.model import Blueprint
from nettrain.tasks.analysis.baseline import baseline_score, warn_if_no_better, warn_of_unused_classes
from nettrain.tasks.analysis.binary import Ranking, called, margins_of, probabilities_of
from nettrain.tasks.confusion import Confusion

MOST_POINTS, MOST_TARGETS = 1000, 6  # in the charts of predicted against actual


@dataclass(frozen=True)
class Answers:
    """A model's own, on some rows."""

    examples: Examples
    score: Score
    classes: NDArray[np.int64] | None  # the likeliest for each row
    outputs: Outputs | None  # for two classes, or numbers

    @classmethod
    def of(cls, scorer: Scorer) -> "Answers":
        """The scorer must come from `answering_scorer`."""
        score = scorer.score()
        return cls(scorer.scored, score, scorer.classes(), scorer.outputs())


def answering_scorer(engine: Engine, examples: Examples, top_k: tuple[int, ...]) -> Scorer:
    goal, classes = engine.network.head.goal, engine.network.target.classes
    keeping = goal == "numbers" or (goal == "classes" and len(classes) == 2)
    return Scorer(engine, examples, top_k, classifying=goal == "classes", keeping_outputs=keeping)


class Judgement:
    """With a `threshold`, the top-1 mistakes and the confusion are those of calling rows by it."""

    def __init__(self, model: Blueprint, answers: Answers, threshold: float | None) -> None:
        self._model, self._answers, self._ranking = model, answers, None
        self.score = score = dict(answers.score)
        examples, classes, positive = answers.examples, answers.classes, model.positive
        if positive is not None and answers.outputs is not None:
            self._ranking = Ranking.of(answers.outputs, examples["labels"], positive)
            score |= {"positive": model.encoding.classes[positive]} | self._ranking.score()
            if threshold is not None:
                classes = called(probabilities_of(margins_of(answers.outputs, positive)), positive, threshold)
                if "1" in score["mistakes"]:
                    score["mistakes"] = score["mistakes"] | {"1": int((classes != examples["labels"]).sum())}
                score |= self._ranking.score_at(threshold)
        if baseline := baseline_score(model, examples, tuple(map(int, score.get("mistakes", ())))):
            score["baseline"] = baseline
        self.confusion = (
            None
            if classes is None
            else Confusion.counted(examples["labels"], classes, model.encoding.classes)
        )

    def warn(self, place: str) -> None:
        warn_if_no_better(self._model, self.score, place)
        if (
            self.confusion and not self._model.encoding.signature.target.next_token
        ):  # Rare tokens never come first.
            warn_of_unused_classes(self.confusion, place)

    def charts(self) -> Json:
        """The points that a report draws, so that it needs no data file."""
        if self._ranking:
            return self._ranking.curves()
        if self._model.config.head.goal != "numbers" or self._answers.outputs is None:
            return {}
        head, signature = self._model.network.supervised, self._model.network.signature
        examples, count = self._answers.examples, min(len(self._answers.examples), MOST_POINTS)
        rows = np.arange(count) * len(examples) // count
        targets = examples["targets"][rows]
        judge = OutputJudge(head, signature.target, Examples({"targets": targets}))
        columns = head.columns(judge.predict(self._answers.outputs[rows]), signature.target, every=False)
        predicted = [values for name, values in columns.items() if name.startswith("prediction")]
        triples = zip(
            signature.target.numbers.names,
            signature.target.numbers.restore(targets).T,
            predicted,
            strict=True,
        )
        listed = ({"column": name, "actual": _short(y), "predicted": _short(x)} for name, y, x in triples)
        return {"targets": list(listed)[:MOST_TARGETS]}


def _short(values: NDArray[Any]) -> list[float]:
    return [float(f"{value:.7g}") for value in values]
