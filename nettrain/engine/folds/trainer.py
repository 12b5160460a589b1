"""Trains every setting on every fold, keeps each setting's best epoch, and blends the settings."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.engine.batches import shared_source
from nettrain.engine.engine import Arrays
from nettrain.engine.folds.blending import Rank, choose_blend
from nettrain.engine.folds.cohort import Cohort
from nettrain.engine.folds.layout import Layout, Setting
from nettrain.engine.folds.plans import SettingPlans
from nettrain.engine.inference.outputs import OutputJudge, Outputs
from nettrain.engine.inference.scorer import OVERFLOW
from nettrain.engine.scores import score_of
from nettrain.engine.training.starts import sampler, starting_weights
from nettrain.errors import DivergedError
from nettrain.layers.heads.base import Totals, Truth
from nettrain.layers.heads.scores import Score
from nettrain.plan import Tensor

BLOCK_SECONDS = 0.2  # Signals and divergence are noticed between blocks.
BLOCK_ROWS = 1 << 24  # of all the folds together
UNRANKED = math.inf, math.inf


@dataclass(frozen=True)
class Choice:
    """A blend of settings, each as it was after its best epoch."""

    shares: dict[int, float]  # by the setting's number
    outputs: Outputs  # on the scored rows


class FoldTrainer:
    """Does what a `Trainer` does, for settings that are known by their numbers.

    A setting that diverges drops out of the race, with the epochs that it has kept.
    """

    def __init__(
        self,
        backend: Backend,
        layout: Layout,
        settings: Mapping[int, Setting],
        batch_size: int,  # by which the caller counts steps
        seed: int,
        metric: str,
        reserved: int = 0,
    ) -> None:
        self._layout, self._settings, self._metric = layout, settings, metric
        first = next(iter(settings.values()))
        self._head, signature = first.network.supervised, first.network.signature
        self.judge = OutputJudge(self._head, signature.target, layout.validated, first.recipe.top_k)
        trained = shared_source(backend, layout.train, backend.precision, reserved)
        scored = shared_source(backend, layout.scored, "float32", reserved)
        alike: dict[object, dict[int, SettingPlans]] = defaultdict(dict)
        for number, setting in settings.items():
            plans = SettingPlans(setting, layout, backend, trained, scored)
            alike[plans.step.rows, *(outline.key for outline in plans.outlines)][number] = plans
        self._cohorts = {
            tuple(each): Cohort(backend, layout, list(each.values()), seed) for each in alike.values()
        }
        for cohort in self._cohorts.values():
            cohort.tune()
        self.steps_per_epoch = layout.steps_per_epoch(batch_size)
        epoch_seconds = sum(
            each.steps_per_epoch * each.program.step_seconds for each in self._cohorts.values()
        )
        self.step_seconds = epoch_seconds / self.steps_per_epoch
        most_steps = BLOCK_ROWS // (layout.members * batch_size)
        self.block_steps = max(1, min(int(BLOCK_SECONDS / self.step_seconds), most_steps))
        self._best: dict[int, Rank] = dict.fromkeys(settings, UNRANKED)
        self.kept_epochs = dict.fromkeys(settings, 0)  # after which each setting's weights were set aside
        self.diverged: set[int] = set()
        self.leader = next(iter(settings))  # the setting that scored best in the last epoch

    def start(self, given: Callable[[int, int], Arrays]) -> None:
        """`given(setting, member)` has the weights that come from another model."""
        layout = self._layout
        signature = self._settings[self.leader].network.signature
        samples = [sampler(layout.train, signature, rows) for rows in layout.trained_rows] * layout.repeats
        for numbers, cohort in self._cohorts.items():
            weights = []
            for number in numbers:
                setting = self._settings[number]
                seeds = np.random.SeedSequence([setting.recipe.seed, number]).generate_state(layout.members)
                for member, (seed, sample) in enumerate(zip(seeds.tolist(), samples, strict=True)):
                    weights.append(starting_weights(setting.network, seed, sample) | given(number, member))
            cohort.start(weights)

    def run(self, epoch: int, first_step: int, rates: Sequence[float] | NDArray[np.float64]) -> None:
        """Each setting has rates of its own, and takes the same share of its epoch in its own batches."""
        for cohort in self._cohorts.values():
            steps = first_step, first_step + len(rates)
            cohort.run(epoch, *(step * cohort.steps_per_epoch // self.steps_per_epoch for step in steps))

    def finite(self) -> bool:
        """Whether any setting still is."""
        self.diverged = {number for number, flags in self._each(lambda first: first.diverged) if flags.any()}
        return len(self.diverged) < len(self._settings)

    def validate(self, epochs: int, keep_best: bool) -> Score:
        """The leader's score after so many epochs. Several settings are ranked by the back end's sums."""
        for cohort in self._cohorts.values():
            cohort.score()
        ranks, layout = {}, self._layout
        counted = layout.repeats * sum(map(len, layout.scored_rows))
        for numbers, cohort in self._cohorts.items():
            for number, totals in zip(numbers, cohort.take_totals(cohort.first.scored_tally), strict=True):
                if number not in self.diverged and all(np.isfinite(each).all() for each in totals.values()):
                    ranks[number] = self._rank(self._mean(totals, counted, cohort.first.scored_truth))
        if not ranks:
            raise DivergedError(OVERFLOW)
        self.leader = min(ranks, key=ranks.__getitem__)
        numbers, cohort = next(item for item in self._cohorts.items() if self.leader in item[0])
        score = self.judge.score(self._joined(cohort.read(cohort.first.outputs)[numbers.index(self.leader)]))
        if len(self._settings) == 1:
            ranks[self.leader] = self._rank(score)
        improved = {
            number: rank for number, rank in ranks.items() if rank < self._best[number] or not keep_best
        }
        self._best |= improved
        self.keep(improved, epochs)
        return score

    def keep(self, settings: Collection[int], epochs: int) -> None:
        """Sets aside the present weights of those settings, which have trained for so many epochs."""
        self.kept_epochs |= dict.fromkeys(settings, epochs)
        for numbers, cohort in self._cohorts.items():
            cohort.keep([number in settings for number in numbers])

    def finish_epoch(self) -> Score:
        """The mean score of the leader's members on their batches, each before its update."""
        scores = {}
        for numbers, cohort in self._cohorts.items():
            step = cohort.first.step
            counted = self._layout.members * cohort.steps_per_epoch * step.rows
            for number, totals in zip(numbers, cohort.take_totals(step.tally), strict=True):
                scores[number] = totals, counted, step.truth
        return self._mean(*scores[self.leader])

    def choose(self) -> Choice:
        """Before any epoch has ended, that is the first setting as it started."""
        kept = {number: self._joined(each) for number, each in self._each(lambda first: first.kept_outputs)}
        ranked = {number: kept[number] for number in sorted(kept) if self._best[number] != UNRANKED}
        shares = choose_blend(ranked or {self.leader: kept[self.leader]}, self.judge, self._rank)
        return Choice(shares, self.judge.average([kept[each] for each in shares], [*shares.values()]))

    def kept_weights(self, settings: Collection[int]) -> list[Arrays]:
        """Of each member, one setting after another."""
        weights: dict[int, list[Arrays]] = {
            number: [{} for _ in range(self._layout.members)] for number in settings
        }
        for numbers, cohort in self._cohorts.items():
            for parameter, tensor in cohort.first.kept.items() if weights.keys() & numbers else ():
                for number, values in zip(numbers, cohort.read(tensor), strict=True):
                    for member, own in zip(weights.get(number, ()), values, strict=False):
                        member[parameter.name] = own
        return [member for setting in weights.values() for member in setting]

    def state(self, only: Collection[int] | None = None) -> Arrays:
        """Of every setting, or `only` of some."""
        wanted = set(self._settings if only is None else only)
        state = {f"{number}/best": np.array(self._best[number]) for number in wanted}
        state |= {f"{number}/kept epoch": np.array([self.kept_epochs[number]]) for number in wanted}
        for numbers, cohort in self._cohorts.items():
            for name, tensor in cohort.first.state.items() if wanted.intersection(numbers) else ():
                both = zip(numbers, cohort.read(tensor), strict=True)
                state |= {f"{number}/{name}": values for number, values in both if number in wanted}
        return state

    @staticmethod
    def settings_in(state: Mapping[str, NDArray[Any]]) -> list[int]:
        return sorted({int(name.partition("/")[0]) for name in state})

    @classmethod
    def kept_epochs_in(cls, state: Mapping[str, NDArray[Any]]) -> dict[int, int]:
        return {each: int(state.get(f"{each}/kept epoch", [0])[0]) for each in cls.settings_in(state)}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._best = {number: tuple(state[f"{number}/best"].tolist()) for number in self._settings}
        self.kept_epochs = self.kept_epochs_in(state)
        for numbers, cohort in self._cohorts.items():
            cohort.restore(
                [{name: state[f"{each}/{name}"] for name in cohort.first.state} for each in numbers]
            )

    def _each(self, tensor_of: Callable[[SettingPlans], Tensor]) -> Iterator[tuple[int, NDArray[Any]]]:
        for numbers, cohort in self._cohorts.items():
            yield from zip(numbers, cohort.read(tensor_of(cohort.first)), strict=True)

    def _rank(self, score: Score) -> Rank:
        return self._head.rank(score, self._metric)

    def _mean(self, totals: Totals, counted: int, truth: Truth) -> Score:
        """From totals over so many rows of all a setting's members, as if each example had counted once."""
        factor = len(truth.examples) / counted
        return score_of(self._head, {name: each * factor for name, each in totals.items()}, truth)

    def _joined(self, members: NDArray[np.float32]) -> Outputs:
        """For each scored row, the average of the members that scored it."""
        layout = self._layout
        if layout.valid is None:
            joined = np.empty((layout.repeats, len(layout.validated), members.shape[-1]), np.float32)
            for fold, rows in enumerate(layout.scored_rows):
                places = np.searchsorted(layout.validated_rows, rows)
                joined[:, places] = members[fold :: layout.folds, : len(rows)]
        else:
            joined = members[:, : len(layout.valid)]
        return (
            joined[0]
            if len(joined) == 1
            else self.judge.average(list(joined), [1 / len(joined)] * len(joined))
        )
