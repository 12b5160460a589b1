import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.commands.running import (
    INDEX_LEARNER,
    KINDS,
    REGRESSION,
    nettrain,
    parse_table,
    refusal,
    score,
    table_rows,
    tensors,
    train,
    write_table,
)

pytestmark = pytest.mark.usefixtures("project")
ROWS = table_rows(61, 2)  # of test.csv


def predict(data="test.csv", *flags):
    return parse_table(nettrain("predict", "run", data, *flags).stdout_bytes.decode())


def column(rows, name):
    return [row[name] for row in rows]


def test_predictions_keep_the_ids_and_agree_with_the_score():
    train()
    rows = predict()
    assert list(rows[0]) == ["id", "prediction", "confidence"]
    assert column(rows, "id") == column(ROWS, "id") and rows[7]["id"] == "007"
    wrong = sum(row["prediction"] != truth["kind"] for row, truth in zip(rows, ROWS, strict=True))
    assert wrong == score("run")["mistakes"]["1"]


def test_probabilities_agree_with_the_nll_and_the_confidence():
    train()
    rows = predict("test.csv", "--probabilities")
    probabilities = np.float32([[row[f"p_{kind}"] for kind in KINDS] for row in rows])
    assert -np.log(probabilities[np.arange(61), np.arange(61) % 3]).mean() == pytest.approx(
        score("run")["nll"], 1e-5
    )
    assert column(rows, "confidence") == [row[f"p_{row['prediction']}"] for row in rows]
    nettrain("predict", "run", "test.csv", "-o", "p.npy")
    np.testing.assert_array_equal(np.load("p.npy"), probabilities, strict=True)


def test_two_classes_always_get_their_probabilities():
    train("data.label_map={cat: ant}")
    assert list(predict()[0]) == ["id", "prediction", "confidence", "p_ant", "p_bee"]


def test_labels_are_not_needed_and_columns_are_found_by_name():
    train()
    write_table("new.csv", [row | {"extra": 1} for row in ROWS], ["colour", "extra", "y", "id", "x"])
    assert predict("new.csv") == predict()
    write_table("new.csv", ROWS, ["id", "x", "colour"])
    assert "'y'" in refusal("predict", "run", "new.csv")


def test_no_row_is_dropped_for_a_missing_cell_or_a_new_value():
    train()
    odd = [{"kind": ""}, {"kind": "zebra"}, {"x": ""}, {"colour": "pink"}, {"x": "NA", "y": "", "colour": ""}]
    write_table("new.csv", [row | change for row, change in zip(ROWS, odd, strict=False)])
    rows = predict("new.csv")
    assert column(rows, "id") == ["000", "001", "002", "003", "004"]
    assert column(rows, "prediction")[:2] == column(predict(), "prediction")[:2]
    assert all(1 / 3 <= float(row["confidence"]) <= 1 for row in rows)


def test_every_format_holds_the_same_rows_however_they_are_chunked(monkeypatch):
    train()
    flags = ("--columns", "Row=row, id,Label=prediction,p=p_bee")
    whole = predict("test.csv", *flags, "--probabilities")
    monkeypatch.setattr("nettrain.tasks.predict.CHUNK_NUMBERS", 500)
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        assert nettrain("predict", "run", "test.csv", *flags, "-o", name).stdout == ""
    nettrain("predict", "run", "test.csv", "-o", "out.npy")
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert column(lines, "Row") == list(range(1, 62))
    expected = pytest.approx(list(map(float, column(whole, "p"))), rel=1e-4)
    assert np.load("out.npy")[:, 1] == expected
    for rows in (parse_table(Path("out.csv").read_text()), lines, pq.read_table("out.parquet").to_pylist()):
        assert list(rows[0]) == ["Row", "id", "Label", "p"]
        assert [column(rows, name) for name in ("id", "Label")] == [
            column(whole, name) for name in ("id", "Label")
        ]
        assert list(map(float, column(rows, "p"))) == expected


def test_a_long_file_that_is_read_ahead_keeps_its_order_and_its_faults():
    train()
    header, *lines = Path("test.csv").read_text().splitlines(keepends=True)
    copies = 3_000_000 // len("".join(lines))
    Path("long.csv").write_text(header + "".join(lines) * copies)
    nettrain("predict", "run", "test.csv", "-o", "short.npy")
    nettrain("predict", "run", "long.csv", "-o", "long.npy")
    np.testing.assert_allclose(np.load("long.npy"), np.tile(np.load("short.npy"), (copies, 1)), atol=1e-5)
    Path("long.csv").write_text(header + "".join(lines) * copies + "1,2\n")
    assert f"long.csv:{copies * len(lines) + 2}:" in refusal("predict", "run", "long.csv", "-o", "out.csv")
    assert not Path("out.csv").exists()


def test_labels_come_back_as_written_and_only_csv_guards_formulas():
    names = dict(zip(KINDS, ["=1+1", "-1", "007"], strict=True))
    ids = ["@cmd", "+1", "-1.5e3", "-x", "+1+1", 'a,"b"', "line\nbreak", "é"]
    for name, count, seed in (("train", 150, 0), ("valid", 45, 1)):
        write_table(f"{name}.csv", [row | {"kind": names[row["kind"]]} for row in table_rows(count, seed)])
    write_table("new.csv", [row | {"id": ids[at % 8]} for at, row in enumerate(ROWS)])
    train("data.test=null")
    rows = predict("new.csv", "--columns", "id,@label=prediction")
    assert column(rows, "id")[:8] == ["'@cmd", "+1", "-1.5e3", "'-x", "'+1+1", *ids[5:]]
    assert set(column(rows, "'@label")) == {"'=1+1", "-1", "007"}
    nettrain("predict", "run", "new.csv", "-o", "out.jsonl")
    exact = [json.loads(line) for line in Path("out.jsonl").read_text(encoding="utf-8").splitlines()]
    assert (column(exact, "id")[:8], set(column(exact, "prediction"))) == (ids, set(names.values()))


def test_an_id_column_with_the_name_of_a_result_is_not_lost():
    for name in ("train", "valid", "test"):
        Path(f"{name}.csv").write_text(Path(f"{name}.csv").read_text().replace("id,", "prediction,", 1))
    train("data.id=prediction")
    assert column(predict(), "id_prediction") == column(ROWS, "id")


def test_a_regression_has_a_column_for_each_target():
    train(*REGRESSION, "data.label=[size, y]")
    rows = predict()
    assert list(rows[0]) == ["id", "prediction_size", "prediction_y"]
    assert np.corrcoef(np.float64(column(rows, "prediction_size")), column(ROWS, "size"))[0, 1] > 0.9
    nettrain("predict", "run", "test.csv", "-o", "out.npy")
    assert np.load("out.npy")[:, 1].tolist() == list(map(float, column(rows, "prediction_y")))
    assert "--probabilities" in refusal("predict", "run", "test.csv", "--probabilities")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--columns", "Label=predictoin"], "Did you mean 'prediction'"),
        (["--columns", "a=id,a=row"], "twice"),
        (["--columns", "a="], "NAME=COLUMN"),
        (["--columns", "id", "-o", "out.npy"], "--columns"),
        (["-o", "out.xlsx"], ".parquet"),
        (["-o", "./test.csv"], "reads"),
        (["-o", "train.csv"], "reads"),
        (["-o", "run/metrics.jsonl"], "files of the run"),
    ],
)
def test_a_wrong_request_is_refused(flags, named):
    train("train.epochs=1")
    assert named in refusal("predict", "run", "test.csv", *flags)


def test_a_fault_in_the_data_leaves_the_previous_output():
    train("train.epochs=1")
    Path("out.csv").write_text("previous")
    write_table("new.csv", [*ROWS, ROWS[0] | {"x": "oops"}])
    assert "oops" in refusal("predict", "run", "new.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == "previous" and not list(Path().glob(".*"))


@pytest.mark.parametrize("text", ["", "id,x,y,colour\n"], ids=["empty", "header alone"])
def test_a_file_without_rows_is_refused(text):
    train("train.epochs=1")
    Path("new.csv").write_text(text)
    for output in ("out.parquet", "out.npy"):
        assert "new.csv" in refusal("predict", "run", "new.csv", "-o", output)


def test_an_index_learner_points_to_embed():
    train(*INDEX_LEARNER, "train.epochs=1")
    message = refusal("predict", "run", "test.csv")
    assert "embed" in message and "train.init" in message


def test_embed_writes_a_named_layer_or_the_heads_input():
    train()
    weights, features = tensors(), {}
    for layer in ("input", "first", None):
        nettrain("embed", "run", "test.csv", "-o", "out.npy", *(["--layer", layer] if layer else []))
        features[layer] = np.load("out.npy")
    assert features[None].shape == (61, 12) and features[None].dtype == np.float32
    first = features["input"] @ weights["0.weight"] + weights["0.bias"]
    standard = (first - weights["1.running_mean"]) / np.sqrt(weights["1.running_variance"] + 1e-5)
    np.testing.assert_allclose(features["first"], first, atol=1e-5)
    np.testing.assert_allclose(
        features[None], (standard * weights["1.scale"] + weights["1.shift"]).clip(0), atol=1e-5
    )
    assert "Did you mean 'first'" in refusal("embed", "run", "test.csv", "-o", "out.npy", "--layer", "frist")
    assert ".npy" in refusal("embed", "run", "test.csv", "-o", "out.csv")
