"""Chooses a weighted average of models by their outputs on held-out rows (Caruana's ensemble selection)."""

from collections import Counter
from collections.abc import Callable, Mapping

from nettrain.engine.inference.outputs import Outputs, OutputScorer

ROUNDS = 10

Rank = tuple[float, ...]  # Lower is better.


def choose_blend(
    outputs: Mapping[int, Outputs], output_scorer: OutputScorer, rank: Callable[[Outputs], Rank]
) -> dict[int, float]:
    """The share of each model that is used.

    Each round adds the model that helps most, which may be one that is in already. The best round wins.
    """
    chosen: list[int] = []
    ranks: list[Rank] = []
    blend = next(iter(outputs.values()))
    for count in range(1, ROUNDS + 1 if len(outputs) > 1 else 2):
        shares = [1 - 1 / count, 1 / count]
        tried = {
            key: output_scorer.average([blend, each], shares) if chosen else each
            for key, each in outputs.items()
        }
        best, key = min((rank(each), key) for key, each in tried.items())
        blend = tried[key]
        chosen.append(key)
        ranks.append(best)
    used = chosen[: ranks.index(min(ranks)) + 1]
    return {key: count / len(used) for key, count in sorted(Counter(used).items())}
