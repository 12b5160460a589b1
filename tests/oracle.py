"""A case trained by PyTorch. Only the wiring, the row order and the dropout masks are nettrain's."""

import numpy as np
import torch
from torch.nn import functional

from nettrain.engine.checking import random_weights
from nettrain.engine.training.group import NOISE
from nettrain.examples import ngrams_field
from nettrain.layers import Conv
from nettrain.plan import random
from nettrain.spec import INPUT
from tests.cases import batches
from tests.sequence_oracle import apply_to_sequences

NAMESPACE = {
    **{name: getattr(torch, name) for name in ("exp", "sin", "cos", "abs", "sign", "floor", "sqrt", "log")},
    **{
        name: getattr(functional, name) for name in ("sigmoid", "relu", "tanh", "gelu", "silu", "elu", "selu")
    },
    "softplus": functional.softplus,
    "reciprocal": torch.reciprocal,
    "sqr": torch.square,
    "sqr_diff": lambda a, b: (a - b) ** 2,
    "logsum": torch.logaddexp,
    "where": torch.where,
    "max": lambda a, b: torch.maximum(a, torch.as_tensor(b)),
    "min": lambda a, b: torch.minimum(a, torch.as_tensor(b)),
    "clip": lambda x, low, high: torch.clamp(x, torch.as_tensor(low), torch.as_tensor(high)),
}


def dense(x, weights):
    return x.flatten(1) @ weights["weight"] + weights.get("bias", 0)


def conv(layer, x, weights):
    if layer.padding == "same":
        outputs = {side: -(-side // layer.stride) for side in x.shape[2:]}
        extra = [max((outputs[side] - 1) * layer.stride + layer.kernel - side, 0) for side in x.shape[:1:-1]]
        x = functional.pad(x, [part for zeros in extra for part in (zeros // 2, zeros - zeros // 2)])
    zeros = layer.padding if isinstance(layer.padding, int) else 0
    filters = weights["weight"].permute(3, 2, 0, 1).clone(memory_format=torch.contiguous_format)
    return functional.conv2d(
        x.contiguous(), filters, weights.get("bias"), layer.stride, zeros, 1, layer.groups
    )


def columns(x, weights, count):
    soft, numbers = x / torch.sqrt(1 + (x / 3) ** 2), x[:, :count, None]
    codes = {}
    if "low" in weights:
        codes["ramp_table"] = ((numbers - weights["low"][..., 0]) * weights["slope"][..., 0]).clamp(
            0, 1
        ) - 0.5
    if "phase" in weights:
        turns = soft[:, :count, None] * weights["frequency"][..., 0]
        codes["wave_table"] = torch.cos(2 * torch.pi * turns + weights["phase"][..., 0])
    vectors = sum(torch.einsum("bck,cwk->bcw", each, weights[table]) for table, each in codes.items())
    gate = weights["gate"]
    if "prior" in weights:
        gate = torch.cat([gate[:count] * weights["prior"], gate[count:]])
    return torch.cat([soft * gate, (vectors * gate[:count, None]).flatten(1)], 1)


def apply(entry, weights, inputs, draw):
    """`draw(shape)` gives this layer's uniform numbers for this step."""
    layer, x = entry.layer, inputs[0]
    match layer.kind:
        case "dense":
            return dense(x, weights)
        case "columns":
            return columns(x, weights, layer.numbers)
        case "conv":
            return conv(layer, x.movedim(-1, 1), weights).movedim(1, -1)
        case "patches":
            steps = conv(Conv(1, stride=layer.size, padding="valid"), x.movedim(-1, 1), weights).flatten(2).mT
            token = [weights["class_token"].expand(len(x), 1, -1)] if layer.class_token else []
            return torch.cat([steps, *token], 1) + weights["positions"]
        case "whiten":
            plain = Conv(1, padding="valid")
            return conv(plain, x.movedim(-1, 1), weights).movedim(1, -1)
        case "max_pool" | "avg_pool":
            pool = getattr(functional, f"{layer.kind}2d")
            return pool(x.movedim(-1, 1), layer.size, layer.stride, layer.padding).movedim(1, -1)
        case "upsample":
            return functional.interpolate(x.movedim(-1, 1), None, layer.factor, layer.how).movedim(1, -1)
        case "global_pool":
            return x.flatten(1, -2).mean(1) if layer.how == "mean" else x.flatten(1, 2).max(1).values
        case "glu":
            first, second = x.chunk(2, layer.axis + (layer.axis >= 0))
            return first * NAMESPACE[layer.gate](second)
        case "leaky_relu":
            return functional.leaky_relu(x, layer.slope)
        case "prelu":
            return functional.prelu(x, weights["slope"])
        case "concat":
            return torch.cat(inputs, -1)
        case "expr":
            names = {name or "x": value for name, value in zip(layer.reads(), inputs, strict=True)}
            return eval(layer.formula, NAMESPACE | names | weights)
        case "dropout":
            return x * (draw(x.shape[layer.batchwise :]) >= layer.rate) / (1 - layer.rate)
        case "l2_norm":
            return functional.normalize(x, dim=-1)
        case "layer_norm":
            return functional.layer_norm(x, x.shape[-1:], weights["scale"], weights["shift"], layer.epsilon)
        case "rms_norm":
            return functional.rms_norm(x, x.shape[-1:], weights["scale"], layer.epsilon)
        case "batch_norm":
            tensors = (weights[name] for name in ("running_mean", "running_variance", "scale", "shift"))
            training = len(x) > 1 and not entry.frozen
            options = training, layer.momentum, layer.epsilon
            return functional.batch_norm(x.movedim(-1, 1), *tensors, *options).movedim(1, -1)
    return NAMESPACE[layer.kind](x)


def losses(head, outputs, truth):
    """Of each output."""
    match head.kind:
        case "mse":
            return functional.mse_loss(outputs, truth, reduction="none")
        case "mae":
            return functional.l1_loss(outputs, truth, reduction="none")
        case "multilabel":
            return functional.binary_cross_entropy_with_logits(outputs, truth, reduction="none")
        case "quantile":
            levels = torch.tensor(head.levels)
            return torch.maximum(levels * (truth - outputs), (1 - levels) * (outputs - truth))


class MuonAndAdamW(torch.optim.AdamW):
    """PyTorch's own Muon rounds to bfloat16 and takes no filters. This one works on the singular values."""

    def __init__(self, groups, hidden, options):
        super().__init__(groups, betas=options.betas, eps=options.epsilon)
        self.options, self.velocities = options, {weight: 0 for weight in hidden}

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            if (weight := group["params"][0]) in self.velocities:
                self.move(weight, group["lr"] * self.options.rate_factor, group["weight_decay"])
                weight.grad = None
        super().step()

    def move(self, weight, rate, decay):
        momentum = self.options.momentum
        self.velocities[weight] = velocity = momentum * self.velocities[weight] + weight.grad
        matrix = (weight.grad + momentum * velocity).flatten(0, -2).double()
        left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
        for _ in range(self.options.steps):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        direction = (left * values @ right).reshape(weight.shape)
        if self.options.normalize:
            weight.mul_(weight.shape[-1] ** 0.5 / weight.norm()).sub_(rate * direction)
        else:
            weight.mul_(1 - rate * decay).sub_(rate * 0.2 * max(matrix.shape) ** 0.5 * direction)


class Oracle:
    def __init__(self, case):
        self.case, self.network, self.examples = case, case.network(), case.examples()
        self.hparams, start = case.full_hparams(), random_weights(self.network, seed=0)
        self.weights = {
            p.name: torch.tensor(start[p.name], requires_grad=p.optimized) for p in self.network.parameters
        }
        tables = self.network.tables if self.hparams.sparse_embeddings else ()
        self.sparse = {table.name: self.weights[table.name] for table in tables}

    def train(self, steps):
        """As `Case.train`."""
        optimizer, losses, history = self.optimizer(), [], []
        lazy = self.sparse and torch.optim.SparseAdam(
            self.sparse.values(), self.case.rate, self.hparams.optimizer.betas, self.hparams.optimizer.epsilon
        )
        for step, rows in enumerate(batches(self.hparams, self.case.rows, steps), start=1):
            optimizer.zero_grad()
            objective, loss, finish = self.judge(self.features(rows, step), rows)
            for node in (node for node in self.network.nodes if node.entry.layer.kind == "columns"):
                objective = objective + node.entry.layer.l1 * self.own_weights(node)["gate"].abs().sum()
            objective.backward()
            if self.hparams.clip_norm:
                torch.nn.utils.clip_grad_norm_(self.weights.values(), self.hparams.clip_norm)
            optimizer.step()
            if lazy:
                for table in self.sparse.values():
                    table.grad = table.grad.to_sparse(1)  # the rows that have any
                lazy.step()
                lazy.zero_grad()
            finish()
            losses.append(loss.item())
            history.append({name: weight.detach().numpy().copy() for name, weight in self.weights.items()})
        counts = (self.hparams.average or 0.0) ** np.arange(steps)[::-1]
        kept = {name: np.average([each[name] for each in history], 0, counts) for name in self.weights}
        return np.array(losses), kept | {name: history[-1][name] for name in self.sparse}

    def optimizer(self):
        groups = [
            {
                "params": [weight],
                "weight_decay": self.hparams.weight_decay * (weight.ndim > 1),
                "lr": self.case.rate * parameter.weight.rate_factor,
            }
            for parameter, weight in zip(self.network.parameters, self.weights.values(), strict=True)
            if weight.requires_grad and parameter.name not in self.sparse
        ]
        ours = self.hparams.optimizer
        if ours.kind == "sgd":
            return torch.optim.SGD(groups, self.case.rate, momentum=ours.momentum, nesterov=ours.nesterov)
        if ours.kind == "muon":
            head = self.network.nodes[-1].parameters
            hidden = [
                self.weights[p.name] for p in self.network.parameters if p not in head and len(p.shape) > 1
            ]
            return MuonAndAdamW(groups, hidden, ours)
        return torch.optim.AdamW(groups, self.case.rate, betas=ours.betas, eps=ours.epsilon)

    def own_weights(self, node):
        return {name: self.weights[parameter.name] for name, parameter in node.named_parameters.items()}

    def input(self, rows):
        batch = self.examples.take(rows)
        sequences = batch.sequences.get(INPUT)
        steps = sequences.steps if sequences else 1
        numbers = batch.scaled().reshape(len(rows) * steps, -1)
        parts = [torch.tensor(numbers)]
        embeddings = self.network.signature.inputs[INPUT].embeddings
        slots = torch.tensor(batch["codes"][:]) if "codes" in batch else torch.zeros(len(numbers), 0)
        fields = slots.reshape(len(numbers), -1).split([e.slots for e in embeddings], 1) if embeddings else ()
        for place, (table, embedding) in enumerate(zip(self.network.tables, embeddings, strict=True)):
            codes = fields[place] if embedding.slots else torch.tensor(batch[ngrams_field(place)][:])
            shares = (
                functional.normalize(torch.tensor(embedding.factors).float()[codes])
                if embedding.factors
                else None
            )
            parts.append(
                functional.embedding_bag(
                    codes, self.weights[table.name], mode="sum", per_sample_weights=shares
                )
            )
        if "tokens" in batch:
            x = torch.tensor(batch["tokens"][:])
        else:
            x = torch.cat(parts, 1).reshape(len(rows), *self.network.input_shapes[INPUT])
        return [row[:length] for row, length in zip(x, sequences.lengths, strict=True)] if sequences else x

    def features(self, rows, step):
        values = {"input": self.input(rows)}
        key = random.derive(random.key_of(self.hparams.seed, NOISE), step)
        for stream, node in enumerate(
            self.network.nodes[:-1],
            start=bool(self.network.tables or self.examples.sequences),
        ):

            def draw(shape, stream=stream):
                bits = random.derive(random.derive(key, stream), np.arange(shape.numel()))
                return torch.tensor(random.uniform(bits)).reshape(shape)

            inputs = [values[path] for path in node.inputs]
            arguments = node.entry, self.own_weights(node), inputs, draw
            if isinstance(inputs[0], list):
                values[node.path] = apply_to_sequences(
                    *arguments, self.network.shape_of(node.inputs[0])[0], apply
                )
            else:
                values[node.path] = apply(*arguments)
        return values[self.network.nodes[-1].inputs[0]]

    def judge(self, features, rows):
        """What is trained on, what is reported, and what remains to do after the update."""
        head, weights = self.network.head, self.own_weights(self.network.nodes[-1])
        if head.kind == "index_learner":
            return self.judge_indices(features.flatten(1), weights["table"], torch.tensor(rows))
        batch = self.examples.take(rows)
        if head.kind == "ctc":
            return self.judge_transcripts([dense(row, weights) for row in features], rows)
        if self.case.stepwise:
            features, batch = torch.cat(features), batch.step_by_step
        outputs = dense(features, weights)
        truth, counts = torch.tensor(batch[head.fields[0]]), self.row_weights(rows)
        if head.kind == "softmax":
            classes, labels = self.class_weights(), truth.long()
            each = functional.cross_entropy(
                outputs, labels, classes, reduction="none", label_smoothing=head.label_smoothing
            )
            total = counts @ classes[labels] if classes is not None else counts.sum()
            return counts @ each / total, functional.cross_entropy(outputs, labels), lambda: None
        objective = counts @ losses(head, outputs, truth.float()).mean(1) / counts.sum()
        if head.kind == "quantile":
            outputs = outputs.sort().values
        if self.case.log:
            outputs, truth = outputs.expm1(), truth.expm1()
        return objective, losses(head, outputs, truth.float()).mean(), lambda: None

    def row_weights(self, rows):
        weights = (
            torch.tensor(self.examples["weights"][rows]) if self.case.weighted else torch.ones(len(rows))
        )
        return (
            weights.repeat_interleave(torch.tensor(self.examples.sequences[INPUT].lengths[rows]))
            if self.case.stepwise
            else weights
        )

    def class_weights(self):
        given, classes = self.network.head.class_weights, self.network.signature.target.classes
        if given == "balanced":
            counts = self.row_weights(np.arange(self.case.rows))
            labels = (self.examples.step_by_step if self.case.stepwise else self.examples)["labels"]
            return counts.sum() / len(classes) / torch.tensor(labels).bincount(counts)
        return given and torch.tensor([given.get(name, 1.0) for name in classes])

    def judge_transcripts(self, logits, rows):
        labels, counts = torch.tensor(self.examples["transcripts"][rows]), self.row_weights(rows)
        padded = torch.nn.utils.rnn.pad_sequence(logits).log_softmax(-1)
        lengths = list(map(len, logits)), labels.count_nonzero(1).tolist()
        each = functional.ctc_loss(padded, labels, *lengths, reduction="none", zero_infinity=True)
        return counts @ each / counts.sum(), each[each > 0].mean(), lambda: None

    def judge_indices(self, features, table, rows):
        head, vectors = self.network.head, table[rows].requires_grad_()
        unit = functional.normalize if head.normalize else lambda x: x
        temperature = head.temperature or 1
        logits, counts = unit(features) @ vectors.T / temperature, self.row_weights(rows)
        each = functional.cross_entropy(logits, torch.arange(len(rows)), reduction="none")

        def move():
            table[rows] = unit(vectors.detach() - head.rate * temperature * len(rows) * vectors.grad)

        return counts @ each / counts.sum(), each.mean(), move
