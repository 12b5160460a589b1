"""The network's input: the numbers, then a learnt vector for each category column that has many values."""

from collections.abc import Callable

from nettrain.examples import Signature
from nettrain.layers.base import Context, Weight
from nettrain.layers.concat import join
from nettrain.plan import Expr, Tensor, View
from nettrain.plan.operations import ScatterAdd


def embedding_weights(signature: Signature) -> dict[str, Weight]:
    return {
        f"embedding.{place}": Weight((embedding.count, embedding.width), "normal", decays=True)
        for place, embedding in enumerate(signature.embeddings)
    }


def embed(
    context: Context, numbers: Expr, codes: Tensor | View
) -> tuple[Tensor, Callable[[Tensor], list[None]]]:
    plan, tables = context.plan, context.weights
    picks = {name: codes.part(place, place + 1) for place, name in enumerate(tables)}
    vectors = [table.pick(picks[name]) for name, table in tables.items()]
    joined, split = join(plan, [numbers, *vectors] if numbers.columns else vectors)

    def backward(dy: Tensor) -> list[None]:
        for (name, table), dvectors in zip(tables.items(), split(dy)[-len(tables) :], strict=True):
            zeros = plan.compute(0, "float32", table.shape)
            scatter = ScatterAdd(zeros, plan.compute(dvectors, "float32"), plan.compute(picks[name], "int32"))
            context.gradients[name] = plan.append(scatter)
        return []

    return joined, backward
