"""Safetensors files, with the version and the checksum that the format itself lacks."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nettrain.errors import ModelError
from nettrain.storage.atomic import replacing
from nettrain.storage.formats import FORMAT_VERSION, Tensors, check_version, damaged, reading


def write_tensors(path: Path, kind: str, text: str, tensors: Tensors, version: int = FORMAT_VERSION) -> None:
    """Stores `tensors`, and `text` in the metadata under the key `kind`."""
    # The library would write any other layout scrambled.
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    metadata = {"format_version": str(version), kind: text, "checksum": checksum(text, tensors)}
    with replacing(path) as temporary:
        try:
            save_file(tensors, temporary, metadata)
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
            raise OSError(str(error)) from error


def holds(path: Path, kind: str) -> bool:
    with opened(path) as file:
        return kind in (file.metadata() or {})


def read_tensors(path: Path, kind: str) -> tuple[str, Tensors]:
    """The text and the tensors that `write_tensors` stored."""
    with opened(path) as file:
        metadata = file.metadata() or {}
        version = metadata.get("format_version", "")
        check_version(path, int(version) if version.isdecimal() else None)
        if kind not in metadata:
            raise ModelError(f"{path} holds no nettrain {kind}: it is damaged, or another kind of file.")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    if metadata.get("checksum") != checksum(metadata[kind], tensors):
        raise damaged(path, "its contents do not match their checksum")
    return metadata[kind], tensors


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with reading(path), safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, TypeError) as error:  # TypeError: a number type that NumPy lacks
        raise damaged(path, f"it is cut short, padded or garbled ({error})") from None


def checksum(text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {tensor.shape}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
