"""The form of a choice among registered dataclasses, such as the optimizers or the layers."""

import re
from typing import Any

from nettrain.config.form import Form, Schema, inside
from nettrain.config.records import FormOf, Record
from nettrain.config.tree import Mapping, Node, Scalar, is_blank, is_null, shown
from nettrain.errors import ConfigError, suggestion


class Kinds(Form):
    """`KIND`, `KIND: MAIN` or `KIND: {option: value}`, for the dataclasses of a registry.

    Options may also stand beside the kind, as `{dense: 256, bias: false}`.
    """

    def __init__(self, noun: str, registry: dict[str, Any], form_of: FormOf) -> None:
        self.noun, self.registry, self.form_of = noun, registry, form_of
        self.expected = f"one {noun}, such as {next(iter(registry))}"

    def record(self, kind: str) -> Record:
        record = self.form_of(self.registry[kind])
        assert isinstance(record, Record)
        return record

    def unknown(self, kind: str, place: str) -> ConfigError:
        has_value = kind.split()[:1] != [kind] or re.search("[:=(]", kind)
        advice = f"Write one {self.noun} as `kind` or `kind: value`, with a space after the colon."
        return ConfigError(
            f"{place}: unknown {self.noun} {kind[:100]!r}. "
            f"{advice if has_value else suggestion(kind.lower(), self.registry)}"
        )

    def split(self, node: Node, name: str) -> tuple[str, Mapping]:
        """The kind and the long spelling of its options."""
        if isinstance(node, Scalar) and not is_blank(node):
            node = Mapping(node.place, {}, {}).with_value(node.text, Scalar(node.place, ""))
        if not isinstance(node, Mapping) or not node.values:
            raise self.refusal(node, name)
        kinds = [key for key in node.values if key in self.registry]
        if not kinds:
            first = next(iter(node.values))
            raise self.unknown(first, node.key_places[first])
        if kinds[1:]:
            raise ConfigError(
                f"{node.key_places[kinds[1]]}: {name} holds both {kinds[0]} and {kinds[1]}, "
                f"but must be one {self.noun}. In a list, each starts with its own dash."
            )
        (kind,) = kinds
        record, value = self.record(kind), node.values[kind]
        if not (record.main or isinstance(value, Mapping) or is_blank(value) or is_null(value)):
            options = f"Its options go in braces: {', '.join(record.keys)}." if record.keys else ""
            raise ConfigError(
                f"{value.place}: {kind} takes no bare value, but found {shown(value)}. "
                f"Write just `{kind}`. {options}".strip()
            )
        inner, beside = record.mapping(value, inside(name, kind)), node.without(kind)
        for key in beside.values.keys() & inner.values.keys():
            raise ConfigError(
                f"{beside.key_places[key]}: {kind} is given its {key!r} twice. Keep one of them."
            )
        return kind, Mapping(
            node.key_places[kind], inner.values | beside.values, beside.key_places | inner.key_places
        )

    def fits(self, node: Node) -> bool:
        return isinstance(node, Scalar | Mapping)

    def read(self, node: Node, name: str) -> Any:
        kind, options = self.split(node, name)
        return self.record(kind).read(options, inside(name, kind))

    def holds(self, value: Any) -> bool:
        return type(value) in self.registry.values()

    def write(self, value: Any) -> Any:
        options = self.record(value.kind).write_long(value)
        return {value.kind: options} if options else value.kind

    def shared_schemas(self, kind: str, definitions: Schema) -> Schema:
        """Returns the schemas of the options that the kind takes besides its own."""
        return {}

    def schema(self, definitions: Schema) -> Schema:
        if self.noun not in definitions:
            definitions[self.noun] = {}  # `repeat` comes back here.
            bare = {"enum": [kind for kind in self.registry if not self.record(kind).required]}
            definitions[self.noun] = {
                "anyOf": [bare, *(self.kind_schema(k, definitions) for k in self.registry)]
            }
        return {"$ref": f"#/definitions/{self.noun}"}

    def kind_schema(self, kind: str, definitions: Schema) -> Schema:
        record, shared = self.record(kind), self.shared_schemas(kind, definitions)
        summary = (record.cls.__doc__ or "").partition("\n")[0]
        own = record.schema(definitions, shared)
        if not summary.startswith(f"{record.cls.__name__}("):  # what a dataclass makes up for itself
            own["description"] = summary
        beside = {name: key.schema(definitions) for name, key in record.keys.items()} | shared
        return {
            "type": "object",
            "properties": {kind: own} | beside,
            "required": [kind],
            "additionalProperties": False,
        }

    def switch(self, old: str, new: str, name: str, place: str) -> None:
        """Called when an override names another kind than the one written."""

    def assign_inside(self, node: Node | None, name: str, keys: list[str], value: Node) -> Node:
        kind, options = self.split(node, name) if node else (None, Mapping(value.place, {}, {}))
        if keys[0] in self.registry:
            if kind not in (None, keys[0]):
                self.switch(str(kind), keys[0], name, value.place)
                options = Mapping(value.place, {}, {})
            kind, keys = keys[0], keys[1:]
        if kind is None:
            raise self.unknown(keys[0], value.place)
        main = self.record(kind).main
        if main and not keys and not isinstance(value, Mapping):
            keys = [main]
        if keys:
            options = self.assign_option(kind, options, inside(name, kind), keys, value)
        else:
            _, given = self.split(Mapping(value.place, {}, {}).with_value(kind, value), name)
            options = Mapping(
                value.place, options.values | given.values, options.key_places | given.key_places
            )
        return Mapping(options.place, {}, {}).with_value(kind, options)

    def assign_option(self, kind: str, options: Mapping, name: str, keys: list[str], value: Node) -> Mapping:
        return self.record(kind).assign_inside(options, name, keys, value)
