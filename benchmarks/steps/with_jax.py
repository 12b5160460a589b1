"""A workload in JAX: many steps in one compiled scan. Images have their channels last."""

import functools
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental import rnn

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
    Workload,
)

ACTIVATIONS = {"relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid, "glu": jax.nn.glu}
MOMENTUM, EPSILON = 0.1, 1e-5  # of batch norm
UNROLLED = 10  # steps of a recurrent layer
RANDOM = np.random.default_rng(0)  # on the host, since JAX would compile a kernel for each shape


def pair(*shape):
    """A weight and its bias."""
    weight = RANDOM.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1]) ** 0.5)
    return weight, np.zeros(shape[-1], np.float32)


def norm(width):
    return np.ones(width, np.float32), np.zeros(width, np.float32)


def labels_of(w, shape):
    return RANDOM.integers(w.classes, size=shape, dtype=np.int32)


def dense_parameters(w):
    width = w.hidden[-1]
    return {
        "conv": [pair(3, 3, i, o) for i, o in zip((1, *w.channels), w.channels, strict=False)],
        "dense": [pair(*shape) for shape in w.dense_shapes],
        "blocks": [(*norm(width), pair(width, 2 * width)) for _ in range(w.blocks)],
    }


def dense(h, parameters):
    return h @ parameters[0].astype(h.dtype) + parameters[1].astype(h.dtype)


def conv(h, weight, stride, padding):
    axes = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(
        h, weight.astype(h.dtype), (stride,) * 2, [(padding,) * 2] * 2, None, None, axes
    )


def max_pool(h, size):
    """Reshaping is quicker than reduce_window, on a GPU and on a CPU."""
    side = h.shape[1] // size
    return h[:, : side * size, : side * size].reshape(len(h), side, size, side, size, -1).max((2, 4))


def features(w, parameters, h, key):
    h = h.reshape(w.batch, 28, 28, 1) if w.channels else h
    for weight, bias in parameters["conv"]:
        h = max_pool(jax.nn.relu(conv(h, weight, 1, 1) + bias.astype(w.dtype)), 2)
    h = h.reshape(w.batch, -1)
    for layer in parameters["dense"][: len(w.hidden)]:
        h = ACTIVATIONS[w.activation](dense(h, layer))
    for number, (scale, shift, layer) in enumerate(parameters["blocks"]):
        normed = (jax.nn.standardize(h.astype(jnp.float32)) * scale + shift).astype(w.dtype)
        h += dropped(jax.nn.glu(dense(normed, layer)), jax.random.fold_in(key, number), DROPOUT)
    return h


def judge(logits, labels):
    """The loss, and beside it the scores."""
    logits = logits.astype(jnp.float32)
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
    return loss, jnp.stack([loss, (logits.argmax(-1) != labels).sum()])


def classifying(forward):
    """A `learn` for stretch_of. `forward(parameters, kept, inputs, key)` gives logits and a new `kept`."""

    def objective(parameters, kept, data, ids, key):
        logits, kept = forward(parameters, kept, data[0][ids], key)
        loss, scores = judge(logits, data[1][ids])
        return loss, (kept, scores)

    return jax.grad(objective, has_aux=True)


def indexing(w):
    """A `learn` for stretch_of, which keeps the index table."""

    def objective(parameters, picked, h, key):
        return judge(features(w, parameters, h, key) @ picked.astype(w.dtype).T, jnp.arange(w.batch))

    def learn(parameters, table, x, ids, key):
        (gradients, of_rows), scores = jax.grad(objective, (0, 1), has_aux=True)(
            parameters, table[ids], x[ids], key
        )
        return gradients, (table.at[ids].add(-LEARNING_RATE * of_rows, unique_indices=True), scores)

    return learn


def stretch_of(w, learn, parameters, data, kept=None, unroll=1, members=None, compact=False):
    """`learn(parameters, kept, data, ids, key)` gives the gradients, and beside them the new `kept` and the
    scores. `kept` is whatever training changes without the optimiser."""
    optimizer = optax.adamw(
        LEARNING_RATE, weight_decay=WEIGHT_DECAY, mu_dtype=jnp.bfloat16 if compact else None
    )
    order = RANDOM.permutation(w.rows)[: w.steps * w.batch].reshape(w.steps, w.batch).astype(np.int32)

    def steps(state, data, order, keys):
        def step(state, batch):
            parameters, moments, kept, totals = state
            gradients, (kept, scores) = learn(parameters, kept, data, *batch)
            updates, moments = optimizer.update(gradients, moments, parameters)
            return (optax.apply_updates(parameters, updates), moments, kept, totals + scores), None

        return jax.lax.scan(step, state, (order, keys), unroll=unroll)[0]

    state = parameters, jax.jit(optimizer.init)(parameters), kept, np.zeros(2, np.float32)
    if members:  # Each has its own weights and its own order of the rows.
        state = jax.tree.map(lambda leaf: jnp.stack([leaf] * members), state)
        order = np.stack([np.roll(order, member) for member in range(members)])
        steps = jax.vmap(steps, (0, None, 0, None))
    state, *given = jax.device_put((state, data, order, jax.random.split(jax.random.key(0), w.steps)))
    compiled = jax.jit(steps, donate_argnums=0)

    def run():
        nonlocal state
        state = jax.block_until_ready(compiled(state, *given))
        return w.steps

    return run


def on_rows(w, members=None, unroll=8):
    def forward(parameters, kept, h, key):
        return dense(features(w, parameters, h, key), parameters["dense"][-1]), kept

    x = jax.random.normal(jax.random.key(0), (w.rows, w.inputs), w.dtype)
    if w.index:
        learn, data, table = indexing(w), x, jnp.zeros((w.classes, w.hidden[-1]))
    else:
        learn, data, table = classifying(forward), (x, labels_of(w, w.rows)), None
    return stretch_of(w, learn, dense_parameters(w), data, table, unroll, members, w.compact)


def image_parameters(w):
    def normed(inputs, filters, kernel=3):
        return pair(kernel, kernel, inputs, filters)[0], norm(filters)

    def block(inputs, filters):
        skip = [normed(inputs, filters, 1)] if filters != inputs and w.kind == "resnet18" else []
        return normed(inputs, filters), normed(filters, filters), *skip

    if w.kind == "unet":
        up = [block(low + own, own) for low, own in pairwise(reversed(UNET_LEVELS))]
        return {
            "down": list(map(block, (3, *UNET_LEVELS), UNET_LEVELS)),
            "up": up,
            "head": pair(w.features, w.classes),
        }
    if w.kind == "cifar":
        stem, sizes = pair(2, 2, 3, CIFAR_STEM), zip((CIFAR_STEM, *CIFAR_GROUPS), CIFAR_GROUPS, strict=False)
    else:
        stem, sizes = normed(3, RESNET_STEM, 7), RESNET_BLOCKS
    return {"stem": stem, "blocks": [block(*each) for each in sizes], "head": pair(w.features, w.classes)}


def overlapping_max_pool(h, reduce_window):
    """3 × 3 with a stride of 2, on even sides. Going back, reduce_window scatters and slices pad."""
    padding = ((0, 0), (1, 0), (1, 0), (0, 0))
    if reduce_window:
        return jax.lax.reduce_window(h, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    side, h = h.shape[1], jnp.pad(h, padding, constant_values=-np.inf)
    for axis in 1, 2:
        slices = (jax.lax.slice_in_dim(h, first, first + side - 1, 2, axis) for first in range(3))
        h = functools.reduce(jnp.maximum, slices)
    return h


def image_logits(w, parameters, h, reduce_window=False):
    """Also gives the mean and variance that each batch norm met."""
    statistics, gelu = [], functools.partial(jax.nn.gelu, approximate=False)

    def normed_conv(h, layer, stride=1, pool=1):
        weight, (scale, shift) = layer
        h = conv(h, weight, stride, len(weight) // 2)
        x = (max_pool(h, pool) if pool > 1 else h).astype(jnp.float32)
        mean = x.mean((0, 1, 2))
        variance = jnp.maximum((x * x).mean((0, 1, 2)) - mean * mean, 0)  # in the same pass, as in Flax
        statistics.append(jnp.stack([mean, variance]))
        return ((x - mean) * (jax.lax.rsqrt(variance + EPSILON) * scale) + shift).astype(h.dtype)

    def level(h, layers):
        return jax.nn.relu(normed_conv(jax.nn.relu(normed_conv(h, layers[0])), layers[1]))

    if w.kind == "unet":
        skips = [level(h, parameters["down"][0])]
        for layers in parameters["down"][1:]:
            skips.append(level(max_pool(skips[-1], 2), layers))
        h = skips.pop()
        for layers in parameters["up"]:
            h = level(jnp.concatenate([h.repeat(2, 1).repeat(2, 2), skips.pop()], -1), layers)
    elif w.kind == "cifar":
        weight, bias = parameters["stem"]
        h = gelu(conv(h, weight, 1, 0) + bias.astype(h.dtype))
        for first, second in parameters["blocks"]:
            h = gelu(normed_conv(gelu(normed_conv(h, first, pool=2)), second))
        h = h.max((1, 2))  # 3 × 3 are left.
    else:
        h = overlapping_max_pool(jax.nn.relu(normed_conv(h, parameters["stem"], 2)), reduce_window)
        for first, second, *skip in parameters["blocks"]:
            inner = normed_conv(jax.nn.relu(normed_conv(h, first, 2 if skip else 1)), second)
            h = jax.nn.relu(inner + (normed_conv(h, skip[0], 2) if skip else h))
        h = h.mean((1, 2))
    return dense(h, parameters["head"]), statistics


def on_images(w, reduce_window=False, unroll=1):
    x, parameters = (
        jax.random.normal(jax.random.key(0), (w.rows, w.side, w.side, 3), w.dtype),
        image_parameters(w),
    )

    def forward(parameters, running, h, key):
        logits, statistics = image_logits(w, parameters, h, reduce_window)
        return logits, [old + MOMENTUM * (new - old) for old, new in zip(running, statistics, strict=True)]

    _, statistics = jax.eval_shape(functools.partial(image_logits, w), parameters, x)
    running = [np.zeros(each.shape, np.float32) for each in statistics]
    return stretch_of(w, classifying(forward), parameters, (x, labels_of(w, w.labels)), running, unroll)


def sequence_parameters(w):
    width = w.width

    def block(number):
        if w.kind == "gated":
            return norm(width), pair(GATED_KERNEL, width, 2 * width)
        if w.kind == "tcn":
            return pair(TCN_KERNEL, width, width)
        if w.kind == "gpt":
            attention = norm(width), pair(width, 3 * width), pair(width, width)
            return attention, (norm(width), pair(width, 4 * width), pair(4 * width, width))
        gates = (4 if w.kind == "lstm" else 3) * width
        own, of_state = pair(width if number else w.inputs, gates), pair(width, gates)
        return own, of_state[0] if w.kind == "lstm" else of_state

    ends = {"gated": {"table": pair(w.inputs, width)[0]}, "tcn": {"first": pair(w.inputs, width)}}
    ends["gpt"] = ends["gated"] | {"norm": norm(width)}
    return {
        "blocks": list(map(block, range(w.depth))),
        "head": pair(width, w.classes),
        **ends.get(w.kind, {}),
    }


def normed(h, parameters):
    return (jax.nn.standardize(h.astype(jnp.float32)) * parameters[0] + parameters[1]).astype(h.dtype)


def causal(h, parameters, dilation=1):
    weight, bias = (each.astype(h.dtype) for each in parameters)
    zeros, axes = [((len(weight) - 1) * dilation, 0)], ("NWC", "WIO", "NWC")
    return jax.lax.conv_general_dilated(h, weight, (1,), zeros, None, (dilation,), axes) + bias


def dropped(h, key, rate=TRANSFORMER_DROPOUT):
    return jnp.where(jax.random.bernoulli(key, 1 - rate, h.shape), h / (1 - rate), 0)


def attended(q, k, v, is_causal):
    way = "cudnn" if jax.default_backend() == "gpu" else "xla"
    mixed = jax.nn.dot_product_attention(q, k, v, is_causal=is_causal, implementation=way)
    return mixed.reshape(*q.shape[:2], -1)


def transformer_block(h, parameters, key):
    ((first_norm, qkv, out), (second_norm, up, down)), keys = parameters, jax.random.split(key)
    q, k, v = jnp.moveaxis(dense(normed(h, first_norm), qkv).reshape(*h.shape[:2], 3, HEADS, -1), 2, 0)
    h += dropped(dense(attended(q, k, v, is_causal=True), out), keys[0])
    return h + dropped(dense(jax.nn.gelu(dense(normed(h, second_norm), up), False), down), keys[1])


def recurrent(w, h, parameters, unroll):
    own, of_state = jax.tree.map(lambda each: each.astype(h.dtype), parameters)

    def lstm(carry, x):
        i, f, g, o = jnp.split(x + carry[0] @ of_state, 4, -1)
        memory = jax.nn.sigmoid(f) * carry[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        state = jax.nn.sigmoid(o) * jnp.tanh(memory)
        return (state, memory), state

    def gru(state, x):
        (r, z, n), (state_r, state_z, state_n) = (
            jnp.split(each, 3, -1) for each in (x, dense(state, of_state))
        )
        candidate = jnp.tanh(n + jax.nn.sigmoid(r + state_r) * state_n)
        return (candidate + jax.nn.sigmoid(z + state_z) * (state - candidate),) * 2

    zeros = jnp.zeros((w.batch, w.width), h.dtype)
    cell, start = (lstm, (zeros, zeros)) if w.kind == "lstm" else (gru, zeros)
    return jax.lax.scan(cell, start, dense(h.swapaxes(0, 1), own), unroll=unroll)[1].swapaxes(0, 1)


def sequence_logits(w, parameters, h, key, unroll):
    if w.has_tokens:  # A product, since a gather's gradient would have every step add to the same few rows.
        h = jax.nn.one_hot(h, w.inputs, dtype=w.dtype) @ parameters["table"].astype(w.dtype)
    h = dense(h, parameters["first"]) if "first" in parameters else h
    for number, block in enumerate(parameters["blocks"]):
        if w.kind == "gated":
            h += jax.nn.glu(causal(normed(h, block[0]), block[1]))
        elif w.kind == "tcn":
            h += jax.nn.relu(causal(h, block, 2**number))
        elif w.kind == "gpt":
            h = transformer_block(h, block, jax.random.fold_in(key, number))
        else:
            h = recurrent(w, h, block, unroll)
    h = normed(h, parameters["norm"]) if "norm" in parameters else h
    return dense(h if w.stepwise else h[:, -1], parameters["head"])


def cudnn_parameters(w):
    weights = rnn.init_lstm_weight(jax.random.key(0), w.inputs, w.width, w.depth, bidirectional=False)
    return {"lstm": weights, "head": pair(w.width, w.classes)}


def cudnn_logits(w, parameters, h):
    """JAX offers cuDNN's LSTM only on float32, which it multiplies as tf32."""
    zeros, lengths = jnp.zeros((w.depth, w.batch, w.width)), jnp.full(w.batch, w.length, np.int32)
    sizes, dropout, bidirectional = (w.inputs, w.width, w.depth), 0.0, False
    h, _, _ = rnn.lstm(
        h.astype(jnp.float32), zeros, zeros, parameters["lstm"], lengths, *sizes, dropout, bidirectional
    )
    return dense((h if w.stepwise else h[:, -1]).astype(w.dtype), parameters["head"])


def on_sequences(w, unroll=UNROLLED, cudnn=False):
    def forward(parameters, kept, h, key):
        return cudnn_logits(w, parameters, h) if cudnn else sequence_logits(
            w, parameters, h, key, unroll
        ), kept

    shape = w.rows, w.length
    if w.has_tokens:
        x = RANDOM.integers(w.inputs, size=shape, dtype=np.int32)
    else:
        x = jax.random.normal(jax.random.key(0), (*shape, w.inputs), w.dtype)
    parameters = cudnn_parameters(w) if cudnn else sequence_parameters(w)
    return stretch_of(w, classifying(forward), parameters, (x, labels_of(w, shape[: 1 + w.stepwise])))


def published_parameters(w):
    """Returns those that learn, and an encoder's frozen table."""
    width, size, growth = w.width, w.width // w.heads, 2 if w.kind == "llama" else 1

    def block():
        attention = norm(width), pair(width, (w.heads + 2 * w.key_heads) * size), pair(width, width)
        return attention, (norm(width), pair(width, growth * w.inner_width), pair(w.inner_width, width))

    parameters = {"blocks": [block() for _ in range(w.blocks)], "norm": norm(width)}
    if w.kind != "llama":
        parameters["positions"] = pair(w.length, width)[0]
    table = pair(w.vocabulary, width)[0]
    if w.is_encoder:
        return parameters | {"head": pair(width, w.classes)}, table
    return parameters | {"table": table}, None


def rotated(x):
    half = x.shape[-1] // 2
    angles = np.arange(x.shape[1])[:, None, None] * 1e4 ** -(np.arange(half) / half)
    cosines, sines = (each(angles).astype(x.dtype) for each in (np.cos, np.sin))
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cosines - second * sines, second * cosines + first * sines], -1)


def rms_normed(h, parameters):
    x = h.astype(jnp.float32)
    return (x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + EPSILON) * parameters[0]).astype(h.dtype)


def published_logits(w, parameters, frozen_table, tokens, key):
    is_llama = w.kind == "llama"
    normalized = rms_normed if is_llama else normed

    def linear(h, layer):
        return h @ layer[0].astype(h.dtype) if is_llama else dense(h, layer)

    def attention(h, qkv, out):
        heads = linear(h, qkv).reshape(*h.shape[:2], w.heads + 2 * w.key_heads, -1)
        q, k, v = jnp.split(heads, [w.heads, w.heads + w.key_heads], 2)
        q, k = (rotated(q), rotated(k)) if is_llama else (q, k)
        return linear(attended(q, k, v, not w.is_encoder), out)

    def feed_forward(h, up, down):
        if not is_llama:
            return linear(jax.nn.gelu(linear(h, up), approximate=w.kind == "gpt2"), down)
        gate, value = jnp.split(linear(h, up), 2, -1)
        return linear(jax.nn.silu(gate) * value, down)

    table, keys = parameters.get("table", frozen_table), iter(jax.random.split(key, 2 * w.blocks + 1))
    h = (table[tokens] + parameters.get("positions", 0)).astype(w.dtype)
    h = dropped(normed(h, parameters["norm"]), next(keys), DROPOUT) if w.is_encoder else h
    for block in parameters["blocks"]:
        for sublayer, (own_norm, *layers) in zip((attention, feed_forward), block, strict=True):
            if w.is_encoder:
                h = normed(h + dropped(sublayer(h, *layers), next(keys), DROPOUT), own_norm)
            else:
                h += sublayer(normalized(h, own_norm), *layers)
    if w.is_encoder:
        return dense(h[:, 0], parameters["head"])
    return normalized(h, parameters["norm"]) @ table.astype(w.dtype).T


def on_tokens(w, unroll=1):
    def forward(parameters, table, tokens, key):
        return published_logits(w, parameters, table, tokens, key), table

    x = RANDOM.integers(w.vocabulary, size=(w.rows, w.length), dtype=np.int32)
    parameters, frozen_table = published_parameters(w)
    return stretch_of(w, classifying(forward), parameters, (x, labels_of(w, w.labels)), frozen_table, unroll)


def prepare(w, **options):
    """Gives a function that runs some steps to their end, and returns how many."""
    makers = {
        Workload: on_rows,
        ImageWorkload: on_images,
        SequenceWorkload: on_sequences,
        PublishedWorkload: on_tokens,
    }
    return makers[type(w)](w, **options)
