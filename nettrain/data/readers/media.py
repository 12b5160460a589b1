"""Opens images or sounds, wherever they are listed. Their decoders are imported only once they are chosen."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nettrain.data.columns.names import column_of
from nettrain.data.disk.media import FileInMemory, MediaFiles, start_of
from nettrain.data.readers import Data, open_table
from nettrain.data.readers.files.embedded import arrow_parts, byte_columns, embedded_files, home_of
from nettrain.data.readers.files.folders import image_files, sound_files
from nettrain.data.readers.files.listed import FileTable, Listing, PlainListing, existing_names, text_of
from nettrain.data.readers.files.locating import folder_of, spelt
from nettrain.data.readers.files.metadata import PATH, folder_table
from nettrain.data.readers.files.recognition import SOUND_MAGIC, are_sounds
from nettrain.data.readers.rows import Array, Reader, Request, Words
from nettrain.data.readers.shards import fixed_folder
from nettrain.data.readers.subset import Subset
from nettrain.data.source import FileList, Files, Source
from nettrain.errors import DataError
from nettrain.extras import require
from nettrain.notes import note


def open_folder(path: Path, sounds: bool, request: Request) -> Reader:
    """Opens a folder's images or sounds in sorted order. It also takes the path of a single file."""
    if not path.is_dir():
        return _decoding(PlainListing(MediaFiles(str(path), path.parent, [path.name])), sounds, request)
    names = (
        sound_files(path, request.fitted)
        if sounds
        else image_files(path, request.rules.all_image_formats, request.fitted)
    )
    if not (table := folder_table(path, names, request, open_table)):
        return _decoding(PlainListing(MediaFiles(str(path), path, names), path), sounds, request)
    keys = replace(request.reading.files or Files(PATH), column=PATH)
    files = MediaFiles(str(path), path, table.paths)
    return _decoding(FileTable(table, keys, Words.of(table.paths), files, Source(path)), sounds, request)


def open_list(given: FileList, request: Request) -> Reader:
    if not request.audio and not request.shape:
        raise DataError(
            "A list of files is for a model that learnt from images or sounds. Give this one a table."
        )
    return _decoding(PlainListing.of(given), bool(request.audio), request)


def open_listed(data: Data, table: Reader, keys: Files, request: Request) -> Reader:
    """The files that a column of the table names or holds."""
    listing = _listing(data, table, keys, *_cells(data, table, keys), request.fitted)
    sounds = are_sounds(list(listing.files.names)) or bool(SOUND_MAGIC.match(start_of(listing.files[0])))
    return _decoding(listing, sounds or bool(request.audio), request)


def open_filled(data: Data, table: Reader, request: Request, sounds: bool) -> tuple[Reader | None, Array]:
    """Which rows have a cell in the column of `request.reading.files`, and their files, if there are any."""
    assert request.reading.files
    listing, filled = filled_listing(data, table, request.reading.files, request.fitted)
    return _decoding(listing, sounds, request) if listing else None, filled


def filled_listing(data: Data, table: Reader, keys: Files, fitted: bool) -> tuple[FileTable | None, Array]:
    cells, in_memory = _cells(data, table, keys)
    filled = np.array([bool(cell) and cell not in table.missing for cell in cells])
    if not (rows := np.flatnonzero(filled).tolist()):
        return None, filled
    own = (
        [cells[row] for row in rows],
        {at: in_memory[row] for at, row in enumerate(rows) if row in in_memory},
    )
    return _listing(data, Subset(table, np.array(rows)), keys, *own, fitted), filled


def home_folder(data: Data, table: Reader) -> Path:
    """Where a table's paths start, unless a key says otherwise."""
    if not isinstance(data, Source):
        return Path()
    beside = data.path if data.path.is_dir() else fixed_folder(data.path.parent)
    return home_of(arrow_parts(data, table)) or beside


def _cells(data: Data, table: Reader, keys: Files) -> tuple[list[str], dict[int, FileInMemory]]:
    at, parts = column_of(table, "files", keys.column), arrow_parts(data, table)
    if held := table.held_files(at):
        return held
    if table.names[at] in byte_columns(parts):
        return embedded_files(parts, table.names[at])
    return text_of(table, at).cells(), {}


def _listing(
    data: Data, table: Reader, keys: Files, cells: list[str], in_memory: dict[int, FileInMemory], fitted: bool
) -> FileTable:
    home = home_folder(data, table)
    if paths := [cell for row, cell in enumerate(cells) if cell and row not in in_memory]:
        keys = replace(keys, folder=_folder(data, home, keys, paths, fitted) or None)
    folder, at = home / (keys.folder or ""), column_of(table, "files", keys.column)
    names = existing_names(table, at, cells, folder, in_memory)
    files = MediaFiles(table.name, folder, names, in_memory, table.title(at))
    return FileTable(table, keys, Words.of(cells), files, data)


def _folder(data: Data, home: Path, keys: Files, paths: list[str], fitted: bool) -> str | None:
    """The `folder` that a model carries on is that of its training table, so another's may differ."""
    if not isinstance(data, Source):
        return None if spelt(home, paths[0]) else keys.folder
    if keys.folder and (not fitted or data.files):
        return keys.folder
    found = folder_of(paths, home, data.path.name, keys.folder)
    if found and found != keys.folder:
        note(f"The files that {data.path} names are read from {home / found}.")
    return keys.folder if found is None else found


def _decoding(listing: Listing, sounds: bool, request: Request) -> Reader:
    if sounds:
        for package in ("soundfile", "soxr"):
            require(package, f"Reading the sounds of {listing.files.place}")
        from nettrain.data.readers.sounds.reader import SoundReader

        return SoundReader(listing, request)
    if isinstance(listing, FileTable) and listing.keys.start is not None:
        raise DataError(
            f"{listing.files.place} lists images, and `data.files.start` is for sounds. Remove it."
        )
    from nettrain.data.readers.images.reader import ImageReader

    return ImageReader(listing, request)
