"""NPY, IDX, LIBSVM, ARFF and Parquet."""

import gzip
import struct
import subprocess
import sys
import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.rows import SparseRows
from nettrain.spec import INPUT
from tests.data.helpers import dense, idx, label_names, load, npy, parquet, raw, streamed

IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3) * 10
LABELS = np.array([3, 1, 3, 7], np.uint8)


@pytest.mark.parametrize(
    "save", [npy, idx, lambda array: gzip.compress(idx(array)), lambda array: npy(np.asfortranarray(array))]
)
def test_byte_images_stay_bytes(file, save):
    dataset = load(Source(inputs=file(save(IMAGES)), labels=file(save(LABELS))))
    assert (dataset.encoding.signature.inputs[INPUT].shape, dataset.train.examples["numbers"].dtype) == (
        (2, 3, 1),
        np.uint8,
    )
    np.testing.assert_allclose(dense(dataset.train.examples), IMAGES.reshape(4, 6) / 255, 1e-6)
    assert label_names(dataset) == ["3", "1", "3", "7"]


def test_an_idx_run_imports_neither_pyarrow_nor_pillow(file):
    script = (
        "import sys, pathlib; from nettrain.data import load; from nettrain.data.settings import *;"
        "load(DataSettings(Source(pathlib.Path(sys.argv[1]))), 'optional');"
        "print([name for name in ('pyarrow', 'PIL') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, file(idx(IMAGES))], text=True) == "[]\n"


def test_an_image_is_standardised_channel_by_channel(file):
    images = np.random.default_rng(0).normal([0, 100], [1, 20], (30, 4, 5, 2))
    scaled = dense(load(file(npy(images)), "optional").train.examples).reshape(images.shape)
    np.testing.assert_allclose(scaled, (images - images.mean((0, 1, 2))) / images.std((0, 1, 2)), atol=1e-5)


def test_shape_reads_a_table_as_images_that_match_their_idx_form(file):
    table = file(
        "label,a,b,c,d,e,f\n"
        + "".join(f"{y},{','.join(map(str, x.ravel()))}\n" for x, y in zip(IMAGES, LABELS, strict=True))
    )
    images = Source(file(idx(IMAGES)), labels=file(idx(LABELS)))
    as_table, as_idx = load(table, label="label", shape=(2, 3, 1), test=images), load(images, test=table)
    assert (
        len({split.fingerprint for dataset in (as_table, as_idx) for split in dataset.splits.values()}) == 1
    )
    with pytest.raises(DataError, match=r"6 values a row, but `data.shape: \[2, 2, 1\]` needs 4"):
        load(table, label="label", shape=(2, 2, 1))
    with pytest.raises(DataError, match="rows of 3 × 2 × 1 values, but the model takes 2 × 3 × 1"):
        streamed(IMAGES.reshape(4, 3, 2), as_idx.encoding)


def test_npy_with_a_label_column_missing_cells_or_fields(file):
    matrix = np.array([[1, np.nan, 0], [3, 4, 1], [5, 8, 1]])
    rows = [[1, 6, 1], [3, 4, 0], [5, 8, 0]]
    assert raw(file(npy(matrix)), label=-1) == rows
    assert raw(Source(file(npy(matrix[:, :2])), labels=file(npy(np.array(["a", "b", "b"]))))) == rows
    assert raw(file(npy(np.rec.fromarrays(matrix.T, names="p,q,y"))), label="y") == rows


def test_a_matrix_of_labels_is_one_hot_or_several_targets(file):
    source = Source(file(npy(IMAGES)), labels=file(npy(np.eye(3)[[2, 0, 1, 2]])))
    assert label_names(load(source)) == ["2", "0", "1", "2"]
    assert load(source, "numbers").encoding.target_names == ("label_1", "label_2", "label_3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(IMAGES)[:-1], "promises 4 × 2 × 3 values, or 24 bytes, but the file can hold only 23"),
        (gzip.compress(idx(IMAGES)[:-1]), "holds only 23"),
        (gzip.compress(idx(IMAGES))[:-4], "gzip file is cut off"),
        (idx(IMAGES) + b"\0", "holds more"),
        (idx(IMAGES)[:9], "no valid IDX or NPY header"),
        (b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 28, 28), "promises 2,147,483,648 × 28 × 28"),
        (gzip.compress(b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 28, 28)), "promises 2,147,483,648"),
        (
            gzip.compress(
                b"\0\0\x08\x02" + struct.pack(">2I", 4, 9_000_000) + np.random.default_rng(0).bytes(50_000)
            ),
            "holds only 50,000",
        ),
        (
            npy(np.zeros((4, 2))).replace(b"(4, 2), }         ", b"(4000000000, 2), }"),
            "promises 4,000,000,000 × 2",
        ),
        (npy(np.zeros((3, 2))), "has 3 rows, but .* has 4 labels"),
        (npy(np.zeros((0, 2))), "has no rows"),
        (npy(np.array([{}, {}, {}, {}])), "pickled"),
        (npy(np.zeros((4, 2), complex)), "complex128"),
        (npy(np.array([[0, 0], [0, 0], [0, np.inf], [0, 0]])), "row 3: column 2 holds inf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_array_is_refused_before_any_large_allocation(file, content, message):
    source = Source(file(content), labels=file(npy(LABELS)))
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=message):
            load(source)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_libsvm_keeps_the_training_base_and_width(file, said):
    dataset = load(file("# about\n+1 qid:3 3:0.5 1:2 # note\n\n-1\n-1 2:1e1\n"))
    assert isinstance(dataset.train.examples["numbers"], SparseRows)
    assert dense(dataset.train.examples).tolist() == [[2, 0, 0.5], [0, 0, 0], [0, 10, 0]]
    assert streamed(file("1 0:9 2:1 4:9\n1:5\n"), dataset.encoding).tolist() == [[0, 1, 0], [5, 0, 0]]
    assert "2 value(s) at indices that the training data lacks are ignored" in said()
    zero_based = load(file("1 0:1\n2 2:1\n")).encoding
    assert streamed(file("1 1:7\n"), zero_based).tolist() == [[0, 7, 0]]


def test_a_position_is_refused_where_inputs_are_not_columns(file):
    with pytest.raises(DataError, match=r"`data.ignore: 2` cannot apply"):
        load(file("1 1:1 2:1\n0 1:2\n"), ignore=(2,))


def test_sparse_rows_are_standardised_without_being_filled_in(file):
    dataset = load(file("1 1:2 2:5\n2 2:5\n1 1:4 2:5\n2 1:100\n"), scale="standard", test=0.25, split="last")
    assert isinstance(dataset.train.examples["numbers"], SparseRows)
    np.testing.assert_allclose(
        dense(dataset.train.examples), np.array([[0, 0], [-1, 0], [1, 0]]) * 1.5**0.5, 1e-6
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2147483648:1", "index 2,147,483,648 is past the limit of 10,000,000"),
        ("1 3:1 3:2", "index 3 is given twice"),
        ("1 3:1e99", "index 3 has too large a value"),
        ("1 3:1 4:x", "found '4:x'"),
        ("1 3:1 4:", "found '4:'"),
        ("1 -3:1", "found '-3:1'"),
        ("1,2 3:1", "found ',2'"),
    ],
)
def test_a_faulty_libsvm_line_is_named(file, line, message):
    with pytest.raises(DataError, match=f":3: {message}"):
        load(file(f"1 1:1\n\n{line}\n0 2:1\n"))


ARFF = """% about
@RELATION 'a b'
@ATTRIBUTE 'the size' NUMERIC
@attribute grade {1, 2}
@attribute note string
@attribute y {'no, never', yes}
@DATA
"""


@pytest.mark.parametrize(
    "rows",
    [
        "1.5, 2, 'it\\'s', yes % remark\n?,1,\"50%\",'no, never'\n0,1,?,yes\n",
        "{0 1.5, 1 2, 2 'it\\'s', 3 yes}\n{0 ?, 2 '50%'}\n{3 yes}\n",
    ],
)
def test_arff_rows_dense_and_sparse(file, rows):
    dataset = load(file(ARFF + rows), label="y", scale="none")
    assert label_names(dataset) == ["yes", "no, never", "yes"]
    assert [each.values for each in dataset.encoding.features.categories] == [("1", "2"), ("50%", "it's")]
    assert dense(dataset.train.examples).tolist() == [
        [1.5, 0, 0, 1, 0, 1, 0],
        [0.75, 1, 1, 0, 1, 0, 0],
        [0, 0, 1, 0, 0, 0, 1],
    ]


def test_sparse_arff_of_numbers_stays_sparse(file):
    text = (
        "@relation r\n@attribute a real\n@attribute y {p,q}\n@attribute b {0,1}\n@data\n{2 1}\n{0 4, 1 q}\n"
    )
    examples = load(file(text), label="y").train.examples
    assert isinstance(examples["numbers"], SparseRows)
    assert dense(examples).tolist() == [[0, 1], [4, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF, ":7: there is a header but no rows"),
        (ARFF.replace("@DATA\n", ""), "no @data line"),
        (ARFF.replace("string", "relational") + "1,1,a,yes", ":6: found .* a relational attribute"),
        (ARFF + "1,1,yes", ":8: this row has 3 cell"),
        (ARFF + "1,1,'a,yes", ":8: a quote is not closed"),
        (ARFF + "{4 1}", ":8: a sparse row"),
        (ARFF + "{0 big}", ":8: column 'the size' .*holds 'big'"),
        (ARFF + "big,1,a,yes\n2,1,a,'no, never'", ":8: column 'the size' holds 'big'"),
    ],
)
def test_a_faulty_arff_is_named(file, text, message):
    with pytest.raises(DataError, match=message):
        load(file(text), label="y")


def test_parquet_types_read_as_their_text_would(file):
    columns = {
        "count": pa.array([1, None, 3], pa.int8()),
        "price": [Decimal("1.25"), Decimal("2.5"), None],
        "flag": [True, False, None],
        "day": [date(2024, 1, 2), None, date(2024, 5, 6)],
        "seen": pa.array([datetime(2024, 1, 2, 3), datetime(2024, 1, 5, 4), None], pa.timestamp("ns", "UTC")),
        "grade": pa.array(["1", "2", "1"]).dictionary_encode(),
        "__index_level_0__": [5, 7, 9],
        "y": [1.0, 2.0, 1.0],
    }
    text = (
        "count,price,flag,day,seen,grade,y\n1,1.25,true,2024-01-02,2024-01-02 03:00,1,1.0\n"
        ",2.5,false,,2024-01-05 04:00,2,2.0\n3,,,2024-05-06,,1,1.0\n"
    )
    expected = load(file(text), label="y", categorical=("grade",))
    for content in (parquet(columns), gzip.compress(parquet(columns))):
        assert load(file(content), label="y").train.fingerprint == expected.train.fingerprint
        np.testing.assert_array_equal(
            streamed(file(content), expected.encoding), dense(expected.train.examples)
        )


def test_faulty_parquet(file):
    content = parquet(
        {"x": [1, 2], "tags": pa.array([[("n", 1)], []], pa.map_(pa.string(), pa.int8())), "y": ["a", "b"]}
    )
    with pytest.raises(DataError, match=r"column 'tags' holds map.*data.ignore"):
        load(file(content), label="y")
    content = parquet({"x": [1, 2], "tags": [[1], [2]], "y": ["a", "b"]})
    assert raw(file(content), label="y", ignore=("tags",)) == [[1], [2]]
    with pytest.raises(DataError, match="not a whole Parquet file"):
        load(file(content[:-9]), label="y")
    with pytest.raises(DataError, match="has no rows"):
        load(file(parquet({"x": pa.array([], pa.int8()), "y": pa.array([], pa.int8())})), label="y")
