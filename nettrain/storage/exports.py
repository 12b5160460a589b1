"""Exported models: raw weights beside their manifest, or safetensors with the manifest inside."""

import hashlib
from pathlib import Path

from nettrain.errors import ModelError
from nettrain.storage import raw
from nettrain.storage.atomic import replacing, sync, writing
from nettrain.storage.formats import reading
from nettrain.storage.manifest import manifest_text, parse_manifest
from nettrain.storage.model import Model, check_finite
from nettrain.storage.tensor_file import read_tensors, write_tensors


def manifest_path(weights: Path) -> Path:
    return weights.with_suffix(".json")


def write_raw(model: Model, path: Path) -> None:
    """Neither file is replaced until both are written, so a full disk leaves the previous pair."""
    digest = hashlib.sha256()
    with replacing(manifest_path(path)) as manifest, replacing(path) as weights:
        with weights.open("wb") as file:
            for piece in raw.pieces(model.network.parameters, model.weights):
                digest.update(piece.data)
                file.write(piece.data)
        with writing(manifest_path(path)):
            manifest.write_text(manifest_text(model, digest.hexdigest()), encoding="utf-8")
            sync(manifest)


def read_raw(path: Path) -> Model:
    manifest = manifest_path(path)
    with reading(manifest):
        blueprint, sha256 = parse_manifest(manifest, manifest.read_bytes())
    numbers = raw.read_numbers(path, blueprint.network.parameters)
    if hashlib.sha256(numbers.data).hexdigest() != sha256:
        raise ModelError(
            f"{path} does not have the sha256 that its manifest {manifest} gives: "
            "one of them is damaged, or they come from different exports.\nExport the model again."
        )
    return blueprint.trained(raw.split(path, numbers, blueprint.network.parameters))


def write_safetensors(model: Model, path: Path) -> None:
    """The tensors have the shapes that they have in the raw file, so one manifest describes both."""
    digest, parameters = hashlib.sha256(), model.network.parameters
    for piece in raw.pieces(parameters, model.weights):
        digest.update(piece.data)
    tensors = {p.name: model.weights[p.name].T if p.transposed else model.weights[p.name] for p in parameters}
    write_tensors(path, "manifest", manifest_text(model, digest.hexdigest()), tensors)


def read_safetensors(path: Path) -> Model:
    text, tensors = read_tensors(path, "manifest")
    blueprint, _ = parse_manifest(path, text)
    weights = {
        p.name: tensors[p.name].T if p.transposed else tensors[p.name] for p in blueprint.network.parameters
    }
    return blueprint.trained(check_finite(path, weights))
