"""Real files, as they were published, against answers that were worked out by other means."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.spec import INPUT
from tests.data.helpers import dense, label_names, load, streamed

ANSWERS = Path(__file__).parents[3] / "shared" / "data" / "wild" / "ANSWERS.json"
FILES = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else []
FOREIGN = ("ctf", "htk")


def cases(foreign):
    return [pytest.param(each, id=each["file"]) for each in FILES if (each["format"] in FOREIGN) == foreign]


@pytest.mark.parametrize("answer", cases(foreign=False))
def test_reads_as_the_answers_say(shared_data, answer):
    path = shared_data / "wild" / answer["file"]
    dataset = load(path, "classes" if answer["classes"] else "numbers", label=answer["label"], scale="none")
    encoding, examples = dataset.encoding, dataset.train.examples
    assert (dataset.train.rows, dataset.train.missing_cells) == (answer["rows"], answer["missing_cells"])
    if answer["classes"]:
        assert Counter(label_names(dataset)) == answer["class_counts"]
    else:
        assert examples["targets"].sum(dtype=float) == pytest.approx(answer["label_sum"], rel=1e-6)

    numbers, inputs = dense(examples).astype(float), encoding.input.arithmetic()
    place = {(each["column"], each["op"]): at for at, each in enumerate(inputs)}
    total = 0
    for name in set(encoding.features.number_columns) - set(encoding.features.dates):
        present = 1 - numbers[:, place[name, "missing"]] if (name, "missing") in place else 1
        total += (numbers[:, place[name, "scale"]] * present).sum()
    assert total == pytest.approx(answer["numeric_sum"] - answer.get("row_number_sum", 0), rel=1e-6)

    if answer["format"] == "csv":
        columns = encoding.schema.columns
        assert len(columns) == answer["columns"] - answer.get("empty_trailing_columns", 0)
        assert encoding.schema.named == answer["header"]
        texts = [
            at
            for at, name in enumerate(columns, 1)
            if name in (*encoding.features.category_columns, *encoding.features.dates)
        ]
        row_names = [1] if answer["file"] == "mtcars.txt" else []
        assert row_names + texts == answer["text_columns"]
    if answer["format"] == "libsvm":
        assert dataset.train.features == answer["columns"] + 1 - answer["lowest_index"]
        assert len(examples["numbers"].values) == answer["stored_values"]
        assert (examples["numbers"].indices + answer["lowest_index"]).sum() == answer["index_sum"]
    np.testing.assert_array_equal(streamed(path, encoding), dense(examples))


@pytest.mark.parametrize("answer", cases(foreign=True))
def test_other_formats_are_refused_with_the_list_of_ours(shared_data, answer):
    for label in (answer["label"], 1):
        with pytest.raises(DataError, match=r"not in a known format.*Parquet, NPY, IDX, LIBSVM, ARFF"):
            load(shared_data / "wild" / answer["file"], label=label)


def test_adult_loads_as_published(shared_data):
    files = {"train": shared_data / "adult/adult.data.gz", "test": shared_data / "adult/adult.test.gz"}
    with pytest.raises(DataError, match="label_map"):
        load(**files, label=15)
    dataset = load(**files, label=15, label_map={"<=50K.": "<=50K", ">50K.": ">50K"})
    assert Counter(label_names(dataset)) == {"<=50K": 24720, ">50K": 7841}
    assert Counter(label_names(dataset, dataset.test.examples)) == {"<=50K": 12435, ">50K": 3846}


def test_mnist_stays_bytes(shared_data):
    folder = shared_data / "mnist"
    dataset = load(
        Source(inputs=folder / "t10k-images-idx3-ubyte.gz", labels=folder / "t10k-labels-idx1-ubyte.gz")
    )
    assert dataset.encoding.signature.inputs[INPUT].shape == (28, 28, 1)
    assert dataset.train.examples["numbers"].dtype == np.uint8
    assert label_names(dataset)[:5] == ["7", "2", "1", "0", "4"]
    assert dense(dataset.train.examples).mean() == pytest.approx(0.1325, abs=1e-4)
