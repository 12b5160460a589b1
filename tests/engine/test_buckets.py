"""Batches of rows of like length."""

from dataclasses import replace

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.backends.cuda.backend import CudaBackend
from nettrain.engine import (
    Engine,
    Hyperparameters,
    Predictor,
    Scorer,
    Trainer,
    batches,
    buckets,
    training_bytes,
)
from nettrain.engine.batcher import Batcher, Epochs
from nettrain.engine.checking import random_weights
from nettrain.engine.inference import predictor
from nettrain.engine.training.mixing import training_buckets
from nettrain.examples import Examples
from nettrain.network import Network
from nettrain.optimizers import SGD
from nettrain.plan import random
from nettrain.rows import RaggedRows
from nettrain.spec import InputSpec, Signature, TargetSpec
from tests.cases import CASES, Case, backend_for, entries_of

POOLED = "dense: 4, tanh, global_pool"
RAGGED = {
    name: replace(case, rows=45, batch_size=6)
    for name, case in CASES.items()
    if case.ragged or name == "ragged free text"
} | {"weighted": Case(f"{POOLED}, softmax", (30, 2), rows=45, batch_size=6, ragged=True, weighted=True)}
CPU = CpuBackend.traits
UNMIXED = [name for name in RAGGED if name not in ("sequence conv", "language model")]  # nor with dropout


@pytest.fixture(autouse=True)
def small_savings_count(monkeypatch):
    monkeypatch.setattr(buckets, "LEAST_NUMBERS_SAVED", 0)
    monkeypatch.setattr(buckets, "MOST_BUCKETS", 3)
    monkeypatch.setattr(predictor, "MUCH_WORK", 1)


def sequences(entries, labels=None, **lengths):
    """A network, and rows that have those lengths for each input."""
    generator, rows = np.random.default_rng(0), len(next(iter(lengths.values())))
    fields = {"labels": np.int32(generator.integers(0, 2, rows) if labels is None else labels)}
    for name, own in lengths.items():
        values = generator.standard_normal((np.sum(own), 2), np.float32)
        fields["numbers" if name == "input" else f"{name}/numbers"] = RaggedRows.of(values, np.array(own))
    specs = {name: InputSpec((int(max(own)), 2), ragged=True) for name, own in lengths.items()}
    return Network(entries_of(entries), Signature(specs, TargetSpec(("a", "b"), rows=rows))), Examples(fields)


def batcher_of(network, examples, size=32, **keys):
    return Batcher(examples, training_buckets(network, examples, CPU), lambda _: size, **keys)


def padding(batcher, examples):
    """The steps that are worked on, for each real one."""
    padded = sum(shape.places * sum(shape.bucket.steps.values()) for shape in batcher.shapes)
    return padded / sum(each.lengths.sum() for each in examples.ragged.values())


def batches_of(batcher, epoch, member=0):
    """The rows that count in each."""
    epochs, found = Epochs(batcher, {member: random.key_of(1, 1)}, random.key_of(1, 3)), []
    for streak in epochs.streaks(epoch, 0, batcher.batches):
        shape = batcher.shapes[streak.shape]
        rows, counted = epochs.rows(epoch)[streak.shape].reshape(-1, shape.size), shape.counted([member])
        found += [rows[at][counted[at, 0] > 0] for at in range(shape.batches)[streak.batches]]
    return found


def spread(rows, seed=0):
    return np.ceil(np.random.default_rng(seed).lognormal(3, 0.6, rows)).astype(int)


@pytest.mark.parametrize("norm", ["tanh", "batch_norm"])
def test_one_long_row_costs_only_its_own_steps(norm):
    network, examples = sequences(f"conv: 8, {norm}, global_pool, softmax", input=[30] * 1200 + [3000])
    assert padding(batcher_of(network, examples), examples) < 1.02
    hparams = Hyperparameters(batch_size=32)
    assert training_bytes(network, hparams, examples) < training_bytes(network, hparams) / 25


def test_lengths_of_every_size_cost_little_padding_also_in_two_inputs(monkeypatch):
    monkeypatch.setattr(buckets, "MOST_BUCKETS", 12)
    network, examples = sequences(f"{POOLED}, softmax", input=spread(5000))
    assert padding(batcher_of(network, examples), examples) < 1.2
    entries = "dense: 4, {global_pool: {}, name: a}, {dense: 4, from: other}, {global_pool: {}, name: b}"
    network, examples = sequences(
        f"{entries}, concat: [a, b], softmax", input=[9] * 399 + [2000], other=[3000] + [7] * 399
    )
    assert padding(batcher_of(network, examples), examples) < 1.05
    engine = Engine(network, backend_for("cpu"))
    engine.load(random_weights(network, seed=0))
    nll = -np.log(Predictor(engine).outputs(examples)[np.arange(400), examples["labels"]]).mean()
    trainer = Trainer(engine, examples, Hyperparameters(batch_size=32))
    trainer.run(0, 0, [0.0] * trainer.steps_per_epoch)
    assert [trainer.finish_epoch()["nll"], Scorer(engine, examples, (1,)).score()["nll"]] == pytest.approx(
        [nll, nll], rel=1e-5
    )


def test_an_epoch_has_every_row_once_and_other_batches_than_the_last():
    batcher = batcher_of(*sequences(f"{POOLED}, softmax", input=spread(1000)))
    first, second = batches_of(batcher, 0), batches_of(batcher, 1)
    assert len(batcher.shapes) == 3 and max(map(len, first)) <= 32
    for epoch in first, second:
        np.testing.assert_array_equal(np.sort(np.concatenate(epoch)), np.arange(1000))
    pairs = [{(a, b) for rows in epoch for a in rows for b in rows if a < b} for epoch in (first, second)]
    assert len(pairs[0] & pairs[1]) < 0.15 * len(pairs[0])
    assert list(map(len, first)) != list(map(len, second))  # The buckets come in another order.


def test_members_share_shapes_but_never_rows_that_they_leave_out():
    network, examples = sequences(f"{POOLED}, softmax", input=[*spread(299), 5000])
    members = [np.arange(end, dtype=np.int32) for end in (100, 200, 300)]
    batcher = batcher_of(network, examples, members=members, levelled=True)
    for member, rows in enumerate(members):
        counts = np.bincount(np.concatenate(batches_of(batcher, 0, member)))
        assert (len(counts), counts.sum()) == (len(rows), 300)
        assert 300 // len(rows) <= counts.min() <= counts.max() <= -(-300 // len(rows))
        assert max(each.max() for each in batcher.in_order([member])) == rows[-1]


@pytest.mark.parametrize(
    ("norm", "agreeing", "count"), [("tanh", 1, 2), ("tanh", 0.75, 3), ("batch_norm", 0.5, 2)]
)
def test_lengths_stay_mixed_if_they_tell_the_label_or_under_batch_norm(norm, agreeing, count):
    is_long = np.arange(1001) % 2
    labels = np.where(np.random.default_rng(0).random(1001) < agreeing, is_long, 1 - is_long)
    lengths = [*(20 + 60 * is_long[:-1]), 3000]
    network, examples = sequences(f"conv: 8, {norm}, global_pool, softmax", labels, input=lengths)
    found = training_buckets(network, examples, CPU)
    assert len(found) == count and [1000] in [each.rows.tolist() for each in found]


def test_under_batch_norm_a_rare_class_of_long_rows_stays_among_the_others():
    lengths, entries = [20] * 980 + [500] * 20, "conv: 8, batch_norm, global_pool, softmax"
    assert len(training_buckets(*sequences(entries, input=lengths), CPU)) == 2
    assert len(training_buckets(*sequences(entries, [0] * 980 + [1] * 20, input=lengths), CPU)) == 1


@pytest.mark.parametrize("device", ["cpu", "emulated"])
def test_rows_that_are_set_apart_leave_batch_norms_statistics_alone(device):
    network, examples = sequences(
        "batch_norm: {momentum: 1}, global_pool, softmax", input=[4] * 40 + [90] * 2
    )
    steps = examples["numbers"].values
    steps[160:] += 5
    engine = Engine(network, backend_for(device))
    engine.load(network.initial_weights(seed=0))
    trainer = Trainer(engine, examples, Hyperparameters(batch_size=64))
    for epoch in range(4):  # The two batches come in either order.
        trainer.run(epoch, 0, [0.01])
        np.testing.assert_allclose(engine.weights()["0.running_mean"], steps[:160].mean(axis=0), atol=1e-5)


def in_one_bucket(monkeypatch):
    monkeypatch.setattr(buckets, "MOST_BUCKETS", 1)


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("name", UNMIXED)
def test_every_row_moves_the_weights_as_it_would_in_one_batch_of_all(name, parts):
    case = replace(RAGGED[name], hparams={"optimizer": SGD(), "accumulate": parts})

    def gradient(case, backend):
        """At so low a rate, an epoch's steps all start from nearly the same weights."""
        trainer = case.trainer(backend)
        before, batcher = trainer.engine.weights(), trainer.settings[0].batcher
        trainer.run(0, 0, [1e-6 / batcher.batches] * trainer.steps_per_epoch)
        moved = [(values - before[key]).ravel() for key, values in trainer.engine.weights().items()]
        return np.concatenate(moved) / 1e-6, batcher.is_bucketed

    found, is_bucketed = gradient(case, CpuBackend(np.float64))
    with pytest.MonkeyPatch.context() as patch:
        in_one_bucket(patch)
        right, _ = gradient(replace(case, batch_size=case.rows), CpuBackend(np.float64))
    assert is_bucketed
    np.testing.assert_allclose(found, right, atol=1e-4 * abs(right).max())


@pytest.mark.parametrize("name", RAGGED)
def test_scores_and_predictions_are_those_of_one_bucket(name, device, monkeypatch):
    engine, examples = Engine(RAGGED[name].network(), backend_for(device)), RAGGED[name].examples()
    engine.load(random_weights(engine.network, seed=0))

    def results():
        is_ctc = "transcripts" in examples
        scorer = Scorer(engine, examples, (1,), keep=None if is_ctc else lambda plan, outputs: outputs)
        score = {key: value for key, value in scorer.score().items() if not isinstance(value, dict)}
        return (
            score,
            0 if is_ctc else scorer.outputs(),
            Predictor(engine).outputs(examples),
            len(scorer.accumulators),
        )

    score, outputs, predictions, plans = results()
    in_one_bucket(monkeypatch)
    right = results()
    assert plans > right[3] and score == pytest.approx(right[0], rel=1e-5)
    np.testing.assert_allclose(outputs, right[1], atol=1e-5)
    np.testing.assert_allclose(predictions, right[2], atol=1e-5)


@pytest.mark.parametrize("name", ["language model", "ragged free text"])
def test_neither_blocks_nor_a_resume_nor_where_the_rows_lie_changes_a_bit(name, device, monkeypatch):
    case = RAGGED[name]
    whole = case.trainer(backend_for(device))
    for epoch in range(2):
        whole.run(epoch, 0, case.rate / np.arange(1, whole.steps_per_epoch + 1))
    monkeypatch.setattr(batches, "MOST_COPIED_BYTES", 0)
    monkeypatch.setattr(batches, "MOST_PADDING", 0)
    trainer = case.trainer(backend_for(device))
    assert len(trainer.steps[0].batch.fed) > len(whole.steps[0].batch.fed)
    for epoch, step in np.ndindex(2, trainer.steps_per_epoch):
        trainer.run(epoch, step, [case.rate / (step + 1)])
        if step == 3:
            state, trainer = trainer.state(), case.trainer(backend_for(device))
            trainer.restore(state)
    np.testing.assert_equal(trainer.state(), whole.state())


@pytest.mark.parametrize("name", ["language model", "labelled steps", "ragged free text"])
def test_the_cuda_back_end_matches_the_cpu(name):
    case = RAGGED[name]
    trainers = [case.trainer(backend_for(device)) for device in ("emulated", "cpu")]
    for trainer in trainers:
        assert trainer.settings[0].batcher.is_bucketed
        trainer.run(0, 0, [case.rate] * trainer.steps_per_epoch)
    found, right = (trainer.engine.weights() for trainer in trainers)
    for key in right:
        np.testing.assert_allclose(found[key], right[key], atol=1e-4, err_msg=key)


def test_a_gpu_cuts_rows_only_where_that_repays_compiling(monkeypatch):
    monkeypatch.undo()
    few, many = ([30] * rows + [3000] for rows in (300, 60_000))
    counts = [
        len(training_buckets(*sequences("dense: 16, global_pool, softmax", input=lengths), traits))
        for traits in (CPU, CudaBackend.traits)
        for lengths in (few, many)
    ]
    assert counts == [2, 2, 1, 2]
