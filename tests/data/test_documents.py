"""fastText's lines, and a folder of text files for each class."""

import csv
import io

import pytest

from nettrain import data
from nettrain.errors import DataError
from nettrain.tasks.init import init
from tests.commands.running import nettrain, score
from tests.data.helpers import dense, label_names, load

TEXTS = [("good", "a great lamp"), ("bad", "an awful, awful lamp"), ("good", "great"), ("bad", "awful")]
TABLE = "label,text\n" + "".join(f'{label},"{text}"\n' for label, text in TEXTS)


def folder(path, texts=TEXTS):
    for at, (label, text) in enumerate(texts):
        (path / label).mkdir(parents=True, exist_ok=True)
        (path / label / f"{at}.txt").write_text(text)
    return path


@pytest.mark.parametrize("line", ["__label__{} {}\n", "__label__{}\t{}\r\n", "{1} __label__{0}\n\n"])
def test_fasttext_lines_are_a_table_of_label_and_text(file, line):
    expected = load(file(TABLE), label="label", text=("text",)).train.fingerprint
    path = file("".join(line.format(*row) for row in TEXTS), "t.txt")
    for keys in ({}, {"label": 1}, {"label": "label", "text": ("text",)}, {"label": 1, "text": (2,)}):
        assert load(path, **keys).train.fingerprint == expected


def test_several_labels_on_a_line_are_tags(file, tmp_path):
    path = file("__label__a __label__b one two\n__label__b two\nno label\n__label__a one\n", "t.txt")
    dataset = load(path, "tags", test=file("__label__b one\n"))
    assert dataset.encoding.classes == ("a", "b")
    assert dataset.train.examples["tags"].tolist() == [[1, 1], [0, 1], [1, 0]]
    assert dataset.test.examples["tags"].tolist() == [[0, 1]]
    assert "- multilabel" in init(path, output=tmp_path / "c.yaml", effort="quick").read_text()
    with pytest.raises(DataError, match="multilabel"):
        load(path)


def test_a_table_that_holds_such_labels_stays_a_table(file):
    assert load(file("y\tx\n__label__a\t1\n__label__b\t2\n"), label="y").encoding.features.number_columns == (
        "x",
    )
    assert load(file("__label__a\t1\t2\n__label__b\t2\t3\n"), label=1).encoding.features.number_count == 2


def test_a_folder_of_texts(file, tmp_path):
    dataset = load(folder(tmp_path / "texts"))
    assert label_names(dataset) == ["bad", "bad", "good", "good"]
    assert "great" in dataset.encoding.features.texts[0].ngrams
    (chunk,) = data.stream(file("great\nlamp\n", "one.txt"), dataset.encoding)
    assert chunk.ids == {"file": ["one.txt"]}


@pytest.mark.parametrize("form", ["lines", "folder", "splits"])
def test_init_writes_a_classifier_of_text(file, tmp_path, form):
    if form == "lines":
        source = file("".join(f"__label__{label} {text}\n" for label, text in TEXTS * 10), "t.txt")
        new = file("great, really\nawful\n", "new.txt")
    else:
        source = tmp_path / "texts"
        for part in ("train", "test") if form == "splits" else ("",):
            folder(source / part, TEXTS * 10)
        new = folder(tmp_path / "new", [("", "great"), ("", "awful")])
    config = init(source, output=tmp_path / "c.yaml", effort="quick")
    nettrain("train", config, "train.epochs=5", "--out", run := tmp_path / "run")
    assert score(run, file(TABLE))["mistakes"] == {"1": 0}
    predictions = csv.DictReader(io.StringIO(nettrain("predict", run, new).stdout))
    assert [row["prediction"] for row in predictions] == ["good", "bad"]


def test_libsvm_queries_stay_in_one_split(file):
    path = file("".join(f"{row % 3} qid:{row // 5} 1:{row // 5} 2:{row}\n" for row in range(50)))
    dataset = load(path, "numbers", group="qid", test=0.3)
    train, test = (set(dense(split.examples)[:, 0]) for split in (dataset.train, dataset.test))
    assert train.isdisjoint(test) and len(train | test) == 10
