"""`data.z_normalize`, from the files to the exported model."""

import numpy as np
import pytest

from nettrain.errors import DataError
from nettrain.spec import INPUT
from tests.commands.running import score, train, write_project
from tests.sequences.files import (
    FORMATS,
    as_arrays,
    as_lines,
    as_lists,
    as_ts,
    loaded,
    nan_padded,
    sequences,
    written_by_init,
)
from tests.sequences.test_onnx import assert_matches, exported

ROWS, LABELS = sequences()
KEY = {"z_normalize": True}


def z_scores_of(split):
    examples = split.examples
    return examples["numbers"][:].reshape(len(examples), examples.sequences[INPUT].steps, -1)[..., -2:]


def right_z_scores(rows):
    return np.nan_to_num(nan_padded([(row - np.nanmean(row, 0)) / np.nanstd(row, 0) for row in rows]))


def waves(count, seed):
    """Slow or fast ones, whose sizes span nine orders of magnitude whatever their class."""
    random, labels = np.random.default_rng(seed), ["down", "up"] * (count // 2)
    phases = np.outer(np.arange(count) % 2 + 1, np.arange(20)) / 2 + random.uniform(0, 7, (count, 1))
    sizes = 10 ** random.uniform(-6, 3, (count, 1, 2))
    return list((2 + np.sin(phases))[..., None] * sizes), labels


@pytest.mark.parametrize("save", FORMATS)
def test_z_scores_follow_the_scaled_numbers(save):
    plain, dataset = loaded(save(ROWS, LABELS)), loaded(save(ROWS, LABELS) | KEY)
    steps = dataset.train.examples["numbers"][:].reshape(12, 7, 4)
    np.testing.assert_array_equal(steps[..., :2].reshape(12, -1), plain.train.examples["numbers"])
    np.testing.assert_allclose(steps[..., 2:], right_z_scores(ROWS), atol=1e-4)
    assert [each["op"] for each in dataset.encoding.input.arithmetic()] == [
        "scale",
        "scale",
        "z_score",
        "z_score",
    ]


def test_held_out_sequences_are_measured_against_themselves():
    rows, labels = sequences(shortest=7)
    keys = as_lines(rows, labels) | KEY | {"valid": 0.25, "split": "last", "test": "other.csv"}
    as_lines([1000 * row - 5 for row in rows[:4]], labels[:4], "other")
    dataset = loaded(keys)
    np.testing.assert_allclose(z_scores_of(dataset.valid), right_z_scores(rows[9:]), atol=1e-4)
    np.testing.assert_allclose(z_scores_of(dataset.test), right_z_scores(rows[:4]), atol=1e-4)


def test_missing_cells_count_in_nothing_and_a_constant_channel_gives_zeros():
    gappy, flat = np.array([[1, np.nan], [np.nan, 5], [3, 7], [2, 9]]), np.array([[0.1, np.nan]] * 3)
    found = z_scores_of(loaded(as_lists([gappy, flat, *ROWS[2:]], LABELS) | KEY).train)
    np.testing.assert_allclose(found[0, :4], right_z_scores([gappy])[0], atol=1e-4)
    np.testing.assert_allclose(found[1], 0, atol=1e-9)


def test_a_table_is_refused():
    write_project()
    with pytest.raises(DataError, match="z_normalize` is for time series"):
        loaded({"train": "train.csv", "label": "kind", **KEY}, "softmax")


def test_onnx_computes_them_from_raw_steps(tmp_path):
    keys = as_arrays(*waves(12, seed=0)) | KEY | {"missing": [-999]}
    model = exported(keys, "conv: 4, relu, global_pool, softmax", tmp_path)
    rows = [*waves(4, seed=1)[0], np.full((900, 2), 0.1), np.zeros((3, 2)), np.ones((1, 2))]
    rows[0][3, 0], rows[1][5, 1], rows[2][:, 1] = np.nan, -999, np.nan
    numbers = np.float32(nan_padded(rows, spare=2))
    assert_matches(model, {"numbers": numbers}, numbers, None)


def test_init_adds_them_where_sizes_hide_the_shapes():
    assert written_by_init(as_ts(*waves(60, seed=0)))["data"]["z_normalize"]
    train("train.epochs=15")
    assert score("run", as_ts(*waves(100, seed=1), "new")["train"])["mistakes"]["1"] <= 3


@pytest.mark.parametrize(
    "keys",
    [
        lambda: as_ts(ROWS, LABELS),
        lambda: as_ts([np.c_[row[:, 0], np.full(len(row), at)] for at, row in enumerate(ROWS)], LABELS),
        lambda: as_lists(waves(12, seed=0)[0], [["down", "up"] * 10] * 12),
    ],
    ids=["sequences of like size", "a constant for each sequence", "a label for each step"],
)
def test_init_leaves_them_out(keys):
    assert "z_normalize" not in written_by_init(keys())["data"]
