"""Small random networks in the published formats, and what PyTorch's functions make of any such folder."""

import json
import math

import numpy as np
from safetensors.numpy import load_file, save_file

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def write(folder, config, shapes):
    generator, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        if len(shape) > 1:
            inputs = 1 if name.endswith(("embeddings", "token")) else math.prod(shape[1:])
            values = generator.normal(0, inputs**-0.5, shape)
        else:
            values = generator.uniform(0.5, 1.5, shape) - name.endswith(("bias", "mean"))
        tensors[name] = np.asarray(values, np.float32)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")
    return folder


def resnet(folder, name="resnet18", layers=(2, 1, 1, 1), channels=(64, 8, 9, 12)):
    shapes, width = {"fc.weight": (10, 12), "fc.bias": (10,)}, 64

    def add(conv, norm, outputs, inputs, kernel):
        shapes[f"{conv}.weight"] = (outputs, inputs, kernel, kernel)
        shapes.update(
            {f"{norm}.{key}": (outputs,) for key in ("weight", "bias", "running_mean", "running_var")}
        )
        shapes[f"{norm}.num_batches_tracked"] = ()

    add("conv1", "bn1", 64, 3, 7)
    for stage, (count, inner) in enumerate(zip(layers, channels, strict=True), 1):
        sizes = [(inner, 1), (inner, 3), (4 * inner, 1)] if name == "resnet50" else [(inner, 3), (inner, 3)]
        for block in (f"layer{stage}.{number}" for number in range(count)):
            if block.endswith(".0") and (stage > 1 or width != sizes[-1][0]):
                add(f"{block}.downsample.0", f"{block}.downsample.1", sizes[-1][0], width, 1)
            for number, (outputs, kernel) in enumerate(sizes, 1):
                add(f"{block}.conv{number}", f"{block}.bn{number}", outputs, width, kernel)
                width = outputs
    images = {"input_size": [3, 20, 20], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.25]}
    arguments = {"layers": layers, "channels": channels}
    return write(folder, {"architecture": name, "model_args": arguments, "pretrained_cfg": images}, shapes)


def dinov2(folder, width=16, blocks=2):
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 1 + 5 * 5, width),
    }
    modules = {"embeddings.patch_embeddings.projection": (width, 3, 7, 7), "layernorm": (width,)}
    for block in (f"encoder.layer.{number}" for number in range(blocks)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            modules[f"{block}.attention.{name}"] = (width, width)
        modules |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
        for number in (1, 2):
            modules[f"{block}.norm{number}"] = shapes[f"{block}.layer_scale{number}.lambda1"] = (width,)
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    sizes = {"hidden_size": width, "num_hidden_layers": blocks, "num_attention_heads": 2, "patch_size": 7}
    return write(folder, {"model_type": "dinov2", "layer_norm_eps": 1e-3, **sizes}, shapes)


def features_by_torch(folder, images):
    """In float64, for bytes of (images, height, width, 3). Only the files say what the network is."""
    import torch

    config = json.loads((folder / "config.json").read_text())
    weights = {
        name: torch.tensor(each).double() for name, each in load_file(folder / "model.safetensors").items()
    }
    scaling = config.get("pretrained_cfg", IMAGENET)
    x = torch.tensor((images / 255 - scaling["mean"]) / scaling["std"]).movedim(-1, 1)
    return (_dinov2 if "model_type" in config else _resnet)(torch, config, weights, x).numpy()


def _resnet(torch, config, weights, x):
    functional = torch.nn.functional

    def normed(x, conv, norm, stride):
        filters = weights[f"{conv}.weight"]
        y = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        keys = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(y, *(weights[f"{norm}.{key}"] for key in keys))

    x = functional.max_pool2d(normed(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({".".join(name.split(".")[:2]) for name in weights if name.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        strides = [1, stride, 1] if f"{block}.conv3.weight" in weights else [stride, 1]
        y = x
        for number, own in enumerate(strides, 1):
            y = normed(y.relu(), f"{block}.conv{number}", f"{block}.bn{number}", own)
        if f"{block}.downsample.0.weight" in weights:
            x = normed(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return x.mean((2, 3))


def _dinov2(torch, config, weights, x):
    functional = torch.nn.functional

    def pair(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def norm(x, name):
        return functional.layer_norm(x, x.shape[-1:], *pair(name), config["layer_norm_eps"])

    x = functional.conv2d(x, *pair("embeddings.patch_embeddings.projection"), stride=config["patch_size"])
    positions = weights["embeddings.position_embeddings"]
    grid = positions[:, 1:].mT.unflatten(2, (math.isqrt(positions.shape[1] - 1), -1))
    x = (x + functional.interpolate(grid, x.shape[2:], mode="bicubic")).flatten(2).mT
    x = torch.cat([(weights["embeddings.cls_token"] + positions[:, :1]).expand(len(x), 1, -1), x], 1)
    for block in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        y = norm(x, f"{block}.norm1")
        thirds = (
            functional.linear(y, *pair(f"{block}.attention.attention.{n}")) for n in ("query", "key", "value")
        )
        heads = (each.unflatten(2, (config["num_attention_heads"], -1)).transpose(1, 2) for each in thirds)
        y = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        y = functional.linear(y, *pair(f"{block}.attention.output.dense"))
        x = x + weights[f"{block}.layer_scale1.lambda1"] * y
        y = functional.gelu(functional.linear(norm(x, f"{block}.norm2"), *pair(f"{block}.mlp.fc1")))
        x = x + weights[f"{block}.layer_scale2.lambda1"] * functional.linear(y, *pair(f"{block}.mlp.fc2"))
    return norm(x, "layernorm")[:, 0]
