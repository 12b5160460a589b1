"""The files of a pattern such as `part-*.csv`, or of a Parquet folder, read as one in their names' order."""

import glob
import io
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nettrain.data.columns.matching import some_of
from nettrain.data.readers.joining import join
from nettrain.data.readers.rows import Column, Reader, Request, Rows, fold
from nettrain.data.source import Source
from nettrain.errors import DataError

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")


def is_sharded(path: Path) -> bool:
    return _is_pattern(path) or bool(_parquet_parts(path))


def _is_pattern(path: Path) -> bool:
    return any(mark in str(path) for mark in "*?[") and not path.exists()


def fixed_folder(path: Path) -> Path:
    """The folders that exist are taken as they are spelt, brackets and all."""
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def matches(path: Path) -> list[Path]:
    if not _is_pattern(path):
        return sorted(_parquet_parts(path), key=str) or [path]
    root = fixed_folder(path)
    if found := glob.glob(str(path.relative_to(root)), root_dir=root):
        return [root / name for name in sorted(found)]
    raise DataError(f"{path}: no file has this name or matches this pattern. Check the path.")


def _parquet_parts(folder: Path) -> list[Path]:
    """Lists the files of a folder that holds one table and nothing else, but for marks such as Spark's
    _SUCCESS."""
    parts, folders = [], [folder] if folder.is_dir() else []
    while folders:
        for path in (path for path in folders.pop().glob("*") if path.name[0] not in "._"):
            if path.is_dir() and "=" in path.name:
                folders.append(path)
            elif path.is_file() and path.suffix in _PARQUET_SUFFIXES:
                parts.append(path)
            else:
                return []
    return parts


class ShardReader(Reader):
    """Opens one shard at a time, since there may be thousands."""

    def __init__(self, source: Source, request: Request, open_one: Callable[[Source], Reader]) -> None:
        super().__init__(source.path, request)
        inputs = matches(source.path)
        labels = matches(source.labels) if source.labels else [None] * len(inputs)
        if len(labels) != len(inputs):
            raise DataError(
                f"{source.path} matches {len(inputs):,} file(s), but {source.labels} matches "
                f"{len(labels):,}. Give a file of labels for each file of inputs."
            )
        self._shards = [Source(file=path, labels=own) for path, own in zip(inputs, labels, strict=True)]
        self._open = open_one
        self._first = self._open(self._shards[0])
        self.take_header(self._first)

    def load_bytes(self) -> int:
        sizes = [shard.path.stat().st_size for shard in self._shards]
        largest = self._open(self._shards[sizes.index(max(sizes))])
        return largest.load_bytes() * sum(sizes) // max(sizes)

    def list_column(self, at: int) -> Any:
        import pyarrow as pa

        shards = map(self._open, self._shards)
        tables = [pa.table({"lists": shard.list_column(self._places_in(shard)[at])}) for shard in shards]
        try:
            return pa.concat_tables(tables, promote_options="permissive").column(0)
        except pa.ArrowTypeError:
            raise DataError(
                f"{self.name}: column {self.title(at)!r} has one type in some files and another in others. "
                "Save them alike."
            ) from None

    def locate(self, row: int) -> str:
        for reader in map(self._open, self._shards):
            first = range(min(len(reader.names), 1))
            if row < (count := sum(rows.count for rows in reader.chunks(first, first, whole=False))):
                break
            row -= count
        return reader.locate(row)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        if whole:
            yield self._in_one_piece(wanted, text)
            return
        done = 0
        for reader in map(self._open, self._shards):
            places = self._places_in(reader)
            own_text = {places[at] for at in wanted if at in text or at in self.nominal}
            for rows in reader.chunks({places[at] for at in wanted}, own_text, whole=False):
                columns = {at: _widened(rows.columns[places[at]]) for at in wanted}
                yield replace(rows, columns=columns, first=done)
                done += rows.count

    def _in_one_piece(self, wanted: Collection[int], text: Collection[int]) -> Rows:
        buffers: dict[int, io.BytesIO] = {}

        def open_pile(at: int) -> Any:
            buffers[at] = io.BytesIO()
            return nullcontext(buffers[at])

        joined = join(self, wanted, text, open_pile)
        return joined.rows(
            lambda at, dtype, shape: np.frombuffer(buffers[at].getbuffer(), dtype).reshape(shape)
        )

    def _places_in(self, shard: Reader) -> list[int]:
        """Returns the position in this shard of each of the first shard's columns."""
        ours, theirs = ([fold(name) for name in reader.names] for reader in (self, shard))
        if (sorted(ours), self.shape) != (sorted(theirs), shard.shape):
            odd = f" ({some_of(sorted(set(ours) ^ set(theirs)))})" if set(ours) != set(theirs) else ""
            raise DataError(
                f"{shard.name} has other columns than {self._first.name}{odd}. Give every file the same "
                "columns and header, or make the pattern match fewer files."
            )
        if shard.decimal not in (None, self.decimal or "."):
            raise DataError(
                f"{shard.name} has {shard.decimal!r} as its decimal mark, which {self._first.name} does not "
                "show. Set `data.decimal` if all the files have it, or else save them alike."
            )
        # Sorting is stable, so columns without a name keep their order.
        pairs = zip(
            *(sorted(range(len(names)), key=names.__getitem__) for names in (ours, theirs)), strict=True
        )
        return [place for _, place in sorted(pairs)]


def _widened(column: Column) -> Column:
    """One shard may have stored in 32 bits what another has in 64."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return column.astype(np.float64, copy=False)
    return column
