"""Labels that are lists of tags, and columns that are nested objects."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest

from nettrain import api, data
from nettrain.errors import DataError
from nettrain.tasks.init import init
from tests.commands.running import nettrain, score
from tests.data.helpers import dense, load, parquet, raw, streamed

TAGS = [["red", "big one"], [], ["old"], ["big one", "old", "red"]]
MATRIX = [[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1]]


def printed(cells):
    csv.writer(text := io.StringIO()).writerows([("x", "y"), *enumerate(cells)])
    return text.getvalue()


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


SAVINGS = {
    "Python": printed(TAGS),
    "tuples": printed(map(tuple, TAGS)),
    "sets": printed(map(set, TAGS)),
    "JSON": printed(map(json.dumps, TAGS)),
    "NumPy": printed(np.array2string(np.array(tags), max_line_width=12) for tags in TAGS),
    "NumPy's strings": printed(list(np.array(tags)) for tags in TAGS),
    "R": printed(['c("red", "big one")', "character(0)", "old", 'c("big one", "old", "red")']),
    "Postgres": printed(['{red,"big one"}', "{}", "{old,NULL}", '{"big one",old,red}']),
    "Spark": printed(f"[{', '.join(tags)}]" for tags in TAGS),
    "JSON Lines": lines({"x": at, "y": tags} for at, tags in enumerate(TAGS)),
    "Parquet": parquet({"x": range(4), "y": TAGS}),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_lists_are_tags_however_they_are_saved(file, saving):
    path = file(SAVINGS[saving])
    dataset = load(path, "tags", label="y", test=path)
    assert dataset.encoding.classes == ("big one", "old", "red")
    assert dataset.train.examples["tags"].tolist() == dataset.test.examples["tags"].tolist() == MATRIX
    plain = load(file(printed(map("|".join, TAGS))), "tags", label="y", tags="|").encoding
    assert data.read(path, plain)["tags"].tolist() == MATRIX
    with pytest.raises(DataError, match=r"list several tags.*multilabel"):
        load(path, label="y")


@pytest.mark.parametrize(
    ("cells", "names", "matrix"),
    [
        ([[3, 10], [2]], ("2", "3", "10"), [[0, 1, 1], [1, 0, 0]]),
        (["[ 3 10]", "[2]"], ("2", "3", "10"), [[0, 1, 1], [1, 0, 0]]),
        ([[0, 1, 1], [1, 0, 0]], ("0", "1", "2"), [[0, 1, 1], [1, 0, 0]]),
        ([["it's", "a, b"], None, ['"é"']], ('"é"', "a, b", "it's"), [[0, 1, 1], [1, 0, 0]]),
    ],
)
def test_numbers_flags_quotes_and_missing_cells(file, cells, names, matrix):
    for content in (printed(cells), parquet({"x": range(len(cells)), "y": cells})):
        dataset = load(file(content), "tags", label="y")
        assert (dataset.encoding.classes, dataset.train.examples["tags"].tolist()) == (names, matrix)


def test_what_is_no_list_of_tags(file, tmp_path):
    assert load(file(printed(["[cat]", "[dog]"])), label="y").encoding.classes == ("[cat]", "[dog]")
    assert len(load(file(printed(["[0,5]", "(5,10]", "(10,20]"])), label="y").encoding.classes) == 3
    with pytest.raises(DataError, match=r"list of 2 numbers.*--head"):
        init(file(printed([[0.5, 2], [1, 3]])), ["y"], output=tmp_path / "c.yaml")
    with pytest.raises(DataError, match=r"csv:14: the label is \"\['red', 'b\", where the other rows"):
        load(file(printed([*TAGS * 3, "['red', 'b"])), "tags", label="y")


def test_lists_go_through_the_commands(file, tmp_path):
    path = file(lines({"x": at % 4, "y": TAGS[at % 4]} for at in range(40)))
    assert "- multilabel" in init(path, ["y"], output=tmp_path / "c.yaml", effort="quick").read_text()
    config = file(f"data: {{train: {path}, label: y}}\nnetwork: [dense: 32, relu, multilabel]\n", "net.yaml")
    nettrain(
        "train", config, "train.epochs=150", "train.learning_rate=0.05", "--out", run := tmp_path / "run"
    )
    nettrain("train", config, "train.epochs=1", f"train.init={run}", "--out", tmp_path / "tuned")
    other = file(SAVINGS["Python"])
    assert score(run, other)["f1"] == 1
    predictions = csv.DictReader(io.StringIO(nettrain("predict", run, other).stdout))
    assert [row["prediction"] for row in predictions] == [";".join(sorted(tags)) for tags in TAGS]


NESTED = [
    {"a": 1, "size": None, "y": "u"},
    {"a": 2, "size": {"w": 3, "box": {"h": 4}}, "y": "v"},
    {"a": 3, "size": {"w": 5, "box": {"h": 8}}, "y": "u"},
]


@pytest.mark.parametrize(
    "content", [lines(NESTED), parquet(pa.Table.from_pylist(NESTED))], ids=["JSON", "Parquet"]
)
def test_nested_objects_give_a_column_for_each_key(file, content):
    path, flat = file(content), file("a,size.w,size.box.h,y\n1,,,u\n2,3,4,v\n3,5,8,u\n")
    dataset = load(path, label="y")
    assert dataset.encoding.features.number_columns == ("a", "size.w", "size.box.h")
    assert dataset.train.fingerprint == load(flat, label="y").train.fingerprint
    for other in (path, pa.Table.from_pylist(NESTED)):
        assert streamed(other, dataset.encoding).tolist() == dense(dataset.train.examples).tolist()
    assert raw(path, label="y", ignore=("size",)) == raw(path, label=3, ignore=(2,)) == [[1], [2], [3]]
    assert load(path, "numbers", label="size.w", ignore=("size.box",)).encoding.features.number_columns == (
        "a",
    )


@pytest.mark.parametrize("kind", [list, set, lambda tags: np.array(tags, object)])
def test_a_data_frame_may_hold_lists_of_tags_beside_vectors_and_dicts(tmp_path, kind):
    frame = pytest.importorskip("pandas").DataFrame(
        {
            "vector": list(np.random.default_rng(0).normal(size=(40, 8))),
            "size": [{"w": at % 4} for at in range(40)],
            "y": [kind(TAGS[at % 4]) for at in range(40)],
        }
    )
    config = api.init(frame, "y", effort="quick")
    model = api.train(config, "train.epochs=1", out=tmp_path / "run")
    assert list(model.classes) == ["big one", "old", "red"]
    assert model.evaluate(frame)["rows"] == len(model.predict(frame[:])) == 40
    assert model.evaluate(frame[:3])["rows"] == 3
