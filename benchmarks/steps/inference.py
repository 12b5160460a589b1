"""ResNet-18's forward pass at 224 pixels, in float32 on the CPU. Its first pool is 2 × 2 in all three.

The peers' batch norms are folded into their convolutions beforehand, and they take batches of any size.
Each function gives another, which runs some images to their end and returns how many.
"""

import numpy as np

from benchmarks.steps.workloads import RESNET_BLOCKS

IMAGES, SIDE, CLASSES = 8, 224, 100


def images():
    return np.random.default_rng(0).standard_normal((IMAGES, SIDE, SIDE, 3), np.float32)


def in_nettrain():
    from nettrain.backends import open_backend
    from nettrain.config import NETWORK, from_json
    from nettrain.engine import Engine, Scorer
    from nettrain.examples import Examples
    from nettrain.network import Network
    from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec

    def conv(filters, kernel=3, stride=1, source=None, name=None):
        first = {"conv": {"filters": filters, "kernel": kernel, "stride": stride, "bias": False}}
        return [
            first | ({"from": source} if source else {}),
            {"batch_norm": {}} | ({"name": name} if name else {}),
        ]

    entries = [*conv(64, 7, 2), "relu", {"max_pool": 2, "name": "x0"}]
    for number, (inputs, filters) in enumerate(RESNET_BLOCKS):
        stride, source = filters // inputs, f"x{number}"
        skip = f"skip{number}" if stride > 1 else source
        entries += conv(filters, 1, stride, source, skip) if stride > 1 else []
        entries += [*conv(filters, 3, stride, source), "relu", *conv(filters)]
        entries.append({"expr": f"relu(x + {skip})", "name": f"x{number + 1}"})
    signature = Signature(
        {INPUT: InputSpec((SIDE, SIDE, 3))}, TargetSpec(classes=tuple(map(str, range(CLASSES))), rows=IMAGES)
    )
    network = Network(from_json(NETWORK, [*entries, "global_pool", "softmax"], "resnet"), signature)
    engine = Engine(network, open_backend("cpu", "float32"))
    engine.load(network.initial_weights(seed=0))
    examples = Examples({"numbers": images().reshape(IMAGES, -1), "labels": np.zeros(IMAGES, np.int32)})
    scorer = Scorer(engine, examples, top_k=(1,))
    return lambda: scorer.score() and IMAGES


def forward(x, conv, relu, pool):
    """`conv(x, filters, kernel, stride)` is called for each convolution in turn."""
    x = pool(relu(conv(x, 64, 7, 2)))
    for inputs, filters in RESNET_BLOCKS:
        stride = filters // inputs
        y = conv(relu(conv(x, filters, 3, stride)), filters, 3, 1)
        y += conv(x, filters, 1, stride) if stride > 1 else x
        x = relu(y)
    return x


def in_torch(batch):
    import torch
    from torch import nn

    layers, head = {}, nn.Linear(512, CLASSES)
    batches = torch.from_numpy(images()).permute(0, 3, 1, 2).split(batch)

    def logits(x):
        places = iter(range(100))

        def conv(x, filters, kernel, stride):
            if (place := next(places)) not in layers:
                layer = nn.Conv2d(x.shape[1], filters, kernel, stride, kernel // 2)
                layers[place] = layer.to(memory_format=torch.channels_last)
            return layers[place](x)

        return head(forward(x, conv, torch.relu_, nn.MaxPool2d(2)).mean((2, 3)))

    return torch.inference_mode()(lambda: sum(len(logits(x).softmax(1)) for x in batches))


def in_jax(batch):
    import jax
    import jax.numpy as jnp

    random, parameters = np.random.default_rng(0), []

    def new(shape):
        weight = random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1])) ** 0.5
        parameters.append((weight, np.zeros(shape[-1], np.float32)))
        return parameters[-1]

    def probabilities(take, x):
        def conv(x, filters, kernel, stride):
            weight, bias = take((kernel, kernel, x.shape[-1], filters))
            layouts = ("NHWC", "HWIO", "NHWC")
            return (
                jax.lax.conv_general_dilated(x, weight, (stride, stride), "SAME", None, None, layouts) + bias
            )

        x = forward(x, conv, jax.nn.relu, lambda x: x.reshape(batch, 56, 2, 56, 2, 64).max((2, 4)))
        weight, bias = take((512, CLASSES))
        return jax.nn.softmax(x.mean((1, 2)) @ weight + bias)

    batches = list(jnp.asarray(images()).reshape(-1, batch, SIDE, SIDE, 3))
    jax.eval_shape(lambda x: probabilities(new, x), batches[0])
    held = jax.device_put(parameters)

    @jax.jit
    def compiled(parameters, x):
        waiting = iter(parameters)
        return probabilities(lambda _: next(waiting), x)

    return lambda: sum(len(compiled(held, x).block_until_ready()) for x in batches)
