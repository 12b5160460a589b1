"""Which pieces of work must wait for which, judged by the memory they touch."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Set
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
    """For each, the earlier ones that write what it uses, or use what it writes."""
    writer: dict[Hashable, int] = {}
    readers: dict[Hashable, list[int]] = defaultdict(list)
    for place, access in enumerate(accesses):
        waits = {writer[memory] for memory in access.touched if memory in writer}
        yield waits.union(*(readers.pop(memory, []) for memory in access.writes))
        writer.update(dict.fromkeys(access.writes, place))
        for memory in access.reads - access.writes:
            readers[memory].append(place)


def dependencies(accesses: Iterable[Access]) -> list[list[int]]:
    """For each, the fewest earlier ones that it must wait for. All else may run at the same time."""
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
