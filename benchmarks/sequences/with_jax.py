"""A sequence workload in JAX: many steps in one compiled scan, with cuDNN's attention."""

import jax
import jax.numpy as jnp
import optax

from benchmarks.sequences.workloads import DROPOUT, GATED_KERNEL, HEADS, TCN_KERNEL
from benchmarks.with_jax import dense
from benchmarks.workloads import LEARNING_RATE, WEIGHT_DECAY

UNROLLED = 10  # steps of a recurrent layer


def initial_parameters(w, key):
    width = w.width

    def pair(*shape):
        return jax.nn.initializers.lecun_normal()(key, shape), jnp.zeros(shape[-1])

    def norm():
        return jnp.ones(width), jnp.zeros(width)

    def block(number):
        if w.kind == "gated":
            return norm(), pair(GATED_KERNEL, width, 2 * width)
        if w.kind == "tcn":
            return pair(TCN_KERNEL, width, width)
        if w.kind == "gpt":
            attention = norm(), pair(width, 3 * width), pair(width, width)
            return attention, (norm(), pair(width, 4 * width), pair(4 * width, width))
        gates = (4 if w.kind == "lstm" else 3) * width
        own, of_state = pair(width if number else w.inputs, gates), pair(width, gates)
        return own, of_state[0] if w.kind == "lstm" else of_state

    ends = {"gated": {"table": pair(w.inputs, width)[0]}, "tcn": {"first": pair(w.inputs, width)}}
    ends["gpt"] = ends["gated"] | {"norm": norm()}
    return {
        "blocks": list(map(block, range(w.depth))),
        "head": pair(width, w.classes),
        **ends.get(w.kind, {}),
    }


def normed(h, norm):
    return (jax.nn.standardize(h.astype(jnp.float32)) * norm[0] + norm[1]).astype(h.dtype)


def causal(h, parameters, dilation=1):
    weight, bias = (each.astype(h.dtype) for each in parameters)
    zeros, axes = [((len(weight) - 1) * dilation, 0)], ("NWC", "WIO", "NWC")
    return jax.lax.conv_general_dilated(h, weight, (1,), zeros, None, (dilation,), axes) + bias


def dropped(h, key):
    return jnp.where(jax.random.bernoulli(key, 1 - DROPOUT, h.shape), h / (1 - DROPOUT), 0)


def transformer_block(h, parameters, key):
    ((norm, qkv, out), (second_norm, up, down)), keys = parameters, jax.random.split(key)
    q, k, v = jnp.moveaxis(dense(normed(h, norm), qkv).reshape(*h.shape[:2], 3, HEADS, -1), 2, 0)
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
    h = parameters["table"].astype(w.dtype)[h] if w.has_tokens else h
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
    return dense(h if w.stepwise else h[:, -1], parameters["head"]).astype(jnp.float32)


def prepare(w, unroll=UNROLLED):
    """Gives a function that runs some steps to their end, and returns how many."""
    key, optimizer = jax.random.key(0), optax.adamw(LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    shape = w.rows, w.length
    if w.has_tokens:
        x = jax.random.randint(key, shape, 0, w.inputs)
    else:
        x = jax.random.normal(key, (*shape, w.inputs), w.dtype)
    y = jax.random.randint(key, shape[: 1 + w.stepwise], 0, w.classes)
    order, keys = (
        jax.random.permutation(key, w.rows).reshape(w.steps, w.batch),
        jax.random.split(key, w.steps),
    )

    def forward(parameters, h, labels, key):
        logits = logits_of(w, parameters, h, key, unroll)
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
        return loss, (logits.argmax(-1) != labels).sum()

    def steps(state, x, y):
        def step(state, batch):
            (parameters, moments, totals), (ids, key) = state, batch
            scores, gradients = jax.value_and_grad(forward, has_aux=True)(parameters, x[ids], y[ids], key)
            updates, moments = optimizer.update(gradients, moments, parameters)
            return (optax.apply_updates(parameters, updates), moments, totals + jnp.stack(scores)), None

        return jax.lax.scan(step, state, (order, keys))[0]

    parameters, compiled = initial_parameters(w, key), jax.jit(steps, donate_argnums=0)
    state = (parameters, optimizer.init(parameters), jnp.zeros(2))

    def run():
        nonlocal state
        state = jax.block_until_ready(compiled(state, x, y))
        return w.steps

    return run
