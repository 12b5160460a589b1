"""From a batch's fields to the tensor that the first layers read."""

from collections.abc import Mapping

from nettrain.errors import InputError
from nettrain.layers.base import Context
from nettrain.layers.embedding import embed
from nettrain.network.network import Network
from nettrain.network.steps import flattens
from nettrain.plan import Array, Tensor

Inputs = Mapping[str, Array]  # one batch's fields by name, already scaled


def sequence_input(network: Network, context: Context, inputs: Inputs) -> Tensor:
    """(batch, steps, channels), or for tokens one column of integers. Any number of steps will do."""
    plan, signature = context.plan, network.signature
    widths = {"numbers": signature.shape[1], "codes": len(signature.embeddings)}
    parts = {
        name: plan.reshape(
            plan.compute(field := inputs[name], None if name == "numbers" else "int32"),
            (field.shape[0], field.size // (field.shape[0] * width), width),
        )
        for name, width in ({"tokens": 1} if signature.tokens else widths).items()
        if width
    }
    x = next(iter(parts.values()))
    if ("lengths" in inputs or x.shape[1] != signature.shape[0]) and (link := flattens(network.nodes)):
        raise InputError(
            f"This model takes only sequences of {signature.shape[0]:,} steps, because of the flatten entry "
            f"at {link.entry.place}. Give it those, or train one with global_pool, which takes any length."
        )
    if "codes" in parts:
        return embed(context, signature.embeddings, parts.get("numbers", Tensor((0,))), parts["codes"])
    return x
