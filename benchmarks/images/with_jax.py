"""An image workload in JAX, with the channels last."""

import functools
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.images.workloads import CIFAR_GROUPS, CIFAR_STEM, RESNET_BLOCKS, RESNET_STEM, UNET_LEVELS
from benchmarks.with_jax import classifying, conv, dense, labels_of, max_pool, norm, pair, stretch_of

MOMENTUM, EPSILON = 0.1, 1e-5  # of batch norm


def initial_parameters(w):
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


def logits_of(w, parameters, h, reduce_window=False):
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


def prepare(w, reduce_window=False, unroll=1):
    """Gives a function that runs some steps to their end, and returns how many."""
    x, parameters = (
        jax.random.normal(jax.random.key(0), (w.rows, w.side, w.side, 3), w.dtype),
        initial_parameters(w),
    )

    def forward(parameters, running, h, key):
        logits, statistics = logits_of(w, parameters, h, reduce_window)
        return logits, [old + MOMENTUM * (new - old) for old, new in zip(running, statistics, strict=True)]

    _, statistics = jax.eval_shape(functools.partial(logits_of, w), parameters, x)
    running = [np.zeros(each.shape, np.float32) for each in statistics]
    return stretch_of(w, classifying(forward), parameters, (x, labels_of(w, w.labels)), running, unroll)
