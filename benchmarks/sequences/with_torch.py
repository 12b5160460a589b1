"""A sequence workload in PyTorch. Recurrent layers are cuDNN's, in float16, as its fastest kernels are."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.sequences.workloads import DROPOUT, GATED_KERNEL, HEADS, TCN_KERNEL
from benchmarks.with_torch import stretch_of

PERSISTENT_MULTIPLE = 128


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Causal(nn.Conv2d):
    """Over an image of one row with its channels last, which unlike Conv1d needs no transposing."""

    def __init__(self, inputs, filters, kernel, dilation=1):
        super().__init__(inputs, filters, (1, kernel), dilation=(1, dilation))
        self.to(memory_format=torch.channels_last)

    def forward(self, x):
        padded = functional.pad(x, (0, 0, (self.kernel_size[1] - 1) * self.dilation[1], 0))
        return super().forward(padded.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)


class Attention(nn.Module):
    def __init__(self, width, backend):
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.backend = getattr(SDPBackend, backend)

    def forward(self, x):
        q, k, v = self.qkv(x).view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        with sdpa_kernel(self.backend):
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).reshape(x.shape))


class Outputs(nn.Sequential):
    """Of a recurrent layer, without its last state."""

    def forward(self, x):
        return super().forward(x)[0]


class Padded(nn.Module):
    def forward(self, x):
        return functional.pad(x, (0, -x.shape[-1] % PERSISTENT_MULTIPLE))


class Last(nn.Module):
    def forward(self, x):
        return x[:, -1]


def recurrent_layers_of(w, persistent):
    """PyTorch asks for cuDNN's large persistent kernels only for one layer on a multiple of 128 inputs."""
    layer = partial(getattr(nn, w.kind.upper()), hidden_size=w.width, batch_first=True)
    if not persistent:
        return [Outputs(layer(w.inputs, num_layers=w.depth))]
    first = w.inputs + -w.inputs % PERSISTENT_MULTIPLE
    return [Padded(), *(Outputs(layer(w.width if number else first)) for number in range(w.depth))]


def layers_of(w, attention, persistent):
    width, rounds = w.width, range(w.depth)
    if w.kind == "gated":
        blocks = (
            Residual(nn.LayerNorm(width), Causal(width, 2 * width, GATED_KERNEL), nn.GLU()) for _ in rounds
        )
        return [nn.Embedding(w.inputs, width), *blocks]
    if w.kind == "tcn":
        blocks = (Residual(Causal(width, width, TCN_KERNEL, dilation=2**n), nn.ReLU()) for n in rounds)
        return [nn.Linear(w.inputs, width), *blocks]
    if w.kind == "gpt":
        blocks = (
            Residual(nn.LayerNorm(width), *inner, nn.Dropout(DROPOUT))
            for _ in rounds
            for inner in (
                [Attention(width, attention)],
                [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)],
            )
        )
        return [nn.Embedding(w.inputs, width), *blocks, nn.LayerNorm(width)]
    return recurrent_layers_of(w, persistent)


def network_of(w, attention="FLASH_ATTENTION", persistent=False):
    layers = layers_of(w, attention, persistent)
    return nn.Sequential(*layers, *[Last()] * (not w.stepwise), nn.Linear(w.width, w.classes))


def prepare(w, device="cuda", attention="CUDNN_ATTENTION", persistent=False, **options):
    """Gives a function that runs some steps to their end, and returns how many."""
    dtype, shape = torch.float16 if w.is_recurrent else torch.bfloat16, (w.rows, w.length)
    with torch.device(device):
        x = torch.randint(w.inputs, shape) if w.has_tokens else torch.randn(*shape, w.inputs, dtype=dtype)
        y = torch.randint(w.classes, shape[: 1 + w.stepwise])
    return stretch_of(w, network_of(w, attention, persistent).to(device), x, y, dtype=dtype, **options)
