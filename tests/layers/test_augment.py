from dataclasses import replace

import numpy as np
import pytest

from nettrain import data
from nettrain.data.settings import DataSettings
from nettrain.data.source import Source
from nettrain.engine import Engine, Trainer
from nettrain.engine.checking import random_weights
from nettrain.layers.augment import Augment
from nettrain.plan import Plan, Tensor
from nettrain.spec import INPUT, InputSpec
from tests.cases import Case, backend_for

EVERYTHING = Augment(shift=1.5, rotate=20, zoom=0.2, brightness=0.3, flip=True)
MORE = Augment(crop=0.5, stretch=0.2, colour=0.3, cutout=2)
CASE = Case(
    "conv: 8, relu, max_pool: 2, conv: {filters: 9, bias: false}, batch_norm, softmax",
    shape=(7, 9, 3),
    inputs="bytes",
    hparams={"augments": {INPUT: EVERYTHING}},
)


def augmented(augment, image, backend=None, copies=400, key=7):
    backend, plan = backend or backend_for("cpu"), Plan()
    images = plan.constant(np.tile(image.astype(np.float32).ravel(), (copies, 1)))
    key = plan.constant(np.array([key]), "uint32")
    fields = {"numbers": augment.moved(plan, image.shape, key, images)}
    value = augment.corrupted(plan, key, fields, INPUT, InputSpec(image.shape), None)["numbers"]
    out = plan.assign(Tensor(value.shape, life="state"), value)
    backend.compile(plan).run(1, {})
    return backend.read(out).reshape(copies, *image.shape)


def picture(height=5, width=6, channels=3):
    return np.random.default_rng(0).integers(1, 256, (height, width, channels))


def coordinates(height=21, width=31):
    """Its two channels are each pixel's place from the centre, so a changed copy shows where it came from."""
    return np.moveaxis(np.indices((height, width)), 0, -1) - [height // 2, width // 2]


def assert_fills(values, low, high):
    margin = (high - low) / 20
    assert low - 1e-4 <= values.min() < low + margin and high - margin < values.max() <= high + 1e-4


def test_a_whole_shift_moves_by_whole_pixels_and_the_edge_fills_the_gap():
    padded = np.pad(picture(), [(1, 1), (1, 1), (0, 0)], "edge")
    crops = [padded[top : top + 5, left : left + 6] for top, left in np.ndindex(3, 3)]
    counts = [(augmented(Augment(shift=1), picture()) == crop).all(axis=(1, 2, 3)).sum() for crop in crops]
    assert sum(counts) == 400 and min(counts) > 25


def test_a_flip_mirrors_half_of_the_images_left_to_right():
    images = augmented(Augment(flip=True), picture())
    same, mirrored = ((images == each).all(axis=(1, 2, 3)).sum() for each in (picture(), picture()[:, ::-1]))
    assert same + mirrored == 400 and 160 < mirrored < 240


def test_each_amount_fills_its_range_and_is_drawn_apart_from_the_others():
    images = augmented(Augment(shift=2.5, rotate=30, zoom=0.25), coordinates())
    centre = images[:, 10, 15]
    down, across = images[:, 11, 15] - centre, images[:, 10, 16] - centre
    np.testing.assert_allclose(down, across[:, ::-1] * [1, -1], atol=1e-5)  # Nothing is skewed.
    amounts = [*centre.T, np.degrees(np.arctan2(*across.T)), 1 / np.hypot(*across.T) - 1]
    for amount, limit in zip(amounts, (2.5, 2.5, 30, 0.25), strict=True):
        assert_fills(amount, -limit, limit)
    assert abs(np.corrcoef(amounts) - np.eye(4)).max() < 0.2


def test_brightness_multiplies_a_whole_image_by_one_number():
    factors = (augmented(Augment(brightness=0.4), picture()) / picture()).reshape(400, -1)
    assert np.ptp(factors, axis=1).max() < 1e-6
    assert_fills(factors, 0.6, 1.4)


def test_stretch_zooms_height_and_width_apart():
    images = augmented(Augment(stretch=0.2), coordinates())
    sizes = 1 / images[:, 11, 15, 0], 1 / images[:, 10, 16, 1]
    for size in sizes:
        assert_fills(size, 0.8, 1.2)
    assert abs(np.corrcoef(sizes)[0, 1]) < 0.2 and abs(images[:, 11, 15, 1]).max() < 1e-5


def test_a_crop_keeps_its_share_of_the_area_from_anywhere_inside():
    images = augmented(Augment(crop=0.3), coordinates())
    centre = images[:, 10, 15]
    sides = images[:, 11, 16] - centre
    np.testing.assert_allclose(sides[:, 0], sides[:, 1], atol=1e-5)
    assert_fills(sides[:, 0] ** 2, 0.3, 1)
    roomy = sides[:, 0] < 0.95
    for place in (centre[roomy] / ((1 - sides[roomy]) * [10.5, 15.5])).T:
        assert_fills(place, -1, 1)


def test_colour_multiplies_each_channel_by_a_number_of_its_own():
    factors = (augmented(Augment(colour=0.4), picture()) / picture()).reshape(400, -1, 3)
    assert np.ptp(factors, axis=1).max() < 1e-6
    assert_fills(factors, 0.6, 1.4)
    assert abs(np.corrcoef(factors[:, 0].T) - np.eye(3)).max() < 0.2


def test_cutout_blacks_out_a_square_around_any_pixel():
    down, across = np.indices((5, 6))
    holes = [(abs(down - row) < 2) & (abs(across - column) < 2) for row, column in np.ndindex(5, 6)]
    images = augmented(Augment(cutout=3), picture())
    counts = [(images == picture() * ~hole[..., None]).all(axis=(1, 2, 3)).sum() for hole in holes]
    assert sum(counts) == 400 and min(counts) > 0


def test_another_step_draws_other_amounts():
    assert not np.allclose(augmented(EVERYTHING, picture()), augmented(EVERYTHING, picture(), key=8))


@pytest.mark.parametrize("where", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("augment", [EVERYTHING, MORE, Augment(shift=2, flip=True)])
def test_the_gpu_makes_the_same_images(augment, where):
    backend = backend_for(where)
    found, right = (augmented(augment, picture(), side, copies=33) for side in (backend, None))
    np.testing.assert_allclose(found, right, atol=1e-3)


def test_images_of_floats_change_as_bytes_of_the_same_values_do(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (43, *CASE.shape), np.uint8)
    pixels[..., 0] = 9  # a channel that scaling would wipe out
    np.save(tmp_path / "labels.npy", np.arange(43) % 3)

    def load(dtype, augment):
        np.save(tmp_path / "pixels.npy", pixels.astype(dtype))
        source = Source(inputs=tmp_path / "pixels.npy", labels=tmp_path / "labels.npy")
        return data.load(DataSettings(source, scale="standard", augment=augment), "classes").train

    def loss(dtype, augment):
        engine = Engine(CASE.network(), backend_for("cpu"))
        engine.load(random_weights(engine.network, seed=0))
        trainer = Trainer(
            engine,
            load(dtype, augment).examples,
            replace(CASE.full_hparams(), augments={INPUT: augment} if augment else {}),
        )
        trainer.run(0, 0, [0.03] * trainer.steps_per_epoch)
        return trainer.finish_epoch()["nll"]

    assert loss("f4", EVERYTHING) == pytest.approx(loss("u1", EVERYTHING), rel=1e-5)
    assert loss("f4", None) != pytest.approx(loss("u1", EVERYTHING), rel=1e-3)
    assert load("f4", EVERYTHING).fingerprint == load("f4", None).fingerprint


@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_a_resumed_run_has_the_same_bits(device, precision):
    whole, first = (CASE.trainer(backend_for(device, precision)) for _ in range(2))
    for epoch in range(2):
        whole.run(epoch, 0, [0.03] * 3)
    first.run(0, 0, [0.03] * 2)
    second = CASE.trainer(backend_for(device, precision))
    second.restore(first.state())
    second.run(0, 2, [0.03])
    second.run(1, 0, [0.03] * 3)
    np.testing.assert_equal(second.state(), whole.state())
