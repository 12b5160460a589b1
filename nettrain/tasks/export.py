"""Writing a model as a file of its own."""

import json
from collections.abc import Callable
from pathlib import Path

from nettrain.errors import InputError
from nettrain.storage.exports import manifest_path, write_raw, write_safetensors
from nettrain.storage.model import Model
from nettrain.storage.outputs import check_output, check_suffix
from nettrain.storage.transformers import language_model_of, write_folder


def write_onnx(model: Model, path: Path) -> None:
    from nettrain.storage import onnx  # Needs an extra.

    onnx.write_onnx(model, path)


WRITERS: dict[str, Callable[[Model, Path], None]] = {
    ".bin": write_raw,
    ".safetensors": write_safetensors,
    ".onnx": write_onnx,
}


def export(model: Model, path: Path) -> list[Path]:
    """Returns the files written. The suffix of `path` chooses the format. A folder takes a language model."""
    if (architecture := language_model_of(model)) and (path.is_dir() or not path.suffix):
        return write_folder(model, architecture, path)
    check_suffix(path, WRITERS)
    write = WRITERS[path.suffix.lower()]
    files = [path, manifest_path(path)] if write is write_raw else [path]
    for file in files:
        check_output(file)
    if write is write_raw and files[1].exists() and not is_manifest(files[1]):
        raise InputError(
            f"The manifest of {path} would replace {files[1]}, which is no manifest.\n"
            "Give -o another name, or move that file."
        )
    write(model, path)
    return files


def is_manifest(path: Path) -> bool:
    try:
        return {"format_version", "sha256", "tensors"} <= set(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return False
