"""The members of settings that have one shape, which a back end trains and scores as one batch."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend, Program
from nettrain.backends.base import Feeds, Picked
from nettrain.engine.batches import Batch
from nettrain.engine.engine import Arrays
from nettrain.engine.folds.layout import Indices, Layout
from nettrain.engine.folds.plans import SettingPlans
from nettrain.engine.scores import Tally
from nettrain.engine.training.shuffles import Shuffles
from nettrain.engine.training.trainer import NOISE, SHUFFLE
from nettrain.layers.heads.base import Totals
from nettrain.plan import Tensor, random
from nettrain.plan.stacking import Stack


class Cohort:
    """Whatever it takes or gives for its members has the axes settings × members first.

    A fold's members see the same batches in every setting.
    """

    def __init__(self, backend: Backend, layout: Layout, settings: Sequence[SettingPlans], seed: int) -> None:
        self.backend, self.layout, self.settings = backend, layout, settings
        self.first = first = settings[0]
        self._stack = stack = Stack(len(settings), layout.members)
        for feed in (*first.step.batch.fed, *first.scored_batch.fed, first.places, first.counted):
            stack.share(feed)
        scoring, keeping, *training = map(stack.plan, zip(*(each.outlines for each in settings), strict=True))
        self._training = training
        self.program = self._compiled(tune=False)
        self._scoring, self._keeping = backend.compile(scoring), backend.compile(keeping)
        self.steps_per_epoch = layout.steps_per_epoch(first.step.rows)
        keys = random.derive(random.key_of(seed, SHUFFLE), np.arange(layout.members))[:, None]
        self._shuffles = [
            Shuffles(key if first.recipe.shuffle else None, len(rows))
            for key, rows in zip(keys, layout.trained_rows * layout.repeats, strict=True)
        ]
        self._noise_keys = random.derive(random.key_of(seed, NOISE), np.arange(stack.members))
        self._order = lru_cache(maxsize=2)(self._epoch_order)
        self._scoring_feeds = self._feeds_to_score()

    def tune(self) -> None:
        """Tuning waits for whatever is compiling, so it comes once all cohorts have started on kernels."""
        if self.backend.traits.accelerator:
            self.program = self._compiled(tune=True)

    def _compiled(self, tune: bool) -> Program:
        programs = [self.backend.compile(plan, tune=tune) for plan in self._training]
        return self.first.step.joined(programs, self._stack.__getitem__)

    def run(self, epoch: int, first_step: int, end: int) -> None:
        steps = epoch * self.steps_per_epoch + np.arange(first_step, end)
        if not len(steps):
            return
        by_setting = [
            each.updater.feeds(steps + 1, each.rates(steps, self.steps_per_epoch)) for each in self.settings
        ]
        scalars = {
            self._stack[tensor]: np.stack(values, axis=1).repeat(self.layout.members, axis=1)
            for tensor, *values in zip(by_setting[0], *(each.values() for each in by_setting), strict=True)
        }
        scalars[self._stack[self.first.noise_key]] = random.derive(self._noise_keys, steps[:, None] + 1)
        rows = self.first.step.split(self._order(epoch)[first_step:end])
        self.program.run(len(steps), {**self._row_feeds(self.first.step.batch, rows), **scalars})
        self._order(epoch + 1)  # Shuffles while a GPU is still busy with this block.

    def score(self) -> None:
        """Leaves the scored rows' totals and outputs on the back end."""
        self._scoring.run(self.first.scoring_steps, self._scoring_feeds)

    def keep(self, improved: Sequence[bool]) -> None:
        """Sets aside the weights and the outputs of those settings."""
        if any(improved):
            flags = np.repeat(improved, self.layout.members).astype(np.float32)
            self._keeping.run(1, {self._stack[self.first.improved]: flags})

    def take_totals(self, tally: Tally) -> list[Totals]:
        """For each setting, summed over its members. The sums start again from zero."""
        (sums,) = self.backend.read_all([self._stack[tally.tensor]], clear=True)
        by_setting = sums.reshape(len(self.settings), -1, sums.shape[-1]).sum(axis=1)
        return [
            {name: each[slice(*columns)] for name, columns in tally.columns.items()} for each in by_setting
        ]

    def read(self, tensor: Tensor) -> NDArray[Any]:
        """`tensor` is the first setting's."""
        values = self.backend.read(self._stack[tensor])
        return values.reshape(len(self.settings), self.layout.members, *tensor.shape)

    def write(self, tensor: Tensor, values: Any) -> None:
        self.backend.write(self._stack[tensor], np.reshape(values, self._stack[tensor].host_shape))

    def start(self, weights: Sequence[Arrays]) -> None:
        """From each member's weights."""
        updater, precision = self.first.updater, self.backend.precision
        for parameter, kept in self.first.kept.items():
            values = np.stack([each[parameter.name] for each in weights])
            for tensor in {
                parameter.tensor,
                kept,
                updater.live(parameter),
                updater.operand(parameter, precision),
            }:
                self.write(tensor, values)

    def restore(self, states: Sequence[Mapping[str, NDArray[Any]]]) -> None:
        """From each setting's part of `first.state`."""
        for name, tensor in self.first.state.items():
            self.write(tensor, np.stack([each[name] for each in states]))
        updater = self.first.updater
        for parameter in self.first.kept:
            self.write(updater.operand(parameter, self.backend.precision), self.read(updater.live(parameter)))

    def _epoch_order(self, epoch: int) -> Indices:
        """Steps × members × batch."""
        shape = self.steps_per_epoch, self.first.step.rows
        own = zip(self.layout.trained_rows * self.layout.repeats, self._shuffles, strict=True)
        return np.stack([np.resize(rows[shuffles.order(epoch)], shape) for rows, shuffles in own], axis=1)

    def _feeds_to_score(self) -> Feeds:
        """A fold that is too short for the batches repeats rows, which are not counted."""
        first, own = self.first, self.layout.scored_rows * self.layout.repeats
        places = np.arange(first.outputs.rows, dtype=np.int32).reshape(first.scoring_steps, -1)
        return {
            **self._row_feeds(
                first.scored_batch, np.stack([np.resize(rows, places.shape) for rows in own], 1)
            ),
            self._stack[first.places]: np.stack([places] * len(own), axis=1),
            self._stack[first.counted]: np.stack([places < len(rows) for rows in own], axis=1),
        }

    def _row_feeds(self, batch: Batch, rows: Indices) -> Feeds:
        picked = rows.reshape(len(rows), -1)
        return {
            self._stack[tensor]: Picked(feed.values, picked) if isinstance(feed, Picked) else feed
            for tensor, feed in batch.feeds(rows).items()
        }
