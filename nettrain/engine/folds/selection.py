"""Validates every setting on its folds, keeps each setting's best epoch, and blends the settings."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.engine import Arrays
from nettrain.engine.folds.blending import Rank, choose_blend
from nettrain.engine.inference.outputs import Outputs, OutputScorer
from nettrain.engine.inference.scorer import OVERFLOW
from nettrain.engine.scores import score_of
from nettrain.engine.training.trainer import Trainer, summed
from nettrain.errors import DivergedError
from nettrain.layers.heads.scores import Score
from nettrain.rows.ragged import places_of
from nettrain.spec import INPUT

UNRANKED = math.inf, math.inf
BEST, KEPT_EPOCH, FIXED = "best", "kept epoch", "fixed outputs"  # in a checkpoint, after a setting's number


@dataclass(frozen=True)
class Mix:
    """A blend of settings, each as it was after its best epoch."""

    shares: dict[int, float]  # by the setting's number
    outputs: Outputs  # on the validated rows, or on their steps


@dataclass(frozen=True)
class Fixed:
    """A setting that learns nothing, such as a frozen forecaster. It is run once, and never trained."""

    weights: Arrays  # which are all shared
    outputs: Outputs


class Selection:
    """Keeps each setting's best epoch under folds, and blends them.

    A setting that diverges drops out, with the epochs that it has kept.
    """

    def __init__(self, trainer: Trainer, metric: str, fixed: Mapping[int, Fixed] | None = None) -> None:
        self._fixed = fixed or {}
        layout = trainer.roster.layout
        assert layout
        self._trainer, self._team, self._layout, self._metric = trainer, trainer.team, layout, metric
        network, numbers = trainer.engine.network, list(trainer.settings)
        self._head, self._stepwise = network.supervised, network.target.stepwise
        self.output_scorer = OutputScorer(self._head, network.target, layout.validated, trainer.hparams.top_k)
        self._best: dict[int, Rank] = dict.fromkeys(numbers, UNRANKED)
        self.kept_epochs = dict.fromkeys(numbers, 0)  # after which each setting's weights were set aside
        self.leader = numbers[0]  # the setting that scored best in the last epoch

    def validate(self, epochs: int, keep_best: bool) -> Score:
        """The leader's score after so many epochs. Several settings are ranked by the back end's sums."""
        ranks, layout, members = {}, self._layout, self._team.gather("score")
        factor = len(layout.scored) / (layout.repeats * sum(map(len, layout.scored_rows)))
        for number, plans in self._trainer.settings.items():
            totals = summed([members[number, copy] for copy in range(layout.members)])
            if number not in self._trainer.diverged and all(np.isfinite(t).all() for t in totals.values()):
                assert plans.scoring
                once = {name: each * factor for name, each in totals.items()}  # as if each row counted once
                ranks[number] = self._rank(score_of(self._head, once, plans.scoring.targets))
        if not ranks:
            raise DivergedError(OVERFLOW)
        self.leader = min(ranks, key=ranks.__getitem__)
        score = self.output_scorer.score(self._outputs([self.leader], kept=False)[self.leader])
        if len(self._best) == 1:
            ranks[self.leader] = self._rank(score)
        improved = {
            number: rank for number, rank in ranks.items() if rank < self._best[number] or not keep_best
        }
        self._best |= improved
        self.keep(list(improved), epochs)
        return score

    def keep(self, settings: Collection[int], epochs: int) -> None:
        """Sets aside the present weights of those settings, which have trained for so many epochs."""
        self.kept_epochs |= dict.fromkeys(settings, epochs)
        self._team.order("keep", settings)

    def choose(self, among: float = math.inf) -> Mix:
        """Blends the settings whose number is below `among`.

        Before an epoch has ended, it is the first as it started.
        """
        ranked = sorted(number for number, rank in self._best.items() if rank != UNRANKED and number < among)
        kept = self._outputs(ranked or [min(self._best)], kept=True)
        kept |= {number: each.outputs for number, each in self._fixed.items() if number < among}
        shares = choose_blend(kept, self.output_scorer, self._ranker(next(iter(kept.values()))))
        return Mix(shares, self.output_scorer.average([kept[each] for each in shares], [*shares.values()]))

    def kept_weights(self, settings: Collection[int]) -> list[Arrays]:
        """Returns each member's kept weights, one setting after another."""
        members = self._team.gather("kept_weights", list(settings))
        members |= {
            (n, copy): each.weights for n, each in self._fixed.items() for copy in range(self._layout.members)
        }
        return [members[number, copy] for number in settings for copy in range(self._layout.members)]

    def state(self, only: Collection[int] | None = None) -> Arrays:
        """Returns its state and the trainer's, for every setting or `only` some, of which one is trained."""
        trained = [number for number in self._best if only is None or number in only] or [self.leader]
        state = self._trainer.state(trained)
        for number, fixed in self._fixed.items():
            if only is None or number in only:
                state |= fixed.weights | {f"{number}/{FIXED}": fixed.outputs}
        for number in trained:
            state[f"{number}/{BEST}"] = np.array(self._best[number])
            state[f"{number}/{KEPT_EPOCH}"] = np.array([self.kept_epochs[number]])
        return state

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._best = {number: tuple(state[f"{number}/{BEST}"].tolist()) for number in self._best}
        self.kept_epochs = kept_epochs_in(state)
        dropped = {str(number) for number in self.kept_epochs if number not in self._best}
        parts = (name.partition("/") for name in state)
        own = (
            "".join(each)
            for each in parts
            if each[2] not in (BEST, KEPT_EPOCH, FIXED) and each[0] not in dropped
        )
        self._trainer.restore({name: state[name] for name in own})

    def _rank(self, score: Score) -> Rank:
        return self._head.rank(score, self._metric)

    def _ranker(self, sample: Outputs) -> Callable[[Outputs], Rank]:
        """Hundreds of blends are tried, so the slow scores are left out unless the metric is one."""
        score = self.output_scorer.score
        is_a_sum = math.isfinite(self._rank(score(sample, sums_only=True))[0])
        return lambda outputs: self._rank(score(outputs, sums_only=is_a_sum))

    def _outputs(self, settings: list[int], kept: bool) -> dict[int, Outputs]:
        members, copies = self._team.gather("outputs", settings, kept), range(self._layout.members)
        return {number: self._joined([members[number, copy] for copy in copies]) for number in settings}

    def _joined(self, members: list[Outputs]) -> Outputs:
        """Averages each answer over the members that gave it."""
        layout = self._layout
        if layout.valid is None:
            answers = sum(map(len, members[: layout.folds]))
            joined = np.empty((layout.repeats, answers, members[0].shape[-1]), np.float32)
            for fold, rows in enumerate(layout.scored_rows):
                places: Any = np.searchsorted(layout.validated_rows, rows)
                if self._stepwise:
                    _, places = places_of(layout.validated.sequences[INPUT].starts, places)
                joined[:, places] = members[fold :: layout.folds]
            members = list(joined)
        shares = [1 / len(members)] * len(members)
        return members[0] if len(members) == 1 else self.output_scorer.average(members, shares)


def kept_epochs_in(state: Mapping[str, NDArray[Any]]) -> dict[int, int]:
    """Reads the kept epoch of each setting from a checkpoint's state."""
    numbers = sorted(int(name.partition("/")[0]) for name in state if name.partition("/")[2] == BEST)
    return {number: int(state.get(f"{number}/{KEPT_EPOCH}", [0])[0]) for number in numbers}
