"""PyTorch's layers on sequences. A batch is a list of rows of their own lengths, so there is no padding."""

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence, unpack_sequence


def conv(layer, x, weights):
    spare = (layer.kernel - 1) * layer.dilation
    named = {"same": (spare // 2, spare - spare // 2), "causal": (spare, 0), "valid": (0, 0)}
    x = functional.pad(x.T, named.get(layer.padding, (layer.padding, layer.padding)))
    x = functional.pad(x, (0, max(spare + 1 - x.shape[1], 0)))
    filters, options = weights["weight"].permute(2, 1, 0), (layer.stride, 0, layer.dilation, layer.groups)
    return functional.conv1d(x, filters, weights.get("bias"), *options).T


def recurrent(layer, rows, weights):
    module = getattr(torch.nn, layer.kind.upper())(
        rows[0].shape[1], layer.size, bidirectional=layer.bidirectional
    )
    theirs = {}
    for ours, suffix in [("", "l0"), ("reverse_", "l0_reverse")][: 1 + layer.bidirectional]:
        bias = weights[f"{ours}bias"]
        theirs |= {
            f"weight_ih_{suffix}": weights[f"{ours}input_weight"].T,
            f"weight_hh_{suffix}": weights[f"{ours}state_weight"].T,
            f"bias_ih_{suffix}": bias,
            f"bias_hh_{suffix}": weights.get(f"{ours}state_bias", torch.zeros_like(bias)),
        }
    packed = pack_sequence(rows, enforce_sorted=False)
    return unpack_sequence(torch.func.functional_call(module, theirs, (packed,))[0])


def attention(layer, x, weights):
    qkv = x @ weights["qkv_weight"] + weights["qkv_bias"]
    q, k, v = qkv.view(len(x), 3, layer.heads, -1).permute(1, 2, 0, 3)
    if layer.rotary:
        angles = torch.arange(len(x))[:, None] * 10000.0 ** (-torch.arange(0, q.shape[-1], 2) / q.shape[-1])
        turned = (torch.complex(*each.chunk(2, -1)) * torch.exp(1j * angles) for each in (q, k))
        q, k = (torch.cat([each.real, each.imag], -1) for each in turned)
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=layer.causal)
    return mixed.transpose(0, 1).flatten(1) @ weights["out_weight"] + weights["out_bias"]


def one_row(layer, x, weights):
    match layer.kind:
        case "conv":
            return conv(layer, x, weights)
        case "attention":
            return attention(layer, x, weights)
        case "embedding":
            return functional.embedding(x, weights["table"])
        case "positions":
            return x + weights["table"][torch.arange(len(x)).clamp(max=layer.count - 1)]
        case "max_pool" | "avg_pool":
            return getattr(functional, f"{layer.kind}1d")(
                x.T, min(layer.size, len(x)), layer.stride or layer.size
            ).T
        case "context":
            padded = functional.pad(x.T, layer.steps, "replicate").T
            return padded.unfold(0, sum(layer.steps) + 1, 1).transpose(1, 2).flatten(1)
        case "global_pool":
            return {"mean": x.mean(0), "max": x.max(0).values, "first": x[0], "last": x[-1]}[layer.how]
        case "flatten":
            return x.flatten()


def apply_to_sequences(entry, weights, inputs, draw, steps, apply):
    """`steps` is what the layer's input is padded to, by which dropout's numbers are laid out.

    `apply` takes any other layer, on the real steps of all rows as the rows of a table.
    """
    layer, rows = entry.layer, inputs[0]
    if layer.kind in ("lstm", "gru"):
        return recurrent(layer, rows, weights)
    if (first := one_row(layer, rows[0], weights)) is not None:
        results = [first, *(one_row(layer, x, weights) for x in rows[1:])]
        return results if first.ndim == 2 else torch.stack(results)

    def of_real_steps(shape):
        drawn = draw(torch.Size((len(rows), steps, shape[-1])))
        return torch.cat([each[: len(x)] for each, x in zip(drawn, rows, strict=True)])

    together = apply(entry, weights, [torch.cat(each) for each in inputs], of_real_steps)
    return list(together.split([len(x) for x in rows]))
