import numpy as np
import pytest

from nettrain import data
from nettrain.data.settings import DataSettings
from nettrain.data.source import Source
from nettrain.errors import DataError
from tests.data.helpers import load


def table(*cells, heading="y"):
    return f"x,{heading}\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))


def tags_of(dataset):
    return dataset.encoding.classes, dataset.train.examples["tags"].tolist()


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (";", ["a;b", "b", "", "b;a;a"]),
        (";", [" a ; b;", ";b", " ", "b;;a", "?"]),
        (",", ['"a, b"', "b", "", '"b,a"']),
        (" ", ["a  b", "b", "", "b a"]),
        (" > ", ["a > b", "b", "", "b > a"]),
    ],
)
def test_listed_tags_however_they_are_spaced(file, separator, cells):
    found = load(file(table(*cells)), "tags", label="y", tags=separator)
    assert tags_of(found) == (("a", "b"), [[1, 1], [0, 1], [0, 0], [1, 1]])


def test_tags_that_look_like_numbers_stay_apart(file):
    found = load(file(table('"1,2"', "10", '"2,10"', "1.0")), "tags", label="y", tags=",")
    assert tags_of(found) == (("1", "2", "10"), [[1, 1, 0], [0, 0, 1], [0, 1, 1], [1, 0, 0]])


def test_tags_can_be_renamed_and_fixed(file):
    keys = {"label_map": {"c": "a"}, "classes": ("b", "a", "z")}
    found = load(file(table("a;b", "c")), "tags", label="y", tags=";", **keys)
    assert tags_of(found) == (("b", "a", "z"), [[1, 1, 0], [0, 1, 0]])


def test_tags_that_training_never_saw(file, said):
    encoding = load(file(table("a;b", "b")), "tags", label="y", tags=";").encoding
    assert data.read(file(table("B;new", "a")), encoding)["tags"].tolist() == [[0, 1], [1, 0]]
    assert "1 of 3 tags are unknown to the model: 'new'" in said()
    with pytest.raises(DataError, match="Check what separates them"):
        data.read(file(table("a|b", "b|a", "a")), encoding)


def test_a_separator_that_never_occurs_gets_a_warning(file, said):
    load(file(table("a|b", "b")), "tags", label="y", tags=";")
    assert "no row has more than one tag" in said()


def test_flags_in_any_spelling_and_in_any_order_of_columns(file):
    found = load(file(table("1,False", "0.0,yes", "NA,1", "TRUE,1", heading="p,q")), "tags", label=("p", "q"))
    assert tags_of(found) == (("p", "q"), [[1, 0], [0, 1], [1, 1]])
    assert data.read(file(table("1,0", heading="q,p")), found.encoding)["tags"].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("cells", "keys", "message"),
    [
        (["1", "2"], {}, "csv:3: column 'y' holds '2', but a multilabel head needs 0 or 1"),
        (["a;b", "a"], {}, "set `data.tags`"),
        (["1", "0"], {"classes": 2}, "`data.classes` is set"),
        (["a", "\"['a', 'b']\""], {"tags": ","}, "csv:3: the tags .* are in brackets"),
        (["", ""], {"tags": ";"}, "no training row has a tag"),
    ],
)
def test_bad_tags(file, cells, keys, message):
    with pytest.raises(DataError, match=message):
        load(file(table(*cells)), "tags", label="y", **keys)


def test_log_targets(file):
    found = load(file(table(0, 99, "", -0.5)), "numbers", label="y", target="log")
    targets = found.encoding.signature.target.numbers
    assert targets.center == pytest.approx([np.log([1, 100, 0.5]).mean()])
    assert targets.restore(found.train.examples["targets"]).ravel() == pytest.approx([0, 99, -0.5], abs=1e-4)
    assert data.Encoding.from_json(found.encoding.to_json()).signature == found.encoding.signature
    with pytest.raises(DataError, match=r"csv:3: the target 'y' is -1, .* above -1"):
        data.read(file(table(5, -1)), found.encoding)
    with pytest.raises(DataError, match="too far above"):
        data.read(file(table(1e30)), found.encoding)


def weighted(*weights):
    return table(*(f"{'ab'[row % 2]},{weight}" for row, weight in enumerate(weights)), heading="y,w")


def test_weights_are_no_input_and_go_with_all_but_the_test_rows(file):
    found = load(file(weighted(*range(10))), label="y", weight="w", valid=0.2, test=0.2, scale="none")
    numbers, weights = (found.train.examples[name].ravel() for name in ("numbers", "weights"))
    assert weights == pytest.approx(numbers / numbers.max())
    assert "weights" in found.valid.examples and "weights" not in found.test.examples
    assert data.read(file(table("a")), found.encoding)["numbers"].tolist() == [[0]]


def test_a_file_with_no_header_needs_no_weights(file):
    keys = {"label": "y", "weight": "w", "id": ("id",), "scale": "none"}
    last = load(file("id,x,w,y\np,1,1,a\nq,2,3,b\n"), **keys).encoding
    for line in ("r,7,5,b\n", "r,7,b\n", "r,7\n", "7\n"):
        assert data.read(file(line * 2), last, "ignored")["numbers"].tolist() == [[7], [7]]
    assert data.read(file("r,7,b\n" * 2), last)["labels"].tolist() == [1, 1]
    first = load(file("id,w,x,y\np,1,1,0\nq,3,2,1\n"), **keys).encoding
    with pytest.raises(DataError, match="may be the label or the weight 'w'"):
        data.read(file("r,7,1\n" * 2), first, "ignored")


def test_huge_and_tiny_weights_keep_their_ratios(file):
    for weights in (("1e38", "2e38"), ("1e-60", "2e-60")):
        assert load(file(weighted(*weights)), label="y", weight=3).train.examples["weights"].tolist() == [
            0.5,
            1,
        ]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ((1, -2), "csv:3: the weight 'w' is -2"),
        ((1, ""), "csv:3: the weight 'w' is missing"),
        ((1, "heavy"), "csv:3: column 'w' holds 'heavy'"),
        ((1, "inf"), "csv:3: column 'w' holds inf"),
        ((0, 0), "every row has the weight 0"),
    ],
)
def test_bad_weights(file, weights, message):
    with pytest.raises(DataError, match=message):
        load(file(weighted(*weights)), label="y", weight="w")


def test_weights_beside_arrays(tmp_path):
    def load_with(weights, **keys):
        arrays = {"inputs": np.eye(3), "labels": np.float32([0, np.nan, 1]), "weights": np.array(weights)}
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array)
        source = Source(**{name: tmp_path / f"{name}.npy" for name in arrays})
        return data.load(DataSettings(source, **keys), "classes")

    assert load_with([1, np.nan, 4]).train.examples["weights"].tolist() == [0.25, 1]
    with pytest.raises(DataError, match=r"has 3 rows, but .* has 2 weights"):
        load_with([1, 2])
    with pytest.raises(DataError, match="row 3: the weight is inf"):
        load_with([1, 1, np.inf])
    with pytest.raises(DataError, match="just one number for each row"):
        load_with(np.eye(3))
    with pytest.raises(ValueError, match="Keep one"):
        load_with([1, 1, 1], weight=1)
