"""The user's columns that a model reads, and what it costs to change one."""

import math
from itertools import chain

from nettrain.network.cached_features import cuts, needed_paths
from nettrain.spec import INPUT
from nettrain.storage.model import Model


def columns_of(model: Model) -> list[str]:
    """The user's columns that the model reads. An image, sound, text or vector is one, as is a channel."""
    return list(dict.fromkeys(column for own in _columns_by_input(model).values() for column in own))


def table_columns(model: Model) -> set[str]:
    """Returns the columns that the model reads as plain cells of a table."""
    if INPUT in shuffled_whole(model) or model.network.signature.inputs[INPUT].is_sequence:
        return set()
    return set(_columns_by_input(model).get(INPUT, ()))


def _columns_by_input(model: Model) -> dict[str, list[str]]:
    specs = model.network.signature.inputs
    return {
        name: [source]
        if isinstance(source, str)
        else [*chain(*source.values()), *(each.column for each in specs[name].embeddings)]
        for name, source in model.encoding.source_columns().items()
    }


def multiplications(model: Model, with_frozen: bool = False) -> int:
    """Estimates the multiplications that a row takes.

    Frozen layers on an image, sound or text count once, or not at all.
    """
    total, whole = 0, shuffled_whole(model)
    for member in model.network.members:
        cached = {path for name in whole for path in next(cuts(member, name), ())}
        cached = set() if with_frozen and member is model.network.members[0] else cached
        computed = needed_paths(member, cached) - cached
        for node in (node for node in member.nodes if node.path in computed):
            weights = sum(each.tensor.size for each in node.parameters if not each.weight.looked_up)
            total += weights * math.prod(node.shape[:-1])
    return max(total, 1)


def shuffled_whole(model: Model) -> list[str]:
    whole = (name for name, source in model.encoding.source_columns().items() if isinstance(source, str))
    return [name for name in whole if not (name == INPUT and model.network.target.stepwise)]
