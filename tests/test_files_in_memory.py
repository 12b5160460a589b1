"""Images and sounds that Python hands to a model one by one."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nettrain
from tests.speech import sounds

PATHS = ["photos/b/1.png", "photos/a/0.png"]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(4):
        (folder := Path("photos", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(0, 256, (20 + number, 31, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    config = {"data": {"train": "photos", "shape": [6, 6, 3]}, "network": ["flatten", "softmax"]}
    return nettrain.train(config, "train.epochs=1", device="cpu")


@pytest.mark.parametrize(
    "form",
    [
        str,
        Path,
        Image.open,
        lambda path: Path(path).read_bytes(),
        lambda path: io.BytesIO(Path(path).read_bytes()),
    ],
)
def test_each_form_gives_the_pixels_of_its_file(model, form):
    right = np.concatenate([model.embed(path) for path in PATHS])
    np.testing.assert_array_equal(model.embed(form(PATHS[0])), right[:1])
    np.testing.assert_array_equal(model.embed([form(path) for path in PATHS]), right)
    assert len(model.predict([form(path) for path in PATHS])) == 2


def test_a_series_of_paths_is_a_list_of_them(model):
    assert model.predict(pd.Series(PATHS, index=[5, 3])).equals(model.predict(PATHS))


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", "jpg"), ("CMYK", "jpg"), ("P", "gif"), ("LA", "png"), ("F", "tif")]
)
def test_a_pil_image_is_turned_and_converted_as_its_file_is(model, mode, suffix):
    (exif := Image.Exif())[0x0112] = 6  # Lying on its side
    Image.open(PATHS[0]).resize((9, 11)).convert(mode).save(path := f"photo.{suffix}", exif=exif)
    np.testing.assert_array_equal(model.embed(Image.open(path)), model.embed(path))


@pytest.mark.parametrize(
    ("data", "words"),
    [([PATHS[0], None], "Item 2 is a NoneType"), ([PATHS[0], "gone.png"], "gone.png"), (b"", "tem 1")],
)
def test_a_bad_item_is_named(model, data, words):
    with pytest.raises(nettrain.DataError, match=words):
        model.predict(data)


def test_sounds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = {"data": sounds.folder(), "network": [{"global_pool": "mean"}, "softmax"]}
    model, paths = (
        nettrain.train(config, "train.epochs=1", device="cpu"),
        ["sounds/low/3.wav", "sounds/high/0.wav"],
    )
    right = np.concatenate([model.embed(path) for path in paths])
    np.testing.assert_allclose(model.embed([Path(paths[0]).read_bytes(), paths[1]]), right, atol=1e-5)
