"""What is worth telling of a file's cells, once they have all been encoded."""

from collections import Counter
from dataclasses import dataclass, field

from nettrain.data.columns.matching import some_of
from nettrain.notes import note, warn


@dataclass
class Sightings:
    """What encoding came across, gathered over all the chunks of a file and reported once."""

    place: str = ""  # what messages call the rows
    were_fitted: bool = False  # Words that the rows have too seldom to be learnt are then no news.
    missing_cells: int = 0
    unknown_indices: int = 0
    unknown_categories: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    rows: int = 0
    blank_columns: list[str] = field(default_factory=list)  # in which no row so far has a usable cell

    def add_rows(self, count: int, blank_columns: list[str]) -> None:
        still = set(blank_columns)
        self.blank_columns = (
            [name for name in self.blank_columns if name in still] if self.rows else blank_columns
        )
        self.rows += count

    def report(self) -> None:
        place = self.place
        if self.blank_columns and self.rows > 1:
            warn(
                f"{place}: every cell of column(s) {some_of(self.blank_columns)} is missing or unknown to "
                "the model, so it does without them. Check that they are spelt as in the training data."
            )
        for column, count in self.unknown_categories.items():
            note(
                f"{place}: {count:,} cell(s) of column {column!r} hold a category that the "
                "training rows lack "
                f"({some_of(self.examples[column], 3)}), and count as missing."
            )
        if self.unknown_indices:
            note(
                f"{place}: {self.unknown_indices:,} value(s) at indices that the training data "
                "lacks are ignored."
            )
