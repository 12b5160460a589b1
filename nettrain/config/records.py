"""The form of a dataclass: a mapping whose keys are its fields."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, NamedTuple, get_type_hints

from nettrain.config.form import Form, Schema, inside
from nettrain.config.tree import Mapping, Node, Scalar, is_blank, is_null, locate
from nettrain.errors import ConfigError, suggestion

FormOf = Callable[[Any], Form]
SPACING_ADVICE = "Write it as `key: value`, with a space after the colon."


def unknown_key(key: str, place: str, name: str, known: list[str]) -> ConfigError:
    if re.search("[:=]", key):
        advice = SPACING_ADVICE
    else:
        advice = suggestion(key.lower(), known) if known else "It takes no options."
    return ConfigError(f"{place}: unknown key {key[:100]!r} in {name or 'the config'}. {advice}")


class Key(NamedTuple):
    field: dataclasses.Field[Any]
    form: Form

    @property
    def default(self) -> Any:
        factory = self.field.default_factory
        return self.field.default if factory is dataclasses.MISSING else factory()

    def schema(self, definitions: Schema) -> Schema:
        schema: Schema = {"allOf": [self.form.schema(definitions)]}  # Beside a $ref, the rest is ignored.
        if "help" in self.field.metadata:
            schema["description"] = self.field.metadata["help"]
        if self.default is not dataclasses.MISSING:
            schema["default"] = self.form.write(self.default)
        return schema


class Record(Form):
    """A dataclass. If the class names a `main` key, a bare value sets that key.

    A field's metadata may give its `key`, where that differs from its name; None means it is not a key.
    """

    has_keys = True

    def __init__(self, cls: type, form_of: FormOf) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {f.metadata.get("key", f.name): f for f in dataclasses.fields(cls) if f.init}
        self.cls = cls
        self.keys = {key: Key(f, form_of(hints[f.name])) for key, f in fields.items() if key}
        self.required = [name for name, key in self.keys.items() if key.default is dataclasses.MISSING]
        self.main: str | None = getattr(cls, "main", None)
        if self.main:
            self.expected = f"{self.keys[self.main].form.expected} or a mapping"
        else:
            self.expected = (
                f"a mapping with keys such as {' and '.join((self.required or list(self.keys))[:2])}"
            )

    def mapping(self, node: Node, name: str) -> Mapping:
        """The long spelling."""
        if isinstance(node, Mapping):
            return node
        if is_blank(node) or is_null(node):
            return Mapping(node.place, {}, {})
        if self.main:
            return Mapping(node.place, {}, {}).with_value(self.main, node)
        unspaced = isinstance(node, Scalar) and re.search("[:=]", node.text)
        raise self.refusal(node, name, SPACING_ADVICE if unspaced else "")

    def key(self, key: str, place: str, name: str) -> Key:
        if key in self.keys:
            return self.keys[key]
        for section, inner in self.keys.items():
            if isinstance(inner.form, Record) and not inner.form.main and key in inner.form.keys:
                raise ConfigError(
                    f"{place}: unknown key {key!r}. It belongs under {section}: {section}.{key}."
                )
        raise unknown_key(key, place, name, list(self.keys))

    def fits(self, node: Node) -> bool:
        return isinstance(node, Mapping) or bool(self.main and self.keys[self.main].form.fits(node))

    def read(self, node: Node, name: str) -> Any:
        mapping, given = self.mapping(node, name), {}
        keys = {key: self.key(key, mapping.key_places[key], name) for key in mapping.values}
        for key, value in mapping.values.items():
            label = name if key == self.main else inside(name, key)
            given[keys[key].field.name] = keys[key].form.read(value, label)
        for key in self.required:
            if key not in keys:
                raise ConfigError(
                    f"{node.place}: {name or 'the config'} lacks the key {key!r}. "
                    f"Add it: it is {self.keys[key].form.expected}."
                )
        try:
            return self.cls(**given)
        except ValueError as error:  # Its first word may name the key at fault.
            first_word = re.split(r"[ :`]", str(error).lstrip("`").removeprefix(f"{name}."))[0]
            raise ConfigError(f"{locate(mapping, first_word)}: {error}") from None

    def holds(self, value: Any) -> bool:
        return isinstance(value, self.cls)

    def write_long(self, value: Any) -> dict[str, Any]:
        return {name: key.form.write(getattr(value, key.field.name)) for name, key in self.keys.items()}

    def write(self, value: Any) -> Any:
        written = self.write_long(value)
        if not self.main:
            return written
        given = {k: v for k, v in written.items() if v is not None or self.keys[k].default is not None}
        return given[self.main] if list(given) == [self.main] else given

    def schema(self, definitions: Schema, more: Schema | None = None) -> Schema:
        properties = {name: key.schema(definitions) for name, key in self.keys.items()} | (more or {})
        spellings = [
            {
                "type": "object",
                "properties": properties,
                "required": self.required,
                "additionalProperties": False,
            }
        ]
        if self.main and set(self.required) <= {self.main}:
            spellings.append(properties[self.main])
        if not self.required:
            spellings.append({"type": "null"})
        return {"anyOf": spellings} if spellings[1:] else spellings[0]

    def assign_inside(self, node: Node | None, name: str, keys: list[str], value: Node) -> Mapping:
        mapping = self.mapping(node, name) if node else Mapping(value.place, {}, {})
        form = self.key(keys[0], value.place, name).form
        inner = form.assign(mapping.values.get(keys[0]), inside(name, keys[0]), keys[1:], value)
        return mapping.with_value(keys[0], inner)
