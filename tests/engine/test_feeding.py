"""Where the rows are held changes no bit of the result."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from nettrain.backends import open_backend
from nettrain.backends.cuda.runtime import gathering, records
from nettrain.engine import Engine, Scorer, Trainer
from nettrain.engine.checking import random_weights
from nettrain.errors import ConfigError
from nettrain.rows import StoredRows
from tests.cases import CASES, Case
from tests.cuda.emulation import emulated_backend

NAMES = ["relu", "dropout", "embeddings", "embeddings alone", "bytes", "index learner"]


def stored(array, path):
    if not array.size:
        return array
    array.tofile(path)
    return StoredRows(path, 0, np.dtype((array.dtype, array.shape[1:])))


def held(examples, residency, folder):
    if residency == "disk":
        inputs = examples.fields.keys() & {"numbers", "codes"}
        examples = examples.with_fields(**{name: stored(examples[name], folder / name) for name in inputs})
    return replace(examples, residency=residency)


def outcome(case, examples, backend):
    engine = Engine(case.network(), backend)
    engine.load(random_weights(engine.network, seed=0))
    trainer, scores = Trainer(engine, examples, case.full_hparams()), []
    assert (trainer.source.fields["numbers"].held is not None) == (examples.residency == "device")
    for epoch in range(2):
        trainer.run(epoch, 0, [case.rate] * trainer.steps_per_epoch)
        scores.append(trainer.finish_epoch())
    if backend.name == "cpu":
        scores.append(Scorer(engine, examples, (1,)).score())
    return scores, {name: values.tobytes() for name, values in trainer.state().items()}


def assert_alike(case, new_backend, folder, residencies=("host", "disk")):
    right = outcome(case, held(case.examples(), "device", folder), new_backend())
    for residency in residencies:
        assert outcome(case, held(case.examples(), residency, folder), new_backend()) == right, residency


@pytest.fixture
def small_loads(monkeypatch):
    """Several loads a block, and several pieces a batch, as with large rows."""
    monkeypatch.setattr(records, "LOAD_BYTES", 1500)
    monkeypatch.setattr(gathering, "PIECE_BYTES", 50)


@pytest.mark.parametrize("name", NAMES)
def test_fed_rows_train_like_held_ones(name, device, tmp_path, small_loads):
    assert_alike(replace(CASES[name], rows=203), lambda: open_backend(device, "bf16"), tmp_path)


def test_rows_fed_from_disk_are_rounded_like_held_ones(tmp_path, small_loads):
    assert_alike(replace(CASES["embeddings"], rows=96), lambda: emulated_backend("bf16"), tmp_path, ["disk"])


def test_rows_fed_to_a_persistent_kernel_are_rounded_like_held_ones(tmp_path, small_loads):
    assert_alike(replace(CASES["dropout"], rows=96), lambda: emulated_backend("bf16"), tmp_path, ["host"])


def test_rows_are_gathered_ahead_and_a_wrong_guess_does_no_harm(monkeypatch, small_loads):
    case, guesses, starts_with = replace(CASES["head alone"], rows=203), [], gathering.Gathering.starts_with
    monkeypatch.setattr(
        gathering.Gathering, "starts_with", lambda *both: guesses.append(starts_with(*both)) or guesses[-1]
    )

    def weights_after(blocks, backend):
        engine = Engine(case.network(), backend)
        engine.load(random_weights(engine.network, seed=0))
        trainer = Trainer(engine, replace(case.examples(), residency="host"), case.full_hparams())
        for epoch, first, steps in blocks:
            trainer.run(epoch, first, [case.rate] * steps)
        return engine.weights()["0.weight"]

    blocks = [(0, 0, 5), (0, 5, 7), (1, 0, 1), (5, 2, 1)]  # An epoch has twelve full batches.
    found = weights_after(blocks, emulated_backend())
    assert found == pytest.approx(weights_after(blocks, open_backend("cpu", "float32")), abs=1e-5)
    assert len(guesses) > 3 and all(guesses[:-1]) and not guesses[-1]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("entries", "width", "batch_size"),
    [
        ("dense: 128, relu, dense: 128, relu, softmax", 16, 128),
        ("dense: 512, relu, dropout: 0.1, dense: 256, relu, softmax", 784, 128),
        ("dense: 1024, relu, dense: 256, index_learner", 784, 1024),
    ],
)
def test_fed_rows_take_the_same_fast_paths_as_held_ones(entries, width, batch_size, tmp_path):
    case = Case(entries, (width,), classes=26, rows=4096, batch_size=batch_size, rate=1e-3)
    assert_alike(case, lambda: open_backend("cuda", "bf16"), tmp_path)


@pytest.mark.gpu
def test_no_load_is_overwritten_while_a_slow_step_needs_it(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "LOAD_BYTES", 1 << 18)
    case = Case("dense: 4096, relu, dense: 4096, softmax", (64,), rows=50_000, batch_size=1000, rate=1e-4)
    assert_alike(case, lambda: open_backend("cuda", "bf16"), tmp_path)


@pytest.mark.parametrize("piece_bytes", [1, 30, 64, 200, 10_000])
def test_pieces_cover_a_load_once(piece_bytes, monkeypatch):
    monkeypatch.setattr(gathering, "PIECE_BYTES", piece_bytes)
    out = np.zeros((5, 7, 2), np.float32)
    for _, rows, place in gathering._pieces(None, np.arange(35).reshape(5, 7), out):
        place += 1 + rows[..., None]
    assert (out[..., 0].ravel() == 1 + np.arange(35)).all()


def test_rows_go_to_the_card_only_if_the_network_leaves_room(monkeypatch, tmp_path, caplog):
    caplog.set_level("INFO", "nettrain")
    case, backend = Case("dense: 300, softmax", (100,), rows=320), emulated_backend()
    monkeypatch.setattr(
        backend, "compile", lambda plan, tune=False: open_backend("cpu", "float32").compile(plan)
    )
    examples = replace(held(case.examples(), "disk", tmp_path), residency=None)

    def is_held(free, examples=examples):
        monkeypatch.setattr(backend, "free_memory", lambda: free)
        return (
            Trainer(Engine(case.network(), backend), replace(examples), case.full_hparams())
            .source.fields["numbers"]
            .held
        )

    # The rows take 128 kB, and training 426 kB.
    assert is_held(600_000) and "fed" not in caplog.text
    assert not is_held(500_000) and "fed to it" in caplog.text
    with pytest.raises(ConfigError, match=r"data\.residency is device"):
        is_held(500_000, replace(examples, residency="device"))


def test_stored_rows_travel_as_their_path(tmp_path):
    rows = stored(np.arange(200_000, dtype=np.float32).reshape(-1, 4), tmp_path / "rows")
    picked = rows[np.array([49_999, 3])]
    assert len(sent := pickle.dumps(rows)) < 1000
    assert (pickle.loads(sent)[np.array([49_999, 3])] == picked).all() and picked[1, 0] == 12
