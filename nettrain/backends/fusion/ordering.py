"""Which pieces of work must wait for which, judged by the memory they touch."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from typing import NamedTuple


class Access(NamedTuple):
    reads: Set[Hashable]
    writes: Set[Hashable]  # where the order matters

    @property
    def touched(self) -> Set[Hashable]:
        return self.reads | self.writes

    def conflicts_with(self, other: "Access") -> bool:
        return not (self.writes.isdisjoint(other.touched) and other.writes.isdisjoint(self.reads))


def joint(accesses: Iterable[Access]) -> Access:
    reads: set[Hashable] = set()
    writes: set[Hashable] = set()
    for access in accesses:
        reads |= access.reads
        writes |= access.writes
    return Access(reads, writes)


def conflicts(accesses: Iterable[Access]) -> Iterator[set[int]]:
    """Yields for each access the earlier ones that write what it uses, or use what it writes."""
    writer: dict[Hashable, int] = {}
    readers: dict[Hashable, list[int]] = defaultdict(list)
    for place, access in enumerate(accesses):
        waits = {writer[memory] for memory in access.touched if memory in writer}
        yield waits.union(*(readers.pop(memory, []) for memory in access.writes))
        writer.update(dict.fromkeys(access.writes, place))
        for memory in access.reads - access.writes:
            readers[memory].append(place)


def dependencies(accesses: Iterable[Access]) -> list[list[int]]:
    """Returns for each access the fewest earlier ones that it must wait for.

    All else may run at the same time.
    """
    ancestors: list[int] = []  # as sets of bits
    result = []
    for waits in conflicts(accesses):
        direct, covered = [], 0
        for earlier in sorted(waits, reverse=True):
            if not covered >> earlier & 1:
                direct.append(earlier)
                covered |= ancestors[earlier] | 1 << earlier
        ancestors.append(covered)
        result.append(direct)
    return result


def urgencies(waits: Sequence[Sequence[int]], levels: int) -> list[int]:
    """The highest level for the work on the longest path, down to 0 for that which can be put off longest.

    A large update then fills the gaps between small products, instead of holding them up.
    """
    before, after = [0] * len(waits), [0] * len(waits)  # the longest paths to and from each
    for place, earlier in enumerate(waits):
        before[place] = max((before[each] + 1 for each in earlier), default=0)
    for place in reversed(range(len(waits))):
        for each in waits[place]:
            after[each] = max(after[each], after[place] + 1)
    paths = [sum(both) for both in zip(before, after, strict=True)]
    shortest, longest = min(paths), max(paths)
    return [
        (levels - 1) * (path - shortest) // (longest - shortest) if path < longest else levels - 1
        for path in paths
    ]
