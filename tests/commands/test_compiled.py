"""How the commands choose between the CPU's compiled path and NumPy, and keep what they compile."""

import json
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from nettrain.backends.compiled import backend, compiler, libraries
from tests.commands.running import nettrain, outcome, refusal, score, train
from tests.commands.stopping import interrupt

pytestmark = pytest.mark.usefixtures("project", "compiling")
TRAIN = ("train", "net.yaml", "--out", "run")


def without_compiler():
    return mock.patch.dict(os.environ, CC="false")


def new_process():
    compiler._compiler_for.cache_clear()


def test_the_first_note_and_bench_say_which_path_runs(monkeypatch):
    def told():
        result = nettrain("bench", "net.yaml", "--device", "cpu", "--json")
        return result.stderr.splitlines()[0].partition("float32. ")[2], json.loads(result.stdout)["path"]

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert told() == ("Steps are compiled, and run on 1 thread.", "compiled")
    with without_compiler():
        assert told() == (
            "Steps run in NumPy, which is slower, since the C compiler false does not work.",
            "numpy",
        )


def test_a_stopped_run_ends_as_an_unbroken_one_and_eval_agrees():
    unbroken = train(out="unbroken")
    for block in 2, 2, 9:
        interrupt(block, "--resume")
    assert train("--resume") == unbroken | {"run": "run"}
    assert outcome() == outcome("unbroken")
    assert score("run")["nll"] == unbroken["test"]["nll"]


def test_a_run_that_began_in_numpy_goes_on_in_it():
    with without_compiler():
        train(out="unbroken")
        interrupt(6)
    assert "began in NumPy" in nettrain(*TRAIN, "--resume").stderr
    assert outcome() == outcome("unbroken")


def test_a_compiled_run_goes_on_without_the_compiler_and_says_so():
    interrupt(6)
    with without_compiler():
        assert "will differ by rounding" in nettrain(*TRAIN, "--resume").stderr


def test_a_later_run_starts_no_compiler():
    train(out="first")
    new_process()
    with mock.patch.object(libraries.Libraries, "_compile") as compiling:
        train()
    assert not compiling.called and outcome() == outcome("first")


def test_a_compiler_that_fails_later_leaves_the_run_to_numpy():
    with without_compiler():
        train(out="numpy")
    with mock.patch.object(
        compiler.Compiler, "address", side_effect=libraries.BuildError("the disk is full")
    ):
        assert nettrain(*TRAIN).stderr.count("in NumPy after all, since the disk is full.") == 1
    assert outcome() == outcome("numpy")


def test_only_many_predictions_wait_for_the_compiler(monkeypatch):
    train()
    monkeypatch.setattr("nettrain.tasks.predict.CHUNK_NUMBERS", 1000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("empty").absolute()))
    new_process()
    with mock.patch.object(libraries.Libraries, "_compile") as compiling:
        nettrain("predict", "run", "test.csv", "-o", "few.npy")
    assert not compiling.called

    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(backend, "PATIENT_SECONDS", 1e-9)
    new_process()
    with mock.patch.object(
        backend.CompiledProgram, "run", autospec=True, side_effect=backend.CompiledProgram.run
    ) as run:
        nettrain("predict", "run", "test.csv", "-o", "many.npy")
    assert run.called
    np.testing.assert_allclose(np.load("many.npy"), np.load("few.npy"), atol=1e-5)


def test_divergence_is_noticed():
    assert "diverged" in refusal(*TRAIN, "train.learning_rate=1e30", status=1)
