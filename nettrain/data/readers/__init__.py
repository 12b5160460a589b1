"""One reader a format, and the choice among them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nettrain.data.readers.arrays import ArrayReader, open_array
from nettrain.data.readers.files.recognition import format_of
from nettrain.data.readers.libsvm import LibsvmReader
from nettrain.data.readers.partitions import partition_cells, with_partitions
from nettrain.data.readers.received import Received
from nettrain.data.readers.rows import Reader, Request, Rows, fold, no_rows
from nettrain.data.readers.sequences.steps import StepReader
from nettrain.data.readers.shards import ShardReader, fixed_folder, is_sharded, matches
from nettrain.data.settings import DataSettings
from nettrain.data.source import FileList, Reading, Source
from nettrain.errors import DataError
from nettrain.extras import require

Data = Any  # a path, a Source, a FileList, a Received, an Arrow table, an array, or two: inputs and labels


def open_reader(data: Data, request: Request) -> Reader:
    """Readers that need pyarrow or Pillow are imported only once they are chosen."""
    if isinstance(data, Received):
        return data.open(request)
    if isinstance(data, FileList):
        from nettrain.data.readers.media import open_list

        return open_list(data, request)
    reader = open_table(data, request)
    if (files := request.reading.files) and reader.shape is None:
        from nettrain.data.readers.media import open_listed

        reader = open_listed(data, reader, files, request)
    if not request.fitted:  # A model carries these keys on to whatever it is given.
        _refuse_image_keys(reader, request.reading)
    return reader


def holds_image_files(settings: DataSettings) -> bool:
    """Whether the training rows are decoded from files, and so can be brought to any shape."""
    return _holds_files(settings, "images")


def holds_sound_files(settings: DataSettings) -> bool:
    return _holds_files(settings, "audio")


def _holds_files(settings: DataSettings, format: str) -> bool:
    """A table's files may be of either kind."""
    reading = Reading(**settings.overrides() | settings.train.overrides())
    return reading.files is not None or format_of(matches(settings.train.path)[0], reading) == format


def holds_sentences(settings: DataSettings) -> bool:
    """Whether the training rows are sequences of tagged words."""
    reading = Reading(**settings.overrides() | settings.train.overrides())
    return format_of(matches(settings.train.path)[0], reading) == "conll"


def _refuse_image_keys(reader: Reader, reading: Reading) -> None:
    if reading.files is not None and not reader.lists_files:
        raise DataError(
            f"{reader.name} is not a table, so `data.files` names no column of it. Remove the key."
        )
    if reading.resize and (not reader.ids or isinstance(reader, StepReader)):
        raise DataError(
            f"{reader.name}: `data.resize` is for image files, and arrays and tables are never resampled. "
            "Remove the key or, if a column names the images, set `data.files`."
        )


def open_table(data: Data, request: Request) -> Reader:
    """The data itself, and not the files that it may name."""
    if (files := request.reading.files) and isinstance(files.column, str):
        request = replace(request, names=(*request.names, files.column))
    if isinstance(data, Source) and is_sharded(data.path):
        root = fixed_folder(data.path)
        return ShardReader(data, request, lambda shard: _open_shard(shard, root, request))
    if isinstance(data, Source):
        return _open_partition(data, data.path.parent, request)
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


def _open_shard(source: Source, root: Path, request: Request) -> Reader:
    reader = _open_partition(source, root, request)
    if isinstance(reader, StepReader):
        raise DataError(
            f"{source.path}: sounds, .ts and CoNLL files are not read by a pattern. Give the sounds' folder "
            "or a table of them, or join the files' lines in one."
        )
    return reader


def _open_partition(source: Source, root: Path, request: Request) -> Reader:
    """Folders below the `root` of a pattern give columns. Those above it do where a model asks for them."""
    wanted = set(map(fold, request.names)) if request.fitted else ()
    cells = {
        name: cell for name, cell in partition_cells(root.absolute().parts).items() if fold(name) in wanted
    }
    cells |= partition_cells(source.path.parent.relative_to(root).parts)
    return with_partitions(_open_source(source, request), cells, request)


def _open_source(source: Source, request: Request) -> Reader:
    path = source.path
    format = format_of(path, request.reading)
    if format in ("npy", "idx"):
        labels = open_array(source.labels) if source.labels else None
        return ArrayReader(open_array(path), labels, request)
    if source.labels:
        raise DataError(
            f"{path}: a file of labels goes with IDX or NPY inputs only. Leave {source.labels} out."
        )
    if format == "libsvm":
        return LibsvmReader(path, request)
    if format == "texts" and not (request.fitted and (request.shape or request.audio)):
        from nettrain.data.readers.text.documents import TextFolderReader

        return TextFolderReader(path, request)
    if format == "fasttext" and not request.headerless:  # A headerless model read such lines as a table.
        from nettrain.data.readers.text.documents import FastTextReader

        return FastTextReader(path, request)
    # A model that has not learnt from tagged words reads such lines as a table.
    if format == "conll" and (request.sentences or not request.fitted):
        from nettrain.data.readers.sequences.sentences import open_sentences

        return open_sentences(path, request)
    if path.is_dir() and request.fitted:  # A model reads the files of its own kind, whatever else is there.
        format = "audio" if request.audio else "images"
    if format in ("audio", "images"):
        from nettrain.data.readers.media import open_folder

        return open_folder(path, format == "audio", request)
    if format == "parquet":
        from nettrain.data.readers.arrow import ParquetReader

        return ParquetReader(path, request)
    if format == "ts":
        from nettrain.data.readers.sequences.ts import TsReader

        return TsReader(path, request)
    if format == "tsf":
        from nettrain.data.readers.sequences.tsf import tsf_table

        return tsf_table(path, request)
    if format == "arff":
        from nettrain.data.readers.arff import ArffReader

        return ArffReader(path, request)
    if format == "jsonl":
        from nettrain.data.readers.text.jsonl import JsonLinesReader

        return JsonLinesReader(path, request)
    if format == "excel":
        require("python_calamine", f"{path} is an Excel or OpenDocument workbook. Reading it")
        from nettrain.data.readers.workbook import WorkbookReader

        return WorkbookReader(path, request)
    from nettrain.data.readers.text.reader import TextReader

    return TextReader(path, request)
