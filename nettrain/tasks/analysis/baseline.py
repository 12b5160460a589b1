"""What a model must beat: answering the training rows' commonest class, or their mean, every time."""

import numpy as np

from nettrain.data import Dataset
from nettrain.data.columns.matching import some_of
from nettrain.examples import Examples
from nettrain.layers import Head, Supervised
from nettrain.layers.heads.scores import Score, figures
from nettrain.notes import warn
from nettrain.storage.model import Blueprint
from nettrain.tasks.confusion import Confusion

CHOOSE_A_THRESHOLD = "Choose a threshold with `train.threshold: f1`, or with --threshold P."


def prior_of(head: Head, dataset: Dataset) -> tuple[float, ...]:
    signature = dataset.encoding.signature
    return (
        head.prior(dataset.train.examples.by_answer(signature.target), signature.target)
        if isinstance(head, Supervised)
        else ()
    )


def baseline_score(model: Blueprint, examples: Examples, top_k: tuple[int, ...]) -> Score | None:
    if not model.prior:
        return None
    prior, signature = np.array(model.prior), model.network.signature
    return {"rows": len(examples)} | model.network.supervised.baseline(
        prior, examples, signature.target, top_k
    )


def warn_if_no_better(model: Blueprint, score: Score, place: str) -> None:
    if "weighted" in score or not (baseline := score.get("baseline")):  # The baseline knows no weights.
        return
    if "threshold" in score:  # It trades mistakes for something else, on purpose.
        name, hopeless = "nll", score.get("balanced_accuracy", 1) <= 0.5
    else:
        loss = model.network.head.loss(model.network.target)
        name, hopeless = next(each for each in ("mistakes", loss, "mae") if each in baseline), True
    ours, theirs = (figures({"rows": each["rows"], name: each[name]})[0] for each in (score, baseline))
    if not hopeless or ours.value < theirs.value:
        return
    classes, unit = model.encoding.classes, "%" * (ours.count is not None)
    answer = repr(classes[int(np.argmax(model.prior))]) if classes else "the training rows' mean"
    advice = "Its inputs may say little about the label, or it needs more training."
    if score.get("nll", 0) < baseline.get("nll", 0):
        remedy = CHOOSE_A_THRESHOLD if len(classes) == 2 else "Try `class_weights: balanced` on the head."
        advice = f"Its probabilities are better than the classes' shares, though. {remedy}"
    warn(
        f"On {place} the model is no better than its baseline, always answering {answer}: "
        f"{ours.title} {ours.text}{unit} against {theirs.text}{unit}. {advice}"
    )


def warn_of_unused_classes(confusion: Confusion, place: str) -> None:
    """Of those that some of the rows have."""
    labels, predictions, _ = confusion.cells.T
    if len(unused := np.setdiff1d(labels[labels >= 0], predictions)):
        names = some_of(confusion.classes[at] for at in unused)
        warn(f"On {place} the model never predicts {len(unused):,} class(es) that occur there: {names}.")
