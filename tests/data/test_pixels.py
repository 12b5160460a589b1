"""Images keep their bits, their axes and their classes."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from nettrain.config import load_config
from nettrain.data.readers.images import pixels
from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.spec import INPUT
from nettrain.tasks.init import init
from tests.data.helpers import dense, label_names, load, npy, raw, streamed

DEEP = np.random.default_rng(0).integers(29500, 29690, (2, 3, 4)).astype(np.uint16)
BYTES = np.arange(6, dtype=np.uint8).reshape(2, 3) * 40


@pytest.fixture
def save(tmp_path):
    def write(name, values=BYTES, **options):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(values) if isinstance(values, bytes) else Image.fromarray(values).save(
            path, **options
        )
        return path

    return write


def png16(values):
    """Pillow writes only greys with 16 bits."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    height, width, channels = values.shape
    header = struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def tiff16(values, order, compress=False):
    height, width, channels = values.shape
    strip = values.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if compress else strip
    tags = {256: width, 257: height, 258: 16, 259: 8 if compress else 1, 262: 2, 273: 8, 277: channels}
    entries = [struct.pack(f"{order}2HI2H", tag, 3, 1, value, 0) for tag, value in tags.items()]
    entries.append(struct.pack(f"{order}2HI2H", 279, 3, 1, len(strip), 0))
    start = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + len(strip))
    return start + strip + struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4)


DEEP_FILES = {
    "grey.png": (DEEP[..., 0], 1),
    "grey.tif": (DEEP[..., 0], 1),
    "grey.pgm": (DEEP[..., 0], 1),
    "floats.tif": (DEEP[..., 0].astype(np.float32), 1),
    "grey and alpha.png": (png16(DEEP[..., :2]), 2),
    "colour.png": (png16(DEEP[..., :3]), 3),
    "alpha.png": (png16(DEEP), 4),
    "little.tif": (tiff16(DEEP[..., :3], "<"), 3),
    "big.tif": (tiff16(DEEP[..., :3], ">"), 3),
    "packed.tif": (tiff16(DEEP[..., :3], ">", compress=True), 3),
}


@pytest.mark.parametrize("name", DEEP_FILES)
def test_all_sixteen_bits_are_kept(save, name):
    content, channels = DEEP_FILES[name]
    assert raw(save(name, content), "optional", shape=(2, 3, channels)) == [
        DEEP[..., :channels].ravel().tolist()
    ]


def test_deep_images_are_standardised_and_bytes_join_their_range(save, tmp_path, said):
    deep, shallow = save("a.png", DEEP[..., 0]), save("b.png")
    assert dense(load(deep, "optional").train.examples).std() == pytest.approx(1)
    assert raw(tmp_path, "optional")[1] == (BYTES.ravel() * 257.0).tolist()
    encoding = load(deep, "optional", scale="unit").encoding
    np.testing.assert_allclose(streamed(shallow, encoding)[0], BYTES.ravel() / 255, 1e-6)
    encoding = load(shallow, "optional", scale="none").encoding
    assert streamed(deep, encoding)[0].tolist() == (DEEP[..., 0].ravel() >> 8).tolist()
    assert "cut to the 8 bits that the model learnt from" in said()


def test_an_image_is_known_by_its_content(save, tmp_path, said):
    for name in ("a/1.bmp", "b/1.gif", "c/1.TIFF", "d/1.pgm"):
        save(name)
    save("e/1.jpg", format="WEBP", lossless=True)
    save("f/no suffix", format="PNG")
    save("g/1.txt", b"notes")
    assert label_names(load(tmp_path)) == list("abcdef")
    assert raw(tmp_path, shape=(2, 3, 1)) == [BYTES.ravel().tolist()] * 6
    assert "no image was read from g, so there is no such class" in said()
    with pytest.raises(DataError, match="it is an HEIC image"):
        load(save("h/1.jpg", b"\0\0\0\x18ftypheic").parent, "optional")


XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"xmp": XMP, "quality": 100}),
        ("a.tif", {"tiffinfo": {274: 6}}),
        ("a.webp", {"xmp": XMP, "lossless": True}),
    ],
)
def test_an_image_is_turned_wherever_its_orientation_is_recorded(save, name, options):
    dataset = load(save(name, **options), "optional", scale="none")
    shape = dataset.encoding.signature.inputs[INPUT].shape
    assert shape[:2] == (3, 2)
    np.testing.assert_allclose(
        dense(dataset.train.examples).reshape(shape)[..., 0], np.rot90(BYTES, -1), atol=2
    )


def test_our_limit_on_pixels_stands_in_for_pillows(save, monkeypatch, recwarn):
    path = save("a.png")
    for theirs in (2, 5):  # It refuses an image of twice its limit, and warns of one between.
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", theirs)
        assert raw(path, "optional") == [BYTES.ravel().tolist()]
    assert (list(recwarn), Image.MAX_IMAGE_PIXELS) == ([], 5)
    monkeypatch.setattr(pixels, "MAX_PIXELS", 5)
    with pytest.raises(DataError, match="has 2 × 3 pixels; the limit is 5"):
        load(path, "optional")


@pytest.mark.parametrize(
    "names", [("1.1", "1.10", "1.2"), ("007", "7", "8"), ("1", "2", "NA"), ("?", "Yes", "true")]
)
def test_each_folder_is_a_class_whatever_its_name(save, tmp_path, names):
    for name in names:
        save(f"{name}/a.png")
    assert label_names(load(tmp_path)) == list(names)


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "train", "valid": "val", "test": "test"},
        {"train": "Training", "test": "Testing"},
        {"train": "seg_train", "valid": "validationSet"},
        {"train": "train"},
    ],
)
def test_split_folders_are_not_classes(save, tmp_path, splits):
    for split in splits.values():
        for number in range(6):
            save(f"pets/{split}/{('cat', 'dog')[number % 2]}/{number}.png")
    with pytest.raises(
        DataError, match=f"splits of the data, not classes.*`data.train: .*{splits['train']}`"
    ):
        load(tmp_path / "pets")
    settings = load_config(init(tmp_path / "pets", output=tmp_path / "pets.yaml")).data
    assert {name: getattr(settings, name).path.name for name in splits} == splits
    assert (
        load(settings.train).encoding.classes
        == load(tmp_path / "pets", "optional").encoding.classes
        == ("cat", "dog")
    )


def test_a_class_may_be_called_train(save, tmp_path):
    for name in ("bus/a.png", "train/steam/a.png"):
        save(name)
    assert label_names(load(tmp_path)) == ["bus", "train"]


LAST = np.random.default_rng(0).normal(size=(4, 5, 6, 3)).astype(np.float32)
FIRST = LAST.transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    "array", [LAST, FIRST, LAST.reshape(4, 30, 3), FIRST.reshape(4, 3, 30), LAST[:, None]]
)
@pytest.mark.parametrize("residency", ["host", "disk"])
def test_channels_are_moved_last_for_training_and_for_a_model(file, array, residency):
    dataset = load(file(npy(array)), "optional", shape=(5, 6, 3), scale="none", residency=residency)
    np.testing.assert_array_equal(dense(dataset.train.examples), LAST.reshape(4, -1))
    for given in (file(npy(array)), LAST, FIRST):
        np.testing.assert_array_equal(streamed(given, dataset.encoding), LAST.reshape(4, -1))


def test_without_a_shape_a_note_says_where_the_channels_are_taken_to_be(file, said):
    assert raw(file(npy(FIRST)), "optional") == LAST.reshape(4, -1).tolist()
    assert "channels first, and are read as images of 5 × 6 × 3" in said()
    assert raw(file(npy(FIRST)), "optional", shape=(3, 5, 6)) == FIRST.reshape(4, -1).tolist()


@pytest.mark.parametrize(("row", "shape"), [((13, 16, 16), (16, 16, 13)), ((8, 8, 13), (8, 8, 13))])
def test_many_channels_get_a_note_wherever_they_lie(file, said, row, shape):
    assert load(file(npy(np.zeros((2, *row)))), "optional").encoding.signature.inputs[INPUT].shape == shape
    assert "data.shape" in said()


def test_a_shape_that_would_scramble_the_pixels_is_refused(file):
    with pytest.raises(DataError, match=r"rows of 5 × 6 × 3 values.*would scramble"):
        load(file(npy(LAST)), "optional", shape=(6, 5, 3))


def test_labels_of_the_wrong_shape_are_blamed_on_their_own_file(file):
    source = Source(file(npy(LAST), "x.npy"), labels=file(npy(LAST[:, 0, 0]), "y.npy"))
    with pytest.raises(DataError, match=r"y.npy has 3 labels a row"):
        load(source)
