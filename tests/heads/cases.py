"""Small networks with `reconstruct`, `neighbors`, or several heads on examples that lack some labels."""

from dataclasses import dataclass, replace

import numpy as np

from nettrain.layers.augment import Augment
from nettrain.network import Network
from nettrain.spec import INPUT, field_of, label_owner
from tests.cases import Case, entries_of


@dataclass(frozen=True)
class SeveralCase(Case):
    """Each head that names a label gets that of a case of its own, in about two thirds of the rows."""

    def _heads(self):
        labelled = (entry for entry in entries_of(self.entries) if entry.head.name)
        return {entry.head.name: self._alone(entry.layer.kind) for entry in labelled}

    def _alone(self, kind):
        targets = 1 if kind == "quantile" else self.targets
        return Case(kind, classes=self.classes, targets=targets, rows=self.rows, log=self.log)

    def network(self):
        signature = Case("flatten, reconstruct", self.shape).network().signature
        parts = {name: case.network().target for name, case in self._heads().items()}
        return Network(
            entries_of(self.entries), replace(signature, target=replace(signature.target, parts=parts))
        )

    def examples(self):
        generator, fields = np.random.default_rng(5), {}
        for name, case in self._heads().items():
            known, (field,) = generator.random(self.rows) < 0.7, case.network().head.fields
            labels = generator.permutation(case.examples()[field])
            labels[~known] = 0
            own = {field: labels, "known": known.astype(np.float32)}
            fields |= {field_of(label_owner(name), key): values for key, values in own.items()}
        return replace(Case(**vars(self)), entries="flatten, reconstruct").examples().with_fields(**fields)


IMAGE = {"shape": (6, 5, 3), "inputs": "bytes"}
SPOILT = {"augments": {INPUT: Augment(shift=1, flip=True, cutout=2, noise=0.3)}}
CASES = {
    "two heads": SeveralCase("dense: 7, tanh, softmax: {label: a}, mse: {label: b, loss_factor: 0.5}"),
    "towers": SeveralCase(
        "{dense: 7, name: shared}, dense: 9, tanh, "
        "softmax: {label: a, class_weights: balanced, label_smoothing: 0.1}, "
        "{dense: 4, from: shared}, tanh, quantile: {label: b}, {multilabel: {label: c}, from: input}",
        weighted=True,
        classes=2,
    ),
    "beside reconstruct": SeveralCase(
        "conv: 4, tanh, reconstruct: {loss_factor: 2}, global_pool, softmax: {label: a}", **IMAGE
    ),
    "autoencoder": Case("dense: 3, tanh, reconstruct", weighted=True),
    "voting for classes": Case("dense: 7, tanh, neighbors: {size: 4}", weighted=True),
    "voting for numbers": Case("neighbors: numbers"),
    "denoiser": Case("conv: 4, tanh, reconstruct", **IMAGE, hparams=SPOILT),
    "masked steps": Case(
        "conv: 4, tanh, reconstruct",
        shape=(7, 3),
        ragged=True,
        hparams={"augments": {INPUT: Augment(time_mask=2, noise=0.1)}},
    ),
}
