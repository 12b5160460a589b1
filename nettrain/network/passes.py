"""Writes a network's forward and backward pass into a plan."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from nettrain.layers import Head, Supervised
from nettrain.layers.base import Context, Lookup
from nettrain.layers.concat import join
from nettrain.layers.heads.base import BatchResult, Targets
from nettrain.layers.heads.slices import is_sliced, loss_in_slices
from nettrain.layers.heads.stepwise import loss_of_outputs
from nettrain.network.cached_features import cached_fields, needed_paths, read_cached
from nettrain.network.inputs import Inputs as Inputs
from nettrain.network.inputs import row_input, sequence_input
from nettrain.network.network import Network, Node, Parameter
from nettrain.plan import Plan, Precision, Tensor
from nettrain.plan.gradients import backpropagate
from nettrain.plan.sequences import real_steps
from nettrain.spec import field_of


class Pass:
    """Appends the layers below the heads at once. With a `noise_key` they behave as in training.

    `operand` gives the tensor that stands for a parameter in the plan's precision. If `sparse`, the
    gradient of a table is that of the vectors which were looked up in it.
    """

    def __init__(
        self,
        network: Network,
        plan: Plan,
        inputs: Inputs,
        noise_key: Tensor | None = None,
        operand: Callable[[Parameter, Precision], Tensor] = Parameter.operand,
        sparse: bool = False,
    ) -> None:
        self._sparse = sparse
        self.network, self.plan, self._noise_key, self._operand = network, plan, noise_key, operand
        self._contexts: list[tuple[dict[str, Parameter], Context]] = []
        # For each path that has the data's steps: their lengths and which are real, unless all are.
        self._steps: dict[str, tuple[Tensor | None, Tensor | None]] = {}
        self._heads: list[tuple[Head, Context, Tensor]] = []  # each with its features
        cached = cached_fields(network, inputs)
        needed = needed_paths(network, cached)
        self.values = self._inputs(inputs, needed)  # by path
        for node in network.nodes:
            if isinstance(head := node.entry.layer, Head):
                _, real = self._steps.get(node.inputs[0], (None, None))
                context = self._context(node.named_parameters | network.tied(node), node.entry.frozen)
                self._heads.append(
                    (head, replace(context, real=real, fields=inputs), self.values[node.inputs[0]])
                )
            elif node.path in needed and node.path not in cached:
                self.values[node.path] = self._forward(node)
            else:
                self._context({}, True)  # The layers after it keep their streams of random numbers.
                if node.path in needed:
                    self.values[node.path] = self._cached(node, cached[node.path], inputs)
        self._features_path = network.nodes[-1].inputs[0]

    @property
    def features(self) -> Tensor:
        """The last head's input."""
        return self.values[self._features_path]

    @property
    def lookups(self) -> dict[Parameter, Lookup]:
        found = ((parameters, context.lookups or {}) for parameters, context in self._contexts)
        return {parameters[name]: each for parameters, lookups in found for name, each in lookups.items()}

    def flat(self, name: str | None) -> Tensor:
        """The outputs of the entry with that name, or else the head's input, with a row for each example.

        Where the data's steps remain, they keep their axis.
        """
        path = self._features_path if name is None else self.network.names[name]
        return self.values[path] if path in self._steps else self.plan.flatten(self.values[path])

    def outputs(self) -> Tensor:
        """The outputs of a head that predicts, or of several side by side."""
        each = [cast(Supervised, head).outputs(context, features) for head, context, features in self._heads]
        return join(self.plan, each) if each[1:] else each[0]

    def compute_loss(self, targets: Targets) -> BatchResult:
        head, context, features = self._heads[0]
        if not self._heads[1:] and is_sliced(head, targets.target, features.rows):
            return loss_in_slices(head, context, features, targets)
        if targets.target.stepwise or self._heads[1:]:
            return loss_of_outputs(self.network.supervised, self.plan, self.outputs(), targets)
        return head.compute_loss(context, features, targets)

    def gradients(self, result: BatchResult) -> dict[Parameter, Tensor]:
        """Appends the backward pass. Gives the gradients that the optimiser needs, the last layer's first."""
        vectors = {parameter: lookup.vectors for parameter, lookup in self.lookups.items()}
        learnt = {
            vectors.get(parameter, context.weights[name]): parameter
            for parameters, context in reversed(self._contexts)
            for name, parameter in parameters.items()
            if parameter.optimized
        }
        own = {tensor: move for _, context in self._contexts for tensor, move in context.own_updates.items()}
        found = {}
        for tensor, gradient in backpropagate(self.plan, result.objective, [*learnt, *own]):
            if tensor in own:
                own[tensor](gradient)
            elif learnt[tensor] in vectors:
                found[tensor] = gradient
            else:  # At once, so that ranks add up one layer's gradients while they work out the next's.
                found[tensor] = self.plan.all_reduce(gradient)
        return {parameter: found[tensor] for tensor, parameter in learnt.items()}

    def _cached(self, node: Node, field: str, inputs: Inputs) -> Tensor:
        y, lengths = read_cached(self.network, self.plan, node, field, inputs)
        if node.path in self.network.steps.at:
            self._steps[node.path] = lengths, lengths and real_steps(self.plan, lengths, y.shape[1])
        return y

    def _forward(self, node: Node) -> Tensor:
        layer, context = node.entry.layer, self._context(node.named_parameters, node.entry.frozen)
        lengths, real = self._steps.get(node.inputs[0], (None, None))
        y = layer.forward(
            replace(context, lengths=lengths, real=real), *map(self.values.__getitem__, node.inputs)
        )
        if node.inputs[0] not in self._steps or layer.ends_sequence:
            return y
        if lengths and (span := layer.span()) and not span.keeps_length:
            lengths = self.plan.compute(span.lengths(lengths), "int32")
            real = real_steps(self.plan, lengths, y.shape[1])
        self._steps[node.path] = lengths, real
        return y if layer.keeps_padding else self.plan.compute(replace(context, real=real).masked(y))

    def _inputs(self, inputs: Inputs, needed: set[str]) -> dict[str, Tensor]:
        read, values = {path for node in self.network.nodes for path in node.inputs}, {}
        for name, spec in self.network.signature.inputs.items():
            if name in needed:
                values[name] = self._input(name, inputs)
            elif name in read and (spec.is_sequence or spec.embeddings):
                self._context({}, True)  # as `_input` would, so that the streams stay the same
        return values

    def _input(self, name: str, inputs: Inputs) -> Tensor:
        spec, tables = self.network.signature.inputs[name], self.network.embeddings[name]
        if not spec.is_sequence:
            context = self._context(tables, False) if tables else Context(self.plan, {})
            return row_input(self.network, name, context, inputs)
        context = self._context(tables, False)
        x, given = sequence_input(self.network, name, context, inputs), inputs.get(field_of(name, "lengths"))
        lengths = None if given is None else self.plan.compute(given, "int32")
        real = lengths and real_steps(self.plan, lengths, x.shape[1])
        self._steps[name] = lengths, real
        return x if spec.tokens else self.plan.compute(replace(context, real=real).masked(x))

    def _context(self, parameters: dict[str, Parameter], frozen: bool) -> Context:
        weights = {
            name: self._operand(parameter, self.plan.precision) for name, parameter in parameters.items()
        }
        training = self._noise_key is not None
        stream, lookups = len(self._contexts), dict[str, Lookup]() if self._sparse else None
        context = Context(self.plan, weights, training, frozen, self._noise_key, stream, lookups=lookups)
        self._contexts.append((parameters, context))
        return context
