"""What a student ends with while it learns. It is no entry of a config."""

from dataclasses import dataclass

from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals, loss_weights
from nettrain.layers.heads.scores import LOSS, Score
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import TargetSpec


@dataclass(frozen=True)
class Imitation(Supervised):
    """The dense layers of all of a teacher's heads as one, trained on the divergence from the teacher.

    The teacher's outputs are the examples' `targets`.
    """

    teacher: Supervised

    kind = "imitation"
    goal = "numbers"
    fields = ("targets",)
    scores = (LOSS,)

    def width(self, target: TargetSpec) -> int:
        return self.teacher.width(target)

    def divergences(self, plan: Plan, outputs: Tensor, wanted: Array, target: TargetSpec) -> list[Array]:
        """Returns the divergence from each of the teacher's heads."""
        pairs = zip(*(self.teacher.each_head(each, target) for each in (outputs, wanted)), strict=True)
        return [head.divergence(plan, own, theirs) for (_, head, _, own), (*_, theirs) in pairs]

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        each = self.divergences(plan, outputs, targets.batch["targets"], targets.target)
        loss: Array = sum(map(plan.row_sum, each))
        return BatchResult(outputs, {"loss": loss}, loss * loss_weights(plan, targets, outputs.rows))

    def score(self, totals: Totals, targets: Targets) -> Score:
        return {"loss": totals["loss"].item() / len(targets.examples)}
