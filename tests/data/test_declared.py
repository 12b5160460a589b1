"""What Parquet, ARFF, NPY and DataFrames declare about their columns holds."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from nettrain import data
from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.tasks.in_memory import with_data_saved
from tests.data.helpers import dense, label_names, load, npy, parquet, raw, streamed

pytestmark = pytest.mark.filterwarnings("ignore:Stored array in format")


def categories(dataset):
    return {each.column: each.values for each in dataset.encoding.features.categories}


def test_text_and_categories_in_parquet(file, tmp_path, said):
    frame = pd.DataFrame(
        {
            "region": ["NA", "EU", None, "null"],
            "code": pd.Categorical([1, 2, 1, 30]),
            "zip": ["01001", "10115", "10115", "01001"],
            "age": ["31", "NA", "40", "5"],
            "y": ["1.1", "1.10", "1.1", "NA"],
        }
    )
    frame.to_parquet(path := tmp_path / "t.parquet")
    dataset = load(path, label="y")
    assert categories(dataset) == {
        "region": ("EU", "NA", "null"),
        "code": ("1", "2", "30"),
        "zip": ("01001", "10115"),
    }
    assert label_names(dataset) == list(frame.y)
    assert "column 'age' is stored as text, but is read as numbers" in said()
    as_text = file(frame.to_csv(index=False))
    np.testing.assert_array_equal(streamed(as_text, dataset.encoding), dense(dataset.train.examples))
    assert categories(load(path, label="y", missing=("NA",)))["region"] == ("EU",)


@pytest.mark.parametrize("pattern", ["hive", "hive/*/*/*.parquet"])
def test_the_folders_of_a_partitioned_table_are_columns(tmp_path, pattern):
    frame = pd.DataFrame(
        {"x": [1, 2, 3], "y": list("uvu"), "town": ["a b", "c/d", None], "year": [2023, 2024, 2024]}
    )
    frame.to_parquet(tmp_path / "hive", partition_cols=["town", "year"])
    (tmp_path / "hive" / "_SUCCESS").touch()
    dataset = load(tmp_path / pattern, label=-1, scale="none")
    assert categories(dataset) == {"town": ("a b", "c/d")}
    rows = [[1, 2023, 1, 0, 0], [2, 2024, 0, 1, 0], [3, 2024, 0, 0, 1]]
    assert sorted(dense(dataset.train.examples).tolist()) == rows
    one = next((tmp_path / "hive").glob("*/year=2023/*"))
    assert streamed(one, dataset.encoding).tolist() == rows[:1]


def test_the_types_of_pandas_read_as_their_csv_would(file, tmp_path):
    ages = pd.Series([5, 30, 70, None])
    frame = pd.DataFrame(
        {
            "band": pd.cut(ages, [0, 18, 65, 99]),
            "range": pd.interval_range(0, 4),
            "named": pd.cut(ages, 2, labels=["young", "old"]),
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "rare": pd.arrays.SparseArray([0, 0, 1, 0]),
            "wait": [timedelta(hours=hours) for hours in (1, 2, 30, 50)],
            "y": list("uvuv"),
        }
    )
    expected = load(file(frame.to_csv(index=False)), label="y")
    saved = with_data_saved({"data": {"train": frame}}, tmp_path)["data"]["train"]
    assert load(saved, label="y").train.fingerprint == expected.train.fingerprint
    frame[["range", "y"]].to_parquet(path := tmp_path / "t.parquet")
    assert categories(load(path, label="y")) == {"range": categories(expected)["range"]}


ARFF = "@relation r\n@attribute x real\n@attribute place {NA, 'New York'}\n@attribute y {a b}\n@data\n"


@pytest.mark.parametrize(
    "rows",
    [
        "1\tNA\ta\n2\t'New York'\tb\n3\t?\ta\n",
        "1 NA a % remark\n2  'New York' b\n3, ? a\n",
        "1,NA,a,{1}\n2,New York,b, {0.5}\n3,?,a {2} % remark\n",
        "{0 1}, {3}\n{0 2, 1 'New York', 2 b}\n{0 3, 1 ?}\n",
    ],
)
def test_arff_rows_as_weka_reads_them(file, rows):
    assert raw(file(ARFF + rows), label="y") == [[1, 1, 0, 0], [2, 0, 1, 0], [3, 0, 0, 1]]


@pytest.mark.parametrize("rows", ["1,NA,a,{4}\n2,NA,b\n3,?,a {2}\n", "{0 1}, {4}\n{0 2, 2 b}\n{0 3}, {2}\n"])
def test_an_arff_row_counts_by_its_weight(file, rows):
    assert load(file(ARFF + rows), label=-1).train.examples["weights"].tolist() == [1, 0.25, 0.5]


@pytest.mark.parametrize(
    ("declared", "cells"),
    [
        ('"dd/MM/yyyy"', ("02/01/1970", "01/02/1970")),
        ("yyyyMMdd", ("19700102", "19700201")),
        ("\"MM-dd-yyyy'T'HH'h'\"", ("01-02-1970T00h", "02-01-1970T00h")),
        ("", ("1970-01-02T00:00:00", "1970-02-01T00:00:00")),
    ],
)
def test_an_arff_date_has_its_declared_format(file, declared, cells):
    text = f"@relation r\n@attribute day date {declared}\n@attribute y {{a,b}}\n"
    text += f"@data\n{cells[0]},a\n{cells[1]},b\n"
    assert [row[0] for row in raw(file(text), label="y")] == [1, 31]


def test_declared_numbers_are_one_class_only_where_no_two_are_equal(file):
    text = "@relation r\n@attribute s string\n@attribute y {%s}\n@data\n'p,q'\t1.1\nNA\t1.10\nr\t2\n"
    assert [load(file(text % values), label="y").encoding.classes for values in ("1.1,2", "1.1,1.10,2")] == [
        ("1.1", "2"),
        ("1.1", "1.10", "2"),
    ]


def test_a_text_that_is_only_na_is_no_empty_column(file):
    assert raw(file(parquet({"region": ["NA", None], "y": [0, 1]})), label="y") == [[1, 0], [0, 1]]


def test_npy_fields_may_be_many_and_in_any_script(file):
    names = ["größe", "身長", *(f"a_long_field_name_{at}" for at in range(600)), "y"]
    path = file(npy(np.rec.fromarrays(np.arange(2 * 603).reshape(603, 2), names=names)))
    assert load(path, label="y").encoding.features.number_columns == tuple(names[:-1])
    with pytest.raises(DataError, match="header of 4,294,967,295 bytes; the limit is 1,000,000"):
        load(file(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"), label="y")


def test_durations_in_parquet_and_in_text_are_the_same(file):
    stored = file(parquet({"wait": [timedelta(minutes=90), timedelta(hours=2)], "y": [0, 1]}))
    encoding = data.Encoding.from_json(load(stored, label="y", scale="none").encoding.to_json())
    assert streamed(Source(file("wait\n1:30:00\n2h\n")), encoding).tolist() == [[5400], [7200]]
