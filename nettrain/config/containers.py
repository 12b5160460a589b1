"""Forms of lists and of mappings whose keys are the user's own."""

from typing import Any

from nettrain.config.form import Form, Schema, inside
from nettrain.config.tree import Mapping, Node, Scalar, Sequence, is_blank, is_null
from nettrain.errors import ConfigError


class ListOf(Form):
    """A tuple of any length. A single value stands for a list of one."""

    expected = "a list"

    def __init__(self, item: Form) -> None:
        self.item = item

    def form_at(self, position: int) -> Form:
        return self.item

    def items(self, node: Node, name: str) -> tuple[Node, ...]:
        if isinstance(node, Sequence):
            return node.items
        if isinstance(node, Scalar) and not is_blank(node) and not is_null(node):
            return (node,)
        raise self.refusal(node, name, "Start each item with a dash and a space, or write [a, b].")

    def fits(self, node: Node) -> bool:
        return isinstance(node, Sequence)

    def read(self, node: Node, name: str) -> tuple[Any, ...]:
        return tuple(
            self.form_at(position).read(item, name if item is node else inside(name, position))
            for position, item in enumerate(self.items(node, name))
        )

    def holds(self, value: Any) -> bool:
        return isinstance(value, tuple)

    def write(self, value: tuple[Any, ...]) -> list[Any]:
        return [self.form_at(position).write(item) for position, item in enumerate(value)]

    def schema(self, definitions: Schema) -> Schema:
        item = self.item.schema(definitions)
        return {"anyOf": [{"type": "array", "items": item}, {"allOf": [item, {"not": {"type": "object"}}]}]}

    def assign_inside(self, node: Node | None, name: str, keys: list[str], value: Node) -> Node:
        items = list(self.items(node, name)) if node else []
        if keys[0] not in map(str, range(len(items))):
            advice = f"Positions run from 0 to {len(items) - 1}" if items else f"Set all of it: {name}=[...]"
            raise ConfigError(f"{value.place}: the list {name} has no item {keys[0]!r}. {advice}.")
        position = int(keys[0])
        items[position] = self.form_at(position).assign(
            items[position], inside(name, position), keys[1:], value
        )
        return Sequence((node or value).place, tuple(items))


class FixedList(ListOf):
    def __init__(self, forms: list[Form]) -> None:
        self.forms = forms
        self.expected = f"a list of {len(forms)}"

    def form_at(self, position: int) -> Form:
        return self.forms[position]

    def items(self, node: Node, name: str) -> tuple[Node, ...]:
        if not isinstance(node, Sequence) or len(node.items) != len(self.forms):
            raise self.refusal(node, name, "Write it in brackets, with commas between the items.")
        return node.items

    def schema(self, definitions: Schema) -> Schema:
        items = [form.schema(definitions) for form in self.forms]
        return {"type": "array", "items": items, "minItems": len(items), "maxItems": len(items)}


class MapOf(Form):
    """A dict, such as one by column."""

    expected = "a mapping"

    def __init__(self, key: Form, item: Form) -> None:
        self.key, self.item = key, item

    def mapping(self, node: Node, name: str) -> Mapping:
        if not isinstance(node, Mapping):
            raise self.refusal(node, name, "Write it as {name: value}.")
        return node

    def fits(self, node: Node) -> bool:
        return isinstance(node, Mapping)

    def read(self, node: Node, name: str) -> dict[Any, Any]:
        mapping, read = self.mapping(node, name), {}
        for text, value in mapping.values.items():
            # A key goes by its text alone, quoted or not, because JSON has to quote them all.
            key = self.key.read(Scalar(mapping.key_places[text], text, quoted=not text), f"a key of {name}")
            read[key] = self.item.read(value, inside(name, text))
        return read

    def holds(self, value: Any) -> bool:
        return isinstance(value, dict)

    def write(self, value: dict[Any, Any]) -> dict[str, Any]:
        return {str(key): self.item.write(item) for key, item in value.items()}

    def schema(self, definitions: Schema) -> Schema:
        return {"type": "object", "additionalProperties": self.item.schema(definitions)}

    def assign_inside(self, node: Node | None, name: str, keys: list[str], value: Node) -> Node:
        mapping = self.mapping(node, name) if node else Mapping(value.place, {}, {})
        if self.item.has_keys:  # The name of an input is followed by one of its keys.
            own = self.item.assign(mapping.values.get(keys[0]), inside(name, keys[0]), keys[1:], value)
            return mapping.with_value(keys[0], own)
        return mapping.with_value(".".join(keys), value)  # A column's name may hold dots.
