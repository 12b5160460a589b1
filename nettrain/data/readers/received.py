"""Data that came over a network. None of its cells is a path, and nothing of it is cached on disk."""

from abc import ABC, abstractmethod

from nettrain.data.readers.rows import Reader, Request
from nettrain.errors import DataError


class Received(ABC):
    __slots__ = ()
    path = "the request"  # what messages call it

    @abstractmethod
    def open(self, request: Request) -> Reader:
        """Opens the data.

        Its table must give `held_files` for every column, so that no cell is taken for a path.
        """

    def text(self) -> str:
        raise DataError('A model of running text takes JSON, as in {"rows": [{"text": "Once upon"}]}.')
