"""A workload in PyTorch: many steps in one CUDA graph."""

from contextlib import nullcontext

import torch
from torch import nn
from torch.nn import functional

from benchmarks.workloads import DROPOUT, LEARNING_RATE, WEIGHT_DECAY

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "glu": nn.GLU}


class Residual(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Dropout(DROPOUT))

    def forward(self, x):
        return x + super().forward(x)


def network_of(w, device="cuda"):
    layers = []
    for inputs, outputs in zip((1, *w.channels), w.channels, strict=False):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    if w.channels:
        layers = [nn.Unflatten(1, (1, 28, 28)), *layers, nn.Flatten()]
    for shape in w.dense_shapes[: len(w.hidden)]:
        layers += [nn.Linear(*shape), ACTIVATIONS[w.activation]()]
    layers += [Residual(w.hidden[-1]) for _ in range(w.blocks)]
    layers += [nn.Linear(*shape) for shape in w.dense_shapes[len(w.hidden) :]]
    return nn.Sequential(*layers).to(device, memory_format=torch.channels_last)


def prepare(w, device="cuda", **options):
    """Gives a function that runs some steps to their end, and returns how many.

    PyTorch 2.11 has no AdamW with a compact state, so `w.compact` changes nothing.
    """
    with torch.device(device):
        x, y = torch.randn(w.rows, w.inputs, dtype=torch.bfloat16), torch.randint(w.classes, (w.rows,))
        table = torch.zeros(w.classes, w.hidden[-1]) if w.index else None
    return stretch_of(w, network_of(w, device), x, y, table=table, **options)


def stretch_of(
    w,
    network,
    x,
    y,
    *,
    table=None,
    dtype=torch.bfloat16,
    mode=None,
    compile_optimizer=False,
    graph=True,
    alone=nullcontext,
):
    """`mode` is that of torch.compile, which is left out if there is none."""
    with x.device:
        order = torch.randperm(w.rows)[: w.steps * w.batch].view(w.steps, w.batch)
        diagonal, totals = torch.arange(w.batch), torch.zeros(2)
    optimizer = torch.optim.AdamW(
        network.parameters(),
        LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
        capturable=x.is_cuda,
        **{"foreach" if compile_optimizer else "fused": True},
    )

    def forward(ids, picked=None):
        with torch.autocast(x.device.type, dtype):
            out = network(x[ids]).flatten(0, -2)
            logits, labels = (out, y[ids].flatten()) if picked is None else (out @ picked.T, diagonal)
        loss = functional.cross_entropy(logits.float(), labels)
        return loss, torch.stack([loss.detach(), (logits.argmax(1) != labels).sum()])

    def update():
        optimizer.step()

    if any(isinstance(module, nn.Conv2d) for module in network.modules()):
        tune_cudnn(lambda rows: forward(order[0, :rows])[0].backward(), w.batch, alone)
        optimizer.zero_grad()
    judge = torch.compile(forward, mode=mode, dynamic=False) if mode else forward
    update = torch.compile(update, dynamic=False) if compile_optimizer else update

    def steps(batches=order):
        for ids in batches:
            picked = None if table is None else table[ids].requires_grad_()
            loss, scores = judge(ids, picked)
            loss.backward()
            update()
            optimizer.zero_grad()
            totals.add_(scores.detach())
            if table is not None:
                table.index_add_(0, ids, picked.grad, alpha=-LEARNING_RATE)

    recorded = graph_of(steps, warm_up=lambda: steps(order[:3])) if graph else None

    def run():
        # Naming `steps` here also keeps alive every tensor that the graph points at.
        recorded.replay() if graph else steps()
        totals.tolist()  # Waits for the card.
        return w.steps

    return run


def tune_cudnn(differentiate, batch, alone):
    """cuDNN times its kernels when it first meets a convolution, and its choice holds for compiled code."""
    differentiate(2)  # Loads the library, for which the others need not wait.
    torch.backends.cudnn.benchmark = True
    with alone():
        differentiate(batch)


def graph_of(steps, warm_up):
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        warm_up()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=side):
        steps()
    return graph
