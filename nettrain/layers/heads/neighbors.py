from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from nettrain.errors import ConfigError
from nettrain.layers.base import Context, Layer, Size, Weight, register
from nettrain.layers.concat import join
from nettrain.layers.heads.base import BatchResult, Head, Supervised, Targets
from nettrain.layers.heads.mse import MeanSquaredError
from nettrain.layers.heads.multilabel import MultiLabel
from nettrain.layers.heads.options import SEVERAL
from nettrain.layers.heads.scores import ScoreKind
from nettrain.layers.heads.softmax import Softmax
from nettrain.plan import Array, ColumnNumber, Plan, Shape, Tensor, with_gradient
from nettrain.spec import Signature, TargetSpec

Predicts = Literal["classes", "numbers", "tags"]

FAR = 1e9  # the distance of a row that has no vote
LEAST_SQUARE = 1e-3  # of a distance, since the root has no gradient at 0
LEAST_LOG = -60  # of a vote. Far lower ones would be subnormal numbers, which are slow.
FEW_VALUES = 4  # So many are summed in the pass that makes the votes, which spares storing those.
LEAST_SHARE = 1e-4  # of a class or a tag that gets no vote, so that its loss is finite


@register("neighbors", main="predicts")
@dataclass(frozen=True)
class NearestNeighbors(Supervised):
    """A row's key is features @ `weight`. Its answer is the mean of the training rows' `values`, each
    weighted by its `mass` × e^−(the distance between the keys).

    In training the other rows of the batch vote, and each row stores its own key, value and weight.
    What it `predicts` picks a subclass, which scores and shows the answers as the plain head for those does.
    """

    predicts: Predicts | None = None
    size: Size = 32
    rows: int = field(default=0, compare=False, metadata={"key": None})  # that it holds

    def __new__(cls, predicts: Predicts | None = None, *others: Any, **options: Any) -> "NearestNeighbors":
        return super().__new__(_BY_GOAL[predicts or "classes"] if cls is NearestNeighbors else cls)

    @property
    def metrics(self) -> dict[str, ScoreKind]:
        """The scores that may be `train.metric`.

        Until it is known what the head predicts, any may be meant.
        """
        heads = [self] if self.predicts else _BY_GOAL.values()
        return {kind.name: kind for head in heads for kind in head.scores if kind.best}

    def refusal(self, setting: str) -> str | None:
        if setting == SEVERAL:
            return "cannot include neighbors. Train it in a network of its own."
        is_open = self.predicts is None and setting in ("data.target", "data.tags")  # They settle it.
        return None if is_open else super().refusal(setting)

    def plain(self) -> Head:
        return next(head for head in (Softmax(), MeanSquaredError(), MultiLabel()) if head.goal == self.goal)

    def for_signature(self, signature: Signature) -> Head:
        return replace(self, rows=signature.target.rows)

    def scratch(self, *inputs: Shape) -> int:
        return self.rows

    def needless(self, layer: Layer, target: TargetSpec) -> str | None:
        return None

    def mixes_rows(self, frozen: bool) -> str | None:
        return "Use softmax, mse or multilabel."

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        if len(features) != 1 or target.stepwise:
            raise ValueError("neighbors needs one row of features. Put flatten or global_pool before it.")
        return {
            "weight": Weight((*features, self.size), "glorot", decays=True, multiplied=True),
            "keys": Weight((target.rows, self.size), learnt=False),
            "values": Weight((target.rows, self.width(target)), learnt=False),
            "mass": Weight((target.rows, 1), learnt=False),
        }

    def outputs(self, context: Context, features: Tensor) -> Tensor:
        plan, held = context.plan, context.weights
        keys = plan.matmul(features, held["weight"])
        closeness = _log_mass(plan, held["mass"]) - _distances(plan, keys, held["keys"])
        return self._vote(plan, closeness, held["values"])

    def compute_loss(self, context: Context, features: Tensor, targets: Targets) -> BatchResult:
        if not context.training:
            return super().compute_loss(context, features, targets)
        plan, held, batch, rows = context.plan, context.weights, targets.batch, features.rows
        if plan.share:
            raise ConfigError(
                "neighbors needs the whole batch on one rank. Set train.folds, or use one rank."
            )
        keys = plan.matmul(features, held["weight"])
        values = plan.compute(
            self._values(batch, held["values"].columns), shape=(rows, held["values"].columns)
        )
        column: Array = ColumnNumber((rows,))
        row: Array = plan.row_numbers(rows)
        closeness = -_distances(plan, keys, keys) - FAR * np.equal(column, row)
        if "weights" in batch:
            closeness = closeness + _log_mass(plan, plan.compute(batch["weights"], "float32"))
        if not context.frozen:
            examples, places = targets.examples, batch["row_numbers"]
            mass = (
                plan.constant(examples["weights"].reshape(-1, 1)).pick(places) if "weights" in examples else 1
            )
            for name, value in {"keys": keys, "values": values, "mass": mass}.items():
                plan.assign(held[name].pick(places), value)
        return self.loss_of_outputs(plan, self._vote(plan, closeness, values), targets)

    def _vote(self, plan: Plan, closeness: Array, values: Tensor) -> Tensor:
        """The work is a few passes over every pair of rows, so only the result is divided by the votes."""
        # These come first. Made after the votes, they would keep the sums out of that pass.
        rows = _as_rows(plan, values) if values.columns <= FEW_VALUES else []
        logs: Array = plan.compute(closeness, "float32")
        # The shift cancels, and so needs no gradient.
        top = plan.compute(with_gradient(plan.row_max(logs) + 0, [], lambda dy, y: []), "float32")
        votes = plan.compute(np.exp(np.maximum(logs - top, LEAST_LOG)))
        total = plan.row_sum(votes)
        sums = join(plan, [plan.row_sum(votes * row) for row in rows]) if rows else plan.matmul(votes, values)
        return plan.compute(self._outputs(sums / total))

    def _values(self, batch: Any, width: int) -> Array:
        """What each of a batch's rows votes for."""
        raise NotImplementedError

    def _outputs(self, mean: Array) -> Array:
        """Turns the mean of the neighbours' values into the head's outputs."""
        return mean


@dataclass(frozen=True)
class _OfClasses(NearestNeighbors, Softmax):
    def _values(self, batch: Any, width: int) -> Array:
        column: Array = ColumnNumber((width,))
        return np.equal(column, batch["labels"])

    def _outputs(self, mean: Array) -> Array:
        return np.log(mean + LEAST_SHARE)


@dataclass(frozen=True)
class _OfNumbers(NearestNeighbors, MeanSquaredError):
    def _values(self, batch: Any, width: int) -> Array:
        return batch["targets"]


@dataclass(frozen=True)
class _OfTags(NearestNeighbors, MultiLabel):
    def _values(self, batch: Any, width: int) -> Array:
        return batch["tags"] > 0

    def _outputs(self, mean: Array) -> Array:
        return np.log(mean + LEAST_SHARE) - np.log(np.maximum(1 - mean, 0) + LEAST_SHARE)


_BY_GOAL: dict[str, type[NearestNeighbors]] = {"classes": _OfClasses, "numbers": _OfNumbers, "tags": _OfTags}


def _distances(plan: Plan, keys: Tensor, others: Tensor) -> Array:
    """Returns the distance from each of the `keys` to each of the `others`."""
    own, theirs = (plan.row_sum(each * each) for each in (keys, others))
    products: Array = plan.matmul(keys, others, transpose_b=True)
    return np.sqrt(np.maximum(own + plan.reshape(theirs, (others.rows,)) - 2 * products, LEAST_SQUARE))


def _as_rows(plan: Plan, values: Tensor) -> list[Tensor]:
    columns = (plan.compute(values.part(at, at + 1), "float32") for at in range(values.columns))
    return [plan.reshape(column, (values.rows,)) for column in columns]


def _log_mass(plan: Plan, mass: Tensor) -> Tensor:
    """Turns a column of masses into a row of their logarithms."""
    held: Array = mass
    logs = plan.compute(np.where(held > 0, np.log(np.maximum(held, 1 / FAR)), -FAR), "float32")
    return plan.reshape(logs, (mass.rows,))
