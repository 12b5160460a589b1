"""Packed files, JSON Lines, and formats that are refused by name."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from nettrain import data
from nettrain.data.source import Source
from nettrain.errors import DataError
from tests.data.helpers import dense, load, npy, parquet, raw, streamed
from tests.data.spellings import TABLE, spell


def zipped(*contents, names=("table", "other")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in zip(names, contents, strict=False):
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("table.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def json_lines(table):
    return "".join(json.dumps(dict(zip(table[0], row, strict=True)), default=str) + "\n" for row in table[1:])


PACKINGS = {
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
    "zip from a Mac": lambda content: zipped(b"", content, b"\0", names=("d/", "d/t", "__MACOSX/d/._t")),
    "zip of gzip": lambda content: zipped(gzip.compress(content)),
}
ROWS = [[1, 2], [3, 4]]
FORMATS = {
    "csv": b"a,b,y\n1,2,0\n3,4,1\n",
    "jsonl": b'{"a": 1, "b": 2, "y": 0}\n{"a": 3, "b": 4, "y": 1}\n',
    "arff": b"@relation r\n@attribute a real\n@attribute b real\n@attribute y {0,1}\n@data\n1,2,0\n3,4,1\n",
    "parquet": parquet({"a": [1, 3], "b": [2, 4], "y": [0, 1]}),
    "npy": npy(np.array([[1, 2, 0], [3, 4, 1]])),
    "libsvm": b"0 1:1 2:2\n1 1:3 2:4\n",
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_every_format_may_be_packed(file, packing):
    for name, content in FORMATS.items():
        assert raw(file(PACKINGS[packing](content)), label=1 if name == "libsvm" else 3) == ROWS, name


@pytest.mark.parametrize("packing", ["bzip2", "xz", "zstd", "zip"])
def test_a_cut_off_packed_file_is_refused(file, packing):
    whole = PACKINGS[packing](spell(TABLE).encode())
    for lost in (2, len(whole) // 2):
        with pytest.raises(DataError, match=f"the {packing} file is cut off or damaged"):
            load(file(whole[:-lost]), label="kind")


@pytest.mark.parametrize("packing", ["bzip2", "xz", "zstd"])
def test_packed_files_that_were_joined_are_read_to_the_end(file, packing):
    assert raw(file(b"".join(map(PACKINGS[packing], [b"a,b,y\n1,2,0\n", b"3,4,1\n"]))), label="y") == ROWS


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (x)")
    return connection.serialize()


def feather():
    buffer, table = io.BytesIO(), pa.table({"x": [1]})
    with pa.ipc.new_file(buffer, table.schema) as writer:
        writer.write(table)
    return buffer.getvalue()


FOREIGN = {
    r"a zip archive of 2 files \(table, other\)": zipped(b"x", b"y"),
    "an NPZ archive": zipped(b"x", b"y", names=("x.npy", "y.npy")),
    "a tar archive": tarred(FORMATS["csv"]),
    "a Python pickle": pickle.dumps([1]),
    "an SQLite database": database(),
    "a Feather": feather(),
    "an HDF5 file": b"\x89HDF\r\n\x1a\n\0\0",
    "a PDF": b"%PDF-1.7\n%\xe2\xe3\n",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "a web page": b"\n<!DOCTYPE html>\n<html>",
    "a JSON document": json.dumps([{"x": 1, "y": 2}], indent=1).encode(),
    "a JSON document.*JSON Lines": json.dumps({"x": [1], "y": [2]}, indent=1).encode(),
    "a JSON document.*orient": json.dumps({"x": {"0": 1}, "y": {"0": 2}}).encode(),
    "a JSON array on each line": b"[1, 2, 0]\n[3, 4, 1]\n",
    "a Matrix Market file": b"%%MatrixMarket matrix coordinate real general\n3 3 1\n1 1 1.0\n",
    "LIBSVM with several labels": b"1,2 1:1 2:3\n2,3 1:2 2:1\n",
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_format_that_is_not_read_is_named(file, name):
    with pytest.raises(DataError, match=f"is {name}") as refusal:
        load(file(FOREIGN[name]), label=-1)
    assert "encoding" not in str(refusal.value)


def test_json_lines_read_as_the_same_table_in_csv(file):
    clean, path = load(file(spell(TABLE)), label="kind"), file("\ufeff" + json_lines(TABLE) + "\r\n")
    for residency in ("host", "disk"):
        assert load(path, label="kind", residency=residency).train.fingerprint == clean.train.fingerprint
    np.testing.assert_array_equal(streamed(path, clean.encoding), dense(clean.train.examples))


def test_keys_may_come_in_any_order_late_or_not_at_all(file):
    rows = '{"a": 1, "y": true}\n{"y": false, "a": null}\n'
    rows += '{"a": "3", "y": true, "b": 5}\n{"b": NaN, "y": false}\n'
    assert raw(file(rows), label="y") == [[1, 5, 0, 1], [2, 5, 1, 1], [3, 5, 0, 0], [2, 5, 1, 1]]


def test_a_long_id_and_an_empty_object_survive(file):
    encoding = load(
        file("id;a;y\n1;0,5;u\n2;1,5;v\n"), label="y", id=("id",), decimal=",", scale="none"
    ).encoding
    (chunk,) = data.stream(Source(file('{"id": 12345678901234567891, "a": 1.125}\n{}\n')), encoding)
    assert (chunk.ids, dense(chunk.examples).tolist()) == (
        {"id": ["12345678901234567891", ""]},
        [[1.125], [1]],
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1, "y": "v"', ":3: this line is not valid JSON"),
        ("[1, 2]", r":3: found '\[1, 2\]' where JSON Lines has an object"),
        ('{"a": 1, "a": 2, "y": "v"}', ":3: the key 'a' is given twice"),
        ('{"a": [1], "y": "v"}', ":3: column 'a' holds a list.*data.ignore"),
        ('{"b.c": 1, "b": {"c": 2}, "y": "v"}', ":3: the key 'b.c' is given twice"),
        ('{"a": Infinity, "y": "v"}', ":3: column 'a' holds inf"),
        ('{"a": 1, "y": "\\ud83d"}', "half of a character"),
    ],
)
def test_a_faulty_json_line_is_named(file, line, message):
    with pytest.raises(DataError, match=message):
        load(file(f'{{"a": 1, "y": "u"}}\n\n{line}\n'), label="y")


def test_a_nested_value_may_be_ignored(file):
    assert raw(file('{"a": 1, "t": [], "y": 0}\n{"a": 2, "t": {}, "y": 1}'), label="y", ignore=("t",)) == [
        [1],
        [2],
    ]


def test_a_remark_above_json_lines_is_named_and_can_be_skipped(file):
    path = file(b"// about\n" + FORMATS["jsonl"])
    with pytest.raises(DataError, match=":1: this line is not valid JSON"):
        load(path, label="y")
    assert raw(path, label="y", skip=1) == ROWS
