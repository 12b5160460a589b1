"""The first layers of a network, where they give a row the same outputs in every epoch."""

import copy
from collections.abc import Container
from dataclasses import replace

from nettrain.examples import COMPUTED
from nettrain.layers import Dropout
from nettrain.network.network import Network
from nettrain.spec import INPUT


def frozen_starts(network: Network) -> list[int]:
    """Each number of first nodes that could be computed once, the largest first.

    They hold a matrix product, nothing in them learns or is random, and later nodes read only the last.
    """
    if network.steps.at or len(network.input_shapes) > 1 or not all(p.frozen for p in network.tables):
        return []  # Sequences differ in length.
    last_reader = {path: at for at, node in enumerate(network.nodes) for path in node.inputs}
    counts, needed_until, has_product = [], last_reader[INPUT], False
    for at, node in enumerate(network.nodes[:-1]):
        layer = node.entry.layer
        # A plugin's layer may be random, and its code may have changed since its outputs were cached.
        if isinstance(layer, Dropout) or layer.plugin or (node.parameters and not node.entry.frozen):
            break
        has_product |= any(parameter.weight.multiplied for parameter in node.parameters)
        if has_product and needed_until <= at:
            counts.append(at + 1)
        needed_until = max(needed_until, last_reader[node.path])
    return counts[::-1]


def computed_nodes(network: Network, fields: Container[str]) -> int:
    """For how many first nodes one of these fields stands in."""
    return next((at + 1 for at, node in enumerate(network.nodes) if COMPUTED + node.path in fields), 0)


def first_part(network: Network, count: int) -> Network:
    """With only so many nodes below its head, which it has no weights for. It shares the others' tensors."""
    part, nodes = copy.copy(network), network.nodes[:count]
    part.nodes = [*nodes, replace(network.nodes[-1], inputs=(nodes[-1].path,), named_parameters={})]
    part.views = None
    part.parameters = [*network.tables, *(p for node in nodes for p in node.parameters)]
    return part
