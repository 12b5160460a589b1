"""What a head is: the last entry, which turns features into a loss, scores and predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.base import Context, Layer, Weight
from nettrain.layers.dense import Dense
from nettrain.layers.heads.binary import Ranking
from nettrain.layers.heads.evaluation import Evaluation, HeldOut, Prior
from nettrain.layers.heads.options import AVERAGING, REFUSALS, SEVERAL
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Expr, Plan, Precision, Shape, Tensor
from nettrain.spec import Goal, MakeConstant, Signature, TargetSpec

LEAST_LOSS = 1e-4  # Nobody minds a share of less, and a perfect score must not be divided by.

Totals = Mapping[str, NDArray[Any]]  # the metrics summed over all rows, and what was `kept` of each


@dataclass(frozen=True)
class Targets:
    """What a network is scored against."""

    target: TargetSpec
    examples: Examples  # all that are being trained on or scored
    # One batch's fields, as the plan sees them. It also has `row_numbers`: the rows' places in `examples`,
    # for the whole batch even where the plan has only a share of it.
    batch: Mapping[str, Expr]
    top_k: tuple[int, ...] = (1,)
    weights: NDArray[Any] | None = None  # of the examples, while their weighted score is taken
    by_row: bool = False  # asks for each row's own loss as the objective, in place of the batch's mean


@dataclass(frozen=True)
class BatchResult:
    """What a head makes of one batch.

    Whatever part of it goes unused costs nothing, since the plan drops it.
    """

    outputs: Array  # such as logits
    row_metrics: dict[str, Array]  # with a row for each example; scores are made from their sums
    objective: Array  # Training lowers the sum of this.
    kept: dict[str, Array] = field(default_factory=dict)  # of each held-out row, for scores that are no sums
    step_metrics: dict[str, Array] | None = None  # where each step has a label: with a row for each step
    summary: Array = None  # the head's `summary`, where making it from `outputs` would take much memory

    @property
    def loss(self) -> Array:
        """The first metric, by which divergence is noticed."""
        return next(iter(self.row_metrics.values()))


@dataclass(frozen=True)
class Head(Layer):
    """A head's size comes from the data, so it is handed its target where other layers have an option."""

    goal: ClassVar[Goal]  # what the label is read as
    fields: ClassVar[tuple[str, ...]] = ()  # of the examples, without which it has no loss
    scores: ClassVar[tuple[ScoreKind, ...]]  # The first breaks ties between epochs.
    precision: ClassVar[Precision] = "bf16"  # the default of `train.precision`
    accepts: ClassVar[frozenset[str]] = frozenset()  # those of `options.REFUSALS` that it can honour
    labels_each_step: ClassVar[bool] = False  # whether, given a sequence, it needs a label for each step
    # Whether held-out rows are scored by the labels of their nearest neighbours, in place of its own loss
    scored_by_neighbors: ClassVar[bool] = False

    @property
    def learns_labels(self) -> bool:
        return self.goal != "optional"

    @property
    def reads_inputs(self) -> bool:
        """Whether it needs the batch's inputs themselves, besides its features."""
        return False

    @property
    def follows_steps_of(self) -> str | None:
        """The input for each of whose steps it answers, without labels."""
        return None

    @property
    def is_tied(self) -> bool:
        """Whether its weights include the `table` of the embedding of tokens."""
        return False

    def for_signature(self, signature: Signature) -> "Head":
        """Returns the head with whatever it must know of the data.

        Raises ValueError if that does not suit it.
        """
        return self

    def for_features(self, features: Shape) -> "Head":
        """Returns the head with whatever it must know of the shape that it is given."""
        return self

    def plain(self) -> "Head":
        """The simplest head whose outputs mean what its own do, so that the two can be averaged."""
        return self

    def refusal(self, setting: str) -> str | None:
        """Why a config key or a command's option has no meaning with this head, if it has none."""
        is_accepted = setting in self.accepts or setting not in REFUSALS
        return None if is_accepted else REFUSALS[setting].format(kind=self.kind)

    def check(self, settings: Mapping[str, object], error: type[Exception]) -> None:
        """Raises `error` at the first of the settings that is given, and that it refuses."""
        for setting in (setting for setting, is_given in settings.items() if is_given):
            if reason := self.refusal(setting):
                raise error(f"{setting} {reason}")

    def needless(self, layer: Layer, target: TargetSpec) -> str | None:
        """Why the layer just before it was probably not meant."""
        return None

    def head_shape(self, features: Shape, target: TargetSpec) -> Shape:
        """Returns the shape of one example's outputs.

        Raises ValueError if the head does not suit the data.
        """
        raise NotImplementedError

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        raise NotImplementedError

    def compute_loss(self, context: Context, features: Tensor, targets: Targets) -> BatchResult:
        raise NotImplementedError

    def score(self, totals: Totals, targets: Targets) -> Score:
        """All but `rows`. In training, `totals` lack what the result `kept`."""
        raise NotImplementedError

    def loss_name(self, target: TargetSpec) -> str:
        """The name of the score that is closest to the objective."""
        return self.scores[0].name

    @property
    def metrics(self) -> dict[str, ScoreKind]:
        """The scores that `train.metric` can name."""
        return {kind.name: kind for kind in self.scores if kind.best}

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        """Fills in the default. Raises ValueError if the one asked for does not suit the data."""
        return asked or self.loss_name(target)

    def rank(self, score: Score, metric: str) -> tuple[float, float]:
        """A key that sorts better validation scores first. It goes by the rows' weights, if they have any."""
        score = score.get("weighted", score)
        return self.metrics[metric].rank(score), self.scores[0].rank(score)

    def divergence_advice(self) -> str | None:
        """A cause of its own, besides the learning rate."""
        return None

    def prior(self, examples: Examples, target: TargetSpec) -> Prior:
        """What its baseline needs to know of the training rows. Empty if it has none."""
        return ()

    def positive(self, target: TargetSpec, prior: Prior) -> int | None:
        """Returns the positive one of two classes, or None for any other head.

        That is the rarer in the training rows, or else the second.
        """
        return None

    def why_no_threshold(self, target: TargetSpec) -> str | None:
        """Says why no threshold applies, going on from "this model", or returns None if one does."""
        return f"has the head {self.kind}"

    def summary(self, plan: Plan, outputs: Tensor, target: TargetSpec) -> Array:
        """What `evaluate` needs of each held-out row's outputs, or None."""
        return None

    def evaluate(self, held_out: HeldOut) -> Evaluation:
        return Evaluation(held_out.score)

    def metadata(self, target: TargetSpec, prior: Prior) -> dict[str, Sequence[Any]]:
        """Tells an ONNX file what its output's columns mean, if they are not the classes or the targets."""
        return {}


@dataclass(frozen=True)
class Supervised(Head):
    """A head that predicts the label, from a dense layer of its own.

    That layer's `outputs`, such as logits, are what is scored and averaged. `predict` makes them the numbers
    that a user gets, and `columns` makes those a table.
    """

    prediction_name: ClassVar[str]  # of the ONNX output
    accepts: ClassVar[frozenset[str]] = AVERAGING | {SEVERAL}
    labels_each_step: ClassVar[bool] = True

    @property
    def default_name(self) -> str:
        """The head's name among several, if its label is in no column that has a name."""
        return "label"

    def width(self, target: TargetSpec) -> int:
        """The number of outputs. Raises ValueError if the head does not suit the data."""
        raise NotImplementedError

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        raise NotImplementedError

    def label_weights(self, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        """How much each row counts in the loss because of its label, as by a class weight."""
        return np.ones(len(examples))

    def average(self, plan: Plan, outputs: Sequence[Tensor], shares: Sequence[Array]) -> Array:
        """The outputs that predict the weighted mean of several members' predictions. `shares` sum to 1."""
        return sum(each * share for each, share in zip(outputs, shares, strict=True))

    def divergence(self, plan: Plan, outputs: Array, wanted: Array) -> Array:
        """How far the outputs lie from a teacher's. A row's columns sum to its divergence."""
        raise NotImplementedError

    def loss_share(self, divergence: NDArray[Any], score: Score, target: TargetSpec) -> NDArray[Any]:
        """Returns, for each row, the share of that score's loss that such a `divergence` would add to it."""
        return np.asarray(divergence.sum(axis=1) / max(score[self.loss_name(target)], LEAST_LOSS))

    def predict(self, plan: Plan, outputs: Tensor) -> Array:
        return outputs

    def by_row(self, predictions: NDArray[Any], lengths: NDArray[np.int32]) -> NDArray[Any]:
        """Turns a row for each real step into one for each answer.

        They differ if the head `ends_sequence`.
        """
        return predictions

    def restore(self, predictions: Array, target: TargetSpec, constant: MakeConstant = np.asarray) -> Array:
        """Brings predictions to the user's units.

        It is a step of its own so that the host can take it in float64.
        """
        return predictions

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        """The table of restored predictions. `every` asks also for columns that are usually left out."""
        raise NotImplementedError

    def column_name(self, column: str, label: str) -> str:
        """Names one of its `columns` among several heads: `p_CLASS` becomes `p_LABEL_CLASS`."""
        first, *rest = column.split("_", 1)
        return "_".join([first, label, *rest])

    def array(self, predictions: NDArray[Any]) -> NDArray[Any]:
        """What `predict -o FILE.npy` writes of restored predictions."""
        return predictions

    def exported(self, plan: Plan, predictions: Array, label: str) -> dict[str, Array]:
        """The ONNX outputs by name, from restored predictions. A head alone has no `label`."""
        return {with_label(self.prediction_name, label): predictions}

    def each_head(
        self, outputs: Tensor, target: TargetSpec
    ) -> list[tuple[str, "Supervised", TargetSpec, Array]]:
        """Returns each head with its label's name, its target and its outputs. One alone has no name."""
        return [("", self, target, outputs)]

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        """Returns each row's loss, from its own metrics.

        It is infinite for a label that the head cannot give.
        """
        return np.asarray(next(iter(metrics.values())).mean(axis=1), np.float64)

    def row_losses(
        self, metrics: Totals, examples: Examples, target: TargetSpec
    ) -> dict[str, NDArray[np.float64]]:
        """Each head's `row_loss` by its label's name, with NaN where a row lacks that label."""
        return {"": self.row_loss(metrics, examples, target)}

    def loss_from_mean(self, mean: Any, target: TargetSpec) -> Any:
        """The score called `loss_name`, from the mean of the rows' losses."""
        return mean

    def loss_definition(self, target: TargetSpec) -> dict[str, object]:
        """What must be equal for two models' losses to be comparable, by what a message calls it."""
        return {
            "kinds of loss": (self.goal, self.loss_name(target)),
            "classes": frozenset(target.classes),
            "labels": target.stepwise,
        }

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        """Returns, by a label's name, which column of the predictions `--explain` explains: one, or one a
        row."""
        return {}

    def ranking(self, held_out: HeldOut) -> Ranking:
        """The rows by how likely they are to be positive. Asked only where a threshold has a meaning."""
        raise NotImplementedError

    def thresholded(
        self, predictions: NDArray[Any], target: TargetSpec, prior: Prior, threshold: float
    ) -> dict[str, Any]:
        """Returns those of its `columns` that a threshold changes."""
        raise NotImplementedError

    def head_shape(self, features: Shape, target: TargetSpec) -> Shape:
        return Dense(self.width(target)).output_shape(features)

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        return Dense(self.width(target)).weights(features)

    def outputs(self, context: Context, features: Tensor) -> Tensor:
        return Dense(context.weights["weight"].columns).forward(context, features)

    def compute_loss(self, context: Context, features: Tensor, targets: Targets) -> BatchResult:
        return self.loss_of_outputs(context.plan, self.outputs(context, features), targets)


def with_label(name: str, label: str) -> str:
    """What an ONNX output or a key of its metadata is called, for one of several heads."""
    return f"{name}_{label}" if label else name


def each_column(names: Sequence[str]) -> dict[str, Any]:
    """Returns each column's place, by its name. One alone has no name."""
    return {name if names[1:] else "": at for at, name in enumerate(names)}


def loss_weights(plan: Plan, targets: Targets, rows: int, counts_as: Array = None) -> Array:
    """What each row's loss is multiplied by, so that their sum is the batch's weighted mean.

    `counts_as` is a further weight that each row's loss includes already, such as that of its class.
    """
    if targets.by_row:
        return 1
    weights = targets.batch.get("weights")
    if weights is None and counts_as is None:
        return 1 / plan.whole(rows)
    counted = counts_as if weights is None else weights if counts_as is None else weights * counts_as
    total: Array = plan.all_reduce(plan.column_sum(counted))
    share = np.where(total > 0, 1 / total, 0)
    return share if weights is None else weights * share
