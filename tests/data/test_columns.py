"""What columns become: numbers, categories and dates, with their missing cells and scales."""

import json
import math
from datetime import date

import numpy as np
import pytest

from nettrain import data
from nettrain.data.columns.dates import DateStyle
from nettrain.errors import DataError, ModelError
from nettrain.spec import INPUT
from tests.data.helpers import dense, load, raw, settings, streamed


def column(cells):
    return "x,y\n" + "".join(f"{cell},{'ab'[row % 2]}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize("blank", ["", "NA", "N/A", "NaN", "null", "?", " ?", "nan", "NULL"])
def test_a_missing_number_is_the_training_mean_with_an_indicator(file, blank):
    assert raw(file(column([1, blank, 5])), label="y") == [[1, 0], [3, 1], [5, 0]]


def test_a_cell_missing_only_after_training_has_no_indicator(file):
    encoding = load(file("x,z,y\n1,0,a\n5,0,b\n"), label="y", scale="none").encoding
    assert streamed(file("x,z\n,0\nNA,NA\n"), encoding).tolist() == [[3, 0], [3, 0]]


def test_missing_replaces_the_list(file):
    assert raw(file(column([1, -200, "-200.0", "-", "", 5])), label="y", missing=("-200", "-")) == [
        [1, 0],
        *[[3, 1]] * 4,
        [5, 0],
    ]
    assert load(file(column(["NA", "EU"])), label="y", missing=()).encoding.features.categories[0].values == (
        "EU",
        "NA",
    )


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_constant_and_empty_columns_are_harmless(file, said, scale):
    dataset = load(file("same,empty,x,y\n" + "0.1,,1,a\n0.1,NA,3,b\n" * 7), label="y", scale=scale)
    assert dense(dataset.train.examples)[:, 0].tolist() == [0] * 14
    assert dataset.train.features == 2
    assert "have no values, and are left out: 'empty'" in said()
    assert streamed(file("same,x\n99,2\n"), dataset.encoding).tolist() == [[0, 0]]


def test_a_column_with_values_only_in_held_out_rows_stays_finite(file):
    dataset = load(file(column(["", "", "", 7])), label="y", valid=0.25, split="last")
    assert all(np.isfinite(dense(split.examples)).all() for split in dataset.splits.values())


def test_scales(file):
    values = np.array([1, 2, 3, 4, 100.0])
    expected = {
        "standard": (values - 22) / values.std(),
        "robust": (values - 3) / 2,
        "unit": values / 255,
        "none": values,
    }
    for scale, wanted in expected.items():
        np.testing.assert_allclose(
            dense(load(file(column(values)), label="y", scale=scale).train.examples)[:, 0], wanted, 1e-6
        )


def test_robust_uses_the_deviation_where_the_quartiles_meet(file):
    values = np.array([0] * 9 + [10.0])
    np.testing.assert_allclose(
        dense(load(file(column(values)), label="y", scale="robust").train.examples)[:, 0], values / 3
    )


def test_statistics_come_from_the_training_rows_alone(file):
    dataset = load(file(column([1, 3, 1, 3, 1000])), label="y", test=0.2, split="last")
    assert dense(dataset.test.examples).tolist() == [[998]]


def test_large_numbers_keep_their_small_differences(file):
    assert dense(load(file(column([1_700_000_001, 1_700_000_003])), label="y").train.examples).tolist() == [
        [-1],
        [1],
    ]


def test_nine_numbers_in_ten_make_a_number_column(file, said):
    path = file(column([*range(9), "many"]))
    with pytest.raises(DataError, match=r"csv:11: column 'x' holds 'many'.*data.missing.*data.categorical"):
        load(path, label="y")
    assert load(path, label="y", missing=("many",)).train.features == 2
    assert load(path, label="y", categorical=("x",)).train.features == 10
    assert said() == ""
    assert load(file(column([*range(8), "many", "few"])), label="y").train.features == 10
    assert "read as categories, though 8 of its 10 cells are numbers" in said()


def test_a_stray_word_after_training_is_an_error(file):
    encoding = load(file("x,z,y\n1,2,a\n3,4,b\n"), label="y").encoding
    with pytest.raises(DataError, match="csv:2: column 'z' holds 'high'"):
        streamed(file("x,z\n1,high\n"), encoding)


def test_categories_after_training(file, said):
    encoding = load(file(column(["red", "Blue", "?", "red"])), label="y").encoding
    rows = streamed(file(column([" red ", "BLUE", "green", "", "green"])), encoding)
    assert rows.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]]
    assert "2 cell(s) of column 'x' hold a category that the training rows lack ('green')" in said()


def test_codes_that_differ_in_case_stay_apart_with_a_warning(file, said):
    encoding = load(file(column(["aa", "Aa"])), label="y").encoding
    assert "'aa' and 'Aa'" in said()
    assert streamed(file(column(["Aa", "aa", "AA"])), encoding).tolist() == [[1, 0], [0, 1], [0, 0]]


def test_numeric_categories_match_however_a_program_wrote_them(file):
    encoding = load(file(column([10, 9])), label="y", categorical=(1,)).encoding
    assert streamed(file(column(["9.0", "10"])), encoding).tolist() == [[1, 0], [0, 1]]


def test_many_categories_become_an_embedding(file):
    dataset = load(file(column(f"u{row:05}" for row in range(100_000))), label="y")
    (embedding,) = dataset.encoding.signature.inputs[INPUT].embeddings
    assert (embedding.column, embedding.count, dataset.train.features) == ("x", 100_001, 32)
    assert dataset.train.examples["numbers"].shape == (100_000, 0)
    assert data.read(file(column(["u00007", "new", "?"])), dataset.encoding)["codes"].tolist() == [
        [8],
        [0],
        [0],
    ]


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("2024-03-05", 0), ("2024/3/5", 0), ("5 Mar 2024", 0), ("05-MAR-24", 0),
        ("Tuesday, March 5th, 2024", 0),
        ("2024-03-05T18:30:00Z", 18.5), ("2024-03-05 18:30:00.000000+02:00", 16.5),
        ("2024-03-05 6:30 PM", 18.5),        ("2024-03-05 12:30am", 0.5), ("2024-03-05 01:00-0330", 4.5),
    ],
)  # fmt: skip
def test_spellings_of_a_date(text, hours):
    assert DateStyle().days(text) == pytest.approx(
        (date(2024, 3, 5) - date(1970, 1, 1)).days + hours / 24, abs=1e-9
    )


def test_a_date_becomes_elapsed_time_and_phases(file):
    rows = raw(file(column(["1970-01-08 06:00", "1970-01-01 00:00", ""])), label="y")
    turns = [2 * math.pi * 7.25 / period for period in (365.2425, 7, 1)]
    assert rows[0] == pytest.approx(
        [7.25, 0, *(wave(turn) for turn in turns for wave in (math.sin, math.cos))], abs=1e-6
    )
    assert rows[2] == pytest.approx([3.625, 1, *np.mean(rows[:2], axis=0)[2:]])


def test_a_time_alone_has_the_phase_of_the_day(file):
    assert raw(file(column(["06.00.00", "18.00.00"])), label="y") == [
        pytest.approx(row, abs=1e-6) for row in ([0.25, 1, 0], [0.75, -1, 0])
    ]


def test_swappable_day_and_month_ask_for_the_format(file):
    path = file(column(["01/02/1970 10:00", "03/01/1970 10:00"]))
    with pytest.raises(DataError, match=r"csv:2: .*dates: \{'x': '%d/%m/%Y %H:%M'\}.*'%m/%d/%Y %H:%M'"):
        load(path, label="y")
    assert [int(row[0]) for row in raw(path, label="y", dates={"x": "%d/%m/%Y %H:%M"})] == [31, 2]
    assert [int(row[0]) for row in raw(path, label="y", dates={1: "%m/%d/%Y %H:%M"})] == [1, 59]


def test_the_order_of_day_and_month_is_kept_with_the_model(file):
    encoding = load(file(column(["13/01/1970", "01/02/1970"])), label="y", scale="none").encoding
    assert streamed(file(column(["02/01/1970", "1970-01-05"])), encoding)[:, 0].tolist() == [1, 4]
    with pytest.raises(DataError, match="csv:3: column 'x' holds '01/13/1970', which is not a date"):
        streamed(file(column(["02/01/1970", "01/13/1970"])), encoding)


def test_digits_are_a_date_if_a_format_says_so(file):
    assert [row[0] for row in raw(file(column([19700102, 19700201])), label="y", dates={"x": "%Y%m%d"})] == [
        1,
        31,
    ]


MIXED = "n,day,colour,user,y\n" + "".join(
    f"{row * 1.5 if row % 5 else ''},{f'2024-01-{row % 28 + 1:02}' if row % 7 else ''},"
    f"{('red', 'blue', '')[row % 3]},u{row},{row % 4}\n"
    for row in range(80)
)


def test_the_listed_inputs_are_enough_to_rebuild_the_rows(file):
    dataset = load(file(MIXED), label="y")
    *inputs, embedding = dataset.encoding.input.arithmetic()
    examples = dataset.train.examples
    for line, numbers, codes in zip(
        MIXED.splitlines()[1:], examples["numbers"], examples["codes"], strict=True
    ):
        n, day, colour, user, _ = line.split(",")
        cells = {
            "n": float(n) if n else None,
            "day": (date.fromisoformat(day) - date(1970, 1, 1)).days if day else None,
            "colour": colour or None,
        }
        assert [by_hand(each, cells[each["column"]]) for each in inputs] == pytest.approx(
            numbers.tolist(), abs=1e-6
        )
        assert codes.tolist() == [1 + embedding["values"].index(user)]


def by_hand(each, x):
    if each["op"] == "scale":
        return ((each["fill"] if x is None else x) - each["center"]) * each["factor"]
    if each["op"] in ("sin", "cos"):
        return each["fill"] if x is None else getattr(math, each["op"])(2 * math.pi * x / each["period"])
    return float(x is None if each["op"] == "missing" else x == each["value"])


@pytest.mark.parametrize("goal", ["classes", "numbers", "optional"])
def test_the_record_survives_json(file, goal):
    path = file(MIXED)
    dataset = load(path, goal, label="y", missing=("?",), label_map={"3": "5"}, valid=0.2)
    encoding = data.Encoding.from_json(json.loads(json.dumps(dataset.encoding.to_json(), allow_nan=False)))
    assert encoding == dataset.encoding
    assert encoding.signature == dataset.encoding.signature
    again = data.load_split(
        settings(path, label="y", missing=("?",), label_map={"3": "5"}, valid=0.2), encoding, "valid"
    )
    assert again.fingerprint == dataset.valid.fingerprint


def test_a_newer_or_damaged_record_is_refused(file):
    record = load(file(MIXED), label="y").encoding.to_json()
    with pytest.raises(ModelError, match=r"version 3.*Upgrade"):
        data.Encoding.from_json(record | {"version": 3})
    faults = [
        {"center": [1, 2, 3]},
        {"factor": math.nan},
        {"flagged": [9]},
        {"names": ["n"]},
        {"count": 2**40},
    ]
    for damaged in [
        None,
        {},
        record | {"target": {}},
        *(record | {"features": record["features"] | fault} for fault in faults),
    ]:
        with pytest.raises(ModelError, match="damaged"):
            data.Encoding.from_json(damaged)


def test_describe_tells_how_each_column_was_understood(file):
    dataset = load(file(MIXED), label="y", ignore=("colour",))
    assert dataset.to_json() == {
        "train": {"rows": 80, "features": 16, "missing_cells": 28},
        "classes": ["0", "1", "2", "3"],
    }
    assert dict(dataset.column_summary()) == {
        "n": "number, with missing cells",
        "day": "date or time, with missing cells",
        "colour": "left out",
        "user": "80 categories ('u0', 'u1', 'u10', …), an embedding of 8",
        "y": "label, 4 classes",
    }


@pytest.mark.parametrize("stray", ["01/14/2020", "0000-00-00", "soon"])
def test_dates_that_become_categories_get_a_note(file, said, stray):
    dataset = load(file(column(["13/01/2020", "15/01/2020", stray])), label="y")
    assert dataset.encoding.features.category_columns == ("x",)
    assert f"2 of its 3 cells are dates. Spell cells such as {stray!r}" in said()


def test_numbers_as_categories_do_not_depend_on_the_decimal_mark(file):
    points, commas = file(column([10.5, 2.5, 7])), file("x;y\n10,5;a\n2,5;b\n7,0;a\n")
    expected = [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    assert raw(commas, label="y", categorical=("x",)) == expected
    assert streamed(commas, load(points, label="y", categorical=("x",)).encoding).tolist() == expected
