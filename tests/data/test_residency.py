"""Rows on disk, and rows in several files, are the same as those of one file in memory."""

import errno
import gzip
import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from nettrain import data
from nettrain.data.disk import cache, residency
from nettrain.data.features.scaling import fit_scaler
from nettrain.data.readers import rows
from nettrain.data.readers.text.reader import TextReader
from nettrain.data.source import Source
from nettrain.errors import DataError, RunError
from nettrain.rows import StoredRows
from tests.data.helpers import dense, idx, load, npy, parquet, settings

COUNT = 300
RANDOM = np.random.default_rng(0)
MATRIX = np.where(RANDOM.random((COUNT, 6)) < 0.05, np.nan, RANDOM.normal(5, 3, (COUNT, 6)).round()).astype(
    "f4"
)
PIXELS = RANDOM.integers(0, 256, (COUNT, 4, 3), np.uint8)
CLASSES = RANDOM.integers(0, 3, COUNT)
TABLE = {
    "x": MATRIX[:, 0].astype(float).tolist(),
    "day": [f"2024-0{1 + row % 9}-{10 + row % 17}" for row in range(COUNT)],
    "colour": [("red", "", "blue")[row % 7 % 3] for row in range(COUNT)],
    "town": [f"town {row * row % 211}" for row in range(COUNT)],
    "late": [str(row) if row < 100 else f"word {row % 3}" for row in range(COUNT)],
    "y": ["" if row == 250 else "abc"[CLASSES[row]] for row in range(COUNT)],
}


def csv(table, part=slice(None)):
    lines = [table, *list(zip(*table.values(), strict=True))[part]]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def arrays(file, inputs):
    return Source(inputs=file(inputs), labels=file(npy(CLASSES)))


def image_folder(file):
    folder = file("").parent / "images"
    for row, (pixels, label) in enumerate(zip(PIXELS[:30], CLASSES, strict=False)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / str(label) / f"{row}.png")
    return folder


PIXEL_TABLE = {f"p{at}": column for at, column in enumerate(PIXELS.reshape(COUNT, -1).T)} | {"y": CLASSES}
SOURCES = {
    "csv": (lambda file: file(csv(TABLE)), {"label": "y"}),
    "robust": (lambda file: file(gzip.compress(csv(TABLE).encode())), {"label": "y", "scale": "robust"}),
    "parquet": (lambda file: file(parquet(TABLE)), {"label": "y", "missing": ("5",)}),
    "embeddings alone": (
        lambda file: file(csv({name: TABLE[name] for name in ("town", "y")})),
        {"label": "y"},
    ),
    "pixel table": (lambda file: file(csv(PIXEL_TABLE)), {"label": "y", "shape": (4, 3, 1)}),
    "npy": (lambda file: arrays(file, npy(MATRIX)), {}),
    "npy with a mark": (lambda file: arrays(file, npy(MATRIX)), {"missing": ("5",)}),
    "npy by column": (lambda file: arrays(file, npy(np.asfortranarray(MATRIX))), {}),
    "npy table": (lambda file: file(npy(np.column_stack([CLASSES, PIXELS[:, 0]]))), {"label": 1}),
    "idx": (lambda file: arrays(file, idx(PIXELS)), {}),
    "gzipped idx": (lambda file: arrays(file, gzip.compress(idx(PIXELS.astype("i2")))), {}),
    "images": (image_folder, {}),
}


@pytest.fixture(autouse=True)
def small_chunks_and_own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(rows, "CHUNK_CELLS", 200)


def assert_alike(found, right):
    assert found.encoding == right.encoding and found.to_json() == right.to_json()
    for split, wanted in zip(found.splits.values(), right.splits.values(), strict=True):
        assert split.fingerprint == wanted.fingerprint
        assert np.array_equal(dense(split.examples), dense(wanted.examples))


def entries():
    return sorted(path for path in cache.root().glob("*/*") if path.is_dir())


@pytest.mark.parametrize("name", SOURCES)
def test_rows_on_disk_are_those_in_memory(name, file):
    make, keys = SOURCES[name]
    source, keys = make(file), keys | {"valid": 0.2}
    right = load(source, **keys)
    for _ in ("converting", "from the cache"):
        found = load(source, residency="disk", **keys)
        assert_alike(found, right)
    examples, wanted = pickle.loads(pickle.dumps(found.valid.examples)), right.valid.examples
    picks = np.array([3, 0, 3, 1])
    for stored, held in ((examples[name], wanted[name]) for name in wanted.fields if name != "labels"):
        if held.size:
            assert isinstance(stored, StoredRows) and stored.dtype == held.dtype
            assert np.array_equal(stored[picks], held[picks])


def test_npy_is_read_in_place(file):
    source = arrays(file, npy(MATRIX))
    assert load(source, residency="disk", test=0.1).train.examples["numbers"].path == source.inputs
    assert not cache.root().exists()


def test_text_is_converted_once_also_for_resuming(file, monkeypatch):
    keys = settings(file(csv(TABLE | {"y": CLASSES})), label="y", valid=0.2, residency="disk")
    first, made = data.load(keys, "classes"), entries()
    monkeypatch.setattr(TextReader, "chunks", None)
    assert_alike(data.load(keys, "classes", first.encoding), first)
    assert data.load_split(keys, first.encoding, "valid").fingerprint == first.valid.fingerprint
    assert entries() == made


@pytest.mark.parametrize(
    "keys", [{"categorical": ("x",)}, {"missing": ("5",)}, {"ignore": ("day",)}, {"valid": 0.3}]
)
def test_other_settings_never_get_stale_rows(file, keys):
    path = file(csv(TABLE))
    for each in (keys, {}, keys):
        assert_alike(load(path, label="y", residency="disk", **each), load(path, label="y", **each))


def test_a_changed_source_is_noticed_and_its_old_cache_removed(file):
    path = file("x,y\n1,a\n2,b\n")
    load(path, label="y", scale="none", residency="disk")
    old, before = entries(), path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The clock of files ticks only every few ms.
        path.write_text("x,y\n7,a\n2,b\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert dense(load(path, label="y", scale="none", residency="disk").train.examples).tolist() == [[7], [2]]
    assert len(entries()) == len(old) and not set(entries()) & set(old)


def test_a_damaged_cache_is_made_again(file):
    path = file(csv(TABLE))
    load(path, label="y", residency="disk")
    for entry in entries():
        next(part for part in entry.iterdir() if part.name != cache.RECORD).write_bytes(b"cut")
    (entry.parent / "partial-left-by-a-kill").mkdir()
    assert_alike(load(path, label="y", residency="disk"), load(path, label="y"))
    assert len(entries()) == 2


def test_a_full_disk_is_named_and_leaves_nothing(file, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match=r"(?s)No space left.*XDG_CACHE_HOME"):
        load(file(csv(TABLE)), label="y", residency="disk")
    assert not entries()


@pytest.mark.parametrize("name", ["csv", "parquet", "npy", "images"])
def test_rows_go_to_disk_when_memory_is_short(name, file, monkeypatch, said):
    make, keys = SOURCES[name]
    source = make(file)
    assert (
        isinstance(load(source, **keys).train.examples["numbers"], np.ndarray) and "from disk" not in said()
    )
    monkeypatch.setattr(residency, "memory_limit", lambda: 1000)
    assert isinstance(load(source, **keys).train.examples["numbers"], StoredRows) and "from disk" in said()
    assert isinstance(load(source, residency="host", **keys).train.examples["numbers"], np.ndarray)


def test_rows_that_fit_only_until_they_are_encoded_go_to_disk(file, monkeypatch):
    path = file(csv({"c": [f"c{row % 60}" for row in range(COUNT)], "y": CLASSES}))
    right = load(path, label="y")
    monkeypatch.setattr(residency, "memory_limit", lambda: 60_000)
    found = load(path, label="y")
    assert_alike(found, right)
    assert isinstance(found.train.examples["numbers"], StoredRows) and len(entries()) == 1


@pytest.mark.parametrize("place", ["disk", "device"])
def test_sparse_rows_stay_on_the_host(file, place):
    with pytest.raises(DataError, match=r"sparse rows.*data\.residency"):
        load(file("1 1:0.5 3:1\n0 2:1\n"), residency=place)


def test_faults_on_disk_name_their_place(file):
    with pytest.raises(DataError, match=r"csv:282: column 'x' holds 'oops'"):
        load(file(csv(TABLE | {"x": [1] * 280 + ["oops"] + [2] * 19})), label="y", residency="disk")
    with pytest.raises(DataError, match=r"row 201: column 1 holds inf"):
        load(arrays(file, npy(np.where(np.arange(COUNT)[:, None] == 200, np.inf, MATRIX))), residency="disk")
    with pytest.raises(DataError, match="holds more"):
        load(arrays(file, npy(MATRIX) + npy(MATRIX)), residency="disk")


def test_statistics_merged_from_tiles_are_those_of_whole_columns():
    matrix = np.random.default_rng(0).normal(1e6, 2, (20_000, 4)) + np.arange(20_000)[:, None] / 1000
    matrix[:9000, 1], matrix[::3, 2], matrix[:, 3] = np.nan, np.nan, 0.1
    scaler, gaps = fit_scaler(matrix, np.arange(len(matrix)), "standard", None)
    assert gaps.tolist() == [False, True, True, False] and (scaler.center[3], scaler.factor[3]) == (0.1, 0)
    assert scaler.center == pytest.approx(np.nanmean(matrix, axis=0), rel=1e-12)
    assert 1 / scaler.factor[:3] == pytest.approx(np.nanstd(matrix, axis=0)[:3], rel=1e-9)


PARTS = (slice(100), slice(100, 101), slice(101, None))


@pytest.mark.parametrize("place", [None, "disk"])
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_shards_read_as_one_file(file, format, place, said):
    def save(table, part, name):
        rows = {key: cells[part] for key, cells in table.items()}
        return file(csv(rows) if format == "csv" else parquet(rows), name)

    right = load(save(TABLE, slice(None), "whole"), label="y", test=0.1)
    for number, part in reversed(list(enumerate(PARTS))):
        folder = save(dict(reversed(TABLE.items())) if number else TABLE, part, f"part-{number}").parent
    assert_alike(load(folder / "part-*", label="y", test=0.1, residency=place), right)
    assert ("part-2:151" if format == "csv" else "part-2, row 150") in said()
    assert sum(len(chunk.examples) for chunk in data.stream(folder / "part-?", right.encoding)) == COUNT


def test_shards_of_arrays_pair_up_and_a_new_one_is_noticed(file):
    right = load(arrays(file, npy(MATRIX)))
    for number, part in enumerate(PARTS):
        file(npy(CLASSES[part]), f"y{number}")
        folder = file(npy(MATRIX[part]), f"x{number}").parent
        found = load(source := Source(inputs=folder / "x*", labels=folder / "y*"), residency="disk")
    assert_alike(found, right)
    with pytest.raises(DataError, match=r"matches 3 file\(s\), but .* matches 2"):
        load(replace(source, labels=folder / "y[01]"))


def test_brackets_in_a_name_that_exists_are_no_pattern(file, tmp_path):
    (tmp_path / "set [a]").mkdir()
    path = file("x,y\n1,a\n2,b\n", "set [a]/rows[1].csv")
    assert load(path, label="y").train.rows == load(path.with_name("*.csv"), label="y").train.rows == 2


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        ("x;z;y\n1;2;a\n", r"part-2 has other columns than .*part-1 \('z'\)"),
        ("x;y\n1,5;a\n", "part-2 has ',' as its decimal mark"),
        ("x;y\n1;a\noops;b\n", "part-2:3: column 'x' holds 'oops'"),
        (None, "no file has this name or matches this pattern"),
    ],
)
def test_unlike_shards_are_refused(file, second, fault):
    folder = file("x;y\n" + "1.5;a\n2.5;b\n" * 10, "part-1" if second else "other").parent
    if second:
        file(second, "part-2")
    with pytest.raises(DataError, match=fault):
        load(folder / "part-*", label="y")
