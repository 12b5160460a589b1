"""Labels that lie beside a folder's images or sounds: a metadata table, or LibriSpeech's transcripts."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.names import column_of
from nettrain.data.readers import whole_rows
from nettrain.data.readers.files.folders import TRANSCRIPTS, class_folders, metadata_file, split_folders
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import Column, Indices, Reader, Request, Rows, Words, composed, fold
from nettrain.data.source import Source
from nettrain.notes import note

LABEL, PATH = "label", "path"


class FolderTable(Reader):
    """The metadata's rows, in the order of the folder's files. A file that it lacks gets an empty row.

    As in any folder, the column `path` is the id, and `label` the subfolder, unless the metadata has its own.
    """

    def __init__(
        self, folder: Path, files: list[str], table: Reader, at: int, owners: Indices, request: Request
    ):
        """`owners` has, for each row of the table, the position of the file that its column `at` names."""
        super().__init__(folder, request)
        self.take_header(table)
        self.table, self.column, self.splits, self.padding = table, at, split_folders(folder), 0
        self._folder = folder
        listed, unlisted = np.flatnonzero(owners >= 0), np.setdiff1d(np.arange(len(files)), owners)
        order = np.argsort(positions := np.r_[owners[listed], unlisted], kind="stable")
        self._rows = np.r_[listed, np.full(len(unlisted), -1)][order]
        self.paths = [files[position] for position in positions[order]]
        self._own: dict[int, Words] = {self._position(PATH): Words(self.paths, np.arange(len(self.paths)))}
        self.labels = (label := self._position(LABEL),)
        self.has_label = label < len(table.names)
        subfolders = Words.of(class_folders(self.paths, bool(self.splits)))
        # Where the two agree, a model that was trained on the subfolders keeps its names for the classes.
        if not self.has_label or (request.reading.files is None and self._agrees(label, subfolders)):
            self._own[label] = subfolders
            self.nominal = {*self.nominal, label}
        self.textual = {*self.textual, *self._own}

    def _position(self, name: str) -> int:
        """Adds the column if there is none."""
        if name not in map(fold, self.names):
            self.names += (name,)
        return list(map(fold, self.names)).index(name)

    def _agrees(self, at: int, subfolders: Words) -> bool:
        cells = Sheet(self, whole_rows(self, {at}, {at})).words(at).cells()
        pairs = {pair for pair in zip(cells, subfolders.cells(), strict=True) if pair[0]}
        return 1 < len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()) - {""})

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        columns: dict[int, Column] = {at: self._own[at] for at in wanted if at in self._own}
        if theirs := {*wanted} - {*self._own}:
            rows = whole_rows(self.table, theirs, theirs & {*text})
            columns |= {at: self._in_order(column) for at, column in rows.columns.items()}
            self.decimal = self.table.decimal
        yield Rows(len(self._rows), columns)

    def _in_order(self, column: Column) -> Column:
        """The row -1 is an empty cell."""
        if isinstance(column, Words):
            return Words.of(column.values[column.codes[row]] if row >= 0 else "" for row in self._rows)
        numbers = column if isinstance(column, np.ndarray) else column.dense()
        return np.asarray(np.append(numbers, np.nan)[self._rows])

    def locate(self, row: int) -> str:
        own = int(self._rows[row])
        is_file = own >= 0 and Path(self.table.name).is_file()
        return self.table.locate(own) if is_file else str(self._folder / self.paths[row])


def folder_table(
    folder: Path, files: list[str], request: Request, open_table: Callable[[Source, Request], Reader]
) -> FolderTable | None:
    """None if nothing beside the files names them."""
    if path := metadata_file(folder):
        table = open_table(Source(path), replace(request, reading=replace(request.reading, format=None)))
    elif transcripts := _transcripts(folder, files, request):
        table = transcripts
    else:
        return None
    prefix = f"{folder.name}/" if path and path.parent != folder else ""
    keys = request.reading.files
    columns = [at for at in range(len(table.names)) if at not in table.lists]
    if keys and not request.fitted:
        columns = [column_of(table, "files", keys.column)]
    elif "file_name" in table.names:  # Hugging Face's name for it
        columns = [table.names.index("file_name")]
    sheet, positions = Sheet(table, whole_rows(table, columns, columns)), _positions(files, prefix)
    owners = {at: _owners(sheet.words(at), positions) for at in columns}
    at = max(columns, key=lambda at: int((owners[at] >= 0).sum()))
    if owners[at].max() < 0:
        note(f"{table.name} names none of the files in {folder}, and is passed over.")
        return None
    if (lost := np.flatnonzero(owners[at] < 0)).size and not prefix:
        first = table.locate(int(lost[0]))
        note(f"{table.name}: {len(lost):,} row(s) name no file of the folder; the first is at {first}.")
    return FolderTable(folder, files, table, at, owners[at], request)


def _positions(files: Sequence[str], prefix: str) -> dict[str, int]:
    """Maps each file's path to its position, and also its bare name where no other file has that."""
    names = [composed(file.rpartition("/")[2]) for file in files]
    counts = Counter(names)
    by_name = {name: position for position, name in enumerate(names) if counts[name] == 1}
    return by_name | {composed(prefix + file): position for position, file in enumerate(files)}


def _owners(cells: Words, positions: dict[str, int]) -> Indices:
    paths = (composed(value).replace("\\", "/").removeprefix("./") for value in cells.values)
    return np.array([positions.get(path, -1) for path in paths])[cells.codes]


def _transcripts(folder: Path, files: list[str], request: Request) -> Reader | None:
    """SPEAKER-CHAPTER.trans.txt has a line for each SPEAKER-CHAPTER-N.flac: that name, and its text."""
    rows = []
    paths = {name.rpartition(".")[0]: name for name in files}
    for chapter in sorted({stem.rpartition("-")[0] for stem in paths if "-" in stem}):
        if (path := folder / f"{chapter}{TRANSCRIPTS}").is_file():
            for line in filter(str.strip, read_lines(path, request.reading.encoding)):
                name, *words = line.split()
                stem = str(PurePosixPath(chapter).parent / name)
                rows.append(
                    {PATH: paths.get(stem, stem), "text": " ".join(words), "speaker": name.partition("-")[0]}
                )
    if not rows:
        return None
    import pyarrow as pa

    from nettrain.data.readers.arrow import TableReader

    table = TableReader(pa.Table.from_pylist(rows), request)
    table.name = f"{folder}/**/*{TRANSCRIPTS}"
    return table
