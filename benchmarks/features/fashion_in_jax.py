"""What configs/fashion-mnist.yaml does, as a script in JAX.

python -m benchmarks.features.fashion_in_jax DATA_FOLDER OUT_FOLDER EPOCHS
"""

import gzip
import json
import math
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

WIDTHS, BATCH, LEARNING_RATE = (784, 512, 256, 10), 128, 1e-3
UNROLLED = 8  # steps


def read(folder, split):
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    x, y = np.frombuffer(images, np.uint8, offset=16), np.frombuffer(labels, np.uint8, offset=8)
    return jax.device_put((x.reshape(len(y), -1), y.astype(np.int32)))


def initial_layer(random, inputs, outputs):
    bound = math.sqrt(6 / (inputs + outputs))
    return random.uniform(-bound, bound, (inputs, outputs)).astype(np.float32), np.zeros(outputs, np.float32)


def judge(layers, x, y, dtype=jnp.bfloat16):
    """The mean NLL, and beside it the summed NLL and the mistakes."""
    h = (x / 255).astype(dtype)
    for number, (weight, bias) in enumerate(layers):
        h = (jax.nn.relu(h) if number else h) @ weight.astype(dtype) + bias.astype(dtype)
    nll = optax.softmax_cross_entropy_with_integer_labels(h.astype(jnp.float32), y)
    return nll.mean(), jnp.stack([nll.sum(), (h.argmax(1) != y).sum()])


def train_epoch(optimizer, state, x, y, order):
    def step(state, rows):
        layers, moments = state
        gradients, totals = jax.grad(judge, has_aux=True)(layers, x[rows], y[rows])
        updates, moments = optimizer.update(gradients, moments, layers)
        return (optax.apply_updates(layers, updates), moments), totals

    full = len(order) // BATCH * BATCH
    state, totals = jax.lax.scan(step, state, order[:full].reshape(-1, BATCH), unroll=UNROLLED)
    state, last = step(state, order[full:])
    return state, totals.sum(0) + last


def score(totals, rows):
    nll, mistakes = totals.tolist()
    return {"rows": rows, "nll": nll / rows, "mistakes": {"1": round(mistakes)}}


def main(folder, out, epochs):
    random, (x, y), (test_x, test_y) = np.random.default_rng(0), read(folder, "train"), read(folder, "t10k")
    schedule = optax.cosine_decay_schedule(LEARNING_RATE, epochs * math.ceil(len(y) / BATCH))
    optimizer = optax.adamw(schedule, weight_decay=0)
    layers = jax.device_put([initial_layer(random, *shape) for shape in pairwise(WIDTHS)])
    state = layers, jax.jit(optimizer.init)(layers)
    epoch = jax.jit(partial(train_epoch, optimizer), donate_argnums=0)
    totals = []  # Read only at the end, so that the GPU never waits for the host.
    for _ in range(epochs):
        state, total = epoch(state, x, y, random.permutation(len(y)).astype(np.int32))
        totals.append(total)
    _, test = jax.jit(partial(judge, dtype=jnp.float32))(state[0], test_x, test_y)
    np.concatenate(jax.device_get(jax.tree.leaves(state[0])), axis=None).tofile(out / "weights.bin")
    print(json.dumps({"train": [score(total, len(y)) for total in totals], "test": score(test, len(test_y))}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
