"""Renamed folders and killed commands lose nothing, and leave nothing behind."""

import json
import os
import shutil
from pathlib import Path

import pytest

from nettrain.storage import run_writer
from nettrain.storage.atomic import replacing, write_text
from tests.commands.running import contents, metrics, nettrain, outcome, refusal, score, train
from tests.commands.stopping import during_block

pytestmark = pytest.mark.usefixtures("project")
EVERY_EPOCH = "train.checkpoint_every=0"


def test_a_run_follows_its_folder_when_that_is_renamed():
    train(EVERY_EPOCH, out="unmoved")
    with during_block(6, lambda: Path("run").rename("better name")):
        result = train(EVERY_EPOCH)
    assert Path(result["run"]).samefile("better name") and not Path("run").exists()
    assert outcome("better name") == outcome("unmoved")
    assert contents("better name").keys() == contents("unmoved").keys()


def test_a_rename_in_the_middle_of_a_checkpoint(monkeypatch):
    write = run_writer.write_checkpoint

    def renamed_meanwhile(path, checkpoint):
        if Path("run").exists():
            with replacing(path):
                Path("run").rename("moved")
        write(path, checkpoint)

    monkeypatch.setattr(run_writer, "write_checkpoint", renamed_meanwhile)
    train(EVERY_EPOCH)
    assert (
        len(metrics("moved")) == 4 and not Path("run").exists() and not list(Path("moved").glob(".*.partial"))
    )


def test_a_sweep_follows_its_folder():
    with during_block(2, lambda: Path("sweep").rename("moved")):
        ranked = nettrain("sweep", "net.yaml", "train.seed=1,2", "train.epochs=2", "--out", "sweep", "--json")
    assert not Path("sweep").exists() and [len(metrics(f"moved/{run}")) for run in "12"] == [2, 2]
    assert all(Path(member["run"]).is_dir() for member in json.loads(ranked.stdout))


def test_a_run_whose_folder_goes_to_another_disk_stops_and_resumes_there():
    def move():
        shutil.copytree("run", "elsewhere")
        shutil.rmtree("run")

    with during_block(6, move):
        assert "moved to another disk" in refusal("train", "net.yaml", EVERY_EPOCH, "--out", "run", status=1)
    assert not Path("run").exists()
    assert train(EVERY_EPOCH, "--resume", out="elsewhere")["epochs"] == 4


@pytest.mark.parametrize("first_export", [False, True])
def test_a_kill_at_any_moment_of_an_export_leaves_a_whole_pair(monkeypatch, first_export):
    scores = [
        train(f"train.epochs={epochs}", out=name)["test"]["nll"] for name, epochs in (("old", 1), ("new", 2))
    ]
    if not first_export:
        nettrain("export", "old", "-o", "out/model.bin")
    rename, moments = os.replace, []

    def keep_what_a_kill_would_leave(source, target):
        moments.append(shutil.copytree("out", f"killed-{len(moments)}"))
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", keep_what_a_kill_would_leave)
        nettrain("export", "new", "-o", "out/model.bin")
    for folder, expected in list(zip(moments, scores, strict=True))[first_export:]:
        assert score(f"{folder}/model.bin")["nll"] == pytest.approx(expected)
    assert Path(moments[1], "model.json").read_bytes() == Path("out/model.json").read_bytes()
    for folder in moments:
        nettrain("export", "old", "-o", f"{folder}/model.bin")
        assert sorted(os.listdir(folder)) == ["model.bin", "model.json"]


def test_the_next_write_removes_leftovers_but_not_the_drafts_of_a_live_process():
    for name in (".other.csv.a1b2c3d4.partial", ".mine.partial"):
        Path("out", name).mkdir(parents=True)
    with replacing(Path("out/slow.txt")) as draft:
        write_text(Path("out/quick.txt"), "quick")
        draft.write_text("slow")
    assert sorted(os.listdir("out")) == [".mine.partial", "quick.txt", "slow.txt"]


def test_the_summary_gives_the_scores_of_one_epoch():
    settings = ("train.epochs=8", "train.learning_rate=0.5", "train.schedule=constant", "train.patience=1")
    result, epochs = train(*settings), metrics()
    kept = epochs[-2]
    assert result["train"] == epochs[-1]["train"]
    assert result["kept"] == {"epoch": kept["epoch"], "train": kept["train"]}
    summary = nettrain("train", "net.yaml", *settings, "--out", "run", "--resume").stdout
    assert f"those of epoch {kept['epoch']}" in summary
    assert all(
        f"{split}: {kept[split]['rows']} rows, NLL {kept[split]['nll']:.4f}" in summary
        for split in ("train", "valid")
    )


def test_a_confusion_matrix_that_is_too_wide_to_print_is_never_made(monkeypatch):
    train("train.epochs=1")
    printed = nettrain("eval", "run", "--confusion").stdout
    monkeypatch.setattr("nettrain.cli.eval.MOST_CLASSES_IN_MATRIX", 2)
    monkeypatch.delattr("nettrain.layers.heads.confusion.Confusion.matrix")
    narrow = nettrain("eval", "run", "--confusion").stdout
    assert "too wide to print" in narrow and narrow.splitlines()[-4:] == printed.splitlines()[-4:]
