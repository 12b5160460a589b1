"""Other files against the training file's columns."""

import numpy as np
import pyarrow as pa
import pytest

from nettrain import data
from nettrain.errors import DataError
from tests.data.helpers import load, streamed


@pytest.fixture
def encoding(file):
    return load(file("y,id,age,Size\na,1,10,20\nb,2,30,40\n"), label="y", id=("id",), scale="none").encoding


@pytest.mark.parametrize(
    "text",
    [
        "Size,id,y,age\n2,7,a,1\n",
        " SIZE ,AGE\n2,1\n",
        "extra,age,extra,size\nx,1,inf,2\n",
        "Title\n\nage;size\n1;2\n",
        "a,7,1,2\n",
        "7,1,2\n",
        "1,2\n",
    ],
)
def test_columns_are_found_by_name_or_without_a_header_by_position(file, encoding, text):
    assert streamed(file(text), encoding).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,sizes\n1,2\n", "lacks 1 column.*'Size'"),
        ("p,q\n1,2\n", "lacks 2 column.*'age', 'Size'"),
        ("age,size,size\n1,2,3\n", "columns 2 and 3 are both called"),
        ("1,2,3,4,5\n", "has 5 columns and is matched by position"),
        ("7,1,2,\n", "unclear whether it has labels"),
        ("age,size\n", "header but no rows"),
    ],
)
def test_other_columns_are_refused(file, encoding, text, message):
    with pytest.raises(DataError, match=message):
        streamed(file(text), encoding)


def test_names_that_differ_only_in_case_are_two_columns(file):
    encoding = load(file("x,X,y\n1,2,a\n3,4,b\n"), label="y", scale="none").encoding
    assert streamed(file("X,x\n2,1\n"), encoding).tolist() == [[1, 2]]
    with pytest.raises(DataError, match="lacks 1 column"):
        streamed(file("x,z\n2,1\n"), encoding)


def test_scoring_needs_the_label_column(file, encoding):
    with pytest.raises(DataError, match="lacks the label column 'y'"):
        data.read(file("age,size\n1,2\n"), encoding)
    assert "labels" not in data.read(file("age,size\n1,2\n"), encoding, "optional")


def test_streaming_keeps_every_row_and_its_id_as_written(file, encoding):
    (chunk,) = data.stream(
        file("id,age,size,y\n007,1,2,\n1e3,,,junk\nNA,3,4,a\n007,5,6,b\n,7,8,b\n"), encoding
    )
    assert chunk.ids == {"id": ["007", "1e3", "NA", "007", ""]}
    assert chunk.examples["numbers"][:, 0].tolist() == [1, 20, 3, 5, 7]


def test_tables_and_arrays_in_memory(encoding):
    table = pa.table({"size": [2.0, None], "id": [2**60 + 1, 8], "age": ["1", "3"], "y": ["b", "a"]})
    (chunk,) = data.stream(table, encoding)
    assert (chunk.examples["numbers"].tolist(), chunk.ids) == (
        [[1, 2], [3, 30]],
        {"id": [str(2**60 + 1), "8"]},
    )
    assert data.read(table, encoding)["labels"].tolist() == [1, 0]
    examples = data.read((np.array([[1, 2], [3, np.nan]]), np.array(["b", "a"])), encoding)
    assert (examples["numbers"].tolist(), examples["labels"].tolist()) == ([[1, 2], [3, 30]], [1, 0])
    with pytest.raises(DataError, match="Cannot read a int"):
        data.read(5, encoding)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": 4}, "no column 4.*from 1 to 3"),
        ({"label": 0}, "no column 0"),
        ({"label": 1}, "is a position, but column 2 is called 1"),
        ({"label": "y", "ignore": ("xx",)}, "`data.ignore` names. Did you mean 'x'"),
        ({"label": "y", "id": (3,)}, "is the label, and also under"),
    ],
)
def test_keys_that_name_no_column(file, keys, message):
    with pytest.raises(DataError, match=message):
        load(file("x,1,y\n1,2,a\n3,4,b\n"), **keys)
