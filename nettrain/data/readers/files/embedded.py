"""Images or sounds that Parquet or Arrow holds as bytes, or as Hugging Face's {bytes, path}."""

import os
from pathlib import Path
from typing import Any

from nettrain.data.disk.media import FileInMemory
from nettrain.data.readers.files.recognition import format_of
from nettrain.data.readers.rows import Reader, Request, fold
from nettrain.data.readers.shards import matches
from nettrain.data.source import Source

_HOME = b"nettrain.home"


def arrow_parts(data: Any, table: Reader) -> list[Any]:
    """A reader for each Parquet file of the data, or the table in memory. None for other formats."""
    if not isinstance(data, Source):
        return [table] if hasattr(table, "whole_table") else []
    paths = matches(data.path)
    if format_of(paths[0], table.reading) != "parquet":
        return []
    from nettrain.data.readers.arrow import ParquetReader

    return [ParquetReader(path, Request(table.reading)) for path in paths]


def with_home(table: Any) -> Any:
    """A table's paths start from the current folder while it is in memory, and must once it is saved too."""
    return table.replace_schema_metadata((table.schema.metadata or {}) | {_HOME: os.fsencode(os.getcwd())})


def home_of(parts: list[Any]) -> Path | None:
    """Where the paths start, if `with_home` has recorded it."""
    home = (parts[0].schema.metadata or {}).get(_HOME) if parts else None
    return Path(os.fsdecode(home)) if home else None


def byte_columns(parts: list[Any]) -> list[str]:
    if not parts:
        return []
    import pyarrow as pa

    def holds_bytes(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return any(each.name == "bytes" and holds_bytes(each.type) for each in kind)
        return kind in (pa.binary(), pa.large_binary(), pa.binary_view())

    schema = parts[0].table.schema if hasattr(parts[0], "table") else parts[0].schema
    return [field.name.strip() for field in schema if holds_bytes(field.type)]


def embedded_files(parts: list[Any], column: str) -> tuple[list[str], dict[int, FileInMemory]]:
    """Each row's name, and the content of those that have one. The others' names are paths."""
    names, in_memory = list[str](), dict[int, FileInMemory]()
    for part in parts:
        table = part.whole_table()
        at = [fold(name) for name in table.column_names].index(fold(column))
        for row, cell in enumerate(table.column(at).to_pylist()):
            content, name = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
            if content and not name and _is_path(content):
                name, content = content.decode(), b""
            if content:
                in_memory[len(names)] = FileInMemory(f"the file in {part.locate(row)}", content)
            names.append(name or (f"row {len(names) + 1}" if content else ""))
    return names, in_memory


def _is_path(content: bytes) -> bool:
    """Some writers store text as bytes."""
    return len(content) < 4096 and content.decode(errors="surrogateescape").isprintable()
