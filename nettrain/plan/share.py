"""The rows of a batch that one of several ranks works on."""

from dataclasses import dataclass

from nettrain.ranks import Ranks


def rows_of(rank: int, count: int, whole: int) -> "slice[int, int, None]":
    """The first ranks take one row more where the batch does not divide evenly."""
    each, extra = divmod(whole, count)
    return slice(rank * each + min(rank, extra), (rank + 1) * each + min(rank + 1, extra))


@dataclass(frozen=True)
class Share:
    ranks: Ranks
    whole: int  # rows in the batch

    @property
    def idle(self) -> bool:
        """Whether the batch is too small to have a row for this rank."""
        return self.ranks.rank >= self.whole

    @property
    def place(self) -> "slice[int, int, None]":
        """An idle rank must still take part in every sum. It goes through rank 0's row, and adds zeros."""
        return rows_of(0 if self.idle else self.ranks.rank, self.ranks.count, self.whole)

    @property
    def rows(self) -> int:
        return self.place.stop - self.place.start
