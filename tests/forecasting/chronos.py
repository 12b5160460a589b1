"""A tiny Chronos-2 with random weights as the hub would publish it, and its forward pass in plain NumPy."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, INNER, HEADS, BLOCKS, PATCH, TIME_SCALE = 16, 24, 2, 2, 4, 64
LEVELS = [0.05, *(tenths / 10 for tenths in range(1, 10))]


def publish(folder):
    """Returns its weights."""
    shapes = {"shared.weight": (2, WIDTH), "encoder.final_layer_norm.weight": (WIDTH,)}
    for name, given, made in (("input", 3 * PATCH, WIDTH), ("output", WIDTH, PATCH * len(LEVELS))):
        for layer, shape in {
            "hidden": (INNER, given),
            "output": (made, INNER),
            "residual": (made, given),
        }.items():
            prefix = f"{name}_patch_embedding.{layer}_layer"
            shapes |= {f"{prefix}.weight": shape, f"{prefix}.bias": shape[:1]}
    for prefix in (f"encoder.block.{block}.layer" for block in range(BLOCKS)):
        shapes |= {f"{prefix}.{at}.layer_norm.weight": (WIDTH,) for at in range(3)}
        shapes |= {
            f"{prefix}.{at}.self_attention.{each}.weight": (WIDTH, WIDTH) for at in (0, 1) for each in "qkvo"
        }
        shapes |= {f"{prefix}.2.mlp.wi.weight": (INNER, WIDTH), f"{prefix}.2.mlp.wo.weight": (WIDTH, INNER)}
    random = np.random.default_rng(0)
    weights = {
        name: random.normal("norm" in name, 0.2, shape).astype(np.float32) for name, shape in shapes.items()
    }
    own = dict.fromkeys(("input_patch_size", "input_patch_stride", "output_patch_size"), PATCH)
    own |= {"context_length": TIME_SCALE, "quantiles": LEVELS, "use_arcsinh": True, "use_reg_token": True}
    config = {"architectures": ["Chronos2Model"], "chronos_config": own, "d_model": WIDTH, "d_ff": INNER}
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | {"num_heads": HEADS, "num_layers": BLOCKS}))
    return weights


def reference(weights, past, future):
    """From columns × steps with NaN for what is not known, the first column's horizon × 9 quantiles."""

    def dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def residual(name, x):
        hidden = np.maximum(dense(f"{name}.hidden_layer", x), 0)
        return dense(f"{name}.output_layer", hidden) + dense(f"{name}.residual_layer", x)

    def norm(name, x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weights[f"{name}.weight"]

    def patches(values, first):
        times = np.broadcast_to((first + np.arange(values.shape[1])) / TIME_SCALE, values.shape)
        parts = times, np.nan_to_num(np.arcsinh((values - mean) / deviation)), ~np.isnan(values)
        return np.concatenate([each.reshape(len(values), -1, PATCH) for each in parts], axis=2)

    def attention(name, x, visible, rotary):
        normed, half = norm(f"{name}.layer_norm", x), WIDTH // HEADS // 2
        q, k, v = (
            dense(f"{name}.self_attention.{each}", normed).reshape(*x.shape[:2], HEADS, -1) for each in "qkv"
        )
        turn = np.exp(1j * rotary * np.arange(x.shape[1])[:, None, None] / 10_000 ** (np.arange(half) / half))
        q, k = ((each[..., :half] + 1j * each[..., half:]) * turn for each in (q, k))
        scores = np.where(visible[:, None, None], np.einsum("bqhd,bkhd->bhqk", q, k.conj()).real, -1e30)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = np.einsum("bhqk,bkhd->bqhd", shares / shares.sum(-1, keepdims=True), v)
        return x + dense(f"{name}.self_attention.o", mixed.reshape(x.shape))

    mean, deviation = np.nanmean(past, 1, keepdims=True), np.nanstd(past, 1, keepdims=True)
    past = np.pad(past, ((0, 0), (-past.shape[1] % PATCH, 0)), constant_values=np.nan)
    before = patches(past, -past.shape[1])
    after = patches(np.pad(future, ((0, 0), (0, -future.shape[1] % PATCH)), constant_values=np.nan), 0)
    first, last = (residual("input_patch_embedding", each) for each in (before, after))
    x = np.concatenate([first, np.tile(weights["shared.weight"][1], (len(past), 1, 1)), last], axis=1)
    visible = np.pad(
        before[..., -PATCH:].any(axis=2), ((0, 0), (0, 1 + after.shape[1])), constant_values=True
    )
    for name in (f"encoder.block.{block}.layer" for block in range(BLOCKS)):
        x = attention(f"{name}.0", x, visible, rotary=True)
        x = attention(f"{name}.1", x.swapaxes(0, 1), visible.T, rotary=False).swapaxes(0, 1)
        x = x + dense(
            f"{name}.2.mlp.wo", np.maximum(dense(f"{name}.2.mlp.wi", norm(f"{name}.2.layer_norm", x)), 0)
        )
    outputs = residual("output_patch_embedding", norm("encoder.final_layer_norm", x[0, -after.shape[1] :]))
    steps = outputs.reshape(-1, len(LEVELS), PATCH).swapaxes(1, 2).reshape(-1, len(LEVELS))
    return np.sinh(steps[: future.shape[1], 1:]) * deviation[0] + mean[0]
