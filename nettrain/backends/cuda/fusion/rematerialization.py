"""Computes a large temporary again where it is needed, if that moves fewer bytes than reading it back.

The gradient of an activation after a batch norm, for one, reads the norm's input in any case. So it has no
need of the norm's output, which then never reaches memory. And the other way round: an expression that a
temporary holds is read from there, if that moves fewer.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from nettrain.backends.cuda.fusion.groups import Group
from nettrain.backends.cuda.layout import Aliases, byte_count
from nettrain.backends.cuda.tasks import Task
from nettrain.backends.fusion.groups import Fusable
from nettrain.backends.fusion.memory import access_of
from nettrain.plan import Expr, Tensor, View
from nettrain.plan.expressions import Call, substituted, views_in, walk
from nettrain.plan.operations import Assign

LEAST_BYTES = 4 << 20  # For less, a kernel's time is mostly its launch.
MOST_CALLS = 32  # for each number. With more, the arithmetic would take longer than the read.


def rematerialize(steps: Sequence[Group | Task], aliases: Aliases) -> None:
    """Rewrites the groups' operations in place."""
    known = _Definitions(aliases)
    users = Counter(base for step in steps for base in access_of(step.parts, aliases).touched)

    def rewrite(group: Group, operations: list[Fusable]) -> None:
        users.subtract(access_of(group.parts, aliases).touched)
        group.operations = operations
        users.update(access_of(group.parts, aliases).touched)

    for step in steps:
        known.forget(access_of(step.parts, aliases).writes)
        if not isinstance(step, Group):
            continue
        nodes = set(walk(part.value for part in step.operations))
        for tensor, value in known.items():
            if value in nodes and _bytes_read(new := _with(step, value, tensor)) < _bytes_read(
                step.operations
            ):
                rewrite(step, new)
        for tensor in [
            view.tensor for part in step.operations for view in part.reads if view.tensor in known
        ]:
            if cheaper := known.cheaper_than(tensor, step, last_reader=users[tensor] == 2):
                rewrite(step, _with(step, tensor, cheaper))
        known.learn(step)


def _with(group: Group, old: Expr, new: Expr) -> list[Fusable]:
    return [replace(part, value=substituted(part.value, {old: new})) for part in group.operations]


def _bytes_read(operations: list[Fusable]) -> int:
    return sum(
        map(byte_count, {view.tensor for part in operations for view in part.reads if _is_large(view)})
    )


class _Definitions(dict[Tensor, Expr]):
    """The expressions that would still give what large temporaries hold."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases, self._bases = aliases, cache(self._bases_of)

    def learn(self, group: Group) -> None:
        for part in group.operations:
            self.forget({self.aliases[part.written.tensor]})
            match part:
                case Assign(Tensor(life="temporary", dtype="bf16" | "float32") as out, Call() as value):
                    whole = value.shape == out.shape and out.columns > 1
                    if whole and _is_large(out) and self.aliases[out] not in self._bases(value):
                        self[out] = value

    def forget(self, written: Iterable[object]) -> None:
        bases = set(written)
        for tensor in [t for t, value in self.items() if not bases.isdisjoint({t, *self._bases(value)})]:
            del self[tensor]

    def cheaper_than(self, tensor: Tensor, reader: Group, last_reader: bool) -> Expr | None:
        """An expression with no large operand that is new to the reader; or with one, if it spares the
        tensor's store too."""
        reads = [view for part in reader.operations for view in part.reads]
        nodes = walk(part.value for part in reader.operations)
        if any(isinstance(node, View) and node.tensor is tensor for node in nodes):
            return None
        at_hand, value = {view.tensor for view in reads}, self[tensor]
        while _calls(value) <= MOST_CALLS:
            new = {view.tensor for view in views_in([value]) if _is_large(view)} - at_hand
            if sum(map(byte_count, new)) <= last_reader * byte_count(tensor):
                return value
            if (deeper := substituted(value, {each: self[each] for each in new if each in self})) is value:
                break
            value = deeper
        return None

    def _bases_of(self, value: Expr) -> set[Tensor]:
        return {self.aliases[view.tensor] for view in views_in([value])}


def _is_large(value: Tensor | View) -> bool:
    return value.rows > 1 and value.columns > 1 and 2 * value.size >= LEAST_BYTES


def _calls(value: Expr) -> int:
    return sum(isinstance(node, Call) and node.size == value.size for node in walk([value]))
