"""A sequence workload in PyTorch. Recurrent layers are cuDNN's, in float16, as its fastest kernels are."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.sequences.workloads import DROPOUT, GATED_KERNEL, HEADS, TCN_KERNEL
from benchmarks.with_torch import stretch_of
from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Swap(nn.Module):
    """Convolutions want the channels before the steps."""

    def forward(self, x):
        return x.transpose(1, 2)


class Causal(nn.Conv1d):
    def forward(self, x):
        return super().forward(functional.pad(x, ((self.kernel_size[0] - 1) * self.dilation[0], 0)))


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        q, k, v = self.qkv(x).view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).reshape(x.shape))


class Outputs(nn.Sequential):
    """Of a recurrent layer, without its last state."""

    def forward(self, x):
        return super().forward(x)[0]


class Last(nn.Module):
    def forward(self, x):
        return x[:, -1]


def layers_of(w):
    width, rounds = w.width, range(w.depth)
    if w.kind == "gated":
        blocks = (
            Residual(nn.LayerNorm(width), Swap(), Causal(width, 2 * width, GATED_KERNEL), Swap(), nn.GLU())
            for _ in rounds
        )
        return [nn.Embedding(w.inputs, width), *blocks]
    if w.kind == "tcn":
        blocks = (Residual(Causal(width, width, TCN_KERNEL, dilation=2**n), nn.ReLU()) for n in rounds)
        return [nn.Linear(w.inputs, width), Swap(), *blocks, Swap()]
    if w.kind == "gpt":
        blocks = (
            Residual(nn.LayerNorm(width), *inner, nn.Dropout(DROPOUT))
            for _ in rounds
            for inner in (
                [Attention(width)],
                [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)],
            )
        )
        return [nn.Embedding(w.inputs, width), *blocks, nn.LayerNorm(width)]
    return [Outputs(getattr(nn, w.kind.upper())(w.inputs, width, w.depth, batch_first=True))]


def network_of(w):
    return nn.Sequential(*layers_of(w), *[Last()] * (not w.stepwise), nn.Linear(w.width, w.classes))


def prepare(w, mode, device="cuda"):
    """Gives a function that runs some steps to their end, and returns how many."""
    torch.backends.cudnn.benchmark = True
    network, recurrent = network_of(w).to(device), w.kind in ("lstm", "gru")
    dtype = torch.float16 if recurrent else torch.bfloat16
    optimizer = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True, capturable=True
    )
    with torch.device(device):
        shape = w.rows, w.length
        x = torch.randint(w.inputs, shape) if w.has_tokens else torch.randn(*shape, w.inputs, dtype=dtype)
        y = torch.randint(w.classes, shape[: 1 + w.stepwise])
        order, totals = torch.randperm(w.rows).view(w.steps, w.batch), torch.zeros(2)

    def forward(ids):
        with torch.autocast(device, dtype):
            logits, labels = network(x[ids]).flatten(0, -2), y[ids].flatten()
        loss = functional.cross_entropy(logits.float(), labels)
        return loss, torch.stack([loss.detach(), (logits.argmax(1) != labels).sum()])

    if mode == "compile" and not recurrent:  # The compiler leaves cuDNN's layers as they are.
        torch._dynamo.reset()
        forward = torch.compile(forward, dynamic=False)

    def steps(batches):
        for ids in batches:
            loss, scores = forward(ids)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            totals.add_(scores.detach())

    return stretch_of(steps, order, mode)
