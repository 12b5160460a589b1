"""How a row's work and memory grow with its lengths."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from nettrain.examples import ngrams_field
from nettrain.network import Network
from nettrain.network.cached_features import cached_fields, needed_paths
from nettrain.spec import field_of


@dataclass(frozen=True)
class RowCost:
    """Counted in the numbers that the layers write."""

    fixed: float
    per_step: Mapping[str, float]  # by the keys of `Examples.ragged`
    declared: Mapping[str, int]  # the steps that the network's own shapes count on
    layers: int  # that are run

    def of(self, steps: Mapping[str, Any]) -> Any:
        """Returns a row's cost for these numbers of steps, or for arrays of them."""
        return self.fixed + sum(self.per_step.get(key, 0.0) * each for key, each in steps.items())

    def factor(self, steps: Mapping[str, int]) -> float:
        """What the network's own count of its numbers must be multiplied by, for rows of these steps."""
        return float(self.of(steps) / self.of({key: self.declared.get(key, 0) for key in steps}))


def row_cost(network: Network, fields: Collection[str] = ()) -> RowCost:
    """Layers whose outputs are cached in those `fields` cost no more than reading them."""
    inputs = network.signature.inputs
    declared = {name: spec.shape[0] for name, spec in network.signature.sequences.items()}
    fixed, per_step, layers = 1.0, defaultdict[str, float](float), 0
    for member in network.members:
        numbers = {name: math.prod(shape) for name, shape in member.input_shapes.items()}
        for node in member.nodes:
            scratch = node.entry.layer.scratch(*map(member.shape_of, node.inputs))
            numbers[node.path] = math.prod(node.shape) + scratch
        cached = cached_fields(member, fields)
        numbers |= {path: math.prod(member.shape_of(path)) for path in cached}
        needed = needed_paths(member, cached)
        layers += len(needed)
        for path, count in (each for each in numbers.items() if each[0] in needed):
            if steps := member.steps.at.get(path):
                per_step[steps.source] += count / declared[steps.source]
            else:
                fixed += count
        for name, spec in inputs.items():
            for place, embedding in enumerate(spec.embeddings):
                if (
                    name in needed and not embedding.slots
                ):  # Each n-gram's vector is looked up, and then multiplied.
                    per_step[field_of(name, ngrams_field(place))] += 2 * embedding.width
    return RowCost(fixed, per_step, declared, layers)
