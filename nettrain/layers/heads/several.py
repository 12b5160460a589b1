"""Several heads as one, so that trainers, scorers, ensembles and exports need not know of them.

Its outputs are the heads' outputs side by side, and so are its predictions.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.errors import InputError
from nettrain.examples import Examples
from nettrain.layers.concat import join
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals, loss_weights, with_label
from nettrain.layers.heads.binary import Ranking
from nettrain.layers.heads.evaluation import Evaluation, HeldOut, Prior
from nettrain.layers.heads.options import AVERAGING
from nettrain.layers.heads.part import Part
from nettrain.layers.heads.scores import LOSS, OfHead, Score, ScoreKind
from nettrain.plan import Array, Plan, Precision, Tensor
from nettrain.spec import Goal, MakeConstant, Signature, TargetSpec


@dataclass(frozen=True)
class SeveralHeads(Supervised):
    """Several heads as one.

    It is no entry of a config. Training lowers the sum of each head's mean loss times its factor.
    """

    parts: tuple[Part, ...]

    scores = (LOSS,)
    prediction_name = "predictions"
    labels_each_step = False

    # What a config asks

    @property
    def kind(self) -> str:  # type: ignore[override]
        return " + ".join(part.head.kind for part in self.parts)

    @property
    def goal(self) -> Goal:  # type: ignore[override]
        """The kind of target that the heads need. Where none names a label, at most one needs any."""
        if any(part.options.name for part in self.parts):
            return "several"
        return next((part.head.goal for part in self.parts if part.head.learns_labels), "optional")

    @property
    def precision(self) -> Precision:  # type: ignore[override]
        return "bf16" if all(part.head.precision == "bf16" for part in self.parts) else "tf32"

    @property
    def reads_inputs(self) -> bool:
        return any(part.head.reads_inputs for part in self.parts)

    def meaning(self) -> dict[str, object]:
        return {part.name: (part.head.meaning(), part.options) for part in self.parts}

    def for_signature(self, signature: Signature) -> "SeveralHeads":
        """Each head with its own target."""
        targets = (signature.target.parts.get(part.options.name, signature.target) for part in self.parts)
        return SeveralHeads(tuple(replace(p, target=t) for p, t in zip(self.parts, targets, strict=True)))

    def refusal(self, setting: str) -> str | None:
        """Averaging must suit every head, and another setting at least one."""
        if setting == "train.schedule newbob":
            return "goes by one accuracy, and there are several heads. Use cosine."
        refusals = [part.head.refusal(setting) for part in self.parts]
        if setting in AVERAGING:
            return next(filter(None, refusals), None)
        return super().refusal(setting) if all(refusals) else None

    @property
    def metrics(self) -> dict[str, ScoreKind]:
        kinds = (OfHead.of(p.name, kind) for p in self.parts for kind in p.head.metrics.values())
        return {kind.name: kind for kind in (LOSS, *kinds)}

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        label, _, name = (asked or "").rpartition(".")
        for part in (part for part in self.parts if part.name == label):
            part.head.metric(name, part.target)
        return asked or LOSS.name

    # In a plan

    def width(self, target: TargetSpec) -> int:
        return sum(part.head.width(part.target) for part in self.parts)

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        each = [part.loss_of_outputs(plan, own, targets) for part, own in self._outputs(outputs)]
        objective: Array = sum(result.objective for result in each)
        row_metrics = {"loss": objective} | _numbered([result.row_metrics for result in each])
        kept = _numbered([result.kept for result in each])
        return BatchResult(outputs, row_metrics, objective * loss_weights(plan, targets, outputs.rows), kept)

    def average(self, plan: Plan, outputs: Sequence[Tensor], shares: Sequence[Array]) -> Array:
        by_part = zip(*([own for _, own in self._outputs(each)] for each in outputs), strict=True)
        return join(
            plan, [p.head.average(plan, own, shares) for p, own in zip(self.parts, by_part, strict=True)]
        )

    def predict(self, plan: Plan, outputs: Tensor) -> Array:
        return join(plan, [part.head.predict(plan, own) for part, own in self._outputs(outputs)])

    def summary(self, plan: Plan, outputs: Tensor, target: TargetSpec) -> Array:
        each = [part.head.summary(plan, own, part.target) for part, own in self._outputs(outputs)]
        kept = [own for own in each if own is not None]
        return join(plan, kept) if kept else None

    def each_head(
        self, outputs: Tensor, target: TargetSpec
    ) -> list[tuple[str, Supervised, TargetSpec, Array]]:
        return [(part.name, part.head, part.target, own) for part, own in self._outputs(outputs)]

    # On the host

    def score(self, totals: Totals, targets: Targets) -> Score:
        each = {part.name: part.score(_of_number(totals, at), targets) for at, part in enumerate(self.parts)}
        heads = {name: score for name, (score, _) in each.items()}
        return {"loss": sum(loss for _, loss in each.values()), "heads": heads}

    def row_losses(
        self, metrics: Totals, examples: Examples, target: TargetSpec
    ) -> dict[str, NDArray[np.float64]]:
        return {p.name: p.row_loss(_of_number(metrics, at), examples) for at, p in enumerate(self.parts)}

    def loss_definition(self, target: TargetSpec) -> dict[str, object]:
        """Numbers count in units of the training rows' spread, so those must be equal too."""
        each = {part.name: part.head.loss_definition(part.target) for part in self.parts}
        factors = {part.name: (part.options.loss_factor, part.target.numbers.scale) for part in self.parts}
        return {"heads": each, "loss factors or scales for their targets": factors}

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        each = zip(self._predictions(predictions), self._prediction_spans, self._priors(prior), strict=True)
        return {
            name or part.name: first + column
            for (part, own), (first, _), own_prior in each
            for name, column in part.head.explained(own, part.target, own_prior).items()
        }

    def restore(self, predictions: Array, target: TargetSpec, constant: MakeConstant = np.asarray) -> Array:
        """Brings predictions to the user's units, on the host alone. In a plan, restore `each_head`."""
        return np.hstack(
            [part.head.restore(own, part.target) for part, own in self._predictions(predictions)]
        )

    def array(self, predictions: NDArray[Any]) -> NDArray[Any]:
        each = (part.head.array(own) for part, own in self._predictions(predictions))
        return np.hstack([own.reshape(len(own), -1) for own in each])

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        found = [
            (part.head.column_name(name, part.name), values)
            for part, own in self._predictions(predictions)
            for name, values in part.head.columns(own, part.target, every).items()
        ]
        if twice := [name for name, count in Counter(name for name, _ in found).items() if count > 1]:
            raise InputError(f"Two heads both give a column {twice[0]!r}. Rename one of their labels.")
        return dict(found)

    def prior(self, examples: Examples, target: TargetSpec) -> Prior:
        return tuple(part.head.prior(part.labelled(examples), part.target) for part in self.parts)

    def evaluate(self, held_out: HeldOut) -> Evaluation:
        heads = {
            part.name: part.head.evaluate(own) if len(own.examples) else Evaluation(own.score)
            for part, own in self._held_out(held_out)
        }
        score = held_out.score | {"heads": {name: own.score for name, own in heads.items()}}
        return Evaluation(score, heads=heads)

    def metadata(self, target: TargetSpec, prior: Prior) -> dict[str, Sequence[Any]]:
        return {
            with_label(key, part.name): values
            for part, own in zip(self.parts, self._priors(prior), strict=True)
            for key, values in part.head.metadata(part.target, own).items()
        }

    def why_no_threshold(self, target: TargetSpec) -> str | None:
        names = [part.name for part in self.parts if _has_two_classes(part)]
        if len(names) == 1:
            return None
        return f"has two each for {' and '.join(names)}" if names else "has no head with just two"

    def ranking(self, held_out: HeldOut) -> Ranking:
        return next(
            part.head.ranking(own) for part, own in self._held_out(held_out) if _has_two_classes(part)
        )

    def thresholded(
        self, predictions: NDArray[Any], target: TargetSpec, prior: Prior, threshold: float
    ) -> dict[str, Any]:
        return {
            part.head.column_name(name, part.name): values
            for (part, own), own_prior in zip(
                self._predictions(predictions), self._priors(prior), strict=True
            )
            if _has_two_classes(part)
            for name, values in part.head.thresholded(own, part.target, own_prior, threshold).items()
        }

    # Cutting what lies side by side

    def _spans(self, made: Callable[[Part, Tensor], Array]) -> list[tuple[int, int]]:
        """The range of columns that each head fills with what is `made` from its outputs."""
        each = (made(part, Tensor((2, part.head.width(part.target)))) for part in self.parts)
        return list(pairwise(accumulate((0 if own is None else own.columns for own in each), initial=0)))

    @cached_property
    def _prediction_spans(self) -> list[tuple[int, int]]:
        return self._spans(lambda part, own: part.head.predict(Plan(), own))

    def _outputs(self, outputs: Tensor) -> list[tuple[Part, Any]]:
        spans = self._spans(lambda part, own: own)
        return [(part, outputs.part(*span)) for part, span in zip(self.parts, spans, strict=True)]

    def _predictions(self, predictions: NDArray[Any]) -> list[tuple[Part, NDArray[Any]]]:
        spans = self._prediction_spans
        return [(part, predictions[:, slice(*span)]) for part, span in zip(self.parts, spans, strict=True)]

    def _priors(self, prior: Prior) -> list[Prior]:
        return [tuple(own) for own in prior or [()] * len(self.parts)]

    def _held_out(self, whole: HeldOut) -> Iterator[tuple[Part, HeldOut]]:
        spans = self._spans(lambda part, own: part.head.summary(Plan(), own, part.target))
        for part, span, prior in zip(self.parts, spans, self._priors(whole.prior), strict=True):
            summary = (
                None if whole.summary is None else whole.summary[part.known(whole.examples), slice(*span)]
            )
            score = whole.score["heads"][part.name]
            if "weighted" in whole.score:
                score = score | {"weighted": whole.score["weighted"]["heads"][part.name]}
            examples = part.labelled(whole.examples)
            yield part, HeldOut(part.target, examples, score, summary, prior, whole.threshold)


def _has_two_classes(part: Part) -> bool:
    return part.head.why_no_threshold(part.target) is None


def _numbered(each: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """One mapping, whose keys start with the place of the head that they belong to."""
    return {f"{at} {name}": value for at, own in enumerate(each) for name, value in own.items()}


def _of_number(totals: Totals, at: int) -> Totals:
    return {name.partition(" ")[2]: each for name, each in totals.items() if name.startswith(f"{at} ")}
