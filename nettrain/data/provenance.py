"""Where a split's examples lie in their file, and the labels that the file gives them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nettrain.data.readers.rows import Array, Indices


@dataclass(frozen=True)
class Provenance:
    places: Indices  # of each example among those of the file, from 0
    labels: Any  # of all the file's rows, as the target read them. None if it has none.
    lengths: Array | None  # the rows of each of the file's examples, unless that is one
    # If they were asked for: the hash of each of the file's examples, and the chance that two are the same
    hashes: tuple[Array, float] | None = None

    def take(self, examples: Indices) -> "Provenance":
        return replace(self, places=self.places[examples])

    def file_rows(self, examples: Indices, steps: Indices | int = 0) -> Indices:
        """The row of the file that has the label of each of those examples, at that step."""
        places = self.places[examples]
        return places if self.lengths is None else (np.cumsum(self.lengths) - self.lengths)[places] + steps
