"""A sequence workload in JAX: many steps in one compiled scan, with cuDNN's attention."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import rnn

from benchmarks.sequences.workloads import DROPOUT, GATED_KERNEL, HEADS, TCN_KERNEL
from benchmarks.with_jax import RANDOM, classifying, dense, labels_of, norm, pair, stretch_of

UNROLLED = 10  # steps of a recurrent layer


def initial_parameters(w):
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


def dropped(h, key):
    return jnp.where(jax.random.bernoulli(key, 1 - DROPOUT, h.shape), h / (1 - DROPOUT), 0)


def transformer_block(h, parameters, key):
    ((first_norm, qkv, out), (second_norm, up, down)), keys = parameters, jax.random.split(key)
    q, k, v = jnp.moveaxis(dense(normed(h, first_norm), qkv).reshape(*h.shape[:2], 3, HEADS, -1), 2, 0)
    way = "cudnn" if jax.default_backend() == "gpu" else "xla"
    mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=way)
    h += dropped(dense(mixed.reshape(h.shape), out), keys[0])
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


def logits_of(w, parameters, h, key, unroll):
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


def cudnn_logits_of(w, parameters, h):
    """JAX offers cuDNN's LSTM only on float32, which it multiplies as tf32."""
    zeros, lengths = jnp.zeros((w.depth, w.batch, w.width)), jnp.full(w.batch, w.length, np.int32)
    sizes, dropout, bidirectional = (w.inputs, w.width, w.depth), 0.0, False
    h, _, _ = rnn.lstm(
        h.astype(jnp.float32), zeros, zeros, parameters["lstm"], lengths, *sizes, dropout, bidirectional
    )
    return dense((h if w.stepwise else h[:, -1]).astype(w.dtype), parameters["head"])


def prepare(w, unroll=UNROLLED, cudnn=False):
    """Gives a function that runs some steps to their end, and returns how many."""

    def forward(parameters, kept, h, key):
        return cudnn_logits_of(w, parameters, h) if cudnn else logits_of(w, parameters, h, key, unroll), kept

    shape = w.rows, w.length
    if w.has_tokens:
        x = RANDOM.integers(w.inputs, size=shape, dtype=np.int32)
    else:
        x = jax.random.normal(jax.random.key(0), (*shape, w.inputs), w.dtype)
    parameters = cudnn_parameters(w) if cudnn else initial_parameters(w)
    return stretch_of(w, classifying(forward), parameters, (x, labels_of(w, shape[: 1 + w.stepwise])))
