"""Which way a step runs on the GPU, and that each way trains as the CPU does."""

import gc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nettrain.backends.cuda.runtime import persistent
from nettrain.errors import RunError
from nettrain.optimizers import SGD, AdamW
from nettrain.tasks.bench import bench
from nettrain.tasks.training.train import train
from tests.cases import Case, backend_for
from tests.cuda.emulation import AMPERE, HOPPER, EmulatedGpu, emulated_backend

LETTER = Path(__file__).parents[2] / "configs" / "letter.yaml"


def letters(entries, classes=26, batch_size=128, optimizer=None):
    hparams = {"optimizer": optimizer or AdamW()}
    return Case(entries, (16,), classes, 3, 2 * batch_size + 5, batch_size, rate=0.003, hparams=hparams)


PATHS = {
    "tiny": (letters("dense: 128, relu, dense: 128, relu, softmax"), "persistent"),
    "odd": (letters("dense: 100, gelu, dense: 100, silu, softmax", 3, 64, SGD(0.9, True)), "persistent"),
    "gated": (letters("dense: 128, glu, dropout: 0.2, dense: 66, glu, softmax", 40), "persistent"),
    "regression": (letters("dense: 96, tanh, expr: x * sigmoid(x), dense: 33, elu, mse"), "persistent"),
    "many rows": (letters("dense: 200, relu, dense: 200, relu, softmax", 40, 250), "graph"),
    "tiles": (letters("dense: 520, tanh, dense: 300, tanh, softmax"), "graph"),
    "cuBLASLt": (letters("dense: 1500, tanh, dense: 1001, relu, softmax", 1000, 300), "graph"),
}


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setattr(EmulatedGpu, "compile", lambda *_, **__: lambda *_, **__: None)


def path_of(case, backend):
    return case.trainer(backend).programs[0].path


@pytest.mark.parametrize("name", PATHS)
def test_a_network_that_fits_a_cluster_stays_in_one_kernel(name, uncompiled):
    case, path = PATHS[name]
    assert path_of(case, emulated_backend("bf16")) == path


def test_float32_and_cards_without_clusters_take_the_graph(uncompiled):
    case, _ = PATHS["tiny"]
    assert path_of(case, emulated_backend("float32")) == "graph"
    assert path_of(case, emulated_backend("bf16", card=AMPERE)) == "graph"
    assert path_of(case, emulated_backend("bf16", card=replace(HOPPER, cluster_blocks=6))) == "graph"


@pytest.mark.gpu
@pytest.mark.card("has_clusters")
def test_the_driver_says_how_large_a_cluster_may_be():
    from nettrain.backends.cuda.runtime.modules import largest_cluster

    card = backend_for("cuda").gpu.card
    assert largest_cluster(card) == card.cluster_blocks
    assert card.cluster_blocks == 8 or card.multiprocessors < 64


@pytest.mark.gpu
def test_a_kernel_may_have_all_the_shared_memory_and_no_more():
    from nettrain.backends.cuda.runtime.modules import EMPTY_KERNEL

    gpu = backend_for("cuda").gpu
    with gpu.working():
        launch_of = gpu.compile(EMPTY_KERNEL, exact=True)
        launch_of("kernel0", 1, gpu.card.shared_bytes)([0])
        gpu.wait()
        with pytest.raises(RunError, match="bytes of shared memory"):
            launch_of("kernel0", 1, gpu.card.shared_bytes + 1)([0])


@pytest.mark.gpu
def test_garbage_that_waits_for_the_card_is_not_collected_within_a_capture():
    import cupy

    class Garbage:
        def __del__(self):
            cupy.cuda.runtime.deviceSynchronize()

    def launch(addresses):
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        return [[] for _ in range(100_000)]  # So many new objects start a collection.

    gpu = backend_for("cuda").gpu
    with gpu.working():
        gpu.record([(launch, [], [])])()
        gpu.wait()
    gc.collect()
    assert gc.isenabled()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bf16", "tf32"])
@pytest.mark.parametrize("name", PATHS)
def test_each_path_matches_the_cpu(name, precision):
    case, backend = PATHS[name][0], backend_for("cuda", precision)
    assert not case.disagreements(backend)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PATHS)
def test_the_length_of_a_block_changes_no_bit(name):
    """A persistent kernel keeps moments on the chip within a block, and a graph overlaps its steps."""
    case, states = PATHS[name][0], []
    for length in (1, 3):
        trainer = case.trainer(backend_for("cuda", "bf16"))
        for epoch in range(10):
            for first in range(0, 3, length):
                trainer.run(epoch, first, [case.rate] * length)
        states.append(trainer.state())
    for name, values in states[0].items():
        np.testing.assert_array_equal(values, states[1][name], err_msg=name)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PATHS)
def test_nan_in_a_first_weight_reaches_the_loss(name):
    """No maximum on the way, in cuBLASLt's relu or ours, may turn it into a number."""
    trainer = PATHS[name][0].trainer(backend_for("cuda", "bf16"))
    weights = trainer.engine.weights()
    weights["0.weight"][3, 5] = np.nan
    trainer.engine.load(weights)
    trainer.run(0, 0, [0.0])
    score = trainer.finish_epoch()
    assert not trainer.finite() and np.isnan(score.get("nll", score.get("rmse")))


@pytest.mark.gpu
@pytest.mark.card("has_clusters")
def test_the_persistent_kernel_learns_letters_as_well_as_the_graph(monkeypatch, tmp_path):
    def mistakes(path):
        settings = ["network.0.dense=128", "network.2.dense=128", "train.epochs=20"]
        assert bench(LETTER, settings, "cuda")["path"] == path
        runs = (train(LETTER, [*settings, f"train.seed={seed}"], device="cuda") for seed in range(5))
        return [run["test"]["mistakes"]["1"] for run in runs]

    monkeypatch.chdir(tmp_path)
    in_one_kernel = mistakes("persistent")
    monkeypatch.setattr(persistent, "MOST_PHASES", 0)
    in_a_graph = mistakes("graph")
    print(f"test mistakes over five seeds: persistent {in_one_kernel}, graph {in_a_graph}")
    assert abs(np.mean(in_one_kernel) - np.mean(in_a_graph)) <= np.ptp(in_a_graph)
    assert max(in_one_kernel) < 200  # of 4,000


def test_a_deep_product_leaves_room_for_a_second_block(uncompiled):
    case = Case("dense: 520, tanh, softmax", (700,), rows=128, batch_size=128)
    for card in (AMPERE, HOPPER):
        tasks = case.trainer(emulated_backend("tf32", card=card)).programs[0].launches
        tiles = [
            part for task in tasks for part in getattr(task, "routines", []) if "TileProduct" in part.body
        ]
        assert max(part.shared_bytes for part in tiles) < card.shared_bytes // 2
