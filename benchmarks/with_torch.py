"""A workload in PyTorch: eager, as a CUDA graph, or compiled and then as a graph."""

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


def prepare(w, mode):
    """Gives a function that runs some steps to their end, and returns how many."""
    torch.backends.cudnn.benchmark = True
    network = network_of(w)
    optimizer = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True, capturable=True
    )
    with torch.device("cuda"):
        x = torch.randn(w.rows, w.inputs, dtype=torch.bfloat16)
        y = torch.randint(w.classes, (w.rows,))
        table = torch.zeros(w.classes, w.hidden[-1]) if w.index else None
        order = torch.randperm(w.rows)[: w.steps * w.batch].view(w.steps, w.batch)
        diagonal, totals = torch.arange(w.batch), torch.zeros(2)

    def forward(ids, picked):
        with torch.autocast("cuda", torch.bfloat16):
            out = network(x[ids])
            logits, labels = (out @ picked.T, diagonal) if w.index else (out, y[ids])
        loss = functional.cross_entropy(logits.float(), labels)
        return loss, torch.stack([loss.detach(), (logits.argmax(1) != labels).sum()])

    if mode == "compile":
        torch._dynamo.reset()
        forward = torch.compile(forward, dynamic=False)

    def steps(batches):
        for ids in batches:
            picked = table[ids].requires_grad_() if w.index else None
            loss, scores = forward(ids, picked)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            totals.add_(scores.detach())
            if w.index:
                table.index_add_(0, ids, picked.grad, alpha=-LEARNING_RATE)

    return stretch_of(steps, order, mode)


def stretch_of(steps, order, mode):
    """`steps(batches)` over all of `order`, as one CUDA graph unless the mode is eager."""
    graph = torch.cuda.CUDAGraph()
    if mode != "eager":
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            steps(order[:3])
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            steps(order)

    def run():
        # Naming `steps` here also keeps alive every tensor that the graph points at.
        steps(order) if mode == "eager" else graph.replay()
        torch.cuda.synchronize()
        return len(order)

    return run
