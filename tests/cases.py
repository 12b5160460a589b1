"""The one table of small networks that every check runs through. A layer with no row here fails a test."""

from dataclasses import dataclass, field, replace

import numpy as np
import yaml

from nettrain.backends import open_backend
from nettrain.config import NETWORK, from_json
from nettrain.engine import Engine, Hyperparameters, Trainer
from nettrain.engine.checking import check_backend, failures, random_weights
from nettrain.engine.training.group import SHUFFLE
from nettrain.engine.training.shuffles import Shuffles
from nettrain.examples import Examples, Scaling, ngrams_field
from nettrain.network import Network
from nettrain.network.steps import answers_each_step
from nettrain.optimizers import SGD, AdamW, Muon
from nettrain.plan import random
from nettrain.rows import RaggedRows, SparseRows
from nettrain.spec import INPUT, Embedding, InputSpec, Signature, TargetNumbers, TargetSpec
from tests.cuda.emulation import emulated_backend

PRECISIONS = ("float32", "tf32", "bf16")


def backend_for(device, precision="float32"):
    """Where the tests of layers, networks and the engine get their back ends."""
    return emulated_backend(precision) if device == "emulated" else open_backend(device, precision)


def signature_of(shape, **keys):
    """Of one input, from the keys of its spec and of the target's."""
    own = {key: keys.pop(key) for key in list(keys) if key in InputSpec.__dataclass_fields__}
    return Signature({INPUT: InputSpec(shape, **own)}, TargetSpec(**keys))


def entries_of(text):
    """`text` is a config's `network`, in YAML's flow style and without the outer brackets."""
    return from_json(NETWORK, yaml.safe_load(f"[{text}]"), "case")


def batches(hparams, rows, steps):
    """The row numbers of each of a training's first steps."""
    found, shuffles = [], Shuffles(random.key_of(hparams.seed, SHUFFLE) if hparams.shuffle else None, rows)
    for epoch in range(steps):
        found += np.split(shuffles.order(epoch), range(hparams.batch_size, rows, hparams.batch_size))
    return found[:steps]


@dataclass(frozen=True)
class Case:
    entries: str
    shape: tuple[int, ...] = (5,)
    classes: int = 3
    targets: int = 2
    rows: int = 43  # The last batch is short.
    batch_size: int = 16
    rate: float = 0.03
    hparams: dict = field(default_factory=dict)  # The optimiser is SGD with momentum, unless it is set here.
    inputs: str = "floats"  # or "bytes" or "sparse"
    embeddings: tuple[Embedding, ...] = ()
    weighted: bool = False
    log: bool = False
    ragged: bool = False
    tokens: int = 0

    def network(self):
        classes = tuple(map(str, range(self.classes)))
        names = tuple(map(str, range(self.targets)))
        targets = TargetNumbers(names, (0,) * self.targets, (1,) * self.targets, self.log)
        spec = InputSpec(
            self.shape, self.embeddings, min(self.shape[0], 3), ragged=self.ragged, tokens=self.tokens
        )
        target = TargetSpec(classes, targets, self.rows, stepwise=self.stepwise)
        return Network(entries_of(self.entries), Signature({INPUT: spec}, target))

    @property
    def stepwise(self):
        return len(self.shape) == 2 and answers_each_step(entries_of(self.entries))

    def full_hparams(self):
        usual = {"optimizer": SGD(momentum=0.5), "batch_size": self.batch_size, "top_k": (1, 2)}
        return Hyperparameters(**usual | self.hparams)

    def examples(self):
        return self._sequences() if len(self.shape) == 2 else self._rows()

    def _sequences(self):
        (steps, channels), generator = self.shape, np.random.default_rng(2)
        each, whole = (
            replace(self, shape=(channels,), rows=self.rows * count)._rows() for count in (steps, 1)
        )
        by_step = (
            each.fields.keys() - {"weights"} if self.stepwise else each.fields.keys() & {"numbers", "codes"}
        )
        by_step = {name: each[name] for name in sorted(by_step)}
        if self.tokens:
            tokens = generator.integers(0, self.tokens, self.rows * steps, np.int32)
            by_step |= {"numbers": by_step["numbers"][:, :0], "tokens": tokens}
        lengths = (
            generator.integers(1, steps + 1, self.rows, np.int32)
            if self.ragged
            else np.full(self.rows, steps)
        )
        real = (np.arange(steps) < lengths[:, None]).ravel()
        fields = {
            name: RaggedRows.of(values[real], lengths).padded_to(steps) for name, values in by_step.items()
        }
        return whole.with_fields(**fields)

    def _rows(self):
        generator, width = np.random.default_rng(1), int(np.prod(self.shape))
        numbers, scaling = generator.standard_normal((self.rows, width), np.float32), None
        if self.inputs == "bytes":
            numbers = generator.integers(0, 256, numbers.shape, np.uint8)
            scaling = Scaling(*generator.uniform([[100], [0.005]], [[150], [0.02]], (2, width)).astype("f4"))
        if self.inputs == "sparse":
            kept = generator.random(numbers.shape) < 0.3
            kept[2] = False
            starts = np.concatenate([[0], kept.sum(axis=1).cumsum()])
            numbers = SparseRows(starts, kept.nonzero()[1].astype(np.int32), numbers[kept], width)
        counts = [embedding.count for embedding in self.embeddings for _ in range(embedding.slots)]
        makers = {
            "codes": lambda: (
                generator.integers(0, counts, (self.rows, len(counts)), np.int32) * self._filled()
            ),
            "labels": lambda: generator.integers(0, self.classes, self.rows, np.int32),
            "targets": lambda: generator.standard_normal((self.rows, self.targets), np.float32),
            "tags": lambda: generator.integers(0, 2, (self.rows, self.classes), np.uint8),
            "transcripts": lambda: (
                generator.integers(1, self.classes + 1, (self.rows, 3), np.int32)
                * (np.arange(3) < np.arange(1, self.rows + 1)[:, None] % 4)  # from no tokens to three
            ),
            "weights": lambda: generator.choice(np.float32([0, 0.1, 0.5, 1]), self.rows),
        }
        names = ["codes"] * bool(counts) + [*entries_of(self.entries)[-1].layer.fields]
        names += ["weights"] * self.weighted
        fields = {"numbers": numbers} | {name: makers[name]() for name in names}
        for place, embedding in enumerate(self.embeddings):
            if not embedding.slots:
                lengths = np.arange(self.rows) ** 2 % 23
                codes = generator.integers(1, embedding.count, lengths.sum(), np.int32)
                fields[ngrams_field(place)] = RaggedRows.of(codes, lengths)
        return Examples(fields, {INPUT: scaling} if scaling else {})

    def _filled(self):
        """Texts are of every length from none to all their slots, and then padded."""
        lengths = np.arange(self.rows)[:, None] * 7
        return np.hstack(
            [
                np.arange(e.slots) < (lengths % (e.slots + 1) if e.factors else lengths + 1)
                for e in self.embeddings
            ]
        )

    def disagreements(self, backend):
        """The checks against the CPU that the back end fails."""
        findings = check_backend(self.network(), self.examples(), self.full_hparams(), backend, self.rate)
        return failures(findings)

    def trainer(self, backend):
        """At the start, from random weights: an index table too."""
        engine = Engine(self.network(), backend)
        engine.load(random_weights(engine.network, seed=0))
        return Trainer(engine, self.examples(), self.full_hparams())

    def train(self, backend, steps=20):
        """Each step's mean loss, and the weights after the last."""
        trainer, losses = self.trainer(backend), []
        loss = trainer.engine.network.head.loss_name(trainer.engine.network.signature.target)
        counts = trainer.examples.sequences[INPUT].lengths if self.stepwise else np.ones(self.rows)
        is_share = "transcripts" not in trainer.examples  # CTC's score is a mean over the rows it has seen.
        for step, rows in enumerate(batches(trainer.hparams, self.rows, steps)):
            epoch, place = divmod(step, trainer.steps_per_epoch)
            trainer.run(epoch, place, [self.rate])
            score, share = trainer.finish_epoch(), counts[rows].sum() / counts.sum() if is_share else 1
            losses.append(score[loss] ** (2 if loss in ("rmse", "rmsle") else 1) / share)
        return np.array(losses), trainer.engine.weights()


def side_by_side(kinds):
    """Each entry on the same input, so that a fault in one is not damped by the others."""
    names = [f"n{place}" for place in range(len(kinds))]
    entries = [f"{{{kind}, from: h, name: {name}}}" for kind, name in zip(kinds, names, strict=True)]
    return f"{{dense: 7, name: h}}, {', '.join(entries)}, concat: [{', '.join(names)}], softmax"


ADAMW = {"optimizer": AdamW()}
WORDS = (Embedding("few", 4, 3), Embedding("many", 50, 7))
TITLE = Embedding("title", 9, 3, slots=5, factors=(0, *np.linspace(0.5, 4, 8)))
# A batch of these is too many rows for the simple scatter kernel.
ESSAY = Embedding("essay", 300, 16, slots=144, factors=(0, *np.linspace(1, 8, 299)))

# A layer before batch_norm has no bias under AdamW, which would blow up the rounding in its zero gradient.
CASES = {
    "head alone": Case("softmax", hparams={"optimizer": SGD()}, rows=32),
    "relu": Case("dense: 33, relu, dense: 7, sigmoid, softmax", hparams=ADAMW, rate=0.003),
    "aligned": Case(
        "dense: 64, relu, dense: 128, glu, softmax",
        shape=(16,),
        classes=8,
        rows=128,
        batch_size=64,
        rate=0.003,
        hparams={"optimizer": AdamW((0.8, 0.95), 1e-6), "weight_decay": 0.5},
    ),
    "wide": Case(
        "dense: 1000, gelu, dense: 66, glu, softmax", shape=(33,), classes=1000, rows=75, batch_size=33
    ),
    "width one": Case("dense: 2, glu, dense: 1, tanh, softmax", shape=(1,), classes=2, rows=33),
    "activations": Case(
        side_by_side(["silu: {}", "elu: {}", "selu: {}", "softplus: {}", "leaky_relu: 0.2", "prelu: {}"]),
        hparams={"optimizer": SGD(momentum=0.9, nesterov=True), "weight_decay": 0.1},
    ),
    "functions": Case(
        side_by_side(["sqr: {}", "exp: {}", "sin: {}", "cos: {}", "abs: {}"]), hparams={"clip_norm": 1.0}
    ),
    "functions with poles": Case(
        "dense: 7, expr: 2 + sin(x), sqrt, log, expr: x + 1, reciprocal, softmax", hparams={"shuffle": False}
    ),
    "functions with steps": Case(
        "{dense: 7, name: h}, expr: 1.5 + tanh(x) / 3, floor, sign, expr: x * h, softmax", rows=16
    ),
    "formulas": Case(
        "{dense: 7, name: a}, {dense: 7, from: input, name: b},"
        "expr: {formula: 'where(a > b, p * a, logsum(a, x)) + sqr_diff(a, q) / (2 + b ** 2)',"
        " params: {p: 0.5, q: 0}},"
        "expr: 'clip(x, -1, 2 + a) - max(a, b) * min(x, 1)', mse",
        rate=0.01,
    ),
    "batch norm": Case(
        "dense: {size: 33, bias: false}, batch_norm, tanh, softmax",
        rows=33,  # The last batch is one row.
        rate=0.003,
        hparams={**ADAMW, "weight_decay": 0.5, "clip_norm": 0.5},
    ),
    "wide norms": Case("dense: 1000, layer_norm, silu, batch_norm, softmax", rate=0.003),
    "gates": Case("dense: 66, glu: {gate: silu}, rms_norm, dense: 14, glu: {gate: gelu}, softmax", rows=32),
    "dropout": Case("dropout: 0.1, dense: 33, elu, dropout: {rate: 0.5, batchwise: true}, softmax"),
    "residual": Case(
        "dense: 8, repeat: {times: 2, layers: [{layer_norm: {}, name: skip}, dense: 16, glu, dropout: 0.2,"
        " expr: x + skip]}, softmax"
    ),
    "frozen": Case(
        "{dense: 7, frozen: true}, tanh, dense: 33, {batch_norm: {}, frozen: true},"
        " {softmax: {}, frozen: true}",
        hparams={"weight_decay": 0.1},
    ),
    "average and rates": Case(
        "{dense: 7, rate_factor: 3}, layer_norm, {repeat: {times: 1, "
        " layers: [{dense: 9, rate_factor: 0.2}, tanh]}, rate_factor: 2}, softmax",
        hparams={**ADAMW, "average": 0.8, "weight_decay": 0.5},
        rate=0.003,
    ),
    "columns": Case(
        "columns: {encoding: [bins, steps, waves], size: 3, width: 2, l1: 0.01, screen: true},"
        " dense: 7, tanh, softmax",
        embeddings=WORDS,
    ),
    "columns of waves": Case("columns: waves, mse", rows=33, hparams=ADAMW, rate=0.003),
    "embeddings": Case("dense: 7, tanh, softmax: {label_smoothing: 0.1}", embeddings=WORDS),
    "embeddings alone": Case(
        "mse", shape=(0,), targets=1, embeddings=WORDS, rows=32, hparams=ADAMW, rate=0.003
    ),
    "sparse embeddings": Case(
        "dense: 7, tanh, softmax",
        embeddings=WORDS,
        rate=0.003,
        hparams={
            "optimizer": AdamW(epsilon=1e-4),
            "sparse_embeddings": True,
            "clip_norm": 0.5,
            "average": 0.8,
        },
    ),
    "free text": Case("dense: 7, tanh, softmax", embeddings=(WORDS[0], TITLE)),
    "ragged free text": Case("dense: 7, tanh, softmax", embeddings=(replace(TITLE, slots=0), WORDS[0])),
    "sparse free text": Case(
        "softmax",
        shape=(0,),
        embeddings=(TITLE, ESSAY),
        rows=32,
        rate=0.003,
        hparams={"optimizer": AdamW(epsilon=1e-4), "sparse_embeddings": True},
    ),
    "bytes": Case("dense: 7, tanh, softmax: {class_weights: balanced}", shape=(33,), inputs="bytes"),
    "sparse": Case(
        "dense: 7, tanh, softmax: {class_weights: {0: 3, 2: 0.5}, label_smoothing: 0.2}",
        shape=(33,),
        inputs="sparse",
    ),
    "image rows": Case(
        "{expr: {formula: a * x, params: {a: 1}}, name: h}, layer_norm, batch_norm, prelu,"
        " {dropout: {rate: 0.2, batchwise: true}, name: d}, concat: [h, d], glu: {axis: 0}, glu, mse",
        shape=(4, 3, 5),
        targets=7,
    ),
    "conv": Case(
        "conv: 8, relu, max_pool: 2, conv: 13, relu, max_pool: 2, dense: 7, relu, softmax",
        shape=(9, 11, 1),
        inputs="bytes",
    ),
    "conv strides": Case(
        "conv: {filters: 9, kernel: 5, stride: 2}, tanh, conv: {filters: 16, stride: 2}, tanh,"
        " conv: {filters: 3, kernel: 2}, conv: {filters: 5, kernel: 1}, avg_pool: 2, mse",
        shape=(11, 14, 3),
    ),
    "u-net": Case(
        "conv: 8, {tanh: {}, name: skip}, avg_pool: 2, conv: 5, {upsample: 2, name: up}, concat: [up, skip],"
        " conv: 3, tanh, upsample: {factor: 3, how: bilinear}, mse",
        shape=(4, 6, 2),
        rows=11,
        batch_size=6,
    ),
    "patches": Case(
        "patches: {width: 6, size: 2, class_token: true}, tanh, global_pool, softmax",
        shape=(5, 6, 3),
    ),
    "muon": Case(
        "dense: 9, tanh, dense: 4, tanh, softmax",
        rate=0.01,
        hparams={"optimizer": Muon(epsilon=1e-4, momentum=0.8, steps=2), "weight_decay": 0.5},
    ),
    "whiten and muon": Case(
        "whiten, tanh, conv: {filters: 5, bias: false}, batch_norm, avg_pool: 2, softmax",
        shape=(5, 6, 1),
        rate=0.01,
        hparams={"optimizer": Muon(epsilon=1e-4, steps=3, rate_factor=4, normalize=True)},
    ),
    "padding and groups": Case(
        "conv: {filters: 6, stride: 2, padding: 1, bias: false},"
        " batch_norm: {momentum: 0.4, epsilon: 0.1, learn_scale: false}, relu,"
        " max_pool: {size: 3, stride: 2, padding: 1}, conv: {filters: 4, groups: 2},"
        " layer_norm: {epsilon: 0.01}, avg_pool: {size: 2, padding: 1}, softmax",
        shape=(8, 10, 3),
    ),
    "conv and norms": Case(
        "conv: {filters: 16, bias: false}, batch_norm, relu, max_pool: {size: 3, stride: 2},"
        " {conv: {filters: 10, padding: valid, stride: 2}, name: h}, relu, avg_pool: {size: 2, stride: 1},"
        " {global_pool: {}, name: a}, {max_pool: {size: 1, stride: 2}, from: h}, {global_pool: max, name: b},"
        " concat: [a, b], softmax",
        shape=(17, 15, 3),
    ),
    "sequence conv": Case(
        "conv: {filters: 6, kernel: 4, dilation: 2, bias: false}, batch_norm, tanh, max_pool: 2,"
        " conv: {filters: 8, stride: 2, padding: valid, groups: 2}, avg_pool: {size: 2, stride: 1},"
        " {expr: {formula: a + x, params: {a: 1}}, name: h}, {global_pool: max, name: a},"
        " {global_pool: mean, from: h, name: b}, concat: [a, b], softmax",
        shape=(19, 3),
        rows=19,
        batch_size=8,
        ragged=True,
    ),
    "recurrent": Case(
        "lstm: {size: 5, bidirectional: true}, gru: {size: 3, bidirectional: true}, global_pool: last, mse",
        shape=(5, 2),
        rows=12,
        batch_size=9,
        ragged=True,
    ),
    "language model": Case(
        "{embedding: 8, name: skip}, attention: {heads: 2, causal: true}, dropout: 0.2, expr: x + skip,"
        " layer_norm, conv: {filters: 16, padding: causal}, glu, softmax: {class_weights: balanced}",
        shape=(6, 1),
        rows=8,
        batch_size=4,
        ragged=True,
        tokens=11,
        weighted=True,
    ),
    "text encoder": Case(
        "embedding: 8, positions: 5, {attention: {heads: 2, rotary: false}, name: steps},"
        " {global_pool: first, name: start}, {l2_norm: {}, from: steps}, global_pool, expr: x + start,"
        " softmax",
        shape=(6, 1),
        rows=8,
        batch_size=4,
        ragged=True,
        tokens=300,
    ),
    "labelled steps": Case(
        "context: [2, 1], dense: 6, attention: {heads: 2, rotary: false}, mae",
        shape=(5, 2),
        rows=8,
        batch_size=4,
        ragged=True,
        embeddings=WORDS[:1],
    ),
    "ctc": Case(
        "conv: {filters: 5, stride: 2}, tanh, ctc",
        (11, 2),
        2,
        rows=14,
        batch_size=8,
        ragged=True,
        weighted=True,
    ),
    "flattened": Case("embedding: 3, flatten, softmax", shape=(4, 1), rows=16, tokens=300),
    "weighted rows": Case(
        "dense: 7, tanh, softmax: {class_weights: balanced, label_smoothing: 0.1}", weighted=True
    ),
    "multilabel": Case("dense: 7, tanh, multilabel", classes=33, weighted=True, rate=0.3),
    "mae": Case("dense: 7, tanh, mae", weighted=True, log=True),
    "quantile": Case("dense: 7, tanh, quantile: [0.05, 0.3, 0.5, 0.9]", targets=1),
    "weighted index learner": Case("dense: 7, index_learner", weighted=True),
    "index learner": Case(
        "dense: 33, tanh, {dense: 6, name: a}, {dense: 1, name: b}, concat: [a, b], index_learner",
        hparams=ADAMW,
        rate=0.003,
        rows=33,
    ),
    "plain index learner": Case("dense: 33, tanh, index_learner: {normalize: false, rate: 0.05}"),
}
