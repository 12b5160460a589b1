"""One process's part in a training: all the members, some of them, or a share of one member's batches."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.engine.engine import Arrays
from nettrain.engine.training.group import Group, Rates
from nettrain.engine.training.members import Member, Roster
from nettrain.engine.training.plans import Batchers, SettingPlans
from nettrain.engine.training.starts import Sampler, sampler, starting_weights
from nettrain.layers.heads.base import Totals
from nettrain.plan.share import rows_of
from nettrain.ranks import Ranks

T = TypeVar("T")
LEAST_TUNED_SECONDS = 1  # of a group's epoch. Under folds, tuning a shorter one costs more than it gains.


class Worker:
    """Every public method answers for this process's own members."""

    def __init__(self, backend: Backend, roster: Roster, ranks: Ranks | None = None) -> None:
        self._roster, self._rank, batchers = roster, ranks.rank if ranks else 0, Batchers()
        self._sharing = ranks if roster.is_one_network else None
        self.settings = {
            number: SettingPlans(setting, roster, backend, batchers, self._sharing)
            for number, setting in roster.settings.items()
        }
        self.groups: list[Group] = []
        place = (0, 1) if self._sharing or not ranks else (ranks.rank, ranks.count)
        for settings, copies, streams in self._own_members(*place):
            # Groups of one network each have a queue of their own. They inherit the first one's tuning.
            own = backend.sibling(backend.precision) if self.groups and not roster.layout else backend
            self.groups.append(Group(own, roster, {n: self.settings[n] for n in settings}, copies, streams))
            self.groups[-1].compile(tune=not roster.layout)
        # Tuning waits for whatever is compiling, so it comes once all the groups have started on kernels.
        for group in self.groups if roster.layout and backend.traits.accelerator else ():
            if group.epoch_seconds >= LEAST_TUNED_SECONDS:
                group.compile(tune=True)

    def _own_members(self, rank: int, count: int) -> Iterator[tuple[list[int], list[int], list[int]]]:
        """Each group's settings, their copies, and the members' streams of random numbers.

        Members that are alike cost alike, so each such set is divided evenly. A member's stream is its place
        in its set, whatever the number of ranks.
        """
        alike: dict[object, list[Member]] = defaultdict(list)
        for number, plans in self.settings.items():
            key = (plans.batcher, *(each.key for each in plans.outlines)) if self._roster.layout else number
            alike[key] += [(number, copy) for copy in range(self._roster.copies)]
        dealt = 0
        for members in alike.values():
            copies: dict[int, list[int]] = defaultdict(list)
            for number, copy in members[rows_of((rank - dealt) % count, count, len(members))]:
                copies[number].append(copy)
            dealt += len(members)
            streams = {member: place for place, member in enumerate(members)}
            for own in dict.fromkeys(map(tuple, copies.values())):
                settings = [number for number in copies if tuple(copies[number]) == own]
                yield settings, list(own), [streams[number, copy] for number in settings for copy in own]

    def start(self, given: Mapping[Member, Arrays]) -> None:
        """Weights that are not `given` are drawn, which only a layout's members may need."""

        @cache
        def sample(fold: int) -> Sampler:
            layout, signature = self._roster.layout, self.groups[0].first.network.signature
            assert layout
            return sampler(layout.train, signature, layout.trained_rows[fold])

        def weights(number: int, copy: int) -> Arrays:
            setting, own, layout = self._roster.settings[number], given[number, copy], self._roster.layout
            if not layout or all(parameter.name in own for parameter in setting.network.parameters):
                return own
            seeds = np.random.SeedSequence([setting.hparams.seed, number]).generate_state(layout.members)
            return starting_weights(setting.network, int(seeds[copy]), sample(copy % layout.folds), own)

        for group in self.groups:
            group.start({member: weights(*member) for member in group.members})
        self.wait()

    def restore(self, states: Mapping[Member, Arrays]) -> None:
        for group in self.groups:
            group.restore(states)
        self.wait()

    def wait(self) -> None:
        for group in self.groups:
            group.backend.wait()

    def run(self, epoch: int, rates: Rates, speed: float) -> None:
        for group in self.groups:
            group.run(epoch, rates, speed)

    def diverged(self) -> list[Member]:
        return [member for group in self.groups for member in group.diverged()]

    def totals(self) -> dict[Member, Totals]:
        return {member: own for group in self.groups for member, own in group.totals().items()}

    def state(self, settings: Collection[int]) -> dict[Member, Arrays]:
        """Ranks that share batches have the same weights, so only the first sends them."""
        totals_only = bool(self._sharing and self._rank)
        return _of(settings, (group.state(totals_only) for group in self._groups_of(settings)))

    def kept_weights(self, settings: Collection[int]) -> dict[Member, Arrays]:
        def read(group: Group) -> dict[Member, Arrays]:
            shared = {name: parameter.tensor for name, parameter in group.first.network.shared.items()}
            return group.arrays(shared | group.first.kept)

        return _of(settings, map(read, self._groups_of(settings)))

    def weights_for_rank_0(self) -> dict[Member, Arrays]:
        """The latest that it lacks."""
        found: dict[Member, Arrays] = {}
        for group in self.groups if self._rank else ():
            found |= group.arrays({p.name: p.tensor for p in group.first.network.parameters if not p.shared})
        return found

    def score(self) -> dict[Member, Totals]:
        for group in self.groups:
            group.score()
        return {member: own for group in self.groups for member, own in group.scored_totals().items()}

    def outputs(self, settings: Collection[int], kept: bool) -> dict[Member, NDArray[np.float32]]:
        return _of(settings, (group.outputs(kept) for group in self._groups_of(settings)))

    def keep(self, settings: Collection[int]) -> None:
        for group in self.groups:
            group.keep(settings)

    def _groups_of(self, settings: Collection[int]) -> Iterator[Group]:
        return (group for group in self.groups if any(number in settings for number, _ in group.members))


def _of(settings: Collection[int], answers: Iterable[Mapping[Member, T]]) -> dict[Member, T]:
    return {member: own for each in answers for member, own in each.items() if member[0] in settings}
