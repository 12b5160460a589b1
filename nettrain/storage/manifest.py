"""The manifest, which says what exported weights mean and which network they belong to."""

import hashlib
import json
from itertools import islice
from pathlib import Path

from nettrain.data import Encoding
from nettrain.errors import ConfigError, ModelError
from nettrain.spec import INPUT
from nettrain.storage import raw
from nettrain.storage.formats import Json, damaged, parse_record
from nettrain.storage.model import Blueprint, Model, read_blueprint

CHECKSUMS = ("sha256", "manifest_sha256")
MOST_LISTED = 100_000


def manifest_text(model: Model, sha256: str) -> str:
    model = model.simplest()
    encoding, record = model.encoding, model.to_json()
    targets = zip(encoding.target_names, encoding.target_center, encoding.target_scale, strict=True)
    log = {"log": True} if encoding.target.log else {}
    manifest = {
        "format_version": model.format_version,
        "sha256": sha256,
        "tensors": raw.listing(model.network),
        "network": record["config"].pop("network"),
        "input_shape": encoding.signature.inputs[INPUT].shape,
        "classes": encoding.classes,
        "targets": [
            {"column": name, "center": center, "scale": scale, **log} for name, center, scale in targets
        ],
        "inputs": listed_inputs(encoding),
        **record,
    }
    lines = as_lines(manifest)
    lines |= as_lines({"manifest_sha256": own_checksum(lines)})
    return "{\n  " + ",\n  ".join(lines.values()) + "\n}\n"


def listed_inputs(encoding: Encoding) -> list[Json]:
    """Very many unnamed columns, as in sparse data, share one item: an item each would take gigabytes."""
    features, count = encoding.features, encoding.features.number_count
    if features.names is not None or count <= MOST_LISTED:
        return encoding.inputs()
    inputs = features.inputs()
    arithmetic = {name: values.tolist() for name, values in vars(features.scaler).items()}
    return [next(inputs) | arithmetic | {"count": count}, *islice(inputs, count - 1, None)]


def as_lines(manifest: Json) -> dict[str, str]:
    return {key: f"{json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items()}


def own_checksum(lines: dict[str, str]) -> str:
    """A flipped digit in a column's scaling would otherwise go unnoticed."""
    digest = hashlib.sha256()
    for key in sorted(lines.keys() - CHECKSUMS):
        digest.update(lines[key].encode())
    return digest.hexdigest()


def parse_manifest(path: Path, text: str | bytes) -> tuple[Blueprint, str]:
    """What the manifest describes, and the SHA-256 that its raw weights must have."""
    manifest = parse_record(path, text)
    if manifest.get("manifest_sha256") != own_checksum(as_lines(manifest)) or "sha256" not in manifest:
        raise damaged(path, "the manifest was changed after nettrain wrote it")
    try:
        blueprint = read_blueprint(
            path, manifest | {"config": manifest["config"] | {"network": manifest["network"]}}
        )
    except ConfigError as error:
        raise ModelError(f"{error}\nThe model may come from a newer nettrain.") from None
    if manifest["tensors"] != raw.listing(blueprint.network):
        raise damaged(path, "its tensors are not those of its network")
    return blueprint, manifest["sha256"]
