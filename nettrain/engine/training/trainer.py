"""Training any number of members: one network, an ensemble, or each setting of a blend on each fold."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Readable
from nettrain.engine.engine import Arrays, Engine
from nettrain.engine.scores import score_of, take_totals
from nettrain.engine.training.hyperparameters import Hyperparameters
from nettrain.engine.training.members import Layout, Member, Roster, Setting
from nettrain.engine.training.memory import training_bytes
from nettrain.engine.training.parallel import Team
from nettrain.engine.training.plans import TOTALS
from nettrain.examples import Examples
from nettrain.layers.heads.base import Totals
from nettrain.layers.heads.scores import Score
from nettrain.network import Ensemble
from nettrain.optimizers.base import Floats, Steps
from nettrain.ranks import Ranks

FOLDS_BLOCK_SECONDS = 0.2  # Signals and divergence are noticed between blocks.
BLOCK_ROWS = 1 << 24  # of all the folds together


@dataclass(frozen=True)
class Folds:
    """Settings that each have a member for every fold of a layout, and learning rates of their own."""

    layout: Layout
    settings: Mapping[int, Setting]
    rates: Callable[[int, Steps, int], Floats]  # of a setting at those steps, with so many in an epoch


class Trainer:
    """Runs blocks of steps. Neither how an epoch is cut into blocks nor which rank trains a member changes
    the result.

    Without `folds` it trains the engine's own network, whose weights must be loaded, or restored afterwards.
    An ensemble's members train each as it would alone. The engine may use their weights at the end of an
    epoch, once `finite` has returned.
    """

    def __init__(
        self,
        engine: Engine,
        examples: Examples,
        hparams: Hyperparameters,
        ranks: Ranks | None = None,
        folds: Folds | None = None,
    ) -> None:
        self.engine, self.examples, self.hparams, self._folds = engine, examples, hparams, folds
        network, backend, layout = engine.network, engine.backend, folds.layout if folds else None
        seeds = network.seeds(hparams.seed) if isinstance(network, Ensemble) else [hparams.seed]
        own = map(Setting, network.members, (replace(hparams, seed=seed) for seed in seeds))
        settings = folds.settings if folds else dict(enumerate(own))
        reserved = training_bytes(network, hparams, examples, engine.backend.traits)
        self.roster = Roster(settings, examples, reserved, layout, hparams.seed)
        self.team = Team(backend, self.roster, ranks)
        self.settings, groups = self.team.worker.settings, self.team.worker.groups
        self._trains_elsewhere = bool(ranks) and not folds and len(settings) > 1
        self._epoch_share = 1.0  # of the last epoch's steps, that were taken
        self.diverged: set[int] = set()  # the settings that had, when `finite` was last asked
        if not folds and (hparams.average or ranks):
            self.start(self._by_member(engine.weights()))
        elif len(groups) > 1:
            backend.wait()  # for the weights that the engine has loaded
        # The first member's, which for a single network are all there is
        self.steps, self.programs, self.source = (
            groups[0].first.steps,
            groups[0].programs,
            groups[0].first.source,
        )
        self.steps_per_epoch = math.ceil(
            (layout.epoch_rows if layout else len(examples)) / hparams.batch_size
        )
        side_by_side = backend.traits.accelerator and not folds
        seconds = [group.epoch_seconds for group in groups]
        self.step_seconds = (max(seconds) if side_by_side else sum(seconds)) / self.steps_per_epoch
        if layout:
            most = BLOCK_ROWS // (layout.members * hparams.batch_size)
            self.block_steps = max(1, min(int(FOLDS_BLOCK_SECONDS / self.step_seconds), most))
        else:
            steps = self.steps[0].batch.block_steps(self.programs[0])
            self.block_steps = steps if side_by_side else max(steps // len(groups), 1)

    def start(self, given: Mapping[Member, Arrays]) -> None:
        """Sets each member's starting weights. Under folds, those that are not `given` are drawn."""
        self.team.order("start", given)

    def run(
        self, epoch: int, first_step: int, rates: Sequence[float] | NDArray[np.float64], speed: float = 1.0
    ) -> None:
        """A step for each learning rate. Epochs, and the steps within one, count from 0.

        Under folds each setting has rates of its own, and takes the same share of its epoch in its own steps.
        `speed` is how many steps of the written schedule each stands for.
        """
        end = first_step + len(rates)
        assert end <= self.steps_per_epoch, "a block cannot run past the end of its epoch"
        own = dict.fromkeys(self.settings, (first_step, np.asarray(rates, np.float64)))
        if self._folds:
            for number, plans in self.settings.items():
                steps = plans.steps_per_epoch
                low, high = (step * steps // self.steps_per_epoch for step in (first_step, end))
                own[number] = low, self._folds.rates(number, epoch * steps + np.arange(low, high), steps)
        self.team.order("run", epoch, own, speed)
        if end == self.steps_per_epoch:
            self._fetch_weights()

    def end_epoch(self, steps: int) -> None:
        """The epoch has had so many steps, which are too few where a run's pace has cut it short."""
        self._epoch_share = steps / self.steps_per_epoch
        if steps < self.steps_per_epoch:
            self._fetch_weights()

    def _fetch_weights(self) -> None:
        if self._trains_elsewhere:
            tensors = {parameter.name: parameter.tensor for parameter in self.engine.network.parameters}
            for weights in self.team.gather("weights_for_rank_0").values():
                for name, values in weights.items():
                    self.engine.backend.write(tensors[name], values)

    def finite(self) -> bool:
        """Whether every loss and weight has been so far. Under folds, whether those of any setting have."""
        self.diverged = {number for members in self.team.order("diverged") for number, _ in members}
        return len(self.diverged) < (len(self.settings) if self._folds else 1)

    def finish_epoch(self, setting: int | None = None) -> Score:
        """The score of the epoch's batches, each before its update: one setting's, or the mean of all."""
        totals, scores = self.team.order("totals"), []
        for number, plans in self.settings.items():
            if setting in (None, number):
                sums = summed([own for each in totals for member, own in each.items() if member[0] == number])
                factor = len(self.examples) / plans.batcher.counted_rows if self._folds else 1.0
                # As if each example had counted once
                sums = {name: each * (factor / self._epoch_share) for name, each in sums.items()}
                scores.append(score_of(plans.network.head, sums, plans.steps[0].targets))
        return scores[0] if len(scores) == 1 else dict(_mean(scores))

    def take_score(self, snapshot: Readable) -> Score:
        """`finish_epoch` for a single network, as it was when the snapshot was taken."""
        totals = take_totals(snapshot, [step.accumulator for step in self.steps])
        return score_of(self.engine.network.head, totals, self.steps[0].targets)

    def state(self, only: Collection[int] | None = None) -> Arrays:
        """All that an exact resume needs, of every setting or `only` of some, on any number of ranks.

        A weight has its own name, and all else has a name with a `/`. Under folds a name starts with its
        setting's number, and the values have an axis for the members. Shared weights come once.
        """
        numbers = [number for number in self.settings if only is None or number in only]
        members, *others = self.team.order("state", numbers)
        for member, sent in (item for each in others for item in each.items()):
            own = members.setdefault(member, {})
            own |= {name: own[name] + values if name in own else values for name, values in sent.items()}
        state, networks = Arrays(), {number: self.settings[number].network for number in numbers}
        for number, network in networks.items():
            state |= {name: members[number, 0][name] for name in network.shared}
        names = dict.fromkeys(name for number in numbers for name in members[number, 0])
        for name in names:  # Name by name, so that no more than one is in memory twice
            for number, network in networks.items():
                if name in members[number, 0] and name not in network.shared:
                    values = [members[number, copy].pop(name) for copy in range(self.roster.copies)]
                    if self._folds:
                        state[f"{number}/{name}"] = np.stack(values)
                    else:
                        state[network.prefix * name.startswith(TOTALS + "/") + name] = values[0]
        return state

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        if self._folds:
            states = {
                (number, copy): {name: state[name] for name in plans.network.shared}
                for number, plans in self.settings.items()
                for copy in range(self.roster.copies)
            }
            for name, values in state.items():
                number, _, own = name.partition("/")
                for copy, each in enumerate(values) if own else ():
                    states[int(number), copy][own] = each
        else:
            states = self._by_member(state)
        self.team.order("restore", states)

    def restart(self, weights: Arrays) -> None:
        """Starts again from these weights, as if no step had been taken."""
        self.restore({name: np.zeros_like(values) for name, values in self.state().items()})
        self.start(self._by_member(weights))

    def _by_member(self, state: Mapping[str, NDArray[Any]]) -> dict[Member, Arrays]:
        """Returns each member's view of a state.

        Only the totals of an ensemble's members need telling apart. All other names differ already.
        """

        def own(prefix: str) -> Arrays:
            is_own = (name for name in state if name.startswith(prefix + TOTALS))
            return {**state, **{name.removeprefix(prefix): state[name] for name in is_own}}

        return {(number, 0): own(plans.network.prefix) for number, plans in self.settings.items()}


def summed(totals: Sequence[Totals]) -> Totals:
    return {name: sum((each[name] for each in totals[1:]), first) for name, first in totals[0].items()}


def _mean(values: Sequence[Any]) -> Any:
    """Averages scores, or one part of each. Counts stay whole."""
    if isinstance(values[0], dict):
        return {key: _mean([each[key] for each in values]) for key in values[0]}
    return round(fmean(values)) if isinstance(values[0], int) else fmean(values)
