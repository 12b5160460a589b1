"""Columns that a file's folders give, as in `year=2024/part-0.parquet`, which Spark and pandas write."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from nettrain.data.readers.rows import Column, Reader, Request, Rows, Words, fold

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_cells(folders: Iterable[str]) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(name): "" if cell == _NULL else unquote(cell).strip()
        for name, mark, cell in pairs
        if name and mark
    }


def with_partitions(reader: Reader, cells: dict[str, str], request: Request) -> Reader:
    """A column that the file holds itself is not added again."""
    if not cells or reader.shape is not None or not reader.named or reader.padding:
        return reader
    own = set(map(fold, reader.names))
    cells = {name: cell for name, cell in cells.items() if fold(name) not in own}
    return _PartitionReader(reader, cells, request) if cells else reader


class _PartitionReader(Reader):
    def __init__(self, file: Reader, cells: dict[str, str], request: Request) -> None:
        super().__init__(file.name, request)
        self.take_header(file)
        self._file, self._cells = file, dict(enumerate(cells.values(), len(file.names)))
        self.names += tuple(cells)
        self.parents += tuple(cells) * bool(file.parents)
        self.appended = len(cells)
        self.textual = {*file.textual, *self._cells} if file.textual else ()

    def load_bytes(self) -> int:
        return self._file.load_bytes()

    def list_column(self, at: int) -> Any:
        return self._file.list_column(at)

    def locate(self, row: int) -> str:
        return self._file.locate(row)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        for rows in self._file.chunks([at for at in wanted if at not in self._cells], text, whole):
            codes = np.zeros(rows.count, np.int32)
            added: dict[int, Column] = {at: Words([cell], codes) for at, cell in self._cells.items()}
            yield replace(rows, columns=rows.columns | added)
