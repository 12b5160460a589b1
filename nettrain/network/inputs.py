"""From a batch's fields to the tensors that the first layers read."""

from collections.abc import Mapping

from nettrain.errors import InputError
from nettrain.layers.base import Context
from nettrain.layers.concat import join
from nettrain.layers.embedding import embed
from nettrain.network.network import Network
from nettrain.plan import Array, Tensor
from nettrain.spec import INPUT, field_of

# One batch's fields by name, already scaled. A sequence that has padding also has the field `lengths`.
Inputs = Mapping[str, Array]


def row_input(network: Network, name: str, context: Context, inputs: Inputs) -> Tensor:
    plan, numbers = context.plan, inputs[field_of(name, "numbers")]
    if name == INPUT and network.spans:
        numbers = join(plan, [numbers.part(span.start, span.stop) for span in network.spans])
    if embeddings := network.signature.inputs[name].embeddings:
        return embed(context, embeddings, numbers, lambda field: inputs[field_of(name, field)])
    return plan.reshape(plan.compute(numbers), (numbers.rows, *network.input_shapes[name]))


def sequence_input(network: Network, name: str, context: Context, inputs: Inputs) -> Tensor:
    """(batch, steps, channels), or for tokens one column of integers. Any number of steps will do."""
    plan, spec = context.plan, network.signature.inputs[name]
    parts = {
        field: plan.reshape(
            plan.compute(values := inputs[field_of(name, field)], None if field == "numbers" else dtype),
            (values.shape[0], values.size // (values.shape[0] * width), width),
        )
        for field, (width, dtype) in spec.fields.items()
        if width
    }
    x = next(iter(parts.values()))
    is_other_length = field_of(name, "lengths") in inputs or x.shape[1] != spec.shape[0]
    if is_other_length and (link := network.steps.flattened(name)):
        raise InputError(
            f"This model takes only sequences of {spec.shape[0]:,} steps, because of the flatten entry "
            f"at {link.entry.place}. Give it those, or train one with global_pool, which takes any length."
        )
    if "codes" in parts:
        return embed(context, spec.embeddings, parts.get("numbers", Tensor((0,))), parts.__getitem__)
    return x
