import gzip
import shutil
from pathlib import Path

import pytest

from tests.commands.running import (
    INDEX_LEARNER,
    REGRESSION,
    contents,
    metrics,
    nettrain,
    outcome,
    refusal,
    score,
    table_rows,
    train,
    write_table,
)
from tests.commands.stopping import interrupt

pytestmark = pytest.mark.usefixtures("project")
RESUME = ("train", "net.yaml", "--out", "run", "--resume")
IMPATIENT = ("train.epochs=100", "train.schedule=constant", "train.learning_rate=0.2", "train.patience=3")
RECIPES = {
    "adamw": ("train.warmup=1.5", "train.clip_norm=0.5", "train.weight_decay=0.1"),
    "sgd": ("train.optimizer={sgd: {momentum: 0.9, nesterov: true}}", "train.keep=last"),
    "compact": ("train.optimizer={adamw: {state: compact}}",),
    "patience": IMPATIENT,
    "newbob": ("train.epochs=100", "train.schedule=newbob"),
    "regression": REGRESSION,
    "index learner": INDEX_LEARNER,
    "fractions": ("data.valid=0.1", "data.test=0.05", "train.batch_size=13"),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_stopped_run_ends_as_an_unbroken_one(name, device):
    settings = (*RECIPES[name], "--device", device)
    unbroken = train(*settings, out="unbroken")
    for block in (
        2,
        2,
        4 * unbroken["epochs"] - 6,
    ):  # Inside the first epoch, at its end, and inside the last.
        interrupt(block, *settings, "--resume")
    assert train(*settings, "--resume") == unbroken | {"run": "run"}
    assert outcome() == outcome("unbroken")


def test_lines_logged_after_the_checkpoint_are_not_doubled():
    train(out="unbroken")
    interrupt(6)
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"epoch": 2}\n{"epo')
    train("--resume")
    assert outcome() == outcome("unbroken")


def test_the_checkpoint_alone_is_enough_and_data_is_known_by_its_content(project, monkeypatch):
    train(out="unbroken")
    interrupt(6)
    Path("moved/run").mkdir(parents=True)
    for name in ("run/checkpoint.safetensors", "net.yaml", "valid.csv", "test.csv"):
        shutil.move(name, Path("moved", name))
    Path("moved/other.csv.gz").write_bytes(gzip.compress(Path("train.csv").read_bytes()))
    Path("train.csv").unlink()
    monkeypatch.chdir("moved")
    result = train("data.train=other.csv.gz", "--resume")
    assert outcome() == outcome(project / "unbroken")
    assert score("run") == result["test"]


def test_without_out_the_newest_run_of_the_same_command_goes_on():
    shutil.copy("net.yaml", "other.yaml")
    assert train("train.seed=1", "--resume", out=None)["run"] == "runs/net-1"
    interrupt(2, "train.seed=1", "train.epochs=2", out=None)
    interrupt(2, "train.seed=2", "train.epochs=2", out=None)
    nettrain("train", "other.yaml", "train.seed=1", "train.epochs=2")
    assert train("train.epochs=2", "train.seed=1", "--resume", out=None)["run"] == "runs/net-2"
    result = nettrain("train", "net.yaml", "train.epochs=1", "--resume")
    assert "runs/net-4" in result.stdout and "add --out runs/net-2" in result.stderr


def test_a_run_without_a_checkpoint_starts_again():
    train(out="unbroken")
    refusal("train", "net.yaml", "train.learning_rate=1e30", "--out", "run", status=1)
    train("--resume")
    assert outcome() == outcome("unbroken")


def test_finished_weights_are_not_lost_with_the_checkpoint():
    result = train()
    Path("run/checkpoint.safetensors").unlink()
    assert "train.init" in refusal(*RESUME)
    assert score("run") == result["test"]


def test_a_finished_run_stays_as_it_is_and_says_so():
    result, before = train(), contents()
    Path("run/weights.bin").unlink()
    assert train("--resume") == result
    assert "train.epochs" in nettrain(*RESUME, "train.learning_rate=0.5", "train.epochs=2").stderr
    assert "learning_rate: 0.02" in Path("run/config.yaml").read_text()
    assert contents() | {"config.yaml": None} == before | {"config.yaml": None}


def test_a_run_cut_short_inside_an_epoch_reports_the_weights_it_has():
    interrupt(6, "train.keep=last")
    assert train("train.keep=last", "train.epochs=1", "--resume")["valid"] == score("run", "valid.csv")


def test_raising_epochs_continues_a_finished_run():
    train("train.schedule=constant", "train.epochs=6", out="unbroken")
    train("train.schedule=constant")
    result = nettrain(*RESUME, "train.schedule=constant", "train.epochs=6")
    assert "train.epochs was 4 and is now 6" in result.stderr
    assert outcome() == outcome("unbroken")


def test_the_cosine_follows_a_changed_number_of_epochs():
    interrupt(4)
    train("train.epochs=2", "--resume")
    assert [line["learning_rate"] for line in metrics()] == pytest.approx([0.02, 0.01])


def test_a_run_out_of_patience_goes_on_only_with_more_patience_or_epochs():
    epochs = train(*IMPATIENT)["epochs"]
    assert train(*IMPATIENT, "--resume")["epochs"] == epochs
    shutil.copytree("run", "longer")
    train(*IMPATIENT, "train.patience=5", "--resume")
    train(*IMPATIENT, "train.patience=5", out="unbroken")
    assert outcome() == outcome("unbroken")
    longer = train(*IMPATIENT, "train.epochs=200", "--resume", out="longer")["epochs"]
    assert epochs + 3 <= longer < 200
    assert train(*IMPATIENT, "train.epochs=200", "--resume", out="longer")["epochs"] == longer


@pytest.mark.parametrize("change", ["learning_rate=0.001", "weight_decay=0.5", "clip_norm=0.001"])
def test_an_allowed_change_takes_effect_with_a_note(change):
    train(out="unbroken")
    interrupt(4)
    key, value = change.split("=")
    assert f"train.{key} was" in nettrain(*RESUME, f"train.{change}").stderr
    assert metrics()[0] == metrics("unbroken")[0]
    assert metrics()[1]["train"] != metrics("unbroken")[1]["train"]
    assert f"{key}: {value}" in Path("run/config.yaml").read_text()


def test_the_test_data_may_change_even_after_the_end():
    train()
    assert train("data.test=valid.csv", "--resume")["test"]["rows"] == score("run")["rows"] == 45


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("network.0.dense=13", "network.0.dense.size was 12 and is now 13"),
        ("network.2=sigmoid", 'network.2 was "relu" and is now "sigmoid"'),
        ("network.0.frozen=true", "frozen"),
        ("network=[softmax]", "network had 5 entries and now has 1"),
        ("train.batch_size=8", "train.batch_size was 16 and is now 8"),
        ("train.seed=1", "train.seed"),
        ("train.optimizer=sgd", "train.optimizer"),
        ("train.schedule=constant", "train.schedule"),
        ("train.metric=nll", "train.metric"),
        ("train.init=run", "train.init"),
        ("data.scale=robust", "data.scale"),
        ("data.valid=0.2", "data.valid"),
        ("data.valid=test.csv", "data.valid holds other rows"),
        ("data.train=test.csv", "data.train holds other rows"),
        ("data.test=0.2", "data.test takes another fraction"),
    ],
)
def test_any_other_change_is_refused_by_name(change, named):
    interrupt(1)
    before = contents()
    assert named in refusal(*RESUME, change)
    assert contents() == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: rows[7].update(x=0.5),
        lambda rows: rows[7].update(kind="ant"),
        lambda rows: rows[7].update(colour="pink"),
        lambda rows: rows.reverse(),
        lambda rows: rows.pop(),
    ],
    ids=["number", "label", "category", "order", "length"],
)
def test_training_data_edited_in_place_is_refused(edit):
    interrupt(1)
    edit(rows := table_rows(150, 0))
    write_table("train.csv", rows)
    assert "data.train holds other rows" in refusal(*RESUME)


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_continues_on_the_other_device(first, second):
    settings = ("train.precision=float32", "network.0.bias=false")  # Adam magnifies that bias's rounding.
    train(*settings, out="unbroken")
    interrupt(6, *settings, "--device", first)
    assert f"was {first} and is now {second}" in nettrain(*RESUME, *settings, "--device", second).stderr
    for line, expected in zip(metrics(), metrics("unbroken"), strict=True):
        for split in ("train", "valid"):
            assert line[split]["nll"] == pytest.approx(expected[split]["nll"], rel=1e-3)


@pytest.mark.gpu
def test_a_bf16_checkpoint_continues_on_the_cpu():
    interrupt(6, "--device", "cuda")
    assert train("--resume")["test"]["nll"] == pytest.approx(train(out="unbroken")["test"]["nll"], rel=0.05)
