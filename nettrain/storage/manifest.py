"""The manifest, which says what exported weights mean and which network they belong to."""

import hashlib
import json
from pathlib import Path

from nettrain.data.inputs.base import Input
from nettrain.errors import ConfigError, ModelError
from nettrain.spec import TargetSpec
from nettrain.storage import raw
from nettrain.storage.formats import Json, damaged, parse_record
from nettrain.storage.model import Blueprint, Model, read_blueprint

CHECKSUMS = ("sha256", "manifest_sha256")
MOST_LISTED = 100_000


def manifest_text(model: Model, sha256: str) -> str:
    model = model.simplest()
    encoding, record = model.encoding, model.to_json()
    named = {name: {"column": each.column} | input_keys(each.input) for name, each in encoding.named.items()}
    heads = {label: target_keys(part) for label, part in encoding.signature.target.parts.items()}
    manifest = {
        "format_version": model.format_version,
        "sha256": sha256,
        "tensors": raw.listing(model.network),
        "network": record["config"].pop("network"),
        **target_keys(encoding.signature.target),
        **input_keys(encoding.input),
        **({"named_inputs": named} if named else {}),
        **({"heads": heads} if heads else {}),
        **record,
    }
    lines = as_lines(manifest)
    lines |= as_lines({"manifest_sha256": own_checksum(lines)})
    return "{\n  " + ",\n  ".join(lines.values()) + "\n}\n"


def input_keys(input: Input) -> Json:
    return {"input_shape": input.spec.shape, "inputs": input.arithmetic(MOST_LISTED)}


def target_keys(target: TargetSpec) -> Json:
    own, log = target.numbers, {"log": True} if target.numbers.log else {}
    numbers = zip(own.names, own.center, own.scale, strict=True)
    targets = [{"column": name, "center": center, "scale": scale, **log} for name, center, scale in numbers]
    return {"classes": target.classes, "targets": targets}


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
