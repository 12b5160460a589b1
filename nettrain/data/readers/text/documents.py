"""Texts to classify that are not in a table: fastText's lines, and a folder of files for each class."""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from nettrain.data.readers.files.folders import class_folders, split_folders
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.files.texts import LABEL_PREFIX, text_files
from nettrain.data.readers.rows import Reader, Request, Rows
from nettrain.data.readers.text.cells import cell_chunks


class _DocumentReader(Reader):
    labels, free_text = (0,), (1,)

    @abstractmethod
    def cells(self) -> Iterator[list[str]]:
        """Yields each row's cells."""

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        return cell_chunks(self, self.cells(), wanted, wanted, whole)


class FastTextReader(_DocumentReader):
    """A text on each line. Its words that start with `__label__` are its labels, wherever they stand."""

    names = ("label", "text")
    model_format = "fasttext"

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.path, self._every_row = path, request.every_row

    def locate(self, row: int) -> str:
        return f"{self.path}:{next(islice(self._lines(), row, None))[0]}"

    def cells(self) -> Iterator[list[str]]:
        has_tags = any(len(labels) > 1 for _, labels, _ in self._lines())
        for _, labels, text in self._lines():
            yield [json.dumps(labels) if has_tags and labels else "".join(labels), text]

    def _lines(self) -> Iterator[tuple[int, list[str], str]]:
        """Each row's line number, labels and text."""
        lines = enumerate(read_lines(self.path, self.reading.encoding), 1)
        for number, line in islice(lines, self.reading.skip or 0, None):
            words = line.lstrip("\ufeff").split()  # Joined files each bring a byte order mark.
            if words or self._every_row:
                labels = {word.removeprefix(LABEL_PREFIX) for word in words if word.startswith(LABEL_PREFIX)}
                text = " ".join(word for word in words if not word.startswith(LABEL_PREFIX))
                yield number, sorted(labels - {""}), text


class TextFolderReader(_DocumentReader):
    """Each .txt file is a row, and its first subfolder is its class."""

    names = ("label", "text", "file")
    ids = (2,)
    model_format = "texts"

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.folder, self.files = (path, text_files(path)) if path.is_dir() else (path.parent, [path.name])
        self.splits, self.nominal, self.textual = split_folders(path), (0,), (0,)

    def locate(self, row: int) -> str:
        return str(self.folder / self.files[row])

    def cells(self) -> Iterator[list[str]]:
        for name, label in zip(self.files, class_folders(self.files, bool(self.splits)), strict=True):
            yield [label, "".join(read_lines(self.folder / name, self.reading.encoding)), name]
