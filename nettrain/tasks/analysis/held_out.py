"""A model's results on held-out rows, in the form that its head evaluates."""

from functools import partial
from typing import NamedTuple

from nettrain.data import Data, Split
from nettrain.engine import Engine, Scorer
from nettrain.engine.inference.outputs import Outputs, OutputScorer
from nettrain.examples import Examples
from nettrain.layers.heads.evaluation import Evaluation, HeldOut
from nettrain.notes import warn
from nettrain.storage.model import Blueprint


class FileRows(NamedTuple):
    """Rows to score, and the file that they come from."""

    data: Data
    split: Split


def summarising_scorer(
    engine: Engine, examples: Examples, top_k: tuple[int, ...], by_row: bool = False
) -> Scorer:
    """A scorer that also keeps the head's summary of each row."""
    network = engine.network
    keep = partial(network.head.summary, target=network.target)
    return Scorer(engine, examples, top_k, keep=keep, by_row=by_row, summarises=True)


def scored(model: Blueprint, scorer: Scorer, threshold: float | None) -> HeldOut:
    """Runs a `summarising_scorer`."""
    score, summary = scorer.score(), scorer.outputs()
    return HeldOut(model.network.target, scorer.scored, score, summary, model.prior, threshold)


def from_outputs(model: Blueprint, examples: Examples, outputs: Outputs) -> HeldOut:
    """Scores outputs that the host holds already, as under folds."""
    network = model.network
    output_scorer = OutputScorer(network.supervised, network.target, examples, model.config.train.top_k)
    score, summary = output_scorer.score(outputs), output_scorer.summary(outputs)
    return HeldOut(
        network.target, examples.by_answer(network.target), score, summary, model.prior, model.threshold
    )


def warn_of_faults(evaluation: Evaluation, place: str) -> None:
    for warning in evaluation.warnings(place):
        warn(warning)
