import numpy as np
import pytest

from nettrain import data
from nettrain.data.source import Source
from nettrain.errors import DataError
from tests.data.helpers import label_names, load, settings


def table(*labels):
    return "x,y\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "classes", "codes"),
    [
        (["10", "9", "-1"], ("-1", "9", "10"), [2, 1, 0]),
        (["10", "9", "x"], ("10", "9", "x"), [0, 1, 2]),
        (["1.0", "1", "0", "+1", "0e0"], ("0", "1"), [1, 1, 0, 1, 0]),
        (["007", "010"], ("007", "010"), [0, 1]),
        (["NA", "None", "null", "?", ""], ("NA", "None", "null"), [0, 1, 2]),
        (["1", "NA", "2", "nan"], ("1", "2"), [0, 1]),
        (["9007199254740993", "9007199254740992"], ("9007199254740992", "9007199254740993"), [1, 0]),
    ],
)
def test_classes(file, labels, classes, codes):
    dataset = load(file(table(*labels)), label="y")
    assert (dataset.encoding.classes, dataset.train.examples["labels"].tolist()) == (classes, codes)


def test_a_test_file_never_renumbers_the_classes(file):
    dataset = load(file(table("a", "b", "c")), test=file(table("c", "B", "c")), label="y")
    assert dataset.test.examples["labels"].tolist() == [2, 1, 2]
    dataset = load(file(table(1, 2, 3)), test=file(table("3.0", "2.0")), label="y")
    assert dataset.test.examples["labels"].tolist() == [2, 1]


def test_a_class_called_na_is_still_one_when_it_is_alone_in_a_file(file):
    dataset = load(file(table("NA", "EU")), test=file(table("NA", "NA")), label="y")
    assert label_names(dataset, dataset.test.examples) == ["NA", "NA"]


def test_rows_without_a_label_are_left_out_and_counted(file, said):
    dataset = load(file(table("a", "", "b", "?")), label="y", scale="none")
    assert dataset.train.examples["numbers"].tolist() == [[0], [2]]
    assert "2 row(s) without a label are left out; the first is at" in said()


def test_a_class_that_appears_only_after_training(file, said):
    encoding = load(file(table("a", "b")), label="y").encoding
    assert data.read(file(table("b", "new", "a")), encoding)["labels"].tolist() == [1, -1, 0]
    assert "1 of 3 rows have a label that the model does not know: 'new'" in said()
    with pytest.raises(DataError, match="label_map"):
        data.read(file(table("a.", "b.", "a")), encoding)


def test_label_map_renames_and_is_kept_with_the_model(file):
    dataset = load(
        file(table("1.0", "0", "maybe")), label="y", label_map={"1": "yes", "0": "no", "maybe": "no"}
    )
    assert label_names(dataset) == ["yes", "no", "no"]
    assert data.read(file(table("1", "no")), dataset.encoding)["labels"].tolist() == [1, 0]


def test_classes_can_be_fixed(file):
    path = file(table(2, 0))
    assert load(path, label="y", classes=4).encoding.classes == ("0", "1", "2", "3")
    assert load(path, label="y", classes=("2", "1", "0")).train.examples["labels"].tolist() == [0, 2]
    with pytest.raises(DataError, match="csv:2: the label '2' is not among the classes"):
        load(path, label="y", classes=2)
    with pytest.raises(ValueError, match="classes lists '0' twice"):
        settings(path, classes=("0", "2", "0"))


def test_targets_are_standardised_and_come_back_in_their_units(file):
    dataset = load(file("x,p,q\n1,10,5\n2,30,5\n3,,5\n"), "numbers", label=("p", "q"))
    examples, encoding = dataset.train.examples, dataset.encoding
    assert (examples["targets"].tolist(), list(encoding.target.scale)) == ([[-1, 0], [1, 0]], [10, 1])
    assert encoding.signature.target.numbers.restore(examples["targets"]).tolist() == [[10, 5], [30, 5]]
    assert encoding.signature.target.numbers.names == ("p", "q")
    assert load(file(table(10, 30)), "numbers", label="y", scale="none").train.examples[
        "targets"
    ].tolist() == [
        [10],
        [30],
    ]


def test_labels_that_do_not_suit_the_head(file, said):
    with pytest.raises(DataError, match=r"csv:2: column 'y' holds 'a'.*softmax"):
        load(file(table("a", "b")), "numbers", label="y")
    with pytest.raises(DataError, match=r"2 labels a row.*mse"):
        load(file("x,p,q\n1,0,1\n2,1,0\n"), label=("p", "q"))
    with pytest.raises(DataError, match=r"`data.label` must say"):
        load(file(table("a", "b")))
    load(file(table(*np.arange(50) / 7)), label="y")
    assert "50 different labels" in said()


def test_where_labels_are_optional_every_row_is_kept(file):
    path = file(table("a", "", "b"))
    dataset = load(path, "optional", label="y", test=path)
    assert (label_names(dataset), dataset.encoding.signature.target.rows) == (["a", None, "b"], 3)
    assert label_names(dataset, dataset.test.examples) == ["a", "b"]
    assert "labels" not in load(path, "optional", ignore=("y",)).train.examples


def test_training_without_labels_passes_over_those_of_the_test_file(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3))
    np.save(tmp_path / "y.npy", np.arange(3))
    dataset = load(tmp_path / "x.npy", "optional", test=Source(tmp_path / "x.npy", labels=tmp_path / "y.npy"))
    assert (dataset.test.rows, "labels" in dataset.test.examples) == (3, False)


def test_a_given_record_keeps_its_inputs_and_its_classes_unless_the_head_is_new(file):
    old = load(file(table("a", "b", "c")), label="y").encoding
    kept = data.load(settings(file("y,x\nc,1\nb,1\n"), label="y"), "classes", old)
    assert (kept.train.examples["numbers"].tolist(), kept.train.examples["labels"].tolist()) == (
        [[0], [0]],
        [2, 1],
    )
    assert kept.encoding.signature.target.rows == 2
    other = settings(file("x,kind\n1,p\n1,q\n"), label="kind")
    with pytest.raises(DataError, match="'p' is not among the classes"):
        data.load(other, "classes", old)
    swapped = data.load(other, "classes", old, new_labels=True)
    assert (swapped.encoding.classes, swapped.encoding.input.arithmetic()) == (
        ("p", "q"),
        old.input.arithmetic(),
    )
