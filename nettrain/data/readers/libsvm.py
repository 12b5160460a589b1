"""LIBSVM text: `LABEL [qid:N] INDEX:VALUE ... [# comment]`, a row a line."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from nettrain.data.inputs.settings import MAX_FEATURES
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import CHUNK_CELLS, Array, Column, Reader, Request, Rows, Words
from nettrain.errors import DataError
from nettrain.rows import SparseRows

_PAIR = r"\d++:[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_LINE = re.compile(
    rf"(?P<label>[^\s:,;|]++(?!:))?\s*+(?:qid:(?P<qid>\S++)\s*+)?(?P<pairs>(?:{_PAIR}(?:\s++|$))*+)", re.ASCII
)


def looks_like_libsvm(lines: list[str]) -> bool:
    """Most lines decide, so that a fault in one of them is reported as a fault in a LIBSVM file."""
    rows = [row for line in lines if (row := _LINE.fullmatch(line.partition("#")[0].strip()))]
    return 2 * len(rows) >= len(lines) and any(row["pairs"] for row in rows)


class LibsvmReader(Reader):
    """Gives indices as they are written. Whether they count from 0 or 1 is the training data's to say."""

    names = ("label", "qid")
    shape = ()
    labels = (0,)

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.path = path

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = enumerate(read_lines(self.path, self.reading.encoding), 1)
        for number, line in islice(lines, self.reading.skip or 0, None):
            if content := line.partition("#")[0].strip():
                yield number, content

    def locate(self, row: int) -> str:
        return f"{self.path}:{next(islice(self._lines(), row, None))[0]}"

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        parts = (self._parse(batch, first) for first, batch in self._batches())
        for rows in [_joined(list(parts))] if whole else parts:
            if rows.count:
                yield rows

    def _batches(self) -> Iterator[tuple[int, list[re.Match[str]]]]:
        first, size = 0, 0
        batch: list[re.Match[str]] = []
        for number, line in self._lines():
            if not (row := _LINE.fullmatch(line)):
                start = _LINE.match(line)
                found = line[start.end() if start else 0 :].split()[0][:40]
                raise DataError(
                    f"{self.path}:{number}: found {found!r} where LIBSVM has INDEX:NUMBER. "
                    "Mend the line, or set `data.format` if this is another format."
                )
            batch.append(row)
            size += len(line) + 100
            if size > CHUNK_CELLS:
                yield first, batch
                first, size, batch = first + len(batch), 0, []
        yield first, batch

    def _parse(self, batch: list[re.Match[str]], first: int) -> Rows:
        counts = np.array([row["pairs"].count(":") for row in batch], np.int64)
        cells = " ".join(row["pairs"] for row in batch).replace(":", " ").split()
        indices, values = np.array(cells, np.float64).reshape(-1, 2).T
        rows = np.repeat(np.arange(len(batch)), counts)

        def refuse(faults: Array, at: Array, message: str) -> None:
            if faults.any():
                pair = at[faults.argmax()]
                raise DataError(f"{self.locate(first + rows[pair])}: index {indices[pair]:,.0f} {message}")

        pairs = np.arange(len(rows))
        refuse(indices > MAX_FEATURES, pairs, f"is past the limit of {MAX_FEATURES:,} input features.")
        refuse(np.abs(values) > np.finfo(np.float32).max, pairs, "has too large a value. Mend the line.")
        order = np.lexsort((indices, rows))
        refuse((np.diff(indices[order]) == 0) & (np.diff(rows) == 0), order, "is given twice. Keep one.")
        matrix = _matrix(counts, indices[order].astype(np.int32), values[order].astype(np.float32))
        columns: dict[int, Column] = {
            at: Words.of(row[name] or "" for row in batch) for at, name in enumerate(self.names)
        }
        return Rows(len(batch), columns, matrix, first)


def _matrix(counts: Array, indices: Array, values: Array) -> SparseRows:
    return SparseRows(
        np.concatenate([[0], np.cumsum(counts)]), indices, values, int(indices.max(initial=0)) + 1
    )


def _joined(parts: list[Rows]) -> Rows:
    matrices = [part.matrix for part in parts if isinstance(part.matrix, SparseRows)]
    matrix = _matrix(
        np.concatenate([np.diff(matrix.starts) for matrix in matrices]),
        np.concatenate([matrix.indices for matrix in matrices]),
        np.concatenate([matrix.values for matrix in matrices]),
    )
    columns: dict[int, Column] = {}
    for at in parts[0].columns:
        pieces = [column for part in parts if isinstance(column := part.columns[at], Words)]
        columns[at] = Words.of(cell for piece in pieces for cell in piece.cells())
    return Rows(matrix.shape[0], columns, matrix)
