"""Holds a file's rows in memory or, where they would not fit, on disk. The numbers are the same either way.

On disk, the raw columns are mapped files that the rest of data/ treats as any arrays. Only a few numbers
for each row, such as its label and its split, stay in memory.
"""

import hashlib
import math
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.totals import without_totals
from nettrain.data.disk.cache import Cache, allow_many_files, digest
from nettrain.data.features.features import Features, Values
from nettrain.data.features.sightings import Sightings
from nettrain.data.features.stored import features_to_json
from nettrain.data.readers import Data, whole_rows
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.joining import MATRIX, Joined, Pile, join
from nettrain.data.readers.rows import Array, Indices, Reader, Rows, row_blocks
from nettrain.data.readers.sequences.steps import StepReader
from nettrain.data.readers.shards import matches
from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.examples import Examples, Residency
from nettrain.machine import memory_limit
from nettrain.notes import note
from nettrain.ranks import world
from nettrain.rows import RaggedRows, SparseRows, StoredRows


def memory_for_rows() -> int:
    """Half of it, since the network needs some too. Each rank on a machine gets a copy of its own."""
    ranks = world()
    return memory_limit() // (2 * (ranks.local_count if ranks else 1))


class Holder:
    def __init__(self, data: Data, reader: Reader, residency: Residency | None) -> None:
        self._data, self._reader, self._residency = data, reader, residency
        self._on_disk = residency == "disk" and isinstance(data, Source)
        self._more: list[Holder] = []  # of files whose rows follow its own

    def followed_by(self, other: "Holder") -> "Holder":
        both = Holder(self._data, self._reader, self._residency)
        both._on_disk, both._more = self._on_disk, [other]
        return both

    def rows(self, wanted: Collection[int], text: Collection[int]) -> Rows:
        reader, rows = self._reader, self.read(wanted, text)
        is_sheet = reader.shape is None and not isinstance(reader, StepReader | ArrayReader)
        return without_totals(Sheet(reader, rows)) if is_sheet else rows

    def read(self, wanted: Collection[int], text: Collection[int]) -> Rows:
        """Reads the wanted columns of all rows, those of totals included."""
        reader = self._reader
        if not self._goes_to_disk(reader.load_bytes()):
            return whole_rows(reader, wanted, text)
        return (isinstance(reader, ArrayReader) and reader.in_place(wanted)) or self._cached_rows(
            wanted, text
        )

    def encode(self, features: Features, values: Values, rows: Indices, sightings: Sightings) -> Examples:
        numbers = values.numbers
        # Categories, bins and text can make a table many times larger than it was read.
        widens = not isinstance(numbers, SparseRows) and bool(
            features.categories or features.ramps or features.texts
        )
        if not self._goes_to_disk(4 * len(rows) * _row_size(features) * widens):
            examples = features.encode(values, rows, sightings)
        elif isinstance(numbers, np.memmap) and numbers.filename:
            examples = _in_place(features, numbers, rows, sightings)
        else:
            examples = self._cached_examples(features, values, rows, sightings)
        if self._residency == "device" and isinstance(examples["numbers"], SparseRows):
            raise DataError(
                f"{self._reader.name} has sparse rows, which are held in the host's memory and filled out "
                "batch by batch. Leave `data.residency` out."
            )
        return replace(examples, residency=self._residency)

    def _goes_to_disk(self, size: int) -> bool:
        may = self._residency != "host" and isinstance(self._data, Source) and not self._on_disk
        if may and size and size > (room := memory_for_rows()):
            note(
                f"{self._reader.name} would take about {size / 1e9:,.2f} GB of memory, and "
                f"{room / 1e9:,.2f} GB can be spared, so its rows are read from disk."
            )
            self._on_disk = True
        return self._on_disk

    @cached_property
    def _cache(self) -> Cache:
        allow_many_files()
        files = self._reader.reading.files  # Each column of files has a cache of its own.
        return Cache(f"{self._data.path}" + (f" ({files.column})" if files else ""), self._files)

    def _files(self) -> list[Path]:
        more = [file for other in self._more for file in other._files()]
        return _files_of(self._data) + self._reader.listed_files() + more

    @cached_property
    def _layout(self) -> str:
        """All that decides how the file's bytes become cells."""
        reader = self._reader
        layout = reader.names, reader.named, reader.shape, reader.separator, reader.decimal
        return digest(reader.name, reader.reading, reader.rules, reader.deep, *layout)

    def _cached_rows(self, wanted: Collection[int], text: Collection[int]) -> Rows:
        def convert(folder: Path) -> Any:
            note(f"Converting {self._reader.name} to {self._cache.folder}, once.")
            joined = join(self._reader, wanted, text, lambda at: (folder / str(at)).open("wb"))
            piles = {str(at): vars(pile) for at, pile in joined.piles.items()}
            return {"count": joined.count, "piles": piles, "text": sorted(text)}

        kind = f"cells-{self._layout}"
        usable = self._cache.entries(kind, lambda record: _serves(record, wanted, text))
        key = f"{kind}-{digest(sorted(wanted), sorted(text))}"
        folder, record = next(usable, None) or self._cache.entry(key, convert)
        piles = {
            int(at): Pile(**pile) for at, pile in record["piles"].items() if int(at) in {*wanted, MATRIX}
        }
        joined = Joined(record["count"], piles)
        return joined.rows(lambda at, dtype, shape: np.memmap(folder / str(at), dtype, "r", shape=shape))

    def _cached_examples(
        self, features: Features, values: Values, rows: Indices, sightings: Sightings
    ) -> Examples:
        first = features.encode(values, rows[:1], Sightings())
        # An array with no columns has nothing to store.
        ragged = [name for name, each in first.fields.items() if isinstance(each, RaggedRows)]
        stored = [name for name in first.fields if name not in ragged and first[name].size]

        def convert(folder: Path) -> Any:
            found = Sightings()
            with ExitStack() as stack:
                names = [*stored, *ragged, *(f"{name} lengths" for name in ragged)]
                files = {name: stack.enter_context((folder / name).open("wb")) for name in names}
                for block in row_blocks(len(rows), _row_size(features), at_least=64):
                    examples = features.encode(_part(values, rows[block]), np.arange(len(rows[block])), found)
                    for name in stored:
                        files[name].write(examples[name].data)
                    for name in ragged:
                        files[name].write(examples[name].values.data)
                        files[f"{name} lengths"].write(examples[name].lengths.data)
            return vars(found)

        key = digest(self._layout, features_to_json(features), hashlib.sha256(rows.data).hexdigest())
        folder, found = self._cache.entry(f"examples-{key}", convert)
        sightings.missing_cells += found["missing_cells"]
        sightings.unknown_categories.update(found["unknown_categories"])
        sightings.examples.update(found["examples"])
        sightings.add_rows(found["rows"], found["blank_columns"])
        whole: dict[str, Any] = {"numbers": np.zeros((len(rows), 0), np.float32)}
        whole |= {name: StoredRows(folder / name, 0, _record(first[name])) for name in stored}
        for name in ragged:
            lengths = np.fromfile(folder / f"{name} lengths", np.int32)
            codes = np.memmap(folder / name, np.int32, "r") if lengths.any() else np.zeros(0, np.int32)
            whole[name] = RaggedRows.of(codes, lengths)
        return first.with_fields(**whole)


def _files_of(source: Source) -> list[Path]:
    paths = [path for named in filter(None, [source.path, source.labels]) for path in matches(named)]
    return [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]


def _serves(record: Any, wanted: Collection[int], text: Collection[int]) -> bool:
    """A model asks for its categories as text, where the first reading found them to be so by itself."""
    piles, was_text = record["piles"], set(record["text"])
    return all(
        str(at) in piles
        and (at not in was_text if at not in text else at in was_text or piles[str(at)]["words"])
        for at in wanted
    )


def _row_size(features: Features) -> int:
    return math.prod(features.shape) + sum(text.longest // 4 or text.slots for text in features.texts)


def _record(matrix: Array) -> np.dtype[Any]:
    return np.dtype((matrix.dtype, matrix.shape[1:]))


def _part(values: Values, rows: Indices) -> Values:
    """Some rows, with only their own words: looking all of them up for every block would be slow."""
    numbers = values.numbers
    return Values(
        [column[rows] for column in numbers] if isinstance(numbers, list) else numbers[rows],
        [words.part(rows) for words in values.categories],
        [words.part(rows) for words in values.texts],
    )


def _in_place(
    features: Features, matrix: np.memmap[Any, Any], rows: Indices, sightings: Sightings
) -> Examples:
    """A matrix is in the order of its rows already, so it is encoded batch by batch and never copied."""
    if matrix.dtype.kind == "f":
        sightings.missing_cells += sum(
            int(np.isnan(matrix[rows[block]]).sum()) for block in row_blocks(len(rows), matrix.shape[1])
        )
    kept = None if len(rows) == len(matrix) else rows
    stored = StoredRows(
        Path(str(matrix.filename)), matrix.offset, _record(matrix), kept, partial(_encoded, features)
    )
    return features.encode(Values(matrix[:1], []), np.arange(1), Sightings()).with_fields(numbers=stored)


def _encoded(features: Features, matrix: Array) -> Any:
    return features.encode(Values(matrix, []), np.arange(len(matrix)), Sightings())["numbers"]
