import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import (
    INDEX_LEARNER,
    KINDS,
    REGRESSION,
    nettrain,
    own_scores,
    parse_table,
    refusal,
    score,
    table_rows,
    train,
    write_table,
)

pytestmark = pytest.mark.usefixtures("project")


def linear_model():
    """A config and a raw file as another program would write them, whose logits are the inputs."""
    Path("linear.yaml").write_text(
        "data: {train: logits.csv, test: logits.csv, label: y, scale: none}\nnetwork: [softmax]"
    )
    Path("logits.csv").write_text("a,b,c,y\n3,2,1,p\n3,2,1,q\n3,2,1,r\n1,2,0,q\n0,0,0,q\n")
    np.vstack([np.eye(3), np.zeros(3)]).astype("<f4").tofile("linear.raw")
    return "linear.yaml", "--weights", "linear.raw"


def test_a_raw_file_of_another_program_gets_the_scores_worked_out_by_hand():
    log_sum = math.log(1 + math.e + math.e**2)
    nll = (4 * log_sum - (2 + 1 + 0 + 2) + math.log(3)) / 5
    assert own_scores(score(*linear_model(), "--top-k", "2,1,5")) == {
        "rows": 5,
        "nll": pytest.approx(nll, rel=1e-6),
        "mistakes": {"1": 3, "2": 1, "5": 0},
    }


def test_the_confusion_matrix_has_each_classs_precision_and_recall():
    assert score(*linear_model(), "--confusion")["confusion"] == {
        "classes": ["p", "q", "r"],
        "matrix": [[1, 0, 0], [2, 1, 0], [1, 0, 0]],
        "precision": [0.25, 1.0, None],
        "recall": [1.0, 1 / 3, 0.0],
    }
    lines = [line.split() for line in nettrain("eval", *linear_model(), "--confusion").stdout.splitlines()]
    assert ["q", "2", "1", "0"] in lines and ["q", "3", "100.00%", "33.33%"] in lines


def test_an_unknown_label_is_a_mistake_that_lowers_precision():
    Path("new.csv").write_text("a,b,c,y\n3,2,1,p\n3,2,1,p\n3,2,1,zebra\n")
    result = score(*linear_model(), "new.csv", "--confusion")
    assert (result["rows"], result["mistakes"]) == (3, {"1": 1})
    assert result["confusion"]["precision"][0] == pytest.approx(2 / 3)
    assert result["confusion"]["matrix"] == [[2, 0, 0], [0, 0, 0], [0, 0, 0]]


def test_a_file_that_lacks_a_class_or_has_its_columns_reordered_scores_the_same_rows_alike():
    train()
    rows = [row for row in table_rows(61, 2) if row["kind"] != "ant"]
    write_table("some.csv", rows[::-1], ["kind", "colour", "y", "x"])
    whole, some = (score("run", name, "--confusion")["confusion"] for name in ("test.csv", "some.csv"))
    assert some["matrix"] == [[0, 0, 0], *whole["matrix"][1:]]


def test_every_form_of_a_model_gives_one_score(device):
    expected = train("--device", device, out=None)["test"]
    nettrain("export", "net.yaml", "-o", "model.bin")
    nettrain("export", "model.bin", "-o", "model.safetensors")
    shutil.copy("model.bin", "bare.bin")
    with_config = [["net.yaml", "--weights", name] for name in ("model.bin", "bare.bin", "model.safetensors")]
    alone = ["net.yaml", "runs/net-1", "runs/net-1/checkpoint.safetensors", "model.bin", "model.safetensors"]
    for model in [[], *([name] for name in alone), *with_config]:
        assert score(*model, "--device", device) == expected
    assert score()["nll"] == pytest.approx(expected["nll"], rel=1e-4)


def test_the_newest_run_is_chosen_and_named_after_the_device():
    shutil.copy("net.yaml", "other.yaml")
    assert "--weights" in refusal("eval", "net.yaml")
    assert "no run" in refusal("eval")
    for config in ("net.yaml", "net.yaml", "other.yaml"):
        nettrain("train", config, "train.epochs=1")
    first, second, *_ = nettrain("eval").stderr.splitlines()
    assert "CPU" in first and "runs/other-1" in second
    assert "runs/net-2" in nettrain("eval", "./net.yaml").stderr


def test_a_moved_run_needs_no_training_file():
    result = train()
    Path("run").rename("moved")
    Path("train.csv").unlink()
    assert score("moved") == result["test"]
    Path("test.csv").unlink()
    assert "DATA" in refusal("eval", "moved")
    assert score("moved", "valid.csv") == result["valid"]


def test_without_test_data_the_validation_data_is_scored():
    assert train("data.test=null")["valid"] == score("run")


def test_a_fraction_is_the_same_rows_later_and_a_changed_file_is_refused():
    assert train("data.test=0.2")["test"] == score("run")
    write_table("train.csv", table_rows(160, 0))
    assert "has changed since training" in refusal("eval", "run")


def test_a_regression_is_scored_in_its_own_units():
    train(*REGRESSION)
    predicted = [
        float(row["prediction"]) for row in parse_table(nettrain("predict", "run", "test.csv").stdout)
    ]
    errors = np.array(predicted) - [row["size"] for row in table_rows(61, 2)]
    expected = {"rows": 61, "rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}
    assert own_scores(score("run")) == pytest.approx(expected, rel=1e-5)


def arrays(name, count, seed):
    rows = table_rows(count, seed)
    np.save(f"{name}.npy", [[row["x"], row["y"]] for row in rows])
    np.save(f"{name}-labels.npy", [KINDS.index(row["kind"]) for row in rows])
    return f"{{inputs: {name}.npy, labels: {name}-labels.npy}}"


def test_labels_can_be_in_a_file_of_their_own():
    result = train(f"data={{train: {arrays('a', 150, 0)}, test: {arrays('b', 61, 2)}}}")
    assert score("run", "b.npy", "--labels", "b-labels.npy") == result["test"]
    assert "label" in refusal("eval", "run", "b.npy")
    assert "DATA" in refusal("eval", "run", "--labels", "b-labels.npy")


def neighbor_mistakes(queries, candidates, first=None, layer=()):
    features = []
    for name in (queries, candidates):
        nettrain("embed", "run", name, "-o", "features.npy", *layer)
        features.append(np.load("features.npy").astype(float))
    unit = features[1][:first] / np.linalg.norm(features[1][:first], axis=1, keepdims=True).clip(1e-12)
    found = (features[0] @ unit.T).argmax(axis=1)
    return int((found % 3 != np.arange(len(found)) % 3).sum())  # The labels go round in turn.


def test_an_index_learner_is_scored_by_nearest_neighbours():
    result = train(*INDEX_LEARNER)
    assert (
        score("run")
        == result["test"]
        == {"rows": 61, "neighbor_mistakes": neighbor_mistakes("test.csv", "train.csv")}
    )
    for flags, expected in [
        (["--neighbors-from", 4], neighbor_mistakes("test.csv", "train.csv", first=4)),
        (["--neighbors", "valid.csv"], neighbor_mistakes("test.csv", "valid.csv")),
        (["--layer", "first"], neighbor_mistakes("test.csv", "train.csv", layer=["--layer", "first"])),
        (["valid.csv"], neighbor_mistakes("valid.csv", "train.csv")),
    ]:
        assert score("run", *flags)["neighbor_mistakes"] == expected
    assert "--top-k" in refusal("eval", "run", "--top-k", "1")


def test_unlabelled_rows_are_trained_on_but_are_no_neighbours():
    write_table(
        "train.csv", [row | {"kind": ""} if at >= 9 else row for at, row in enumerate(table_rows(150, 0))]
    )
    result = train(*INDEX_LEARNER)
    assert result["train"]["rows"] == 150
    assert result["test"]["neighbor_mistakes"] == neighbor_mistakes("test.csv", "train.csv", first=9)


def test_an_index_learner_without_labels_is_scored_on_its_training_rows_or_on_given_neighbours():
    arrays("a", 150, 0), arrays("b", 61, 2)
    train(*INDEX_LEARNER, "data={train: a.npy}", "network.4.rate=0")
    batches = [16] * 9 + [6]  # The table stays zero, so a batch of B rows has NLL ln B.
    nll = sum(rows * math.log(rows) for rows in batches) / 150
    assert score("run", "--top-k", "2") == {"rows": 150, "nll": pytest.approx(nll), "mistakes": {"2": 130}}
    given = ("b.npy", "--labels", "b-labels.npy", "--neighbors", "a.npy", "--neighbor-labels", "a-labels.npy")
    assert score("run", *given)["neighbor_mistakes"] == neighbor_mistakes("b.npy", "a.npy")
    assert "--neighbors" in refusal("eval", "run", *given[:3])
    train(*INDEX_LEARNER, "data={train: a.npy, test: {inputs: b.npy, labels: b-labels.npy}}", out="tested")
    assert score("tested", *given[3:]) == score("tested", *given)
    arrays("a", 150, 1)
    assert "other rows" in refusal("eval", "run")


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ((), ["--layer", "first"]),
        ((), ["--neighbors", "valid.csv"]),
        ((), ["--neighbors-from", "5"]),
        ((), ["--top-k", "1,0"]),
        ((), ["--top-k", "one"]),
        ((), ["--weights", "run/weights.bin"]),
        (REGRESSION, ["--top-k", "1"]),
        (REGRESSION, ["--confusion"]),
        (INDEX_LEARNER, ["--confusion"]),
    ],
)
def test_a_flag_that_does_not_apply_is_refused(settings, flags):
    train(*settings, "train.epochs=1")
    assert flags[0] in refusal("eval", "run", *flags)


@pytest.mark.parametrize("model", ["nothing", "nothing.yaml", "nothing.bin", "test.csv", "."])
def test_what_is_no_model_is_refused_by_name(model):
    assert refusal("eval", model).startswith(model)
