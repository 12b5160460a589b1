"""The network's input: the numbers, then a learnt vector for each category column that has many values."""

from nettrain.examples import Signature
from nettrain.layers.base import Context, Weight
from nettrain.layers.concat import join
from nettrain.plan import Expr, Tensor, View


def embedding_weights(signature: Signature) -> dict[str, Weight]:
    return {
        f"embedding.{place}": Weight(
            (embedding.count, embedding.width), "normal", decays=True, looked_up=True
        )
        for place, embedding in enumerate(signature.embeddings)
    }


def embed(context: Context, numbers: Expr, codes: Tensor | View) -> Tensor:
    vectors = [context.look_up(name, codes.part(at, at + 1)) for at, name in enumerate(context.weights)]
    return join(context.plan, [numbers, *vectors] if numbers.columns else vectors)
