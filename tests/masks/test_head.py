"""The head that answers for each pixel, and masks that move with their pictures."""

import math
from dataclasses import replace

import numpy as np
import pytest

from nettrain.engine import Engine, Hyperparameters, Scorer, Trainer
from nettrain.engine.checking import check_backend, check_gradients, failures, random_weights
from nettrain.examples import IGNORED_PIXEL, Examples
from nettrain.layers import doubled
from nettrain.layers.augment import Augment
from nettrain.layers.heads.pixels import PixelSoftmax
from nettrain.network import Entry, Network
from nettrain.optimizers import SGD
from tests.cases import backend_for, entries_of, signature_of

ROWS, SIZE, CLASSES = 5, (6, 10), 3
UNET = "{conv: 8, name: down}, max_pool: 2, {upsample: 2, name: up}, concat: [up, down], tanh"


@pytest.fixture(params=["numpy", "compiled", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    if request.param == "compiled":
        request.getfixturevalue("compiling")
    return backend_for(request.param if request.param in ("cuda", "emulated") else "cpu")


def network_of(layers, channels, size=SIZE, **options):
    signature = signature_of((*size, channels), classes=tuple("abc"), rows=ROWS, mask_size=size)
    return Network([*(entries_of(layers) if layers else ()), Entry(PixelSoftmax(**options))], signature)


def examples_of(channels):
    """One picture has no pixel that counts."""
    random = np.random.default_rng(0)
    masks = random.choice(np.uint8([0, 0, 1, 2, IGNORED_PIXEL]), (ROWS, SIZE[0] * SIZE[1]))
    masks[3] = IGNORED_PIXEL
    return Examples(
        {"numbers": random.standard_normal((ROWS, masks.shape[1] * channels), "f4"), "masks": masks}
    )


def test_a_step_and_the_scores_match_torch(backend):
    torch = pytest.importorskip("torch")
    network, examples = network_of("", 4, label_smoothing=0.1, class_weights={"b": 3}), examples_of(4)
    engine = Engine(network, backend)
    engine.load(start := random_weights(network, seed=0))
    score = Scorer(engine, examples, (1,)).score()
    Trainer(engine, examples, Hyperparameters(SGD(momentum=0), batch_size=ROWS)).run(0, 0, [1.0])

    weight, bias = (torch.tensor(start[name], requires_grad=True) for name in ("0.weight", "0.bias"))
    logits = (torch.tensor(examples["numbers"]).view(ROWS, -1, 4) @ weight + bias).mT
    masks, entropy = torch.tensor(examples["masks"]).long(), torch.nn.functional.cross_entropy
    entropy(
        logits, masks, torch.tensor([1.0, 3, 1]), ignore_index=IGNORED_PIXEL, label_smoothing=0.1
    ).backward()
    for name, theirs in {"0.weight": weight, "0.bias": bias}.items():
        np.testing.assert_allclose(start[name] - engine.weights()[name], theirs.grad, atol=1e-5)

    known, predicted = masks != IGNORED_PIXEL, logits.argmax(1)
    nll = entropy(logits, masks, ignore_index=IGNORED_PIXEL, reduction="none").sum(1) / known.sum(1).clamp(
        min=1
    )
    pairs = [(masks[known] == each, predicted[known] == each) for each in range(CLASSES)]
    iou = np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])
    right = (masks == predicted)[known].float().mean()
    wanted = {"rows": ROWS, "nll": nll.mean().item(), "iou": iou, "pixel_accuracy": right.item()}
    assert score == pytest.approx(wanted, abs=1e-5)


def test_a_weighted_unet_passes_the_gradient_check():
    examples = examples_of(2).with_fields(weights=np.float32([1, 0.5, 0, 1, 0.1]))
    assert not failures(check_gradients(network_of(UNET, 2, class_weights="balanced"), examples))


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_unet_trains_in_bf16_as_on_the_cpu(device):
    hparams = Hyperparameters(batch_size=ROWS, augments={"input": Augment(flip=True, shift=1)})
    assert not failures(
        check_backend(network_of(UNET, 2), examples_of(2), hparams, backend_for(device, "bf16"), 0.01)
    )


@pytest.mark.parametrize(
    ("augment", "least"),
    [(Augment(flip=True, shift=3, quarter_turns=True), 1), (Augment(rotate=40, zoom=0.2, crop=0.7), 0.93)],
    ids=["whole pixels", "resampled"],
)
def test_a_mask_moves_with_its_picture_and_gains_no_class(backend, augment, least):
    """The picture shows the class, and the head copies it. A class between a and c would show in the IoU."""
    masks = np.random.default_rng(0).choice(np.uint8([0, 2]), (ROWS, 4, 4)).repeat(4, 1).repeat(4, 2)
    examples = Examples(
        {"numbers": masks.reshape(ROWS, -1) - np.float32(1), "masks": masks.reshape(ROWS, -1)}
    )
    engine = Engine(network_of("", 1, (16, 16)), backend)
    engine.load({"0.weight": np.float32([[-1, 0, 1]]), "0.bias": np.float32([0, -9, 0])})
    trainer = Trainer(
        engine, examples, replace(Hyperparameters(batch_size=ROWS), augments={"input": augment})
    )
    trainer.run(0, 0, [0.0])
    assert trainer.finish_epoch()["iou"] >= least


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_convolution_of_repeated_pixels_trains_as_one_of_the_large_image(device, monkeypatch):
    """It is large enough for the narrow convolutions' kernels, and on a card for cuDNN."""
    size, random = (32, 32), np.random.default_rng(0)
    layers = (
        "{conv: 8, name: down}, avg_pool: 2, conv: 16, {upsample: 2, name: up}, concat: [down, up], conv: 8"
    )
    fields = {
        "numbers": random.standard_normal((16, 1024), "f4"),
        "masks": random.integers(0, 3, (16, 1024), "u1"),
    }

    def step(backend):
        engine = Engine(network_of(layers, 1, size), backend)
        engine.load(start := random_weights(engine.network, seed=0))
        Trainer(engine, Examples(fields), Hyperparameters(SGD(momentum=0), batch_size=16)).run(0, 0, [1.0])
        return {name: each - start[name] for name, each in engine.weights().items()}

    quick = step(backend_for(device, "bf16"))
    monkeypatch.setattr(doubled, "LEAST_PIXELS", math.inf)
    for name, plain in step(backend_for("cpu")).items():
        assert np.linalg.norm(quick[name] - plain) < 0.03 * np.linalg.norm(plain), name
