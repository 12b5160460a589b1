"""What one member of a setting does, as three plans: a training step, scoring, and keeping its best."""

import math

from nettrain.backends import Backend
from nettrain.engine.batches import Batch, BatchSource
from nettrain.engine.folds.layout import Layout, Setting
from nettrain.engine.scores import Tally, batch_sums
from nettrain.engine.training.step import Learner, StepPlan
from nettrain.network import Pass
from nettrain.plan import Plan, Tensor
from nettrain.plan.expressions import call
from nettrain.plan.stacking import Outline

MOST_SCORED_ROWS = 512  # in one member's batch


class SettingPlans(Learner):
    def __init__(
        self, setting: Setting, layout: Layout, backend: Backend, trained: BatchSource, scored: BatchSource
    ) -> None:
        super().__init__(network := setting.network, setting.recipe)
        self.rates = setting.rates
        rows = min(setting.recipe.batch_size, layout.epoch_rows)
        self.step = StepPlan(Plan(backend.precision), self, trained, rows)
        longest = max(map(len, layout.scored_rows))
        self.scoring_steps = math.ceil(longest / min(MOST_SCORED_ROWS, 2 * self.step.batch.rows))
        scoring = self._scoring(scored, rows=8 * math.ceil(longest / self.scoring_steps / 8))
        self.kept = {parameter: Tensor(parameter.shape, life="state") for parameter in network.parameters}
        self.kept_outputs = Tensor(self.outputs.shape, life="state")
        self.outlines = tuple(map(Outline, (scoring, self._keeping(), *self.step.plans)))

    @property
    def state(self) -> dict[str, Tensor]:
        """All that an exact resume needs, by its names in a checkpoint."""
        return {
            **{parameter.name: parameter.tensor for parameter in self.kept},
            **{f"kept/{parameter.name}": tensor for parameter, tensor in self.kept.items()},
            **self.updater.state,
            "outputs": self.kept_outputs,
            "totals": self.step.tally.tensor,
            "diverged": self.diverged,
        }

    def _scoring(self, source: BatchSource, rows: int) -> Plan:
        plan, network = Plan(), self.network
        self.scored_batch = batch = Batch(source, plan, rows)
        self.places, self.counted = Tensor((rows, 1), "int32", "feed"), Tensor((rows, 1), life="feed")
        self.scored_truth = batch.truth(network.target, self.recipe.top_k)
        verdict = Pass(network, plan, batch.fields).judge(self.scored_truth)
        self.outputs = Tensor((self.scoring_steps * rows, verdict.outputs.columns), life="state")
        plan.assign(self.outputs.pick(self.places), verdict.outputs)
        sums = batch_sums(plan, verdict, self.scored_truth, self.counted)
        self.scored_tally = Tally(plan, sums, rows=1)
        return plan

    def _keeping(self) -> Plan:
        plan, self.improved = Plan(), Tensor((1,), life="feed")
        pairs = [(parameter.tensor, kept) for parameter, kept in self.kept.items()]
        for latest, kept in [*pairs, (self.outputs, self.kept_outputs)]:
            plan.assign(kept, call("where", self.improved > 0, latest, kept))
        return plan
