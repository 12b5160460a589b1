"""Which cells are one value, and which columns are numbers or dates in spite of how they are spelt."""

from datetime import date

import pytest

from nettrain import data
from nettrain.errors import DataError
from nettrain.tasks.init import init
from tests.data.helpers import label_names, load, raw, settings, streamed


def column(cells):
    return "x,y\n" + "".join(f'"{cell}",{"ab"[at % 2]}\n' for at, cell in enumerate(cells))


def as_classes(path):
    return load(path, label="x", categorical=("y",)).encoding.classes


def as_categories(path):
    return load(path, label="y").encoding.features.categories[0].values


@pytest.mark.parametrize("values_of", [as_classes, as_categories])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("yes no off", "no off yes"),
        ("on off no", "no off on"),
        ("yes no on off", "no off on yes"),
        ("True False 0", "0 False True"),
        ("0 1 no", "0 1 no"),
        ("yes Yes yes no off", "no off yes"),
        ("Y yes N no", "no yes"),
        ("ON on off", "off on"),
        ("True False 1 0", "False True"),
        ("Cat cat CAT cat dog", "cat dog"),
        ("a A b", "A a b"),
        ("AA Aa aa", "AA Aa aa"),
    ],
)
def test_spellings_of_one_value_are_joined_and_no_others(file, values_of, cells, values):
    assert values_of(file(column(cells.split()))) == tuple(values.split())


def test_labels_are_joined_however_they_were_typed_unless_they_are_listed(file):
    cells = ["St. John's", "st.  john\u2019s", "St. John's", "Leeds"]
    assert label_names(load(file(column(cells)), label="x")) == [cells[0]] * 3 + ["Leeds"]
    path = file(column(["Polish", "polish"]))
    assert label_names(load(path, label="x", classes=("Polish", "polish"))) == ["Polish", "polish"]


def test_a_model_keeps_the_classes_that_it_was_stored_with(file):
    path = file(column(["yes", "no", "off"]))
    stored = load(path, label="x", classes=("off", "yes")).encoding
    assert label_names(data.load(settings(path, label="x"), "classes", stored)) == ["yes", "off", "off"]


@pytest.mark.parametrize(
    "years", [range(1930, 1966), range(1945, 2006), range(1995, 2025), range(2025, 2050)]
)
def test_two_digit_years_get_their_century_and_keep_it_in_other_files(file, years):
    def table(years):
        return file(column(f"13-Jan-{year % 100:02}" for year in years))

    encoding = data.Encoding.from_json(load(table(years), label="y", scale="none").encoding.to_json())
    others = [years[0] - 10, *years, years[-1] + 10]
    days = [(date(year, 1, 13) - date(1970, 1, 1)).days for year in others]
    assert streamed(table(others), encoding)[:, 0].tolist() == days


def test_two_digit_years_all_round_the_century_need_a_key(file):
    with pytest.raises(DataError, match=r"centuries are unclear. Set `data.first_year`"):
        load(file(column(f"13-Jan-{year:02}" for year in range(0, 100, 2))), label="y")


@pytest.mark.parametrize(
    "cells",
    [
        [f"{at}.5" for at in range(15)],
        [str(age) for age in range(18, 60)],
        [f"2024-03-{day:02}" for day in range(1, 20)],
    ],
)
@pytest.mark.parametrize("word", ["unknown", "-", "n.a.", "None", "#N/A"])
def test_a_word_for_no_value_among_quantities_is_a_gap_however_common(file, cells, word):
    with_word, with_gaps = (file(column(cells + [each] * 20)) for each in (word, ""))
    assert raw(with_word, label="y") == raw(with_gaps, label="y")


def test_other_words_among_fractions_are_refused(file, tmp_path):
    path = file(column([f"{at}.5" for at in range(15)] + ["pending"] * 9))
    for label in "xy":
        with pytest.raises(DataError, match=r"holds 'pending'.*data.missing"):
            init(path, [label], output=tmp_path / "c.yaml")


def test_a_word_for_no_value_is_a_class_or_category_among_few(file):
    path = file(column(["1", "2", "unknown"]))
    assert as_classes(path) == as_categories(path) == ("1", "2", "unknown")


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(1, 23)), *"XYXY"],
        [f"{7590 + at}-VHVEG" for at in range(20)],
        [f"{at}{chr(65 + at)}X" for at in range(20)],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABC"],
    ],
)
def test_codes_stay_categories(file, cells):
    assert sorted(as_categories(file(column(cells)))) == sorted(set(cells))


@pytest.mark.parametrize("form", ["{} kg", "{}kg", "{} °C", "{}\u00a0km/h", "{} Rooms"])
def test_numbers_with_one_unit_are_numbers(file, form):
    numbers = [at / 2 for at in range(20)]
    dataset = load(file(column(map(form.format, numbers))), label="y", scale="none")
    assert dataset.train.examples["numbers"][:, 0].tolist() == numbers
    encoding = data.Encoding.from_json(dataset.encoding.to_json())
    cells = [form.format(7).lower().removesuffix("s"), "8", "unknown"]
    assert streamed(file(column(cells)), encoding)[:, 0].tolist() == [7, 8, 4.75]
    with pytest.raises(DataError, match=r"csv:2: column 'x' holds '7 lb'"):
        streamed(file(column(["7 lb"])), encoding)


def test_numbers_in_several_units_are_refused(file):
    path = file(column(f"{at} {unit}" for at in range(10) for unit in ("kg", "lb")))
    with pytest.raises(DataError, match=r"different units, such as '0 kg' and '0 lb'.*data.categorical"):
        load(path, label="y")
    assert len(raw(path, label="y", categorical=("x",))[0]) == 20


def test_labels_of_unlike_kinds_and_a_table_of_labels_alone_are_refused_as_such(file, tmp_path):
    path = file("x,price,kind\n1,2.5,cat\n2,3.5,dog\n")
    with pytest.raises(DataError, match="'kind' holds classes, such as 'cat', 'dog', but several labels"):
        init(path, ["price", "kind"], head="mse", output=tmp_path / "c.yaml")
    with pytest.raises(DataError, match="every column is a label"):
        load(file("a,b\n1,2\n3,4\n"), "numbers", label=("a", "b"))
