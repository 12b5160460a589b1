"""A network on particular data: every layer's shape and parameters."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nettrain.layers import Head, Supervised
from nettrain.layers.base import ShapeError, Weight
from nettrain.layers.embedding import embedding_weights
from nettrain.layers.views import Views
from nettrain.network.entries import Entry, Link, head_of, wire
from nettrain.network.layer_names import layer_names
from nettrain.network.steps import Steps, check_input
from nettrain.network.tying import check_widths, tie
from nettrain.notes import warn
from nettrain.plan import Precision, Shape, Tensor
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec

MOST_OUTPUTS = 10**15  # Past any memory. It keeps sizes that double in each round of a repeat countable.


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str  # such as "0.weight"
    position: int  # of its entry in the config's `network`; -1 for the input's embeddings
    weight: Weight
    frozen: bool
    tensor: Tensor
    rounded: Tensor | None  # the bf16 copy that matrix products read
    shared: bool = False  # It is frozen, and the same for all the members that have it.

    @property
    def shape(self) -> Shape:
        return self.weight.shape

    @property
    def transposed(self) -> bool:
        return self.weight.transposed

    @property
    def optimized(self) -> bool:
        return self.weight.learnt and not self.frozen

    def operand(self, precision: Precision) -> Tensor:
        return self.rounded if self.rounded is not None and precision == "bf16" else self.tensor

    def initial(self, generator: np.random.Generator) -> NDArray[np.float32]:
        match self.weight.start:
            case "glorot" | "identity" as start:
                *window, inputs, outputs = self.shape
                bound = math.sqrt(6 / (math.prod(window) * (inputs + outputs)))
                values = (generator.random(self.shape, np.float32) - np.float32(0.5)) * np.float32(2 * bound)
                if start == "identity":  # The first filters each pass one channel on.
                    passed = min(inputs, outputs)
                    values[..., :passed] = 0
                    values[tuple((side - 1) // 2 for side in window)][:, :passed] = np.eye(inputs, passed)
                return values
            case "normal":
                return generator.standard_normal(self.shape, np.float32) * np.float32(self.weight.deviation)
            case 0:
                return np.zeros(self.shape, np.float32)  # Takes no memory until it is written.
            case value:
                return np.full(self.shape, value, np.float32)


@dataclass(frozen=True)
class Node(Link):
    shape: Shape  # of its output, without the batch
    named_parameters: dict[str, Parameter]  # under the layer's own names for them

    @property
    def parameters(self) -> list[Parameter]:
        return list(self.named_parameters.values())


class Network:
    """Allocates nothing. Raises ConfigError where the entries do not fit each other or the data."""

    def __init__(
        self,
        entries: Sequence[Entry],
        signature: Signature,
        prefix: str = "",
        views: Views | None = None,
        spans: tuple[range, ...] = (),
    ) -> None:
        self.spans = spans  # of INPUT's numbers, where it reads only some
        self.views = views  # over which its predictions are averaged
        self.entries, self.signature = tuple(entries), signature
        self.prefix = prefix  # of its parameters' names
        links, names = wire(entries, signature.inputs)
        links, self._tied = tie(links, signature.target)  # the path of the embedding that a head shares
        self.names = layer_names(links, names)  # to the layers' paths
        # Of each input, with its embeddings
        self.input_shapes = {
            name: _input_shape(spec, spans * (name == INPUT)) for name, spec in signature.inputs.items()
        }
        self._nodes: dict[str, Node] = {}
        for link in links:
            self._nodes[link.path] = self._node(link)
        self.nodes = list(self._nodes.values())
        self.steps = Steps(self.nodes, signature.sequences)
        self.steps.check(signature, self.shape_of)
        if self._tied:
            check_widths(links, self._tied, self.shape_of)
        self.embeddings = {  # by the input's name
            name: _parameters(prefix + name, -1, embedding_weights(spec), _input_is_frozen(self.nodes, name))
            for name, spec in signature.inputs.items()
        }
        self.parameters = [*self.tables, *(p for node in self.nodes for p in node.parameters)]

    @property
    def viewed(self) -> dict[str, InputSpec]:
        """The inputs that the `views` change."""
        return self.signature.images if self.views else {}

    @property
    def tables(self) -> list[Parameter]:
        """The tables of the inputs' embeddings."""
        return [table for own in self.embeddings.values() for table in own.values()]

    @property
    def shared(self) -> dict[str, Parameter]:
        """The parameters that members share, by name."""
        return {parameter.name: parameter for parameter in self.parameters if parameter.shared}

    @property
    def is_fixed(self) -> bool:
        """Whether it answers with nothing to learn: its head has no weights, and all others are frozen."""
        return not self.nodes[-1].parameters and all(parameter.frozen for parameter in self.parameters)

    @property
    def target(self) -> TargetSpec:
        return self.signature.target

    @property
    def members(self) -> Sequence["Network"]:
        return [self]

    @property
    def heads(self) -> list[Node]:
        """The last node is always one of them."""
        return [node for node in self.nodes if isinstance(node.entry.layer, Head)]

    @cached_property
    def head(self) -> Head:
        """The one head, or all of them as one."""
        return head_of([node.entry for node in self.heads]).for_signature(self.signature)

    @property
    def supervised(self) -> Supervised:
        """The head, where it is known to be one that predicts."""
        assert isinstance(self.head, Supervised)
        return self.head

    @property
    def numbers_per_row(self) -> int:
        """Counts the numbers in the input and in every layer's output and scratch, for one example."""
        nodes, given = self.nodes, self.input_shapes.values()
        embeddings = (each for spec in self.signature.inputs.values() for each in spec.embeddings)
        scratch = sum(node.entry.layer.scratch(*map(self.shape_of, node.inputs)) for node in nodes)
        scratch += sum(each.slots * each.width for each in embeddings if each.slots > 1)
        return sum(map(math.prod, given)) + sum(math.prod(node.shape) for node in nodes) + scratch

    def tied(self, head: Node) -> dict[str, Parameter]:
        """The embedding's parameters that a head reads too."""
        is_tied = isinstance(head.entry.layer, Head) and head.entry.layer.is_tied
        return self._nodes[self._tied].named_parameters if self._tied and is_tied else {}

    def shape_of(self, path: str) -> Shape:
        return self.input_shapes[path] if path in self.input_shapes else self._nodes[path].shape

    def initial_weights(self, seed: int, skipped: Collection[str] = ()) -> dict[str, NDArray[np.float32]]:
        """Each parameter has its own stream of random numbers, so skipping some changes no other."""
        both = zip(self.parameters, np.random.default_rng(seed).spawn(len(self.parameters)), strict=True)
        return {p.name: p.initial(generator) for p, generator in both if p.name not in skipped}

    def warn_of_habits(self) -> None:
        """Points out what is allowed but was probably not meant."""
        for node in self.heads:
            head, last = node.entry.layer, self._nodes.get(node.inputs[0])
            assert isinstance(head, Head)
            if last and (reason := head.needless(last.entry.layer, self._target_of(node.entry))):
                warn(f"{last.entry.place}: {reason}")
        if all(parameter.frozen for parameter in self.parameters) and not self.is_fixed:
            warn(f"{self.nodes[-1].entry.place}: every weight is frozen, so training changes nothing.")

    def _target_of(self, head: Entry) -> TargetSpec:
        return self.target.parts.get(head.head.name, self.target)

    def _node(self, link: Link) -> Node:
        spec = self.signature.inputs.get(link.inputs[0])
        layer = link.entry.layer.for_data(spec) if spec else link.entry.layer
        entry = replace(link.entry, layer=layer)
        if layer.reads_data and (not spec or link.inputs[1:]):
            raise entry.error(f"{layer.kind} works on the data itself. Put it first, or give it from: input.")
        check_input(link, self.signature)
        inputs = [self.shape_of(path) for path in link.inputs]
        try:
            if isinstance(layer, Head):
                layer, target = (
                    layer.for_signature(self.signature).for_features(inputs[0]),
                    self._target_of(entry),
                )
                entry = replace(entry, layer=layer)
                shape, weights = layer.head_shape(inputs[0], target), layer.head_weights(inputs[0], target)
            else:
                shape, weights = layer.output_shape(*inputs), layer.weights(*inputs)
        except ShapeError as error:
            given = " and ".join(map(self._describe, link.inputs))
            raise entry.error(f"{layer.kind} needs {error.need}, but {given}.\n{error.advice}") from None
        except ValueError as error:
            raise entry.error(str(error)) from None
        if math.prod(shape) > MOST_OUTPUTS:
            raise entry.error(
                f"this {layer.kind} entry gives {math.prod(shape):,} numbers a row, which no memory holds. "
                f"The limit is {MOST_OUTPUTS:,}."
            )
        factor = entry.rate_factor or 1
        weights = {
            name: replace(w, rate_factor=w.rate_factor * factor, in_head=w.in_head or isinstance(layer, Head))
            for name, w in weights.items()
        }
        position = int(link.path.partition(".")[0])
        return Node(
            entry,
            link.path,
            link.inputs,
            shape,
            _parameters(self.prefix + link.path, position, weights, entry.frozen),
        )

    def _describe(self, path: str) -> str:
        size = " × ".join(map(str, self.shape_of(path)))
        if path in self.input_shapes:
            return f"the data gives {size}" if path == INPUT else f"the input {path!r} gives {size}"
        entry = self._nodes[path].entry
        return f"the {entry.layer.kind} layer at {entry.place} gives {size}"


def _input_shape(spec: InputSpec, spans: tuple[range, ...]) -> Shape:
    embedded = sum(embedding.width for embedding in spec.embeddings)
    return (*spec.shape[:-1], (sum(map(len, spans)) or spec.shape[-1]) + embedded)


def _input_is_frozen(nodes: Sequence[Node], name: str) -> bool:
    """Embeddings have no entry of their own. They move only if an entry that learns sees them before a frozen
    one does: a frozen layer is of no use on inputs that drift."""
    exposed = {name}
    for node in nodes:
        if not node.entry.frozen and exposed.intersection(node.inputs):
            if node.parameters:
                return False
            exposed.add(node.path)
    return True


def _parameters(path: str, position: int, weights: dict[str, Weight], frozen: bool) -> dict[str, Parameter]:
    return {
        name: Parameter(
            f"{path}.{name}",
            position,
            weight,
            frozen,
            Tensor(weight.shape, "float32", "state"),
            Tensor(weight.shape, "bf16", "state") if weight.multiplied else None,
        )
        for name, weight in weights.items()
    }
