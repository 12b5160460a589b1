"""Walks a plan's operations from the last to the first, and appends the work for their gradients."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nettrain.plan.builder import Plan
from nettrain.plan.expressions import (
    Array,
    Call,
    CustomCall,
    Expr,
    Tensor,
    View,
    as_expr,
    as_view,
    broadcast,
    walk,
)
from nettrain.plan.gradients.operations import gradients_of
from nettrain.plan.gradients.primitives import RULES, Chosen, Summed
from nettrain.plan.gradients.sums import Term, gradient_tensor, total
from nettrain.plan.operations import Assign, Operation


def backpropagate(
    plan: Plan, value: Expr, wanted: Iterable[Tensor], dy: Array = 1.0, first: int = 0
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each wanted tensor with its gradient of the sum of `value × dy`, as soon as that is complete.

    Each number of a temporary must have been written only once. What the plan wrote before its operation
    number `first` counts as given.
    """
    backward = _Backward(plan, wanted, first)
    backward.push(value, dy)
    for operation in reversed(backward.operations):
        backward.step(operation)
        yield from ((tensor, backward.gradient(tensor)) for tensor in backward.first_read[operation])
    yield from ((tensor, backward.gradient(tensor)) for tensor in backward.unread)


class _Backward:
    def __init__(self, plan: Plan, wanted: Iterable[Tensor], first: int) -> None:
        self.plan, self.unread = plan, dict.fromkeys(wanted)
        self._varying = set(self.unread)  # the tensors that depend on a wanted one
        self.operations: list[Operation] = []  # that read one of those
        self.first_read: dict[Operation, list[Tensor]] = defaultdict(list)
        for operation in plan.written[first:]:
            read = dict.fromkeys(view.tensor for view in operation.reads if view.tensor in self._varying)
            if read and operation.written.tensor.life == "temporary":
                self.operations.append(operation)
                self._varying.add(operation.written.tensor)
                for tensor in [tensor for tensor in read if tensor in self.unread]:
                    self.first_read[operation].append(tensor)
                    del self.unread[tensor]
        self._uses: dict[Tensor, dict[Tensor | View, list[Term]]] = defaultdict(lambda: defaultdict(list))
        self._gradients: dict[Tensor, Tensor] = {}

    def gradient(self, tensor: Tensor) -> Tensor:
        """Every use of the tensor must have been gone through."""
        if tensor not in self._gradients:
            self._gradients[tensor] = gradient_tensor(self.plan, tensor, self._uses[tensor])
        return self._gradients[tensor]

    def step(self, operation: Operation) -> None:
        out = operation.written
        if out.tensor not in self._uses:
            return
        dy = self.gradient(out.tensor)
        if not isinstance(operation, Assign):
            for value, gradient in gradients_of(operation, self.plan, dy):
                self.push(value, gradient)
        elif isinstance(operation.out, Tensor):
            self.push(operation.value, dy, operation.out)
        elif out.picks is None:
            self.push(operation.value, dy.part(out.start, out.start + out.columns))
        else:
            self.push(operation.value, dy.pick(out.picks).part(out.start, out.start + out.columns))

    def push(self, root: Expr, gradient: Array, stored: Tensor | None = None) -> None:
        """Takes a gradient down an expression, to the tensors that it reads.

        Where the expression's value is `stored`, its rule reads that instead of computing it again.
        """
        nodes, varying = list(walk([root], Call, _inputs)), set[Expr]()
        for node in nodes:
            read = isinstance(node, Tensor | View) and as_view(node).tensor in self._varying
            if read or (isinstance(node, Call) and not varying.isdisjoint(_inputs(node))):
                varying.add(node)
        dy = as_expr(gradient)
        terms: dict[Expr, list[Term]] = defaultdict(list)
        terms[root].append(Term(dy, broadcast(root.shape, dy.shape)))
        for node in (node for node in reversed(nodes) if node in varying and node in terms):
            if isinstance(node, Tensor | View):
                self._uses[as_view(node).tensor][node] += terms[node]
            elif isinstance(node, Call):
                y = stored if node is root and stored and stored.shape == root.shape else node
                for operand, term in _chain_rule(node, y, total(self.plan, terms[node], node)):
                    terms[operand].append(term)


def _inputs(call: Call) -> Sequence[Expr]:
    if isinstance(call, CustomCall):
        return call.inputs
    return call.arguments if call.primitive in RULES else ()


def _chain_rule(call: Call, y: Expr, dy: Term) -> Iterator[tuple[Expr, Term]]:
    rule = call.rule if isinstance(call, CustomCall) else RULES[call.primitive]
    for operand, result in zip(_inputs(call), rule(dy.value, y, *_inputs(call)), strict=True):
        shape = broadcast(call.shape, operand.shape)
        if isinstance(result, Chosen):
            taken = result.condition if dy.taken is None else dy.taken & result.condition
            yield operand, Term(dy.value, shape, taken)
        elif isinstance(result, Summed):
            yield operand, Term(result.value, operand.shape)
        elif result is not None:
            yield operand, Term(result, shape, dy.taken)
