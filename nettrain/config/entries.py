"""The form of an entry of the network: a layer, and the options that every entry takes."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Ge

from nettrain.config.form import Schema, inside
from nettrain.config.kinds import Kinds
from nettrain.config.records import FormOf, Record, unknown_key
from nettrain.config.tree import Mapping, Node
from nettrain.errors import ConfigError
from nettrain.layers import Head
from nettrain.layers.base import Positive
from nettrain.layers.heads.options import HeadOptions
from nettrain.network.entries import Block, Entry, Repeat


@dataclass(frozen=True)
class EntryOptions:
    """What any entry takes besides its layer's options."""

    name: str | None = field(default=None, metadata={"help": "A name by which later entries can read this."})
    source: str | None = field(
        default=None, metadata={"key": "from", "help": "An earlier name, or `input`, to read from."}
    )
    frozen: bool | Annotated[int, Ge(0)] = field(
        default=False,
        metadata={
            "help": "Leave these weights as they start. On pretrained or repeat, N is the first N blocks."
        },
    )
    rate_factor: Positive | None = field(default=None, metadata={"help": "Multiplies its learning rate."})


class Entries(Kinds):
    def __init__(self, noun: str, registry: dict[str, Any], form_of: FormOf) -> None:
        super().__init__(noun, registry, form_of)
        self.shared = Record(EntryOptions, form_of)
        self.of_heads = Record(HeadOptions, form_of)

    def _records(self, kind: str) -> list[Record]:
        """Each that has some of the kind's options."""
        return [
            self.record(kind),
            self.shared,
            *([self.of_heads] if issubclass(self.registry[kind], Head) else []),
        ]

    def read(self, node: Node, name: str) -> Entry:
        kind, options = self.split(node, name)
        name = inside(name, kind)
        for key in options.values:
            self.owner(kind, key, options.key_places[key], name)
        layer, shared, *head = (
            each.read(options.without(*options.values.keys() - each.keys.keys()), name)
            for each in self._records(kind)
        )
        if isinstance(shared.frozen, bool):
            return Entry(layer, **vars(shared), head=head[0] if head else HeadOptions(), place=options.place)
        if not isinstance(layer, Repeat | Block):
            raise ConfigError(
                f"{options.key_places['frozen']}: frozen: {shared.frozen} counts the blocks of pretrained or "
                f"repeat, and {kind} has none. Write true or false."
            )
        return Entry(
            layer, **vars(shared) | {"frozen": False}, frozen_blocks=shared.frozen, place=options.place
        )

    def unknown(self, kind: str, place: str) -> ConfigError:
        error = super().unknown(kind, place)
        if not kind.isidentifier():
            return error
        return ConfigError(f"{error}\nIf a plugin defines it, start with `nettrain --plugin FILE.py`.")

    def owner(self, kind: str, key: str, place: str, name: str) -> Record:
        owners = {known: record for record in self._records(kind) for known in record.keys}
        if key not in owners:
            raise unknown_key(key, place, name, list(owners))
        return owners[key]

    def holds(self, value: Any) -> bool:
        return isinstance(value, Entry)

    def write(self, value: Entry) -> Any:
        shared = {
            key: given for key, given in self.shared.write_long(value).items() if given not in (None, False)
        }
        shared |= {"frozen": value.frozen_blocks} if value.frozen_blocks else {}
        usual = self.of_heads.write_long(HeadOptions())
        shared |= {key: own for key, own in self.of_heads.write_long(value.head).items() if own != usual[key]}
        options = self.record(value.layer.kind).write_long(value.layer) | shared
        return {value.layer.kind: options} if options else value.layer.kind

    def shared_schemas(self, kind: str, definitions: Schema) -> Schema:
        keys = (each for record in self._records(kind)[1:] for each in record.keys.items())
        return {name: key.schema(definitions) for name, key in keys}

    def switch(self, old: str, new: str, name: str, place: str) -> None:
        """Refuses to change an entry's kind, which is more likely a position miscounted than a wish for
        another layer."""
        raise ConfigError(
            f"{place}: {name} is {old}, not {new}. Positions count from 0. "
            f"To replace the entry, write '{name}={{{new}: ...}}'."
        )

    def assign_option(self, kind: str, options: Mapping, name: str, keys: list[str], value: Node) -> Mapping:
        return self.owner(kind, keys[0], value.place, name).assign_inside(options, name, keys, value)
