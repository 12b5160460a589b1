"""A form is how one type is spelt in a config: it reads a tree, writes JSON data and states its schema."""

import operator
from abc import ABC, abstractmethod
from typing import Any

from annotated_types import Ge, Gt, Le, Lt, MaxLen, MinLen

from nettrain.config.tree import Node, is_blank, is_null, shown
from nettrain.errors import ConfigError

Schema = dict[str, Any]


class Form(ABC):
    """How values of one type are read from a config.

    In all methods `name` is the dotted key, for messages.
    """

    expected: str
    rank = 2  # in a union: 0 for values with their own spelling, 1 for any text, 2 for containers
    has_keys = False  # of its own, which an override can name

    @abstractmethod
    def fits(self, node: Node) -> bool:
        """Whether this is plainly the form's own spelling. `read` may take more."""

    @abstractmethod
    def read(self, node: Node, name: str) -> Any: ...

    @abstractmethod
    def holds(self, value: Any) -> bool:
        """Whether `read` could have given a value of this type."""

    def write(self, value: Any) -> Any:
        return value

    @abstractmethod
    def schema(self, definitions: Schema) -> Schema:
        """The JSON Schema. A form that can contain itself goes into `definitions`."""

    def assign(self, node: Node | None, name: str, keys: list[str], value: Node) -> Node:
        """`node` (None if it was not written) with `value` put at the path `keys`."""
        return self.assign_inside(node, name, keys, value) if keys else value

    def assign_inside(self, node: Node | None, name: str, keys: list[str], value: Node) -> Node:
        raise ConfigError(f"{value.place}: {name} is {self.expected}, so it has no key {keys[0]!r}.")

    def refusal(self, node: Node, name: str, advice: str = "") -> ConfigError:
        if is_blank(node):
            advice = "Give it a value or remove it. (Text that starts with # needs quotes.)"
        fault = f"{name or 'a config'} must be {self.expected}, but found {shown(node)}."
        return ConfigError(f"{node.place}: {fault} {advice}".strip())


def inside(name: str, key: object) -> str:
    return f"{name}.{key}" if name else str(key)


class OneOf(Form):
    """A union. The first member whose own spelling was used reads it, so they are tried by rank."""

    def __init__(self, members: list[Form], optional: bool) -> None:
        self.members, self.optional = sorted(members, key=lambda member: member.rank), optional
        self.rank = self.members[-1].rank
        self.expected = " or ".join(member.expected for member in self.members)

    def fits(self, node: Node) -> bool:
        return any(member.fits(node) for member in self.members)

    def read(self, node: Node, name: str) -> Any:
        if self.optional and is_null(node):
            return None
        if is_blank(node):  # Not taken for null: `missing: #N/A` looks just like this.
            raise self.refusal(node, name)
        for member in self.members:
            if member.fits(node) or len(self.members) == 1:
                return member.read(node, name)
        for member in self.members:
            try:
                return member.read(node, name)
            except ConfigError:
                continue
        raise self.refusal(node, name)

    def holds(self, value: Any) -> bool:
        return any(member.holds(value) for member in self.members)

    def write(self, value: Any) -> Any:
        return next((member.write(value) for member in self.members if member.holds(value)), value)

    def schema(self, definitions: Schema) -> Schema:
        return {
            "anyOf": [m.schema(definitions) for m in self.members]
            + ([{"type": "null"}] if self.optional else [])
        }

    def assign_inside(self, node: Node | None, name: str, keys: list[str], value: Node) -> Node:
        node = None if node and is_null(node) else node
        written = [member for member in self.members if node and member.fits(node)]
        member = (written or self.members)[0 if written else -1]  # The last is a container, if any is.
        return member.assign_inside(node, name, keys, value)


# For each constraint: its attribute, its test, its wording and its JSON Schema keyword.
BOUNDS: dict[type, tuple[str, Any, str, str]] = {
    Ge: ("ge", operator.ge, "be at least {}", "minimum"),
    Gt: ("gt", operator.gt, "be above {}", "exclusiveMinimum"),
    Le: ("le", operator.le, "be at most {}", "maximum"),
    Lt: ("lt", operator.lt, "be below {}", "exclusiveMaximum"),
    MinLen: ("min_length", lambda value, n: len(value) >= n, "have a length of at least {}", "minItems"),
    MaxLen: ("max_length", lambda value, n: len(value) <= n, "have a length of at most {}", "maxItems"),
}


class Bounded(OneOf):
    """A form under one `annotated_types` constraint."""

    def __init__(self, form: Form, constraint: object) -> None:
        super().__init__([form], optional=False)
        attribute, self.test, self.wording, self.keyword = BOUNDS[type(constraint)]
        self.bound = getattr(constraint, attribute)

    def read(self, node: Node, name: str) -> Any:
        value = self.members[0].read(node, name)
        if value is not None and not self.test(value, self.bound):
            raise ConfigError(
                f"{node.place}: {name} must {self.wording.format(self.bound)}, but found {shown(node)}."
            )
        return value

    def schema(self, definitions: Schema) -> Schema:
        return self.members[0].schema(definitions) | {self.keyword: self.bound}
