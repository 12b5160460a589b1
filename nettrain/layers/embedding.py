"""The network's input: the numbers, then a learnt vector for each column of many categories or free text."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from nettrain.examples import ngrams_field
from nettrain.layers.base import Context, Weight
from nettrain.layers.concat import join
from nettrain.plan import Array, Expr, Tensor, View
from nettrain.spec import Embedding, InputSpec

TINY = 1e-12  # A text with no known n-gram gets zeros, not 0 / 0.


def embedding_weights(spec: InputSpec) -> dict[str, Weight]:
    """N-grams start at 0, so that one which training has seldom or never met adds no noise."""
    return {
        f"embedding.{place}": Weight(
            (each.count, each.width),
            0.0 if each.factors else "normal",
            decays=True,
            looked_up=True,
            of_text=bool(each.factors),
        )
        for place, each in enumerate(spec.embeddings)
    }


def embed(
    context: Context, embeddings: Sequence[Embedding], numbers: Expr, field: Callable[[str], Array]
) -> Tensor:
    """`field` gives the input's `codes`, and the n-grams of each text that has no slots among them."""
    ranges = pairwise(accumulate((each.slots for each in embeddings), initial=0))
    vectors = []
    for place, (table, each, columns) in enumerate(zip(context.weights, embeddings, ranges, strict=True)):
        codes = field("codes").part(*columns) if each.slots else field(ngrams_field(place))
        vectors.append(
            context.look_up(table, codes) if each.slots == 1 else _text(context, table, each, codes)
        )
    return join(context.plan, [numbers, *vectors] if numbers.columns else vectors)


def _text(context: Context, table: str, embedding: Embedding, codes: Tensor | View) -> Array:
    """Σ factor × vector / √(Σ factor²) over a text's n-grams: a dense layer on its TF-IDF."""
    plan, (rows, slots) = context.plan, codes.shape
    listed = plan.reshape(plan.compute(codes, "int32"), (rows * slots, 1))
    vectors = plan.reshape(plan.compute(context.look_up(table, listed)), (rows, slots, embedding.width))
    known = plan.constant(np.array(embedding.factors, np.float32)[:, None])
    factors: Array = plan.reshape(plan.compute(known.pick(listed)), (rows, slots))
    shares = plan.compute(factors / np.sqrt(np.maximum(plan.row_sum(factors * factors), TINY)))
    return plan.flatten(plan.matmul(plan.reshape(shares, (rows, 1, slots)), vectors))
