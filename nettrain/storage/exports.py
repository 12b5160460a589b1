"""Exported models: raw weights beside their manifest, or safetensors with the manifest inside."""

import hashlib
import json
from contextlib import suppress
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
    """Two files cannot be renamed at once, so the new manifest waits under a name that readers know.

    Renaming the weights then switches from the old pair to the new, whenever a kill or a full disk comes.
    """
    model, manifest, digest = model.simplest(), manifest_path(path).resolve(), hashlib.sha256()
    with writing(manifest):
        _settle(path)
        try:
            with replacing(path) as weights:
                with weights.open("wb") as file:
                    for piece in raw.pieces(model.network.parameters, model.weights):
                        digest.update(piece.data)
                        file.write(piece.data)
                with writing(manifest_path(path)):
                    _write_waiting(manifest, manifest_text(model, digest.hexdigest()))
        except BaseException:
            with suppress(OSError):
                _settle(path)
            raise
        _waiting(manifest).replace(manifest)
        sync(manifest.parent)


def _waiting(manifest: Path) -> Path:
    target = manifest.resolve()
    return target.with_name(f".{target.name}.next")


def _write_waiting(manifest: Path, text: str) -> None:
    waiting = _waiting(manifest)
    waiting.write_text(text, encoding="utf-8")
    if manifest.is_file():
        waiting.chmod(manifest.stat().st_mode)
    sync(waiting)
    sync(waiting.parent)


def current_manifest(path: Path) -> Path:
    """The manifest of raw weights: the one left waiting by a killed export, if the weights are its own."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        waiting = _waiting(manifest_path(path))
        sha256 = json.loads(waiting.read_bytes())["sha256"]
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                return waiting
    return manifest_path(path)


def _settle(path: Path) -> None:
    """Finishes or undoes an export that was cut short."""
    manifest = manifest_path(path)
    if current_manifest(path) != manifest:
        _waiting(manifest).replace(manifest.resolve())
    _waiting(manifest).unlink(missing_ok=True)


def read_raw(path: Path) -> Model:
    manifest = current_manifest(path)
    with reading(manifest):
        blueprint, sha256 = parse_manifest(manifest, manifest.read_bytes())
    numbers = raw.read_numbers(path, blueprint.network.parameters)
    if hashlib.sha256(numbers.data).hexdigest() != sha256:
        raise ModelError(
            f"{path} does not have the sha256 that its manifest {manifest} gives: "
            "one of them is damaged, or they come from different exports.\nExport the model again."
        )
    if manifest != manifest_path(path):
        with suppress(OSError):  # Other programs know only the usual name.
            manifest.replace(manifest_path(path).resolve())
    return blueprint.trained(raw.split(path, numbers, blueprint.network.parameters)).deduplicated()


def write_safetensors(model: Model, path: Path) -> None:
    """The tensors have the shapes that they have in the raw file, so one manifest describes both."""
    model = model.simplest()
    digest, parameters = hashlib.sha256(), model.network.parameters
    for piece in raw.pieces(parameters, model.weights):
        digest.update(piece.data)
    tensors = {p.name: model.weights[p.name].T if p.transposed else model.weights[p.name] for p in parameters}
    write_tensors(path, "manifest", manifest_text(model, digest.hexdigest()), tensors, model.format_version)


def read_safetensors(path: Path) -> Model:
    text, tensors = read_tensors(path, "manifest")
    blueprint, _ = parse_manifest(path, text)
    weights = {
        p.name: tensors[p.name].T if p.transposed else tensors[p.name] for p in blueprint.network.parameters
    }
    return blueprint.trained(check_finite(path, weights)).deduplicated()
