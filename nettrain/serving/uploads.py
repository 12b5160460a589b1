"""What is sent whole: a CSV table, an image or a sound. It stays in memory."""

import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from nettrain.data.disk.media import FileInMemory
from nettrain.data.readers.files.packing import is_packed
from nettrain.data.readers.files.recognition import are_sounds
from nettrain.data.readers.received import Received
from nettrain.data.readers.rows import Reader, Request, Rows
from nettrain.data.readers.text.reader import TextReader
from nettrain.errors import DataError
from nettrain.serving import limits
from nettrain.serving.columns import Columns
from nettrain.serving.tables import RequestReader


@dataclass
class Csv(Received):
    """A CSV body.

    Its separator, header and decimal mark are found from its own lines, so it is never joined.
    """

    content: bytes
    columns: Columns
    encoding: str | None = None
    form = None

    def open(self, request: Request) -> Reader:
        path = cast(Path, _AsPath(self.path, self.content))
        if is_packed(path):
            raise limits.Refusal(415, "The table is compressed. Send it as plain text.")
        # Finding the layout of a huge line takes long, so its separators are counted first.
        most = self.columns.count + limits.SPARE_COLUMNS
        for line in io.BytesIO(self.content):
            if len(line) > most and b'"' not in line:
                limits.check(max(map(line.count, b",;\t|")), most, "columns")
        if self.encoding:
            request = replace(request, reading=replace(request.reading, encoding=self.encoding))
        if (files := request.reading.files) and isinstance(files.column, str):
            request = replace(request, names=(*request.names, files.column))
        reader = _CsvReader(path, request)
        limits.check(len(reader.names), most, "columns")
        return reader.with_files(self, files, request)


class _CsvReader(RequestReader, TextReader):
    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        for rows in super().chunks(wanted, text, whole):
            limits.check(rows.first + rows.count, limits.ROWS, "rows")
            yield rows


class _AsPath(FileInMemory):
    """A file in memory, with what the text reader asks of a path."""

    def exists(self) -> bool:
        return True

    is_file = exists

    def open(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self.content))


def check_sizes(images: list[FileInMemory], sounds: list[FileInMemory]) -> None:
    """Checks files' sizes by their headers, since a small one can hold a huge picture or hours of silence."""
    limits.check(len(images) + len(sounds), limits.FILES, "files")
    for file in images:
        from nettrain.data.readers.images.pixels import open_image

        if are_sounds([file.name]):  # The readers judge by all the names in a batch.
            raise DataError(f"{file} is named as a sound is, but the model takes an image.")
        with open_image(file) as image:
            limits.check(image.width * image.height, limits.PIXELS, "pixels in an image")
    seconds = 0.0
    for file in sounds:
        from nettrain.data.readers.sounds.recordings import open_recording

        with open_recording(file) as sound:
            for frames in [sound.frames] if sound.frames else map(len, sound.blocks):
                seconds += frames / sound.rate
                limits.check(seconds, limits.SOUND_SECONDS, "seconds of sound")


def received_file(place: str, content: bytes, name: str) -> FileInMemory:
    if not content:
        raise DataError(f"{place} is an empty file. Send null for a missing one.")
    return FileInMemory(place, content, name, is_private=True)
