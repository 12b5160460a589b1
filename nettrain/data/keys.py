"""What the keys under `data` have in common."""

from dataclasses import field
from typing import Any

ColumnKey = int | str  # a position from 1 (negative: from the end), or a name


def key(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})
