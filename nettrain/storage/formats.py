"""What all stored formats share: a version, and the report of a damaged file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nettrain.errors import ModelError

FORMAT_VERSION = 1
BLEND_VERSION = 2  # of a model that lists its members, which a reader of version 1 would average wrongly
LATEST_VERSION = 3  # of a model that stores shared weights once, or has several inputs or heads

Json: TypeAlias = dict[str, Any]
Tensors: TypeAlias = dict[str, NDArray[Any]]
Weights: TypeAlias = dict[str, NDArray[np.float32]]


def damaged(path: Path, cause: str) -> ModelError:
    return ModelError(f"{path} is damaged: {cause}.\nRestore it from a copy, or make it again.")


def check_version(path: Path, version: object) -> None:
    if type(version) is not int or version < 1:
        raise ModelError(f"{path} has no valid format_version: it is damaged, or nettrain did not write it.")
    if version > LATEST_VERSION:
        raise ModelError(
            f"{path} has format_version {version}, but this nettrain reads up to {LATEST_VERSION}.\n"
            "Upgrade nettrain to open it."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the system's refusal to read `path` into an error for the user."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror or error}.") from error


def parse_record(path: Path, text: str | bytes) -> Json:
    """A JSON object with a `format_version` that this release knows."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is not valid JSON ({error})") from None
    check_version(path, record.get("format_version") if isinstance(record, dict) else None)
    return dict(record)
