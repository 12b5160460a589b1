"""A workload in JAX: many steps in one compiled scan."""

import jax
import jax.numpy as jnp
import optax

from benchmarks.workloads import DROPOUT, LEARNING_RATE, WEIGHT_DECAY

ACTIVATIONS = {"relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid, "glu": jax.nn.glu}


def initial_parameters(w, key):
    def pair(shape):
        return jax.nn.initializers.lecun_normal()(key, shape), jnp.zeros(shape[-1])

    width = w.hidden[-1]
    return {
        "conv": [pair((3, 3, i, o)) for i, o in zip((1, *w.channels), w.channels, strict=False)],
        "dense": [pair(shape) for shape in w.dense_shapes],
        "blocks": [(jnp.ones(width), jnp.zeros(width), pair((width, 2 * width))) for _ in range(w.blocks)],
    }


def dense(h, parameters):
    return h @ parameters[0].astype(h.dtype) + parameters[1].astype(h.dtype)


def features(w, parameters, h, key):
    h = h.reshape(w.batch, 28, 28, 1) if w.channels else h
    for weight, bias in parameters["conv"]:
        h = jax.lax.conv_general_dilated(
            h, weight.astype(w.dtype), (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )
        h = jax.nn.relu(h + bias.astype(w.dtype))
        # Quicker than reduce_window, on a GPU and on a CPU
        h = h.reshape(w.batch, h.shape[1] // 2, 2, h.shape[2] // 2, 2, -1).max((2, 4))
    h = h.reshape(w.batch, -1)
    for layer in parameters["dense"][: len(w.hidden)]:
        h = ACTIVATIONS[w.activation](dense(h, layer))
    for number, (scale, shift, layer) in enumerate(parameters["blocks"]):
        normed = (jax.nn.standardize(h.astype(jnp.float32)) * scale + shift).astype(w.dtype)
        kept = jax.random.bernoulli(jax.random.fold_in(key, number), 1 - DROPOUT, h.shape)
        h += jnp.where(kept, jax.nn.glu(dense(normed, layer)) / (1 - DROPOUT), 0)
    return h


def prepare(w, members=None, unroll=8):
    """Gives a function that runs some steps to their end, and returns how many."""
    key, optimizer = jax.random.key(0), optax.adamw(LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    x = jax.random.normal(key, (w.rows, w.inputs), w.dtype)
    y = jax.random.randint(key, (w.rows,), 0, w.classes)
    order = jax.random.permutation(key, w.rows)[: w.steps * w.batch].reshape(w.steps, w.batch)
    keys = jax.random.split(key, w.steps)

    def forward(parameters, picked, h, labels, key):
        h = features(w, parameters, h, key)
        logits = (h @ picked.astype(w.dtype).T if w.index else dense(h, parameters["dense"][-1])).astype(
            jnp.float32
        )
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
        return loss, (logits.argmax(1) != labels).sum()

    def steps(state, x, y, order, keys):
        def step(state, batch):
            (parameters, moments, table, totals), (ids, key) = state, batch
            picked, labels = (table[ids], jnp.arange(w.batch)) if w.index else (table, y[ids])
            differentiated = jax.value_and_grad(forward, (0, 1), has_aux=True)
            (loss, wrong), (gradients, table_gradient) = differentiated(
                parameters, picked, x[ids], labels, key
            )
            updates, moments = optimizer.update(gradients, moments, parameters)
            if w.index:
                table = table.at[ids].add(-LEARNING_RATE * table_gradient, unique_indices=True)
            return (
                optax.apply_updates(parameters, updates),
                moments,
                table,
                totals + jnp.stack([loss, wrong]),
            ), None

        return jax.lax.scan(step, state, (order, keys), unroll=unroll)[0]

    parameters = initial_parameters(w, key)
    table = jnp.zeros((w.classes, w.hidden[-1]) if w.index else (1, 1))
    state = (parameters, optimizer.init(parameters), table, jnp.zeros(2))
    if members:  # Each has its own weights and its own order of the rows.
        state = jax.tree.map(lambda leaf: jnp.stack([leaf] * members), state)
        order = jnp.stack([jnp.roll(order, member) for member in range(members)])
        steps = jax.vmap(steps, (0, None, None, 0, None))
    compiled = jax.jit(steps, donate_argnums=0)

    def run():
        nonlocal state
        state = jax.block_until_ready(compiled(state, x, y, order, keys))
        return w.steps

    return run
