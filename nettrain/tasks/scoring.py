"""Scoring and predicting with the outputs of a layer."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from nettrain.engine import Engine, Predictor
from nettrain.engine.neighbors import NeighborSearch
from nettrain.examples import UNKNOWN_LABEL, Examples
from nettrain.network import Network
from nettrain.storage.formats import Json

CHUNK_NUMBERS = 1 << 24


def neighbor_scorer(
    engine: Engine, examples: Examples, neighbors: Examples, layer: str | None = None
) -> Callable[[], Json]:
    """A function that counts the rows whose nearest labelled neighbour has another label, by the weights as
    they are when it is called."""
    assert examples.labels is not None and neighbors.labels is not None
    labels, labelled = examples.labels, neighbors.labels != UNKNOWN_LABEL
    neighbor_labels = neighbors.labels[labelled]
    predictor = Predictor(engine, layer or Predictor.HEAD_INPUT)
    search = cache(partial(NeighborSearch, engine.backend, len(examples)))

    def score() -> Json:
        candidates = predictor.outputs(neighbors)
        candidates = candidates if labelled.all() else candidates[labelled]
        found = search(*candidates.shape).nearest(predictor.outputs(examples), candidates)
        return {"rows": len(labels), "neighbor_mistakes": int((neighbor_labels[found] != labels).sum())}

    return score


def has_labels(examples: Examples) -> bool:
    return examples.labels is not None and bool((examples.labels != UNKNOWN_LABEL).any())


def in_chunks(examples: Examples, network: Network) -> Iterator[Examples]:
    """Few enough rows at a time that any layer's outputs are of modest size."""
    fitting = max(1, CHUNK_NUMBERS // network.numbers_per_row)
    size = 1 << (fitting.bit_length() - 1)  # A predictor would fill any other size up to a power of two.
    for first in range(0, len(examples), size):
        yield examples.take(slice(first, first + size))
