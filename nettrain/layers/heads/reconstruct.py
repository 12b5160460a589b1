import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.errors import InputError, suggestion
from nettrain.layers.augment import CLEAN
from nettrain.layers.base import Context, ShapeError, Weight, register
from nettrain.layers.concat import join
from nettrain.layers.dense import Dense
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals, loss_weights
from nettrain.layers.heads.evaluation import Prior
from nettrain.layers.heads.regression import MAE, RMSE
from nettrain.layers.heads.scores import Score
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.spec import INPUT, InputSpec, MakeConstant, Signature, TargetSpec, field_of


def _from_data(default: Any) -> Any:
    return field(default=default, compare=False, repr=False, metadata={"key": None})


@register("reconstruct", main="of")
@dataclass(frozen=True)
class Reconstruct(Supervised):
    """A dense layer to an input's own scaled numbers, trained on the mean squared error. It needs no label.

    Features that keep the image's pixels or the sequence's steps are answered one pixel or step at a time.
    Its outputs are the reconstruction and then the input itself, so that they alone give the errors.
    """

    of: str | None = field(default=None, metadata={"help": "Which input, if there are several."})
    source: str = _from_data(INPUT)
    spec: InputSpec = _from_data(InputSpec((0,)))
    features: Shape = _from_data(())

    goal = "optional"
    scores = (RMSE, MAE)
    precision = "tf32"
    prediction_name = "reconstruction"
    labels_each_step = False

    @property
    def default_name(self) -> str:
        return self.kind if self.of is None else f"{self.kind}_{self.of}"

    @property
    def reads_inputs(self) -> bool:
        return True

    @property
    def follows_steps_of(self) -> str | None:
        return self.source if self._by_step else None

    def for_signature(self, signature: Signature) -> "Reconstruct":
        inputs = signature.inputs
        numeric = [name for name, spec in inputs.items() if not spec.tokens and all(spec.shape)]
        if self.of is not None and self.of not in inputs:
            raise ValueError(f"reconstruct: the data has no input {self.of!r}. {suggestion(self.of, inputs)}")
        if self.of is None and numeric[1:]:
            raise ValueError(
                f"reconstruct gives back one input, and there are several. Write `reconstruct: NAME` with "
                f"{' or '.join(numeric)}."
            )
        if (source := self.of or next(iter(numeric), INPUT)) not in numeric:
            raise ValueError(f"reconstruct gives back numbers, and `{source}` has only tokens or embeddings.")
        if inputs[source].variants:
            raise ValueError(
                "reconstruct gives back the scaled numbers, so a blend cannot vary data.scale or data.bins."
            )
        return replace(self, source=source, spec=inputs[source])

    def for_features(self, features: Shape) -> "Reconstruct":
        return replace(self, features=features)

    def refusal(self, setting: str) -> str | None:
        if setting == "train.views":
            return "moves the image, so its reconstructions cannot be averaged. Remove it."
        if setting in ("train.folds", "train.blend") and self.spec.is_sequence:
            return "does not go with reconstruct on sequences. Use data.valid."
        return super().refusal(setting)

    @property
    def _by_step(self) -> bool:
        return self.spec.is_sequence and len(self.features) == 2

    @property
    def _by_place(self) -> bool:
        """Whether each pixel or step is answered from its own features."""
        return self._by_step or (self.spec.is_image and self.features[:-1] == self.spec.shape[:-1])

    @property
    def _count(self) -> int:
        """The count of the numbers in one row of the reconstruction."""
        return self.spec.shape[-1] if self._by_step else math.prod(self.spec.shape)

    def width(self, target: TargetSpec) -> int:
        return 2 * self._count

    def head_shape(self, features: Shape, target: TargetSpec) -> Shape:
        if self.spec.ragged and not self._by_step:
            raise ShapeError(
                "features for each step, since the sequences differ in length",
                "Leave out the global_pool or flatten before it.",
            )
        return self.spec.shape

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        if self._by_place:
            return Dense(self.spec.shape[-1]).weights(features[-1:])
        return Dense(self._count).weights((math.prod(features),))

    def outputs(self, context: Context, features: Tensor) -> Tensor:
        plan, weights, fields = context.plan, context.weights, context.fields
        x = features if self._by_place else plan.flatten(features)
        answer = plan.matmul(x, weights["weight"], bias=weights["bias"])
        answer = answer if self._by_step else plan.flatten(answer)
        wanted = fields.get(field_of(self.source, CLEAN), fields[field_of(self.source, "numbers")])
        if wanted.size != answer.size:
            raise InputError(f"This model reconstructs only sequences of {self.spec.shape[0]:,} steps.")
        wanted = plan.reshape(plan.compute(wanted), answer.shape)
        return join(plan, [context.masked(answer), context.masked(wanted)])

    def _halves(self, outputs: Tensor) -> tuple[Array, Array]:
        return outputs.part(0, self._count), outputs.part(self._count, 2 * self._count)

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        error: Array = np.subtract(*self._halves(outputs))
        error = plan.flatten(plan.compute(error, "float32")) if self._by_step else error
        lengths: Array = targets.batch.get(field_of(self.source, "lengths")) if self._by_step else None
        share = 1 / (error.columns if lengths is None else lengths * self._count)  # of each number in its row
        squared = plan.row_sum(error * error) * share
        row_metrics = {"squared error": squared, "absolute error": plan.row_sum(np.abs(error)) * share}
        return BatchResult(outputs, row_metrics, squared * loss_weights(plan, targets, error.rows))

    def score(self, totals: Totals, targets: Targets) -> Score:
        squared, absolute = (
            totals[f"{each} error"].item() / len(targets.examples) for each in ("squared", "absolute")
        )
        return {"rmse": math.sqrt(squared), "mae": absolute}

    def loss_from_mean(self, mean: Any, target: TargetSpec) -> Any:
        return np.sqrt(mean)

    def loss_definition(self, target: TargetSpec) -> dict[str, object]:
        units = self.spec.units and self.spec.units[1].tobytes()
        return super().loss_definition(target) | {"scales for the inputs": (self.source, units)}

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        """The error, which is the last column."""
        return {"": self._count}

    def predict(self, plan: Plan, outputs: Tensor) -> Array:
        """The reconstruction, and then its root mean squared error."""
        answer, wanted = self._halves(outputs)
        error = answer - wanted
        return join(plan, [answer, np.sqrt(plan.row_sum(error * error) * (1 / self._count))])

    def by_row(self, predictions: NDArray[Any], lengths: NDArray[np.int32]) -> NDArray[Any]:
        """The padding is NaN."""
        rows = np.full((len(lengths), lengths.max(), predictions.shape[1]), np.nan, predictions.dtype)
        rows[np.arange(lengths.max()) < lengths[:, None]] = predictions
        return rows

    def restore(self, predictions: Array, target: TargetSpec, constant: MakeConstant = np.asarray) -> Array:
        """The error stays in scaled units, in which every column counts alike."""
        if self.spec.units is None:
            return predictions
        center, scale = (np.resize(each, self._count) for each in self.spec.units)
        return predictions * constant(np.append(scale, 1)) + constant(np.append(center, 0))

    def exported(self, plan: Plan, predictions: Array, label: str) -> dict[str, Array]:
        whole = plan.compute(predictions)
        parts = {
            self.prediction_name: whole.part(0, self._count),
            "error": whole.part(self._count, whole.columns),
        }
        return {self.column_name(name, label): part for name, part in parts.items()}

    def array(self, predictions: NDArray[Any]) -> NDArray[Any]:
        """Shapes the predictions as the input or, for sequences of many lengths, as a row for each step."""
        if self.spec.ragged:
            return np.asarray(predictions[~np.isnan(predictions[:, :, -1])][:, :-1])
        shape = self.spec.shape
        return predictions[..., :-1].reshape(len(predictions), -1, *shape[1:])

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        errors = predictions[..., -1]
        return {"error": np.sqrt(np.nanmean(errors**2, axis=1)) if self._by_step else errors}

    def column_name(self, column: str, label: str) -> str:
        return column if self.of is None else f"{column}_{self.of}"
