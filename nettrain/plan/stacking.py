"""Makes one plan of several that differ only in their numbers, for a back end to run as many members."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.plan.builder import Plan, Workspace
from nettrain.plan.expressions import Call, Constant, Expr, Tensor, as_expr, call, plain, walk
from nettrain.plan.operations import Operation

Node = Expr | Operation


class Outline:
    """A plan as a flat list of nodes. Plans with the same `key` can be stacked."""

    def __init__(self, plan: Plan, common: Collection[Tensor] = ()) -> None:
        """`common` is the state that all members only read."""
        self.plan, self.operations = plan, plan.operations()
        self.parts: dict[Node, dict[str, Any]] = {}  # the fields of each node

        def children(node: Node) -> list[Any]:
            self.parts[node] = parts = _parts(node)
            flat = (each for part in parts.values() for each in (part if isinstance(part, tuple) else [part]))
            return [part for part in flat if isinstance(part, Node) and not isinstance(part, Constant)]

        self.nodes: list[Node] = list(walk(self.operations, object, children))  # type: ignore[arg-type]
        places = {node: place for place, node in enumerate(self.nodes)}

        def outlined(value: Any) -> Hashable:
            if isinstance(value, Node):
                return None if isinstance(value, Constant) else places[value]
            return tuple(map(outlined, value)) if isinstance(value, tuple) else value

        def identity(node: Node) -> object:
            """All members read the same rows, and the same common state."""
            is_rows = isinstance(node, Tensor) and node.life == "data" and node not in plan.constants
            return node if is_rows or node in common else type(node)

        self.key = (
            plan.precision,
            *((identity(node), outlined(tuple(self.parts[node].values()))) for node in self.nodes),
        )


class Stack:
    """Each of some plans is run by `copies` members: member m runs plan m // copies.

    The first plan's tensors stand for those of all. `stack[tensor]` is the one that holds every member's.
    """

    def __init__(self, plans: int, copies: int, common: Collection[Tensor] = ()) -> None:
        """There stays one copy of the `common` tensors, as of all tensors if there is one member."""
        self.copies, self.members = copies, plans * copies
        self._workspace = Workspace()
        self._tensors = {tensor: tensor for tensor in common}

    def __getitem__(self, tensor: Tensor) -> Tensor:
        if self.members == 1:
            return tensor
        if tensor not in self._tensors:
            self._tensors[tensor] = replace(tensor, members=self.members)
        return self._tensors[tensor]

    def share(self, *tensors: Tensor | None) -> None:
        """The plans' first members then have one copy of each, their second members another, and so on."""
        self._tensors |= {tensor: replace(tensor, members=self.copies) for tensor in tensors if tensor}

    def plan(self, outlines: Sequence[Outline]) -> Plan:
        first = outlines[0]
        stacked, made = Plan(first.plan.precision), dict[Node, Any]()
        stacked.members, stacked.may_flush = self.members, first.plan.may_flush
        stacked.workspace = self._workspace

        def constant(values: Sequence[Any], like: Tensor) -> Tensor:
            varies = any(not np.array_equal(each, values[0]) for each in values)
            tensor = replace(like, members=self.members if varies else 1)
            stacked.constants[tensor] = np.repeat(values, self.copies, axis=0) if varies else values[0]
            return tensor

        def joined(parts: Sequence[Any]) -> Any:
            if isinstance(parts[0], Constant):
                numbers = [part.value for part in parts]
                return (
                    constant(numbers, Tensor((1,), life="data"))
                    if len(set(numbers)) > 1
                    else as_expr(numbers[0])
                )
            if isinstance(parts[0], tuple):
                return tuple(map(joined, zip(*parts, strict=True)))
            return made[parts[0]] if isinstance(parts[0], Node) else parts[0]

        for alike in zip(*(outline.nodes for outline in outlines), strict=True):
            node: Any = alike[0]
            if node in first.plan.constants:
                values = [outline.plan.constants[each] for outline, each in zip(outlines, alike, strict=True)]
                made[node] = constant(values, node)
            elif isinstance(node, Tensor):
                made[node] = self[node] if node.life in ("state", "feed") else node
            else:
                own = (outline.parts[each].values() for outline, each in zip(outlines, alike, strict=True))
                parts = dict(zip(first.parts[node], map(joined, zip(*own, strict=True)), strict=True))
                is_call = isinstance(node, Call)
                made[node] = call(node.primitive, *parts["arguments"]) if is_call else replace(node, **parts)
        stacked.written = [made[operation] for operation in first.operations]
        return stacked


def _parts(node: Node) -> dict[str, Any]:
    bare = plain(node) if isinstance(node, Expr) else node
    return {name: getattr(bare, name) for name in bare.__dataclass_fields__}
