"""The outputs of frozen layers, which need computing only once: for all members, and for all epochs."""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from nettrain.examples import CACHED
from nettrain.layers import Dropout, Expression, Head
from nettrain.layers.concat import join
from nettrain.network.inputs import Inputs
from nettrain.network.network import Network, Node, Parameter
from nettrain.plan import Plan, Tensor
from nettrain.plan.sequences import Span
from nettrain.spec import field_of


@dataclass(frozen=True)
class FrozenOutput:
    """The output of a layer, or an input, that no learnt weight affects."""

    key: str  # Two with the same key are equal for every row, also in different members.
    sources: frozenset[str]  # the inputs that it comes from
    is_costly: bool = False  # whether it takes a matrix product
    is_random: bool = False  # in training
    # A formula of one input costs nothing to redo, and members that differ only in it can share that input.
    is_formula: bool = False

    @property
    def field(self) -> str | None:
        """The field of examples that may hold it. It belongs to the one input that it comes from."""
        if self.is_costly and not (self.is_random or self.is_formula) and len(self.sources) == 1:
            return field_of(min(self.sources), CACHED + self.key)
        return None


def frozen_outputs(network: Network) -> dict[str, FrozenOutput]:
    """Returns the outputs that no training changes, by the layer's path or the input's name."""
    found = {
        name: FrozenOutput(_key(tables.values(), name, network.spans), frozenset([name]))
        for name, tables in network.embeddings.items()
        if all(table.frozen for table in tables.values())
    }
    for node in network.nodes:
        layer, parameters = node.entry.layer, node.parameters
        # A plugin's layer may be random, and its code may have changed since its outputs were cached.
        if isinstance(layer, Head) or layer.plugin or (parameters and not node.entry.frozen):
            continue
        if all(path in found for path in node.inputs):
            inputs = [found[path] for path in node.inputs]
            found[node.path] = FrozenOutput(
                _key(parameters, layer.kind, layer.meaning(), [each.key for each in inputs]),
                frozenset().union(*(each.sources for each in inputs)),
                any(each.is_costly for each in inputs) or any(p.weight.multiplied for p in parameters),
                any(each.is_random for each in inputs) or (isinstance(layer, Dropout) and layer.rate > 0),
                isinstance(layer, Expression) and not inputs[1:],
            )
    return found


def _key(parameters: Iterable[Parameter], *meaning: object) -> str:
    weights = [(parameter.name, parameter.shared, parameter.shape) for parameter in parameters]
    return hashlib.sha256(repr((weights, meaning)).encode()).hexdigest()[:16]


def cuts(network: Network, source: str) -> Iterator[dict[str, str]]:
    """Each set of layers on that input whose outputs could be cached, the deepest first: fields by path."""
    outputs = frozen_outputs(network)
    fields = {
        path: field for path, each in outputs.items() if each.sources == {source} and (field := each.field)
    }
    while fields:
        needed = needed_paths(network, fields)
        yield {path: field for path, field in fields.items() if path in needed}
        fields.popitem()


def cached_fields(network: Network, fields: Collection[str]) -> dict[str, str]:
    """Returns those among `fields` that hold a layer's outputs, by its path."""
    if not any(CACHED in name for name in fields):
        return {}
    outputs = frozen_outputs(network).items()
    return {path: field for path, each in outputs if (field := each.field) and field in fields}


def needed_paths(network: Network, cached: Collection[str], ends: Iterable[str] = ()) -> set[str]:
    """The layers and inputs whose outputs lead to the `ends`, or else to the head, where some are cached."""
    needed = set(ends) or {node.path for node in network.nodes if isinstance(node.entry.layer, Head)}
    for node in reversed(network.nodes):
        if node.path in needed and node.path not in cached:
            needed.update(node.inputs)
    return needed


def read_cached(
    network: Network, plan: Plan, node: Node, field: str, inputs: Inputs
) -> tuple[Tensor, Tensor | None]:
    """A layer's outputs for a batch and, if they are sequences that differ in length, their lengths.

    A sequence's features lie at the start of its row, which may be wider or narrower than the layer's steps.
    """
    values = plan.compute(inputs[field])
    if (steps := network.steps.at.get(node.path)) is None:
        return plan.reshape(values, (values.rows, *node.shape)), None
    name, (width, _) = next(
        each for each in network.signature.inputs[steps.source].fields.items() if each[1][0]
    )
    count = inputs[field_of(steps.source, name)].size // (values.rows * width)
    lengths = inputs.get(field_of(steps.source, "lengths"))
    for span in (Span(1 + lost, stride) for stride, lost in steps.changes):
        count = span.places(count)
        lengths = None if lengths is None else span.lengths(plan.compute(lengths, "int32"))
    if (lacking := count * node.shape[-1] - values.columns) > 0:
        values = join(plan, [values, plan.compute(0, shape=(values.rows, lacking))])
    elif lacking:
        values = plan.compute(values.part(0, values.columns + lacking))
    sequences = plan.reshape(values, (values.rows, count, node.shape[-1]))
    return sequences, None if lengths is None else plan.compute(lengths, "int32")


def numbers_computed(network: Network, fields: Collection[str] = ()) -> int:
    """Counts the numbers in the inputs, outputs and scratch of one row's prediction, given these fields.

    What several members share counts once.
    """
    total, counted = 0, set[str]()
    for member in network.members:
        outputs, cached = frozen_outputs(member), cached_fields(member, fields)
        repeated = [path for path, each in outputs.items() if each.is_costly and each.key in counted]
        total += _numbers(member, {*cached, *repeated})
        counted.update(outputs[path].key for path in needed_paths(member, cached) & outputs.keys())
    return total


def numbers_in_training(network: Network, augmented: Collection[str]) -> int:
    """Counts the numbers that a training step computes for one row, where all that can be is cached."""

    def cached(member: Network) -> set[str]:
        unchanging = (name for name in member.signature.inputs if name not in augmented)
        return {path for name in unchanging for path in next(cuts(member, name), ())}

    return sum(_numbers(member, cached(member)) for member in network.members)


def _numbers(network: Network, given: Collection[str]) -> int:
    if not given:
        return network.numbers_per_row
    needed = needed_paths(network, given)
    unneeded = (
        path for path in (*network.input_shapes, *(n.path for n in network.nodes)) if path not in needed
    )
    idle = (node for node in network.nodes if node.path in given or node.path not in needed)
    return (
        network.numbers_per_row
        - sum(math.prod(network.shape_of(path)) for path in unneeded)
        - sum(node.entry.layer.scratch(*map(network.shape_of, node.inputs)) for node in idle)
    )
