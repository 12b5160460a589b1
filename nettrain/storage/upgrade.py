"""The one place that knows what earlier releases stored. It brings their records to today's form."""

from collections import defaultdict

from nettrain.config import Config
from nettrain.data.encoding.record import VERSION, damaged_encoding
from nettrain.data.settings import DataSettings
from nettrain.storage.formats import Json


def upgraded_encoding(record: Json, config: Config) -> Json:
    try:
        return _from_version_1(record, config.data) if record["version"] == 1 else record
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged_encoding(error) from None


def _from_version_1(record: Json, settings: DataSettings) -> Json:
    """It had one input, whose kind only its fields told, and a `revision` of the rules for reading files."""
    new, revision = dict(record, version=VERSION, kind=_kind(record)), record.get("revision", 1)
    new["features"] = record["features"] | {"revision": revision}
    new["target"] = {key: value for key, value in record["target"].items() if value}
    if revision == 1:
        new["schema"] = record["schema"] | {"twins": _twins(record["schema"]["columns"], settings)}
    if steps := record.get("sequences"):
        new["sequences"] = steps | ({"by": [steps["by"]]} if isinstance(steps.get("by"), str) else {})
        new["split"] = record.get("split", {}) | {"padded": True}
    return new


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
