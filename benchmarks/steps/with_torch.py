"""A workload in PyTorch: many steps in one CUDA graph."""

from contextlib import nullcontext
from functools import partial
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.steps.workloads import (
    CIFAR_GROUPS,
    CIFAR_STEM,
    DROPOUT,
    GATED_KERNEL,
    HEADS,
    LEARNING_RATE,
    RESNET_BLOCKS,
    RESNET_STEM,
    TCN_KERNEL,
    TRANSFORMER_DROPOUT,
    UNET_LEVELS,
    WEIGHT_DECAY,
    ImageWorkload,
    PublishedWorkload,
    SequenceWorkload,
)

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "glu": nn.GLU}
PERSISTENT_MULTIPLE = 128


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def dense_network(w):
    layers = []
    for inputs, outputs in zip((1, *w.channels), w.channels, strict=False):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    if w.channels:
        layers = [nn.Unflatten(1, (1, 28, 28)), *layers, nn.Flatten()]
    for shape in w.dense_shapes[: len(w.hidden)]:
        layers += [nn.Linear(*shape), ACTIVATIONS[w.activation]()]
    width = w.hidden[-1]
    for _ in range(w.blocks):
        layers.append(
            Residual(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Dropout(DROPOUT))
        )
    layers += [nn.Linear(*shape) for shape in w.dense_shapes[len(w.hidden) :]]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def conv(inputs, filters, kernel=3, stride=1):
    return nn.Conv2d(inputs, filters, kernel, stride, kernel // 2, bias=False)


def normed_conv(inputs, filters, kernel=3, stride=1):
    return nn.Sequential(conv(inputs, filters, kernel, stride), nn.BatchNorm2d(filters))


class Block(nn.Module):
    def __init__(self, inputs, filters):
        super().__init__()
        stride = filters // inputs
        self.inner = nn.Sequential(
            normed_conv(inputs, filters, 3, stride), nn.ReLU(), normed_conv(filters, filters)
        )
        self.skip = normed_conv(inputs, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.inner(x) + self.skip(x))


def level(inputs, filters):
    return nn.Sequential(normed_conv(inputs, filters), nn.ReLU(), normed_conv(filters, filters), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, classes, levels=UNET_LEVELS, channels=3):
        super().__init__()
        self.down = nn.ModuleList(map(level, (channels, *levels), levels))
        self.up = nn.ModuleList(level(low + own, own) for low, own in pairwise(reversed(levels)))
        self.head = nn.Linear(levels[0], classes)

    def forward(self, x):
        """The classes come last."""
        skips = [self.down[0](x)]
        for layers in self.down[1:]:
            skips.append(layers(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for layers in self.up:
            x = layers(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1))
        return self.head(x.permute(0, 2, 3, 1))


def image_network(w):
    if w.kind == "unet":
        return UNet(w.classes).to(memory_format=torch.channels_last)
    if w.kind == "cifar":
        layers = [nn.Conv2d(3, CIFAR_STEM, 2), nn.GELU()]
        for inputs, filters in zip((CIFAR_STEM, *CIFAR_GROUPS), CIFAR_GROUPS, strict=False):
            layers += [conv(inputs, filters), nn.MaxPool2d(2), nn.BatchNorm2d(filters), nn.GELU()]
            layers += [normed_conv(filters, filters), nn.GELU()]
        layers.append(nn.MaxPool2d(3))
    else:
        layers = [normed_conv(3, RESNET_STEM, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        layers += [*(Block(*sizes) for sizes in RESNET_BLOCKS), nn.AdaptiveAvgPool2d(1)]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(w.features, w.classes))
    return network.to(memory_format=torch.channels_last)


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
            Residual(nn.LayerNorm(width), *inner, nn.Dropout(TRANSFORMER_DROPOUT))
            for _ in rounds
            for inner in (
                [Attention(width, attention)],
                [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)],
            )
        )
        return [nn.Embedding(w.inputs, width), *blocks, nn.LayerNorm(width)]
    return recurrent_layers_of(w, persistent)


def sequence_network(w, attention="FLASH_ATTENTION", persistent=False):
    layers = layers_of(w, attention, persistent)
    return nn.Sequential(*layers, *[Last()] * (not w.stepwise), nn.Linear(w.width, w.classes))


class Published(nn.Module):
    """Hugging Face's own model."""

    def __init__(self, w, attention="FLASH_ATTENTION", persistent=False):
        import transformers

        super().__init__()
        sizes = {"num_hidden_layers": w.blocks, "hidden_size": w.width, "num_attention_heads": w.heads}
        sizes |= {"vocab_size": w.vocabulary, "max_position_embeddings": w.length, "use_cache": False}
        inner = {"intermediate_size": w.inner_width}
        own = {
            "bert": inner | {"attention_probs_dropout_prob": 0, "hidden_dropout_prob": DROPOUT},
            "gpt2": {"n_inner": w.inner_width, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
            "llama": inner | {"num_key_value_heads": w.key_heads},
        }
        config = transformers.AutoConfig.for_model(w.kind, **sizes, **own[w.kind])
        self.body, self.backend = transformers.AutoModel.from_config(config), getattr(SDPBackend, attention)
        self.head, self.is_encoder = nn.Linear(w.width, w.classes, bias=w.is_encoder), w.is_encoder
        if w.is_encoder:
            self.body.pooler = None
            self.body.get_input_embeddings().requires_grad_(False)
        else:
            self.head.weight = self.body.get_input_embeddings().weight

    def forward(self, x):
        with sdpa_kernel(self.backend):
            # Once compiled, a whole encoder would make a mask that no fused attention takes.
            body = self.body
            features = (body.encoder(body.embeddings(x)) if self.is_encoder else body(x)).last_hidden_state
        return self.head(features[:, 0] if self.is_encoder else features)


def network_and_data(w, device, dtype, **options):
    """Returns the network, the inputs and the labels. `options` are those of `sequence_network`."""
    numbers = partial(torch.randn, dtype=dtype, device=device)
    if isinstance(w, ImageWorkload):
        network, x, labels = (
            image_network(w),
            numbers(w.rows, w.side, w.side, 3).permute(0, 3, 1, 2),
            w.labels,
        )
    elif isinstance(w, PublishedWorkload):
        network, labels = Published(w, **options), w.labels
        x = torch.randint(w.vocabulary, (w.rows, w.length), device=device)
    elif isinstance(w, SequenceWorkload):
        network, shape = sequence_network(w, **options), (w.rows, w.length)
        x = torch.randint(w.inputs, shape, device=device) if w.has_tokens else numbers(*shape, w.inputs)
        labels = shape[: 1 + w.stepwise]
    else:
        network, x, labels = dense_network(w), numbers(w.rows, w.inputs), (w.rows,)
    return network.to(device), x, torch.randint(w.classes, labels, device=device)


def prepare(w, device="cuda", attention="CUDNN_ATTENTION", persistent=False, **options):
    """Gives a function that runs some steps to their end, and returns how many.

    Recurrent layers are cuDNN's, in float16, as its fastest kernels are. PyTorch 2.11 has no AdamW with a
    compact state, so `w.compact` changes nothing.
    """
    dtype = torch.float16 if getattr(w, "is_recurrent", False) else torch.bfloat16
    table = torch.zeros(w.classes, w.hidden[-1], device=device) if getattr(w, "index", False) else None
    parts = network_and_data(w, device, dtype, attention=attention, persistent=persistent)
    return stretch_of(w, *parts, table=table, dtype=dtype, **options)


def prepare_eager(w):
    """As `prepare`, but for the CPU: in float32, and with no compiling."""
    network, x, y = network_and_data(w, "cpu", torch.float32)
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def stretch():
        for rows in torch.randperm(w.rows).split(w.batch):
            functional.cross_entropy(network(x[rows]).flatten(0, -2), y[rows].flatten()).backward()
            optimizer.step()
            optimizer.zero_grad()
        return w.steps

    return stretch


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
