"""`train.embedding_updates: sparse`. Its arithmetic is held to PyTorch's by the table of cases."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nettrain.engine.checking import random_weights
from nettrain.engine.training import sparse_updates
from nettrain.optimizers import SGD
from nettrain.plan.operations import ScatterAdd
from nettrain.spec import Embedding
from tests.cases import CASES, backend_for
from tests.commands.running import nettrain, outcome, train
from tests.commands.stopping import interrupt

SPARSE = CASES["sparse embeddings"]


def test_rows_that_no_batch_holds_stay_as_they_were(device):
    case = replace(SPARSE, hparams=SPARSE.hparams | {"weight_decay": 1.0})
    name, used = "input.embedding.1", np.unique(case.examples()["codes"][:, 1])
    moved = case.train(backend_for(device))[1][name] != random_weights(case.network(), seed=0)[name]
    assert np.flatnonzero(moved.any(axis=1)).tolist() == used.tolist() != list(range(len(moved)))


def test_plain_sgd_is_the_same_either_way_and_clipping_counts_a_row_once(device):
    hparams = {"optimizer": SGD(), "clip_norm": 0.05}
    dense, sparse = (
        replace(SPARSE, rate=0.5, hparams=hparams | {"sparse_embeddings": sparse}).train(backend_for(device))[
            1
        ]
        for sparse in (False, True)
    )
    for name, values in dense.items():
        np.testing.assert_allclose(sparse[name], values, atol=1e-5)


def test_no_operation_goes_through_the_whole_table(monkeypatch):
    backend, plans = backend_for("cpu"), []
    compile = backend.compile
    monkeypatch.setattr(backend, "compile", lambda plan, **keys: plans.append(plan) or compile(plan, **keys))
    replace(SPARSE, embeddings=(Embedding("many", 5000, 8),)).trainer(backend)
    operations = [each for plan in plans for each in plan.operations() if not isinstance(each, ScatterAdd)]
    assert max(view.rows for each in operations for view in (each.written, *each.reads)) < 100


@pytest.fixture
def many_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("user,y\n" + "".join(f"u{at % 90},{at % 2}\n" for at in range(120)))
    Path("net.yaml").write_text(
        "data: {train: t.csv, label: y}\nnetwork: [softmax]\ntrain: {epochs: 2, batch_size: 8}"
    )


@pytest.mark.usefixtures("many_values")
def test_resuming_is_exact(device):
    settings = ("train.embedding_updates=sparse", "train.average=0.9", "--device", device)
    train(*settings, out="unbroken")
    interrupt(2, *settings)
    train(*settings, "--resume")
    train(*settings[1:], out="dense")
    assert outcome() == outcome("unbroken") != outcome("dense")


@pytest.mark.usefixtures("many_values")
def test_a_note_says_where_dense_updates_are_slow(monkeypatch):
    def notes(*overrides):
        return "embedding_updates=sparse" in nettrain("train", "net.yaml", *overrides).stderr

    assert not notes()
    monkeypatch.setattr(sparse_updates, "LEAST_SLOW_NUMBERS", 500)
    assert notes() and not notes("train.embedding_updates=sparse")
