"""Data that came over a network. None of its cells is a path, and nothing of it is cached on disk."""

from abc import ABC, abstractmethod

from nettrain.data.readers.rows import Reader, Request


class Received(ABC):
    path = "the request"  # what messages call it

    @abstractmethod
    def open(self, request: Request) -> Reader:
        """Its table must give `held_files` for every column, so that no cell is taken for a path."""

    @abstractmethod
    def text(self) -> str:
        """For a model of running text."""
