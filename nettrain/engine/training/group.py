"""Members whose plans differ only in their numbers, which a back end runs as one program."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend, Program
from nettrain.backends.base import feeds_of
from nettrain.engine.batcher import Epochs
from nettrain.engine.batches import stacked_feeds
from nettrain.engine.buckets import Indices
from nettrain.engine.engine import Arrays
from nettrain.engine.inference.scorer import OUTPUTS
from nettrain.engine.scores import Accumulator
from nettrain.engine.training.members import Member, Roster
from nettrain.engine.training.plans import TOTALS, SettingPlans
from nettrain.layers.heads.base import Totals
from nettrain.optimizers.base import Floats
from nettrain.plan import Plan, Tensor, random
from nettrain.plan.stacking import Stack
from nettrain.spec import INPUT

SHUFFLE, NOISE, BUCKETS = 1, 2, 3  # Each use of the seed has a key of its own.
LEAST_ROWS_SHUFFLED = 2048  # on a GPU. Fewer cost the host little.
SHUFFLING_BYTES = 4 * 32  # a row: its place in the shuffle, for each of the plans that may run side by side
MOST_BATCH_WEIGHT = 4  # A batch with the steps of hundreds of others must not throw the weights far.

Rates = Mapping[int, tuple[int, Floats]]  # by setting: a step of its epoch, and the rates from there on


class Group:
    """Members that run as one program: the same `copies` of each of some settings.

    The first setting's tensors stand for those of all.
    """

    def __init__(
        self,
        backend: Backend,
        roster: Roster,
        settings: Mapping[int, SettingPlans],
        copies: Sequence[int] = (0,),
        streams: Sequence[int] = (),
    ) -> None:
        """`streams` numbers each member's random numbers, under a layout of folds."""
        self.backend, self._settings, self._copies = backend, settings, list(copies)
        self.members: list[Member] = list(itertools.product(settings, copies))
        self.first = first = next(iter(settings.values()))
        self._stack = Stack(len(settings), len(copies), first.shared)
        for step in first.steps:
            self._stack.share(*step.batch.fed, step.counted, first.batch_weight)
        if first.scoring:
            self._stack.share(*first.scoring.fed)
        self._plans = dict(zip(first.plans, self._stacked_plans(), strict=True))
        if first.scoring:
            programs = [backend.compile(self._plans[plan]) for plan in first.scoring.plans]
            self._scoring = list(first.scoring.blocks(programs, self._stack, self._copies))
            self._keeping = backend.compile(self._plans[first.keeping])
        seed = roster.seed if roster.layout else first.hparams.seed
        self._noise_keys = random.key_of(seed, NOISE)
        keys = {0: random.key_of(seed, SHUFFLE)}
        if roster.layout:
            self._noise_keys = random.derive(self._noise_keys, np.array(streams))
            keys = {copy: random.derive(keys[0], copy) for copy in copies}
        shuffles = first.hparams.shuffle
        self._epochs = Epochs(
            first.batcher,
            {copy: key if shuffles else None for copy, key in keys.items()},
            random.key_of(seed, BUCKETS) if shuffles else None,
            self._shuffles_on_gpu(),
        )
        self._draws_noise = any(
            first.noise_key in feeds_of(plan.operations()) for plan in first.steps[0].plans
        )
        self._counted = [step.shape.counted(self._copies) for step in first.steps if first.batch_weight]
        self.programs: list[Program] = []  # for each shape of batch

    def compile(self, tune: bool) -> None:
        """The commonest shape comes last, since tuning it waits for whatever is still compiling."""
        self.programs = []
        for at, step in reversed(list(enumerate(self.first.steps))):
            tunes = tune and (at == 0 or step.shape.batches > 1)
            programs = [self.backend.compile(self._plans[plan], tune=tunes) for plan in step.plans]
            self.programs.insert(0, step.joined(programs, self._stack.__getitem__))

    @property
    def epoch_seconds(self) -> float:
        """A rough estimate."""
        both = zip(self.first.steps, self.programs, strict=True)
        return sum(step.shape.batches * program.step_seconds for step, program in both)

    def run(self, epoch: int, rates: Rates, speed: float) -> None:
        """Buckets may need a few more batches than the epoch has steps. Some steps then take two."""
        first, epochs, members = self.first, self._epochs, len(self.members)
        steps, batches = first.steps_per_epoch, first.batcher.batches
        start, given = rates[self.members[0][0]]
        low, high = -(-start * batches // steps), -(-(start + len(given)) * batches // steps)
        if low == high:
            return
        numbers = np.arange(epoch * batches + low + 1, epoch * batches + high + 1)
        places = slice(None) if batches == steps else np.arange(low, high) * steps // batches - start
        values = [own.updater.feeds(numbers, rates[n][1][places], speed) for n, own in self._settings.items()]
        scalars: dict[Tensor, NDArray[Any]] = values[0]
        counters = numbers[:, None] if members > 1 else numbers
        if members > 1:
            by_tensor = zip(values[0], *(own.values() for own in values), strict=True)
            scalars = {t: np.stack(each, axis=1).repeat(len(self._copies), axis=1) for t, *each in by_tensor}
        noisy = self._draws_noise or members > 1
        keys = scalars[first.noise_key] = random.derive(self._noise_keys, counters) if noisy else numbers
        if first.hparams.augments:
            scalars[first.odd_epoch] = np.full(keys.shape, epoch % 2)
        for shape, own, steps_taken in epochs.streaks(epoch, low, high):
            feeds: dict[Tensor, Any] = {tensor: each[steps_taken] for tensor, each in scalars.items()}
            step = first.steps[shape]
            width = len(self._copies) * step.rows
            rows = epochs.rows(epoch)[shape][own.start * width : own.stop * width]
            if first.batch_weight:
                feeds |= self._bucket_feeds(shape, own, rows)
            if step.parts:
                rows = step.split(rows.reshape(-1, len(self._copies), step.rows))
            is_steady = not (shape or members > 1 or step.parts or first.batch_weight)
            feeds |= step.batch.feeds(rows, partial(self._rows_after, epoch, own) if is_steady else None)
            self.programs[shape].run(own.stop - own.start, stacked_feeds(self._stack, feeds))
        epochs.rows(epoch + 1)  # Shuffles while a GPU is still busy with this block.

    def _bucket_feeds(self, shape: int, batches: slice, rows: Indices) -> dict[Tensor, NDArray[Any]]:
        """How much each of those batches weighs, and which of its rows count."""
        step, counted = self.first.steps[shape], self._counted[shape][batches]
        weights, usual = self._weights
        totals = (weights[rows].reshape(counted.shape) * counted).sum(axis=2)
        feeds = {
            self.first.batch_weight: np.minimum(totals / usual, MOST_BATCH_WEIGHT),
            step.counted: step.split(counted),
        }
        return {tensor: values for tensor, values in feeds.items() if tensor}

    def _rows_after(self, epoch: int, block: slice) -> Any:
        """Returns the rows of the next full batches, which may be the next epoch's first."""
        size = self.first.steps[0].rows
        rows = self._epochs.rows(epoch)[0][block.stop * size :]
        most = self.first.steps[0].batch.block_steps(self.programs[0]) * size
        return (rows if len(rows) else self._epochs.rows(epoch + 1)[0])[:most]

    @cached_property
    def _weights(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """How much each row counts in a loss, and for each copy how much a batch does on average."""
        examples, batcher = self.first.source.examples, self.first.batcher
        weights = np.ones(len(examples)) * (examples["weights"].ravel() if "weights" in examples else 1)
        if self.first.network.target.stepwise:
            weights *= examples.sequences[INPUT].lengths
        means = np.array([weights[batcher.rows_of(copy)].mean() or 1 for copy in self._copies])
        return weights, means * batcher.counted_rows / batcher.count / batcher.batches

    def _shuffles_on_gpu(self) -> bool:
        first, backend = self.first, self.backend
        if first.scoring or first.batcher.is_bucketed or first.steps[0].parts:  # The host cuts those batches.
            return False
        rows, is_held = len(first.source.examples), len(first.steps[0].batch.fed) == 1
        on_gpu = backend.traits.accelerator and is_held and rows >= LEAST_ROWS_SHUFFLED
        return on_gpu and backend.can_hold(SHUFFLING_BYTES * rows)

    def _stacked_plans(self) -> list[Plan]:
        if len(self.members) == 1:
            return self.first.plans
        return list(
            map(self._stack.plan, zip(*(own.outlines for own in self._settings.values()), strict=True))
        )

    def diverged(self) -> list[Member]:
        return [member for member, flag in self.read(self.first.diverged).items() if flag.any()]

    def totals(self) -> dict[Member, Totals]:
        """Returns each member's totals over the batches since the last call."""
        accumulators = [step.accumulator for step in self.first.steps]
        return self._take(accumulators, self._own_sums(clear=True))

    def score(self) -> None:
        """Leaves the scored rows' totals and outputs on the back end."""
        for program, steps, feeds in self._scoring:
            program.run(steps, feeds)

    def scored_totals(self) -> dict[Member, Totals]:
        assert self.first.scoring
        accumulators = self.first.scoring.accumulators
        return self._take(
            accumulators, self._read_all([accumulator.tensor for accumulator in accumulators], clear=True)
        )

    def outputs(self, kept: bool) -> dict[Member, NDArray[np.float32]]:
        """Each member's answers on the rows that it is scored on: the latest, or those set aside."""
        scoring = self.first.scoring
        assert scoring
        stored = self.read(self.first.kept_outputs if kept else scoring.stored[OUTPUTS])
        return {member: scoring.by_answer(values, member[1]) for member, values in stored.items()}

    def keep(self, settings: Collection[int]) -> None:
        """Sets aside the weights and the outputs of those settings."""
        if any(flags := [number in settings for number, _ in self.members]):
            self._keeping.run(1, {self._stack[self.first.improved]: np.array(flags, np.float32)})

    def read(self, tensor: Tensor) -> dict[Member, NDArray[Any]]:
        (values,) = self._read_all([tensor])
        return dict(zip(self.members, itertools.cycle(list(values))))

    def arrays(self, tensors: Mapping[str, Tensor]) -> dict[Member, Arrays]:
        values = {name: self.read(tensor) for name, tensor in tensors.items()}
        return {member: {name: each[member] for name, each in values.items()} for member in self.members}

    def state(self, totals_only: bool = False) -> dict[Member, Arrays]:
        state = self.arrays({} if totals_only else self.first.state)
        for name, sums in zip(self.first.totals, self._own_sums(clear=False), strict=True):
            for member, own in zip(self.members, sums, strict=True):
                state[member][name] = own
        return state

    def start(self, weights: Mapping[Member, Arrays]) -> None:
        updater, precision = self.first.updater, self.backend.precision
        for parameter in self.first.network.parameters:
            tensors = {parameter.tensor, updater.live(parameter), updater.operand(parameter, precision)}
            tensors |= {self.first.kept.get(parameter.name, parameter.tensor), parameter.operand(precision)}
            self._write(tensors, [weights[member][parameter.name] for member in self.members])

    def restore(self, states: Mapping[Member, Arrays]) -> None:
        first, own = self.first, [states[member] for member in self.members]
        for name, tensor in first.state.items():
            values = [each[name] for each in own]
            if name == OUTPUTS:  # They end in spare rows, of which there may be any number.
                values = [np.resize(each, tensor.shape) for each in values]
            self._write([tensor], values)
        totals = [_totals_in(each, first.totals) for each in own]
        for name, tensor in first.totals.items():
            self._write([tensor], [each[name] for each in totals])
        for parameter in first.network.parameters:
            live = first.updater.live(parameter)
            if (operand := first.updater.operand(parameter, self.backend.precision)) is not live:
                self._write([operand], list(self.read(live).values()))

    def _write(self, tensors: Collection[Tensor], values: Sequence[NDArray[Any]]) -> None:
        """Writes a value for each member into these tensors."""
        stacked = [self._stack[tensor] for tensor in tensors]
        joined = np.stack(values) if stacked[0].members > 1 else values[0]
        for tensor in stacked:
            self.backend.write(tensor, joined)

    def _read_all(self, tensors: Sequence[Tensor], clear: bool = False) -> list[NDArray[Any]]:
        """Each with a first axis for its copies."""
        stacked = [self._stack[tensor] for tensor in tensors]
        values = self.backend.read_all(stacked, clear) if clear else map(self.backend.read, stacked)
        return [
            each.reshape(tensor.members, *tensor.shape) for tensor, each in zip(stacked, values, strict=True)
        ]

    def _own_sums(self, clear: bool) -> list[NDArray[Any]]:
        """Returns the sums of each step's scores.

        Where ranks share a batch, the places of the others are zero.
        """
        found = self._read_all([step.accumulator.tensor for step in self.first.steps], clear)
        for step, sums in zip(self.first.steps, found, strict=True):
            if share := step.plan.share:
                sums[:, : share.place.start] = sums[:, 0 if share.idle else share.place.stop :] = 0
        return found

    def _take(
        self, accumulators: Sequence[Accumulator], sums: Sequence[NDArray[Any]]
    ) -> dict[Member, Totals]:
        totals = (accumulators[0].named(each.sum(axis=0)) for each in np.concatenate(sums, axis=1))
        return dict(zip(self.members, totals, strict=True))


def _totals_in(state: Arrays, tensors: Mapping[str, Tensor]) -> Arrays:
    """Sums that were stored for other shapes of batch all go to the first place."""
    stored = {name: values for name, values in state.items() if name.partition("/")[0] == TOTALS}
    if {name: each.shape for name, each in stored.items()} == {n: each.shape for n, each in tensors.items()}:
        return stored
    totals = {name: np.zeros(tensor.shape) for name, tensor in tensors.items()}
    next(iter(totals.values()))[0] = sum(values.sum(axis=0) for values in stored.values())
    return totals
