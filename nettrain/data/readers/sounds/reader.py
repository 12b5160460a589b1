"""The reader of sound files."""

from collections.abc import Collection, Iterator

import numpy as np

from nettrain.data.features.mel import Audio
from nettrain.data.readers.files.listed import FileTable, Listing
from nettrain.data.readers.rows import Request, Rows
from nettrain.data.readers.sequences.steps import SoundSteps, taken
from nettrain.data.readers.sounds.decoding import SoundFiles
from nettrain.data.readers.sounds.stretches import stretches_of
from nettrain.errors import DataError


class SoundReader(SoundSteps):
    """A row's cells hold for all the steps of its sound."""

    def __init__(self, listing: Listing, request: Request) -> None:
        super().__init__(listing.files.place, request)
        if request.fitted and not request.audio:
            raise DataError(f"{self.name} holds sounds, but the model did not learn from any.")
        listing.lend_header(self)
        self.listing, self.files = listing, SoundFiles(listing.files, self.locate_sequence)
        self.audio, self._fitted = self.files.settled(request.audio or Audio()), request.fitted
        self.shape = (self.audio.mels,)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        listing = self.listing
        columns = listing.columns(self, wanted, text)
        stretches = (
            stretches_of(listing, self.files, self._fitted) if isinstance(listing, FileTable) else None
        )
        matrix, self.lengths = self.files.steps(self.audio, stretches)
        yield Rows(len(matrix), {at: taken(column, self.owners()) for at, column in columns.items()}, matrix)

    def locate(self, row: int) -> str:
        return self.locate_sequence(int(np.searchsorted(np.cumsum(self.lengths), row, "right")))

    def locate_sequence(self, sequence: int) -> str:
        place, name = self.listing.locate(sequence), self.listing.files.names[sequence]
        return place if place.endswith(name) else f"{place} ({name})"
