"""`train.blend`: lists of values for some keys, and the config of each combination."""

from dataclasses import replace
from itertools import product
from typing import Any, NewType

from nettrain.config.form import Form, Schema
from nettrain.config.scalars import Boolean, Number
from nettrain.config.tree import Mapping, Node, Sequence, is_blank, is_null

Unread = NewType("Unread", object)  # JSON data that gets its type from the key it is later given to
Blend = dict[str, tuple[Unread, ...]]

MOST_MEMBERS = 4096
SETTINGS = "settings"  # a key whose values are mappings, each of which sets several keys together
# The other keys say what all the members have in common: their rows, their epochs and how they are judged.
BLENDABLE = (
    "network",
    "data.bins",
    "data.scale",
    *(f"train.{key}" for key in ("batch_size", "optimizer", "learning_rate", "weight_decay", "clip_norm")),
    *(f"train.{key}" for key in ("average", "schedule", "warmup", "seed", "text_rate_factor")),
)


class AnyValue(Form):
    expected = "a value"

    def fits(self, node: Node) -> bool:
        return True

    def read(self, node: Node, name: str) -> Any:
        if isinstance(node, Sequence):
            return [self.read(item, name) for item in node.items]
        if isinstance(node, Mapping):
            return {key: self.read(value, name) for key, value in node.values.items()}
        if is_blank(node) or is_null(node):
            return None
        if Number().fits(node) and (number := Number().parse(node)) is not None:
            return int(number) if node.text.lstrip("+-").isdigit() else number
        return Boolean().parse(node) if Boolean().fits(node) else node.text

    def holds(self, value: Any) -> bool:
        return True

    def schema(self, definitions: Schema) -> Schema:
        return {}


def overlap(key: str, other: str) -> bool:
    """Whether one dotted key is the other, or lies inside it."""
    return f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.")


def check_blend(blend: Blend) -> None:
    together: Any = blend.get(SETTINGS, ({},))
    if not together or not all(isinstance(each, dict) for each in together):
        raise ValueError(f"train.blend needs a list of mappings for {SETTINGS}, each from keys to values.")
    inner = {key: (value,) for each in together for key, value in each.items()}
    for key in inner:
        if key.startswith("data.") or any(overlap(key, other) for other in blend):
            raise ValueError(
                f"train.blend can vary {key!r} by a list of its own, and then not in {SETTINGS}."
            )
    for key, values in (inner | {key: each for key, each in blend.items() if key != SETTINGS}).items():
        if not any(f"{key}.".startswith(f"{allowed}.") for allowed in BLENDABLE):
            raise ValueError(
                f"train.blend cannot vary {key!r}. It can vary {', '.join(BLENDABLE)}, and the keys inside "
                "them. Compare others with `nettrain sweep`."
            )
        typed = [(isinstance(value, bool), value) for value in values]  # Python takes true for 1.
        if not values or any(value in typed[:at] for at, value in enumerate(typed)):
            raise ValueError(f"train.blend needs a list of different values for {key!r}.")


def combinations(blend: Blend) -> list[dict[str, Any]]:
    """The last key changes fastest. An empty blend has one combination, which sets nothing."""
    found: dict[str, dict[str, Any]] = {}  # An override can leave two of SETTINGS alike.
    for values in product(*blend.values()):
        setting: dict[str, Any] = dict(zip(blend, values, strict=True))
        together = setting.pop(SETTINGS, {})
        found.setdefault(repr(setting | together), setting | together)
    return list(found.values())


def without_key(config: Node, key: str) -> Node:
    """A key that is overridden has one value, so it leaves the blend."""
    train = config.values.get("train") if isinstance(config, Mapping) else None
    blend = train.values.get("blend") if isinstance(train, Mapping) else None
    if isinstance(config, Mapping) and isinstance(train, Mapping) and isinstance(blend, Mapping):
        rest = _without(blend, key)
        if isinstance(together := rest.values.get(SETTINGS), Sequence):
            items = [_without(each, key) if isinstance(each, Mapping) else each for each in together.items]
            together = replace(together, items=tuple(items))
            rest = Mapping(rest.place, rest.values | {SETTINGS: together}, rest.key_places)
        train = Mapping(train.place, train.values | {"blend": rest}, train.key_places)
        return Mapping(config.place, config.values | {"train": train}, config.key_places)
    return config


def _without(keys: Mapping, key: str) -> Mapping:
    return keys.without(*(each for each in keys.values if overlap(each, key)))
