"""Sequences of numbers through each command."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import nettrain as api
from tests.commands.running import nettrain, outcome, parse_table, probabilities, refusal, score, train
from tests.sequences.files import (
    FORMATS,
    STEPWISE,
    as_arrays,
    as_lines,
    as_lists,
    as_nested_lists,
    as_ts,
    nan_padded,
    sequences,
    write_config,
    written_by_init,
)

ROWS, LABELS = sequences()
STEP_LABELS = [["low" if value < 10 else "high" for value in row[:, 1]] for row in ROWS]
LONGER = sequences(6, 8, 40, seed=1)


def path_of(keys):
    return keys["train"] if isinstance(keys["train"], str) else keys["train"]["inputs"]


@pytest.mark.parametrize("save", FORMATS)
def test_a_model_learns_and_takes_lengths_that_it_has_not_seen(save, device):
    write_config(save(ROWS, LABELS) | {"test": save(*LONGER, "new")["train"]}, epochs=20, learning_rate=0.05)
    test = train("--device", device)["test"]
    assert (test["rows"], test["mistakes"]) == (6, {"1": 0})
    table = parse_table(nettrain("predict", "run", path_of(save(*LONGER, "new"))).stdout)
    assert [row["prediction"] for row in table] == LONGER[1]
    assert np.allclose(probabilities("run", LONGER[0])[:, 1], [float(row["p_up"]) for row in table])


def test_answers_for_each_step_come_in_the_order_of_the_lines_and_match_the_scores(device):
    write_config(as_lines(ROWS, STEP_LABELS), STEPWISE, ensemble=2)
    train("--device", device)
    lines, table = (
        parse_table(Path("x.csv").read_text()),
        parse_table(nettrain("predict", "run", "x.csv").stdout),
    )
    assert [(row["who"], row["when"]) for row in table] == [(line["who"], line["when"]) for line in lines]
    own = [float(row[f"p_{line['label']}"]) for row, line in zip(table, lines, strict=True)]
    found = score("run", "x.csv", "--confusion", "--device", device)
    assert (found["rows"], found["sequences"]) == (len(lines), 12)
    assert found["nll"] == pytest.approx(-np.log(own).mean(), rel=1e-5)
    mistakes = sum(each < 0.5 for each in own)
    assert found["mistakes"]["1"] == mistakes == len(lines) - np.trace(found["confusion"]["matrix"])


def test_answers_for_an_arrays_steps_say_where_they_belong():
    write_config(as_arrays(ROWS, nan_padded(ROWS)[:, :, 1] * 2), "{conv: 3, name: first}, mse")
    train()
    table = parse_table(nettrain("predict", "run", "x.npy").stdout)
    places = [(row + 1, step + 1) for row, steps in enumerate(ROWS) for step in range(len(steps))]
    assert [(int(row["sequence"]), int(row["step"])) for row in table] == places
    errors = [float(row["prediction"]) for row in table] - np.concatenate(ROWS)[:, 1] * 2
    assert score("run", "x.npy", "--labels", "x-labels.npy")["mae"] == pytest.approx(
        abs(errors).mean(), rel=1e-4
    )
    assert api.load("run", device="cpu").embed("x.npy", layer="first").shape == (len(places), 3)


def test_a_run_resumes_exactly_and_works_with_the_other_commands():
    network = "conv: 4, batch_norm, dropout: 0.2, lstm: 3, global_pool: last, softmax"
    write_config(as_ts(ROWS, LABELS) | {"valid": 0.25}, network, batch_size=4, schedule="constant")
    train("train.epochs=4", out="whole")
    train()
    train("train.epochs=4", "--resume")
    assert outcome() == outcome("whole")
    for suffix in ("bin", "safetensors"):
        nettrain("export", "run", "-o", f"model.{suffix}")
        assert score(f"model.{suffix}") == score("run")
    assert score("net.yaml", "--weights", "model.bin") == score("run")
    assert "sequence of 2 to 7 steps" in nettrain("describe", "net.yaml").stdout
    nettrain("check", "net.yaml", "--device", "cpu")
    nettrain("report", "run")
    nettrain("sweep", "net.yaml", "train.seed=1,2", "--out", "sweep")
    train("train.init=run", out="tuned")
    assert train("train.folds=2", out="folded")["valid"]["rows"] == 3


def test_a_model_refuses_what_it_cannot_take():
    write_config(as_arrays([row[:2] for row in ROWS], LABELS), "flatten, softmax")
    train()
    assert len(probabilities("run", "x.npy")) == 12
    assert "only sequences of 2 steps" in refusal("predict", "run", path_of(as_ts(ROWS, LABELS)))
    assert "holds no sequences" in refusal("predict", "run", path_of(as_lines(ROWS, LABELS)))
    assert "needs a model of running text" in refusal("generate", "run")


@pytest.mark.parametrize(
    ("save", "message"),
    [(as_arrays, "steps of 3 values, but the model takes 2"), (as_nested_lists, "more channels")],
)
def test_a_further_channel_is_not_dropped_in_silence(save, message):
    write_config(save(ROWS, LABELS))
    train()
    assert message in refusal(
        "predict", "run", path_of(save([row[:, [0, 1, 1]] for row in ROWS], LABELS, "new"))
    )


@pytest.mark.parametrize(("save", "labels"), [(as_ts, LABELS), (as_lists, LABELS), (as_lists, STEP_LABELS)])
def test_init_writes_a_recipe_that_learns(save, labels):
    pools = {"global_pool": "mean"} in written_by_init(save(ROWS, labels))["network"]
    assert pools == (labels is LABELS)
    result = train("train.epochs=15")["train"]
    assert result["mistakes"]["1"] <= 0.1 * result["rows"]


def test_init_keeps_the_columns_of_a_table_of_steps_and_mentions_the_choice_for_three_axes():
    as_lines(ROWS, LABELS)
    nettrain("init", "x.csv", "--label", "label", "data.sequence={by: who, order: when}", "-o", "net.yaml")
    assert yaml.safe_load(Path("net.yaml").read_text())["data"]["sequence"] == {"by": "who", "order": "when"}
    as_arrays([row[:2] for row in ROWS], LABELS)
    assert "data.sequence=true" in nettrain("init", "x.npy", "--labels", "x-labels.npy").stderr
