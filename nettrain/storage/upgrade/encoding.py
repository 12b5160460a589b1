"""The input encoding of both releases, which has version 1."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import fields
from typing import Any

from nettrain.config import Config
from nettrain.data.encoding import VERSION, damaged_encoding
from nettrain.data.readers.rows import Rules
from nettrain.data.settings import DataSettings
from nettrain.storage.formats import Json


def upgraded_encoding(record: Json, config: Config) -> Json:
    try:
        return _from_version_1(record, config.data) if record["version"] == 1 else record
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged_encoding(error) from None


def _from_version_1(record: Json, settings: DataSettings) -> Json:
    """Upgrades a record of version 1.

    That had one input, whose kind only its fields told, and a `revision` of the rules for reading files.
    """
    new, revision = dict(record, version=VERSION, kind=_kind(record)), record.get("revision", 1)
    new.pop("revision", None)
    new["target"] = {key: value for key, value in record["target"].items() if value}
    if revision == 1:
        new["rules"] = {rule.name: False for rule in fields(Rules)}
        new["schema"] = record["schema"] | {"twins": _twins(record["schema"]["columns"], settings)}
    if steps := record.get("sequences"):
        new["sequences"] = steps | ({"by": [steps["by"]]} if isinstance(steps.get("by"), str) else {})
        new["split"] = record.get("split", {}) | {"padded": True}
    is_npy = revision == 1 and ".npy" in settings.train.path.suffixes
    return _renamed(new, _misspelt_fields(record["schema"])) if is_npy else new


def _kind(record: Json) -> str:
    if not (steps := record.get("sequences")):
        return "image" if record["features"]["image"] else "table"
    if "tokens" in steps:
        return "text" if "text" in steps else "running text"
    return "sound" if "audio" in steps else "series"


def _twins(columns: list[str], settings: DataSettings) -> dict[str, list[str]]:
    """The first release did not store the roles of columns that share a name. A position gave them."""
    keys = {"none": settings.ignore, "id": settings.id, "label": settings.label_keys}
    role_of = {
        key - 1 if key > 0 else len(columns) + key: role
        for role, given in keys.items()
        for key in given
        if isinstance(key, int)
    }
    places = defaultdict(list)
    for at, name in enumerate(columns):
        places[name].append(at)
    return {
        name: [role_of.get(at, "input") for at in own]
        for name, own in places.items()
        if len(own) > 1 and role_of.keys() & own
    }


def _misspelt_fields(schema: Json) -> dict[str, str]:
    """The first release read the UTF-8 names of an array's fields as Latin-1."""
    names = {}
    for name in (*schema["columns"], *schema["labels"]):
        with suppress(UnicodeError):
            names[name] = name.encode("latin-1").decode()
    return names


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _renamed(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each, names) for each in value]
    return names.get(value, value) if isinstance(value, str) else value
