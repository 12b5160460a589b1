"""Configs: from YAML and overrides to a typed `Config`, and back."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nettrain.config.blend import combinations, without_key
from nettrain.config.forms import form_of
from nettrain.config.labels import with_neighbors_goal
from nettrain.config.settings import Config, Init, TrainSettings
from nettrain.config.tree import Node, is_blank, tree_of
from nettrain.config.yaml_text import Parser, dump, read_file
from nettrain.data.settings import DataSettings
from nettrain.errors import ConfigError
from nettrain.network import Entry
from nettrain.network.pretrained import with_known_architectures

__all__ = [
    "NETWORK",
    "Config",
    "ConfigSource",
    "Init",
    "TrainSettings",
    "config_to_yaml",
    "data_to_load",
    "differences",
    "from_json",
    "json_schema",
    "load_config",
    "to_json",
    "with_setting",
]

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]
NETWORK: Any = tuple[Entry, ...]


def load_config(source: ConfigSource, overrides: Iterable[str] = ()) -> Config:
    """Reads a YAML file, or the same data as a dict, and applies each KEY=VALUE in turn."""
    tree = tree_of(source, "config") if isinstance(source, Mapping) else read_file(Path(source))
    for override in overrides:
        tree = overridden(tree, override)
    config: Config = form_of(Config).read(tree, "")
    return replace(config, written=tree)


def overridden(tree: Node, override: str) -> Node:
    place = f"override {override!r}"
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"{place}: expected KEY=VALUE with no spaces around the =, such as train.epochs=5.")
    value = Parser(place, Path(), numbered=False).parse(text)
    if is_blank(value):  # as an unset shell variable leaves it
        raise ConfigError(f"{place}: found nothing after the =. Give a value, or null to unset the key.")
    return without_key(form_of(Config).assign(tree, "", key.strip().split("."), value), key.strip())


def with_setting(config: Config, setting: Mapping[str, Any]) -> Config:
    """The config of one combination of its blend's values."""
    if not (setting or config.train.is_blend):
        return config
    form, tree = form_of(Config), config.written or tree_of(to_json(config), "config")
    for key, value in {**setting, "train.blend": None, "train.distill": None}.items():
        tree = form.assign(tree, "", key.split("."), tree_of(value, config.place("train.blend")))
    own: Config = form.read(tree, "")
    varied = {key.split(".")[1] for key in setting if key.startswith("train.")}
    train = replace(
        config.train, blend=None, distill=None, **{name: getattr(own.train, name) for name in varied}
    )
    network = with_neighbors_goal(with_known_architectures(own.network, config.network), config.head.goal)
    data = replace(config.data, scale=own.data.scale, bins=own.data.bins)
    return replace(config, data=data, network=network, train=train, written=tree)


def data_to_load(config: Config) -> DataSettings:
    """Returns the config's `data`, with each way of encoding the numbers that its blend tries."""
    blend = {key: values for key, values in (config.train.blend or {}).items() if key.startswith("data.")}
    tried = (with_setting(config, setting).data for setting in combinations(blend) if setting)
    return replace(config.data, variants=tuple((each.scale, each.bins) for each in tried))


def to_json(value: Any, hint: Any = None) -> Any:
    """A config, or a part of one, as JSON data with every default and with absolute paths."""
    hint = hint or type(value)
    return form_of(hint).write(value)


def from_json(hint: Any, data: Any, place: str) -> Any:
    """The inverse of `to_json`. Faults are reported at `place`."""
    tree = tree_of(data, place)
    value = form_of(hint).read(tree, "network" if hint == NETWORK else "")
    return replace(value, written=tree) if hint is Config else value


def config_to_yaml(config: Config) -> str:
    sections = to_json(config)
    return "".join(dump({name: keys}, inline_leaves=name == "network") for name, keys in sections.items())


def differences(old: Config, new: Config) -> dict[str, tuple[Any, Any]]:
    """The two values, as JSON data, of each key that differs: `network`, `data.test`, `train.epochs`, …"""
    before, after = by_dotted_key(old), by_dotted_key(new)
    changed = {key: before[key] != after[key] for key in before}
    changed["network"] = old.network != new.network  # As JSON data, `frozen: 1` would equal `frozen: true`.
    return {key: (before[key], after[key]) for key in before if changed[key]}


def by_dotted_key(config: Config) -> dict[str, Any]:
    sections = to_json(config)
    network = sections.pop("network")
    keys = {f"{section}.{key}": value for section in sections for key, value in sections[section].items()}
    return keys | {"network": network}


def json_schema() -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    schema = form_of(Config).schema(definitions)
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "nettrain config"}
    return header | schema | {"definitions": definitions}
