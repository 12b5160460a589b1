"""Opens images or sounds, wherever they are listed. Their decoders are imported only once they are chosen."""

from dataclasses import replace
from pathlib import Path

from nettrain.data.columns.names import column_of
from nettrain.data.disk.media import FileInMemory, MediaFiles, start_of
from nettrain.data.readers import Data, open_table
from nettrain.data.readers.files.embedded import arrow_parts, byte_columns, embedded_files
from nettrain.data.readers.files.folders import image_files, sound_files
from nettrain.data.readers.files.listed import FileTable, Listing, PlainListing, existing_names, text_of
from nettrain.data.readers.files.locating import folder_of, spelt
from nettrain.data.readers.files.metadata import PATH, folder_table
from nettrain.data.readers.files.recognition import SOUND_MAGIC, are_sounds
from nettrain.data.readers.rows import Reader, Request, Words
from nettrain.data.readers.shards import fixed_folder
from nettrain.data.source import FileList, Files, Source
from nettrain.errors import DataError
from nettrain.extras import require
from nettrain.notes import note


def open_folder(path: Path, sounds: bool, request: Request) -> Reader:
    """In sorted order. It also takes the path of a single file."""
    if not path.is_dir():
        return _decoding(PlainListing(MediaFiles(str(path), path.parent, [path.name])), sounds, request)
    names = (
        sound_files(path, request.fitted) if sounds else image_files(path, request.revision, request.fitted)
    )
    if not (table := folder_table(path, names, request, open_table)):
        return _decoding(PlainListing(MediaFiles(str(path), path, names), path), sounds, request)
    keys = replace(request.reading.files or Files(PATH), column=PATH)
    files = MediaFiles(str(path), path, table.paths)
    return _decoding(FileTable(table, keys, Words.of(table.paths), files), sounds, request)


def open_list(given: FileList, request: Request) -> Reader:
    if not request.audio and not request.shape:
        raise DataError(
            "A list of files is for a model that learnt from images or sounds. Give this one a table."
        )
    return _decoding(PlainListing.of(given), bool(request.audio), request)


def open_listed(data: Data, table: Reader, keys: Files, request: Request) -> Reader:
    """The files that a column of the table names or holds."""
    at, parts = column_of(table, "files", keys.column), arrow_parts(data, table)
    in_memory: dict[int, FileInMemory] = {}
    if table.names[at] in byte_columns(parts):
        cells, in_memory = embedded_files(parts, table.names[at])
    else:
        cells = text_of(table, at).cells()
    home = fixed_folder(data.path.parent) if isinstance(data, Source) else Path()
    if paths := [cell for row, cell in enumerate(cells) if cell and row not in in_memory]:
        keys = replace(keys, folder=_folder(data, home, keys, paths, request.fitted) or None)
    folder = home / (keys.folder or "")
    files = MediaFiles(table.name, folder, existing_names(table, at, cells, folder, in_memory), in_memory)
    sounds = are_sounds(list(files.names)) or bool(SOUND_MAGIC.match(start_of(files[0])))
    return _decoding(FileTable(table, keys, Words.of(cells), files), sounds or bool(request.audio), request)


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
        from nettrain.data.sounds.reader import SoundReader

        return SoundReader(listing, request)
    if isinstance(listing, FileTable) and listing.keys.start is not None:
        raise DataError(
            f"{listing.files.place} lists images, and `data.files.start` is for sounds. Remove it."
        )
    from nettrain.data.readers.images.reader import ImageReader

    return ImageReader(listing, request)
