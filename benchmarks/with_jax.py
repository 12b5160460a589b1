"""A workload in JAX: many steps in one compiled scan."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.workloads import DROPOUT, LEARNING_RATE, WEIGHT_DECAY

ACTIVATIONS = {"relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid, "glu": jax.nn.glu}
RANDOM = np.random.default_rng(0)  # on the host, since JAX would compile a kernel for each shape


def pair(*shape):
    """A weight and its bias."""
    weight = RANDOM.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1]) ** 0.5)
    return weight, np.zeros(shape[-1], np.float32)


def norm(width):
    return np.ones(width, np.float32), np.zeros(width, np.float32)


def labels_of(w, shape):
    return RANDOM.integers(w.classes, size=shape, dtype=np.int32)


def initial_parameters(w):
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
        kept = jax.random.bernoulli(jax.random.fold_in(key, number), 1 - DROPOUT, h.shape)
        h += jnp.where(kept, jax.nn.glu(dense(normed, layer)) / (1 - DROPOUT), 0)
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


def prepare(w, members=None, unroll=8):
    """Gives a function that runs some steps to their end, and returns how many."""

    def forward(parameters, kept, h, key):
        return dense(features(w, parameters, h, key), parameters["dense"][-1]), kept

    x = jax.random.normal(jax.random.key(0), (w.rows, w.inputs), w.dtype)
    if w.index:
        learn, data, table = indexing(w), x, jnp.zeros((w.classes, w.hidden[-1]))
    else:
        learn, data, table = classifying(forward), (x, labels_of(w, w.rows)), None
    return stretch_of(w, learn, initial_parameters(w), data, table, unroll, members, w.compact)
