"""The score on held-out rows of a head that learns features and predicts nothing."""

from collections.abc import Callable
from functools import cache, partial

from nettrain.engine import Engine, Predictor
from nettrain.engine.inference.neighbors import NeighborSearch
from nettrain.examples import UNKNOWN_LABEL, Examples
from nettrain.storage.formats import Json


def neighbor_scorer(
    engine: Engine, examples: Examples, neighbors: Examples, layer: str | None = None
) -> Callable[[], Json]:
    """A function that counts the rows whose nearest labelled neighbour has another label, by the weights as
    they are when it is called."""
    labels, labelled = examples["labels"], neighbors["labels"] != UNKNOWN_LABEL
    neighbor_labels = neighbors["labels"][labelled]
    predictor = Predictor(engine, layer or Predictor.HEAD_INPUT)
    search = cache(partial(NeighborSearch, engine.backend, len(examples)))

    def score() -> Json:
        candidates = predictor.outputs(neighbors)
        candidates = candidates if labelled.all() else candidates[labelled]
        found = search(*candidates.shape).nearest(predictor.outputs(examples), candidates)
        wrong = neighbor_labels[found] != labels
        score: Json = {"rows": len(labels), "neighbor_mistakes": int(wrong.sum())}
        if "weights" in examples:
            weighted = float(wrong @ examples["weights"] / examples["weights"].mean())
            score["weighted"] = score | {"neighbor_mistakes": weighted}
        return score

    return score
