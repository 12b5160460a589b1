"""What one member of a setting does, as plans: its steps and, under folds, scoring and keeping its best."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

from nettrain.backends import Backend
from nettrain.engine.batcher import Batcher
from nettrain.engine.batches import shared_source
from nettrain.engine.buckets import Bucket, buckets_of
from nettrain.engine.costs import row_cost
from nettrain.engine.inference.scorer import OUTPUTS, ScoringPlans
from nettrain.engine.training.members import Layout, Roster, Setting
from nettrain.engine.training.mixing import training_buckets
from nettrain.engine.training.step import Learner, StepPlan
from nettrain.plan import Plan, Tensor
from nettrain.plan.expressions import call
from nettrain.plan.share import Share
from nettrain.plan.stacking import Outline
from nettrain.ranks import Ranks

MOST_SCORED_ROWS = 512  # in one member's batch
TOTALS, KEPT = "totals", "kept/"  # start some names in a checkpoint

Batchers = dict[object, Batcher]  # Settings that cut the rows alike share one.


class SettingPlans(Learner):
    def __init__(
        self, setting: Setting, roster: Roster, backend: Backend, batchers: Batchers, ranks: Ranks | None
    ) -> None:
        """With `ranks`, the plans work on this rank's share of each batch."""
        network, hparams, examples, layout = setting.network, setting.hparams, roster.examples, roster.layout
        size = min(hparams.batch_size, layout.epoch_rows if layout else len(examples))
        self.steps_per_epoch = layout.steps_per_epoch(size) if layout else math.ceil(len(examples) / size)
        buckets = training_buckets(network, examples, backend.traits)
        rows = layout.trained_rows * layout.repeats if layout else None
        self.batcher = _shared(
            batchers, ("train", size), buckets, lambda: Batcher(examples, buckets, lambda _: size, rows, True)
        )
        super().__init__(network, hparams, self.batcher.is_bucketed)
        self.source = shared_source(backend, examples, backend.precision, roster.reserved)
        self.steps: list[StepPlan] = []
        for shape in self.batcher.shapes:
            plan = Plan(backend.precision, Share(ranks, hparams.part_size(shape.size)) if ranks else None)
            plan.is_fair_sample = 2 * len(shape.bucket.rows) > len(examples)
            self.steps.append(StepPlan(plan, self, self.source, shape))
        self.scoring: ScoringPlans | None = None
        self.kept: dict[str, Tensor] = {}  # the weights that were set aside, by their names
        self.plans = [plan for step in self.steps for plan in step.plans]
        if layout:
            self.scoring = self._scoring(layout, backend, batchers, roster.reserved, hparams.part_size(size))
            self.keeping = self._keeping(self.scoring.stored[OUTPUTS])
            self.plans += [*self.scoring.plans, self.keeping]

    @property
    def shared(self) -> set[Tensor]:
        """The tensors of the frozen weights that all members read."""
        return {each for p in self.network.shared.values() for each in (p.tensor, p.rounded) if each}

    @cached_property
    def outlines(self) -> list[Outline]:
        """The outline of each of the `plans`."""
        return [Outline(plan, self.shared) for plan in self.plans]

    @property
    def totals(self) -> dict[str, Tensor]:
        """The sums of the epoch's scores so far, by their names in a checkpoint."""
        if self.batcher.is_bucketed:
            return {f"{TOTALS}/bucket {at}": step.accumulator.tensor for at, step in enumerate(self.steps)}
        return {
            TOTALS if self.scoring else f"{TOTALS}/{step.rows}": step.accumulator.tensor
            for step in self.steps
        }

    @property
    def state(self) -> dict[str, Tensor]:
        """All else that an exact resume needs, by its names in a checkpoint."""
        state = {parameter.name: parameter.tensor for parameter in self.network.parameters}
        state |= {KEPT + name: tensor for name, tensor in self.kept.items()} | self.updater.state
        return state | ({OUTPUTS: self.kept_outputs, "diverged": self.diverged} if self.scoring else {})

    def _scoring(
        self, layout: Layout, backend: Backend, batchers: Batchers, reserved: int, trained: int
    ) -> ScoringPlans:
        """`trained` is the rows that a training step works on at once."""
        examples, size = layout.scored, min(MOST_SCORED_ROWS, 2 * trained)
        buckets = buckets_of(examples, row_cost(self.network, examples.fields), backend.traits)
        if len(buckets) == 1:
            longest = max(map(len, layout.scored_rows))
            size = 8 * math.ceil(longest / math.ceil(longest / size) / 8)
        rows = layout.scored_rows * layout.repeats
        batcher = _shared(
            batchers, ("score", size), buckets, lambda: Batcher(examples, buckets, lambda _: size, rows)
        )
        source = shared_source(backend, examples, "float32", reserved)
        return ScoringPlans(
            self.network, source, batcher, self.hparams.top_k, lambda _, result: {OUTPUTS: result.outputs}
        )

    def _keeping(self, outputs: Tensor) -> Plan:
        plan, self.improved = Plan(), Tensor((1,), life="feed")
        own = [parameter for parameter in self.network.parameters if not parameter.shared]
        self.kept = {parameter.name: Tensor(parameter.shape, life="state") for parameter in own}
        self.kept_outputs = Tensor(outputs.shape, life="state")
        for latest, kept in [*((p.tensor, self.kept[p.name]) for p in own), (outputs, self.kept_outputs)]:
            plan.assign(kept, call("where", self.improved > 0, latest, kept))
        return plan


def _shared(
    batchers: Batchers, use: object, buckets: Sequence[Bucket], make: Callable[[], Batcher]
) -> Batcher:
    key = use, *(each.key for each in buckets)
    if key not in batchers:
        batchers[key] = make()
    return batchers[key]
