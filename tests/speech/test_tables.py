"""Sounds that a table lists, holds, labels or cuts into stretches."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nettrain import data
from nettrain.data.readers.sounds import decoding
from nettrain.errors import DataError
from tests.data.helpers import label_names
from tests.sequences.files import loaded
from tests.speech.sounds import AUDIO, RATE, folder, save, spoken

WORDS = ["low", "high", "high", "low"]  # Each lasts 0.12 s.


def write(name, header, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in [header.split(","), *rows]))
    return {"train": name, "label": "y", "audio": AUDIO}


def clips(place, words=WORDS):
    return [(Path(save(f"{place}/{row}.wav", spoken(word))).name, word) for row, word in enumerate(words)]


def numbers(keys):
    return loaded(keys).train.examples["numbers"][:]


@pytest.fixture
def expected():
    return numbers(write("plain/t.csv", "clip,y", clips("plain")) | {"files": "clip"})


@pytest.mark.parametrize(
    ("header", "times", "keys"),
    [
        ("a,b", lambda at: (at * 0.12, 0.12), {"start": "a", "duration": "b"}),
        (
            "a,b",
            lambda at: (f"0:00.{12 * at:02}", "" if at == 3 else 0.12 * at + 0.12),
            {"start": 3, "end": "b"},
        ),
        ("offset,duration", lambda at: (at * 0.12, 0.12), {}),
        ("onset,offset", lambda at: (at * 0.12, at * 0.12 + 0.12), {}),
        ("Begin Time (s),End Time (s)", lambda at: (at * 0.12, at * 0.12 + 0.12), {}),
    ],
)
def test_stretches_are_the_sounds_that_they_would_be_as_files(expected, header, times, keys, monkeypatch):
    save("long.wav", spoken(" ".join(WORDS)))
    rows = [("long.wav", WORDS[at], *times(at)) for at in (3, 1, 0, 2)]
    opened, open_recording = [], decoding.open_recording
    monkeypatch.setattr(decoding, "open_recording", lambda file: opened.append(file) or open_recording(file))
    settings = write("t.csv", f"clip,y,{header}", rows) | {"files": {"column": "clip", **keys}}
    dataset = loaded(settings | {"audio": AUDIO | {"rate": RATE}})
    np.testing.assert_allclose(dataset.train.examples["numbers"], expected[[3, 1, 0, 2]], atol=1e-5)
    assert len(opened) == (1 if keys else 2)  # Times that no key names are checked against the header.
    stored = data.Encoding.from_json(json.loads(json.dumps(dataset.encoding.to_json())))
    np.testing.assert_array_equal(data.read("t.csv", stored)["numbers"], dataset.train.examples["numbers"])


@pytest.mark.parametrize(
    ("start", "end", "fault"),
    [
        (120, 240, "does not lie within"),
        (0, 9, "does not lie within"),
        (0.2, 0.1, "runs from"),
        ("soon", 1, "not a time"),
    ],
)
def test_a_stretch_that_is_not_in_its_recording_is_refused_by_its_line(start, end, fault):
    rows = [(save("long.wav", spoken("low high")), "low", 0, 0.1), ("long.wav", "high", start, end)]
    with pytest.raises(DataError, match=f"t.csv:3.*{fault}"):
        loaded(write("t.csv", "clip,y,a,b", rows) | {"files": {"column": "clip", "start": "a", "end": "b"}})


def test_times_in_another_unit_are_not_passed_over():
    rows = [(save("long.wav", spoken("low high")), "low", 0, 120), ("long.wav", "high", 120, 240)]
    with pytest.raises(DataError, match="not seconds within it"):
        loaded(write("t.csv", "clip,y,start_ms,end_ms", rows) | {"files": "clip"})


@pytest.mark.parametrize(
    ("table", "place"), [("c/t.csv", "c/clips"), ("c/meta/t.csv", "c/audio"), ("c/t.csv", "c/a/b")]
)
def test_the_files_are_found_in_a_folder_nearby(expected, table, place):
    np.testing.assert_array_equal(numbers(write(table, "clip,y", clips(place)) | {"files": "clip"}), expected)


def test_files_of_the_same_names_in_two_folders_are_not_mixed_up(expected):
    keys = write("c/rows.csv", "clip,y", clips("c/train"))
    write("c/test.csv", "clip,y", clips("c/test", WORDS[1:] + WORDS[:1]))
    with pytest.raises(
        DataError, match=r"in both .*c/test and .*c/train. Say which with `data.files.folder`"
    ):
        loaded(keys | {"files": "clip"})
    dataset = loaded(keys | {"files": {"column": "clip", "folder": "train"}, "test": "c/test.csv"})
    np.testing.assert_array_equal(dataset.train.examples["numbers"], expected)
    np.testing.assert_array_equal(dataset.test.examples["numbers"], expected[[1, 2, 3, 0]])


@pytest.mark.parametrize(
    "cell",
    [
        lambda path: path.read_bytes(),
        lambda path: {"bytes": path.read_bytes(), "path": "same.wav"},
        lambda path: {"bytes": path.read_bytes() if path.stem == "1" else None, "path": str(path)},
        lambda path: str(path).encode(),
    ],
)
def test_parquet_shards_hold_the_sounds_themselves(expected, cell):
    table = pa.table({"clip": [cell(Path(f"plain/{row}.wav")) for row in range(4)], "y": WORDS})
    for part in range(2):
        pq.write_table(table.slice(2 * part, 2), f"part-{part}.parquet")
    dataset = loaded({"train": "part-*.parquet", "files": "clip", "label": "y", "audio": AUDIO})
    np.testing.assert_array_equal(dataset.train.examples["numbers"], expected)
    np.testing.assert_array_equal(data.read(table, dataset.encoding)["numbers"], expected)


@pytest.mark.parametrize(("column", "label"), [("file_name,label", None), ("slice,kind", "kind")])
def test_a_table_beside_the_sounds_gives_their_labels(column, label):
    rows = [
        (save(f"city/fold{row // 2}/{row}.wav", spoken(word))[5:], word) for row, word in enumerate(WORDS)
    ]
    save("city/fold0/unlisted.wav", spoken("low"))
    write(
        "city/metadata.csv", column, [(Path(name).name if label else name, word) for name, word in rows[::-1]]
    )
    dataset = loaded({"train": "city", "label": label, "audio": AUDIO})
    assert label_names(dataset) == label_names(dataset, data.read("city", dataset.encoding)) == WORDS
    (chunk,) = data.stream("city", dataset.encoding)
    assert chunk.ids == {"path": sorted([*dict(rows), "fold0/unlisted.wav"])}


@pytest.mark.parametrize("header", ["file_name,label", "file_name,author", "other,thing"])
def test_subfolders_stay_the_classes_where_the_table_gives_no_others(header):
    keys = folder(each=1)
    before = loaded(keys)
    write(
        "sounds/metadata.csv", header, [("high/0.wav", 1), ("low/0.wav", 0)] if "file" in header else [(1, 2)]
    )
    assert (
        label_names(loaded(keys))
        == label_names(before, data.read("sounds", before.encoding))
        == ["high", "low"]
    )


def test_librispeech_has_its_transcripts_beside_each_chapter():
    for speaker, text in ((19, "low high"), (26, "high")):
        save(f"dev/{speaker}/7/{speaker}-7-0000.flac", spoken(text))
        Path(f"dev/{speaker}/7/{speaker}-7.trans.txt").write_text(f"{speaker}-7-0000 {text.upper()}\n")
    dataset = loaded({"train": "dev", "label": "text", "label_tokens": "words", "audio": AUDIO}, "ctc")
    assert dataset.encoding.classes == ("HIGH", "LOW")
    assert dataset.train.examples["transcripts"].tolist() == [[2, 1], [1, 0]]
