"""One reader a format, and the choice among them. A file is known by its content, not by its name."""

import re
from collections.abc import Collection
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nettrain.data.readers.arrays import IDX_MAGIC, NPY_MAGIC, ArrayReader, open_array
from nettrain.data.readers.files import ENCODING_ADVICE, FORMATS, open_bytes, read_lines
from nettrain.data.readers.libsvm import LibsvmReader, looks_like_libsvm
from nettrain.data.readers.rows import Reader, Request, Rows, no_rows
from nettrain.data.readers.shards import ShardReader, is_pattern
from nettrain.data.settings import Format, Reading, Source
from nettrain.errors import DataError

Data = Any  # a path, a Source, a pyarrow.Table, a NumPy array, or a pair of arrays: inputs and labels

_MAGIC: dict[Format, re.Pattern[bytes]] = {
    "npy": NPY_MAGIC,
    "idx": IDX_MAGIC,
    "parquet": re.compile(rb"PAR1[\x00-\x1f]"),
    "images": re.compile(rb"\x89PNG|\xff\xd8\xff"),
}
_CONTROL_BYTES = re.compile(rb"[\x00-\x08]")
_MARKUP = re.compile(r"""\{\s*"|\[\s*[\[{]|<\?xml|<!doctype|<html|<table|%PDF""", re.IGNORECASE)
_CNTK_LINE = re.compile(r"(\d+\s+)?\|[A-Za-z]\w* +[-+.\d]")


def open_reader(data: Data, request: Request) -> Reader:
    """Readers that need pyarrow or Pillow are imported only once they are chosen."""
    if isinstance(data, Source):
        return (
            ShardReader(data, request, _open_source) if is_pattern(data.path) else _open_source(data, request)
        )
    if isinstance(data, np.ndarray | tuple):
        inputs, labels = data if isinstance(data, tuple) else (data, None)
        return ArrayReader(open_array(inputs), None if labels is None else open_array(labels), request)
    from nettrain.data.readers.arrow import TableReader

    return TableReader(data, request)


def whole_rows(reader: Reader, wanted: Collection[int], text: Collection[int]) -> Rows:
    # Reading to the end is what finds a damaged gzip checksum.
    if chunks := list(reader.chunks(wanted, text, whole=True)):
        return chunks[0]
    raise no_rows(reader)


def _open_source(source: Source, request: Request) -> Reader:
    path = source.path
    format = _format_of(path, request.reading)
    if format in ("npy", "idx"):
        return ArrayReader(open_array(path), open_array(source.labels) if source.labels else None, request)
    if source.labels:
        raise DataError(
            f"{path}: a file of labels goes with IDX or NPY inputs only. Leave {source.labels} out."
        )
    if format == "libsvm":
        return LibsvmReader(path, request)
    if format == "images":
        from nettrain.data.readers.images import ImageReader

        return ImageReader(path, request)
    if format == "parquet":
        from nettrain.data.readers.arrow import ParquetReader

        return ParquetReader(path, request)
    if format == "arff":
        from nettrain.data.readers.arff import ArffReader

        return ArffReader(path, request)
    from nettrain.data.readers.text.reader import TextReader

    return TextReader(path, request)


def _format_of(path: Path, reading: Reading) -> Format:
    """A binary format's signature outranks `format`, which a model carries on to the files it is given."""
    if path.is_dir():
        return "images"
    with open_bytes(path) as file:
        start = file.read(1024)
    if not start:
        raise DataError(f"{path} is empty. Give a file with at least one row.")
    for format, magic in _MAGIC.items():
        if magic.match(start):
            return format
    if reading.encoding is None and (control := _CONTROL_BYTES.search(start)):
        raise DataError(
            f"{path} is not in a known format: byte {control.start() + 1} is "
            f"0x{control[0].hex()}, which UTF-8 text "
            f"does not hold. {FORMATS} If it is text, {ENCODING_ADVICE}."
        )
    return reading.format or _text_format_of(path, reading)


def _text_format_of(path: Path, reading: Reading) -> Format:
    with closing(read_lines(path, reading.encoding)) as lines:
        stripped = (line.strip() for line in islice(lines, reading.skip or 0, None))
        first = list(islice((line for line in stripped if line and not re.match("#|%(?!PDF)", line)), 10))
    if first and first[0].lower().startswith("@relation"):
        return "arff"
    if looks_like_libsvm(first):
        return "libsvm"
    if first and (_MARKUP.match("".join(first[:2])) or all(map(_CNTK_LINE.match, first))):
        raise DataError(
            f"{path} is not in a known format: it starts with {first[0][:40]!r}. {FORMATS} "
            "If it is a table after all, set `data.format: csv`."
        )
    return "csv"
