"""What the heads that predict numbers have in common."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import MakeConstant, Signature
from nettrain.layers.heads.base import Supervised, Totals, Truth, Verdict, row_shares
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Plan, Tensor


@dataclass(frozen=True)
class Regression(Supervised):
    """Trains on standardised targets, and scores and predicts in the user's units."""

    goal = "numbers"
    fields = ("targets",)
    scores: ClassVar[tuple[ScoreKind, ...]] = (ScoreKind("rmse", "RMSE"), ScoreKind("mae", "MAE"))
    precision = "tf32"
    prediction_name = "prediction"

    def penalty(self, plan: Plan, error: Array) -> Array:
        """The loss of each output, from how far it lies above its target."""
        raise NotImplementedError

    def width(self, signature: Signature) -> int:
        return len(signature.targets.names)

    def assess(self, plan: Plan, outputs: Tensor, truth: Truth) -> Verdict:
        shares = row_shares(plan, truth, outputs.rows) * (1 / outputs.columns)
        objective = self.penalty(plan, outputs - truth.batch["targets"]) * shares
        return Verdict(outputs, self.measures(plan, outputs, truth), objective)

    def measures(self, plan: Plan, outputs: Array, truth: Truth) -> dict[str, Array]:
        error = outputs - truth.batch["targets"]
        return {"squared error": error * error, "absolute error": np.abs(error)}

    def score(self, totals: Totals, truth: Truth) -> Score:
        rows, units = len(truth.examples), np.array(truth.signature.targets.scale)
        return {
            "rmse": float(np.sqrt(np.mean(totals["squared error"] * units**2) / rows)),
            "mae": float(np.mean(totals["absolute error"] * units) / rows),
        }

    def restore(self, predictions: Array, signature: Signature, constant: MakeConstant = np.asarray) -> Array:
        return signature.targets.restore(predictions, constant)

    def columns(self, predictions: NDArray[Any], signature: Signature, every: bool) -> dict[str, Any]:
        names = [f"prediction_{name}" for name in signature.targets.names]
        return dict(zip(names if len(names) > 1 else ["prediction"], predictions.T, strict=True))
