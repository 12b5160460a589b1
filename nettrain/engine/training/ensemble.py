"""Training an ensemble: its members take each block of steps side by side, each as it would alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.engine import Arrays, Engine
from nettrain.engine.training.recipe import Recipe
from nettrain.engine.training.trainer import Trainer
from nettrain.examples import Examples
from nettrain.layers.heads.scores import Score
from nettrain.network import Ensemble
from nettrain.ranks import require_alone


class EnsembleTrainer:
    """Does what a `Trainer` does. The ensemble's engine may use the weights once `finite` has returned."""

    def __init__(self, engine: Engine, examples: Examples, recipe: Recipe) -> None:
        require_alone("train.ensemble")
        ensemble, backend = engine.network, engine.backend
        assert isinstance(ensemble, Ensemble)
        self._trainers: list[Trainer] = []
        for member, seed in zip(ensemble.members, ensemble.seeds(recipe.seed), strict=True):
            # The first member's tuning is then the engine's, which the others inherit and a checkpoint keeps.
            own = backend.sibling(backend.precision) if self._trainers else backend
            self._trainers.append(Trainer(Engine(member, own), examples, replace(recipe, seed=seed)))
        backend.wait()  # for the weights that the engine has loaded
        first, size = self._trainers[0], len(self._trainers)
        self.steps_per_epoch, self.step_seconds = first.steps_per_epoch, first.step_seconds
        self.block_steps = (
            first.block_steps if backend.traits.accelerator else max(first.block_steps // size, 1)
        )

    def run(self, epoch: int, first_step: int, rates: Sequence[float] | NDArray[np.float64]) -> None:
        for trainer in self._trainers:
            trainer.run(epoch, first_step, rates)

    def finite(self) -> bool:
        flags = [trainer.finite() for trainer in self._trainers]  # It waits for all, whatever it finds.
        return all(flags)

    def finish_epoch(self) -> Score:
        """The mean of the members' own scores, since each saw the rows in another order."""
        return dict(_mean([trainer.finish_epoch() for trainer in self._trainers]))

    def state(self) -> Arrays:
        return {
            _own(trainer, name): values
            for trainer in self._trainers
            for name, values in trainer.state().items()
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for trainer in self._trainers:
            prefix = trainer.engine.network.prefix
            own = {name.removeprefix(prefix): values for name, values in state.items() if "/" in name}
            trainer.restore({**state, **own})


def _mean(values: Sequence[Any]) -> Any:
    """Of scores, or of one part of each. Counts stay whole."""
    if isinstance(values[0], dict):
        return {key: _mean([each[key] for each in values]) for key in values[0]}
    return round(fmean(values)) if isinstance(values[0], int) else fmean(values)


def _own(trainer: Trainer, name: str) -> str:
    """A name that no other member has. Those of weights and their moments are so already."""
    prefix = trainer.engine.network.prefix
    return name if prefix in name or name in trainer.engine.network.shared else prefix + name
