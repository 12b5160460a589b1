"""How image files are resized, listed by a table, shared among processes and cached."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, PngImagePlugin

from nettrain import data
from nettrain.data.disk import cache
from nettrain.data.readers.images import decoding, workers
from nettrain.data.readers.images.resizing import image_steps
from nettrain.data.source import FileList, Resize
from nettrain.errors import DataError
from nettrain.rows import StoredRows
from tests.data.helpers import dense, label_names, load, npy, parquet, raw, streamed


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def folder(tmp_path):
    """Image N is all of the value 10 N."""
    for number in range(8):
        save(
            tmp_path / "pets" / ("cat", "dog")[number // 4] / f"{number}.png",
            np.full((2, 3), 10 * number, "u1"),
        )
    return tmp_path / "pets"


@pytest.fixture
def table(folder, file):
    rows = "pets/dog/5.png;rex;3,5;dog\npets\\cat\\1.png;tom;1,5;cat\npets/dog/7.png;bo;7;dog\n"
    return file("image;name;age;kind\n" + rows)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(
    ("resize", "shape", "expected"),
    [
        ("crop", (2, 2, 1), [[3, 4], [9, 10]]),
        ("pad", (4, 6, 1), [[0] * 6, [1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12], [0] * 6]),
        *(
            (how, (2, 6, 1), [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]])
            for how in ("stretch", "crop", "pad")
        ),
    ],
)
def test_resizing_keeps_the_middle_or_adds_black(tmp_path, resize, shape, expected, dtype):
    save(tmp_path / "a" / "wide.png", np.arange(1, 13, dtype=dtype).reshape(2, 6))
    dataset = load(tmp_path, "optional", shape=shape, resize=resize, scale="none")
    assert dense(dataset.train.examples).reshape(shape[:2]).tolist() == expected
    stored = data.Encoding.from_json(dataset.encoding.to_json())
    assert streamed(tmp_path / "a" / "wide.png", stored).reshape(shape[:2]).tolist() == expected


def test_padding_keeps_a_line_of_a_very_thin_image(tmp_path):
    save(tmp_path / "a" / "thin.png", np.full((1, 300), 9, "u1"))
    assert raw(tmp_path, "optional", shape=(3, 3, 1), resize="pad") == [[0, 0, 0, 9, 9, 9, 0, 0, 0]]


def test_a_large_jpeg_is_drafted_to_nearly_the_same_pixels(tmp_path):
    down, across = np.indices((480, 640))
    save(tmp_path / "a" / "photo.jpg", (128 + 100 * np.sin(down / 40) * np.cos(across / 60)).astype("u1"))
    whole = np.asarray(Image.open(tmp_path / "a" / "photo.jpg").resize((16, 16), Image.Resampling.BILINEAR))
    assert abs(raw(tmp_path, "optional", shape=(16, 16, 1))[0] - whole.ravel()).max() <= 2


@pytest.mark.parametrize(
    "keys", [{"files": "image", "label": "kind"}, {"files": 1, "label": -1, "header": True}]
)
def test_a_table_names_the_images_and_gives_the_labels(table, folder, keys, said):
    dataset = load(table, scale="none", **keys)
    assert dense(dataset.train.examples).tolist() == [[50] * 6, [10] * 6, [70] * 6]
    assert label_names(dataset) == ["dog", "cat", "dog"]
    assert "only the files are learnt from, and not 'name', 'age'" in said()
    encoding = data.Encoding.from_json(dataset.encoding.to_json())
    assert label_names(dataset, data.read(table, encoding)) == ["dog", "cat", "dog"]
    assert label_names(dataset, data.read(folder, encoding)) == ["cat"] * 4 + ["dog"] * 4
    (chunk,) = data.stream(pa.table({"image": [str(folder / "cat" / "2.png")]}), encoding)
    assert dense(chunk.examples).tolist() == [[20] * 6] and list(chunk.ids) == ["image"]


def test_a_table_gives_numbers_to_predict(table):
    dataset = load(table, "numbers", files="image", label="age")
    ages = dataset.encoding.signature.target.numbers.restore(dataset.train.examples["targets"])
    np.testing.assert_allclose(ages.ravel(), [3.5, 1.5, 7], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (
            "image,kind\npets/cat/0.png,a\npets/cat/0,b\n",
            {},
            r"csv:3: there is no file .*cat/0\. .* 1 of 2 rows",
        ),
        ("image,kind\npets/cat/0.png,a\n,b\n", {}, "csv:3: the cell is empty"),
        ("img,kind\npets/cat/0.png,a\n", {}, "no column 'image', which `data.files` names"),
        ("x,kind\n1,a\n2,b\n", {"files": None, "resize": "crop"}, "`data.resize` is for image files"),
        (npy(np.zeros((2, 3, 3))), {"label": None}, "is not a table, so `data.files` names no column"),
    ],
    ids=range(5),
)
def test_faults_in_a_table_of_images_are_named(folder, file, text, keys, message):
    with pytest.raises(DataError, match=message):
        load(file(text), **{"files": "image", "label": "kind"} | keys)


def test_listed_images_stream_from_disk_and_a_changed_one_is_read_again(table, folder, monkeypatch):
    monkeypatch.setattr(decoding, "chunk_rows", lambda width: 2)
    keys = {"files": "image", "label": "kind", "scale": "none", "residency": "disk"}
    dataset = load(table, **keys)
    assert isinstance(dataset.train.examples["numbers"], StoredRows)
    assert dataset.train.fingerprint == load(table, **keys | {"residency": None}).train.fingerprint
    save(folder / "cat" / "1.png", np.full((2, 3), 99, "u1"))
    assert dense(load(table, **keys).train.examples)[:, 0].tolist() == [50, 99, 70]


def test_workers_give_the_same_rows_and_the_first_error(folder, monkeypatch):
    encoding, alone = load(folder).encoding, load(folder).train.examples["numbers"]
    started, in_worker = [], workers._in_worker
    monkeypatch.setattr(workers, "_in_worker", lambda *job: started.append(job) or in_worker(*job))
    for name, value in {"TRIAL_SECONDS": 0, "SECONDS_A_WORKER": 1e-9, "thread_count": lambda: 2}.items():
        monkeypatch.setattr(workers, name, value)
    np.testing.assert_array_equal(data.read(folder, encoding)["numbers"], alone)
    assert len(started) == 2
    for name in ("cat/2.png", "dog/7.png"):
        (folder / name).write_bytes(b"\x89PNG")
    with pytest.raises(DataError, match=r"cat/2.png is not a whole image"):
        data.read(folder, encoding)


def test_what_was_slow_to_decode_is_kept_until_a_file_changes(folder, tmp_path, monkeypatch, said):
    monkeypatch.setattr(cache, "SECONDS_WORTH_KEEPING", 0)
    first = raw(folder)
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "open_image", None)
        assert raw(folder) == first
    assert raw(folder, shape=(1, 1, 1)) == [row[:1] for row in first]
    save(folder / "cat" / "0.png", np.full((2, 3), 99, "u1"))
    assert raw(folder) == [[99] * 6, *first[1:]]
    os.rename(folder / "cat" / "0.png", folder / "dog" / "9.png")
    assert raw(folder) == [*first[1:], [99] * 6]
    (tmp_path / "no folder").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "no folder"))
    assert raw(folder) == [*first[1:], [99] * 6] and "cannot be written" in said()


def test_small_images_are_opened_once_for_their_headers_and_their_pixels(folder, monkeypatch):
    monkeypatch.setattr(cache, "SECONDS_WORTH_KEEPING", 0)
    opened, open_image = [], decoding.open_image
    monkeypatch.setattr(decoding, "open_image", lambda path: opened.append(path.name) or open_image(path))
    assert raw(folder) == [[10 * number] * 6 for number in range(8)]
    assert opened == [f"{number}.png" for number in (0, *range(8))]


def test_the_first_image_does_not_decide_how_the_others_are_read(folder, monkeypatch):
    monkeypatch.setattr(cache, "SECONDS_WORTH_KEEPING", 0)
    save(folder / "dog" / "7.png", np.full((2, 3, 3), [1, 2, 3], "u1"))
    assert raw(folder)[6:] == [[60] * 18, [1, 2, 3] * 6]


def test_a_png_is_turned_upright_by_a_tag_that_follows_its_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # half a turn
    save(path := tmp_path / "a" / "late.png", np.array([[1, 2], [3, 4]], "u1"))
    content = path.read_bytes()
    with path.open("wb") as file:
        file.write(content[:-12])
        PngImagePlugin.putchunk(file, b"eXIf", exif.tobytes()[6:])
        file.write(content[-12:])
    assert raw(tmp_path, "optional") == [[4, 3, 2, 1]]


def by_the_manual(path, steps):
    """Runs the function that the manual gives to users of ONNX."""
    page = (Path(__file__).parents[2] / "docs" / "images.md").read_text()
    code = next(
        block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def pixels" in block
    )
    exec(code, names := {})
    return names["pixels"](path, json.loads(json.dumps(steps)))


@pytest.mark.parametrize("resize", [None, "pad", "crop", Resize("crop", "bicubic", 0.9)])
@pytest.mark.parametrize(("name", "channels"), [("a.jpg", 3), ("a.png", 4)])
def test_the_described_steps_give_the_very_pixels_of_predict(tmp_path, resize, name, channels):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (150, 210, channels), np.uint8))
    (exif := Image.Exif())[0x0112] = 6  # a quarter turn
    image.save(tmp_path / name, exif=exif)
    dataset = load(tmp_path / name, "optional", shape=(12, 16, 3), resize=resize, scale="none")
    stored = data.Encoding.from_json(json.loads(json.dumps(dataset.encoding.to_json())))
    expected = streamed(tmp_path / name, stored)[0]
    np.testing.assert_array_equal(
        by_the_manual(tmp_path / name, image_steps(stored.features, stored.reading, stored.rules)).ravel(),
        expected,
    )


def test_images_come_as_bytes_and_with_labels_beside_them(folder, tmp_path):
    paths = sorted(folder.rglob("*.png"))
    cells = [{"bytes": path.read_bytes(), "path": None} for path in paths]
    (tmp_path / "t.parquet").write_bytes(parquet({"image": cells, "y": list("abababab")}))
    dataset = load(tmp_path / "t.parquet", files="image", label="y", scale="none")
    assert dense(dataset.train.examples).tolist() == raw(folder)
    assert streamed(FileList([paths[3], cells[1]["bytes"]]), dataset.encoding)[:, 0].tolist() == [30, 10]
    rows = (
        json.dumps({"file_name": f"{p.parent.name}/{p.name}", "y": y})
        for p, y in zip(paths, "bbbaaaab", strict=True)
    )
    (folder / "metadata.jsonl").write_text("\n".join(rows))
    assert label_names(dataset, data.read(folder, dataset.encoding)) == list("bbbaaaab")


def test_a_photo_that_cannot_be_read_is_not_left_out_of_training(folder):
    (folder / "cat" / "0.heic").write_bytes(heic := b"\0\0\0\x18ftypheic")
    assert len(raw(folder)) == 8  # 0.png is its converted copy.
    (folder / "cat" / "9.heic").write_bytes(heic)
    with pytest.raises(DataError, match=r"9.heic cannot be read: it is an HEIC image"):
        load(folder)


def test_pixels_that_run_from_0_to_1_are_in_unit_scale_already(file):
    dataset = load(file(npy(np.full((2, 2, 2, 3), 0.5))), "optional", scale="unit")
    assert (dense(dataset.train.examples) == 0.5).all()
