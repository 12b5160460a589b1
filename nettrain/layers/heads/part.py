"""One of several heads: its own rows, and its share of the loss."""

from dataclasses import MISSING, dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals
from nettrain.layers.heads.options import HeadOptions
from nettrain.layers.heads.scores import Score
from nettrain.plan import Array, Plan
from nettrain.spec import INPUT, TargetSpec, field_of, label_owner


@dataclass(frozen=True)
class Part:
    """One of the heads. Its `target` is known once there is data."""

    head: Supervised
    options: HeadOptions
    target: TargetSpec = TargetSpec()

    @property
    def name(self) -> str:
        return self.options.name or self.head.default_name

    @property
    def _owner(self) -> str:
        return label_owner(self.name) if self.options.name else INPUT

    def known(self, examples: Examples) -> NDArray[np.bool_]:
        """Tells which rows have this head's label."""
        if (known := field_of(self._owner, "known")) not in examples:
            return np.ones(len(examples), bool)
        return np.asarray(examples[known] > 0)

    def labelled(self, examples: Examples) -> Examples:
        """The rows that have its label, as if it were the only head. They lack the inputs."""
        labels = examples.labels_only
        return (labels.of(INPUT) | labels.of(self._owner)).take(np.flatnonzero(self.known(examples)))

    def loss_of_outputs(self, plan: Plan, outputs: Array, targets: Targets) -> BatchResult:
        """Returns a result whose objective is each row's loss, scaled so that the mean over all rows is that
        over this head's own.

        The scale is that of all the examples, not of a batch: so all heads divide by one sum of weights, and
        a batch can be cut into parts or shared among ranks.
        """
        batch = {
            **targets.batch,
            **{name: targets.batch[field_of(self._owner, name)] for name in self.head.fields},
        }
        own = Targets(self.target, self.labelled(targets.examples), batch, targets.top_k, by_row=True)
        known: Array = batch.get(field_of(self._owner, "known"), 1)
        result, plain = self.head.loss_of_outputs(plan, outputs, own), self._plain
        scored = result if plain == self.head else plain.loss_of_outputs(plan, outputs, own)
        row_metrics = result.row_metrics | {"loss": plan.row_sum(scored.objective)}
        loss = row_metrics["loss"] if scored is result else plan.row_sum(result.objective)
        counted = _weights(own.examples) @ self.head.label_weights(own.examples, self.target)
        scale = self.options.loss_factor * _weights(targets.examples).sum() / (counted or 1)
        row_metrics = {name: each * known for name, each in row_metrics.items()}
        return BatchResult(outputs, row_metrics, loss * (known * scale), result.kept)

    def score(self, totals: Totals, targets: Targets) -> tuple[Score, float]:
        """Returns its own scores, and its share of `loss`."""
        known, examples = self.known(targets.examples), self.labelled(targets.examples)
        weights = None if targets.weights is None else targets.weights[known]
        if not (known if weights is None else weights).any():
            return {"rows": len(examples)}, 0.0
        # Weighted sums come divided by the mean weight of all the rows.
        scale = 1.0 if weights is None else _weights(targets.examples).mean() / weights.mean()
        totals = {name: each * scale if each.ndim == 1 else each[known] for name, each in totals.items()}
        own = self.head.score(totals, Targets(self.target, examples, {}, targets.top_k, weights))
        loss = totals["loss"].item() / (self._plain.label_weights(examples, self.target).sum() or 1)
        score = {"rows": len(examples), **{name: value for name, value in own.items() if value is not None}}
        return score, float(self.options.loss_factor * loss)

    def row_loss(self, metrics: Totals, examples: Examples) -> NDArray[np.float64]:
        """Returns each row's loss as it counts in `loss`, and NaN for a row that lacks its label."""
        known, losses = self.known(examples), np.full(len(examples), np.nan)
        own = {name: each[known] for name, each in metrics.items()}
        is_finite = np.isfinite(self.head.row_loss(own, self.labelled(examples), self.target))
        losses[known] = np.where(is_finite, self.options.loss_factor * own["loss"][:, 0], np.inf)
        return losses

    @property
    def _plain(self) -> Supervised:
        """The head without the options that change what is trained on, but never a score."""
        training = (key for key in fields(self.head) if key.name in self.head.training_options)
        return replace(self.head, **{key.name: key.default for key in training if key.default is not MISSING})


def _weights(examples: Examples) -> NDArray[np.float64]:
    return np.asarray(examples["weights"], np.float64) if "weights" in examples else np.ones(len(examples))
