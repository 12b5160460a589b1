import gzip
from pathlib import Path

import numpy as np
import pytest

from nettrain.errors import ConfigError, DataError
from nettrain.spec import INPUT
from tests.sequences.files import (
    FORMATS,
    STEPWISE,
    as_arrays,
    as_lines,
    as_lists,
    as_ts,
    loaded,
    nan_padded,
    sequences,
)

ROWS, LABELS = sequences()
STEP_LABELS = [["low" if value < 10 else "high" for value in row[:, 1]] for row in ROWS]
STEPS = np.concatenate(ROWS)


@pytest.mark.parametrize("save", FORMATS)
def test_every_format_gives_the_steps_scaled_by_channel_and_padded_with_zeros(save):
    dataset = loaded(save(ROWS, LABELS))
    examples, right = dataset.train.examples, np.nan_to_num((nan_padded(ROWS) - STEPS.mean(0)) / STEPS.std(0))
    np.testing.assert_allclose(examples["numbers"], right.reshape(12, -1), atol=1e-5)
    assert examples["numbers"].lengths.tolist() == list(map(len, ROWS))
    assert [dataset.encoding.classes[label] for label in examples["labels"]] == LABELS
    assert dataset.encoding.signature.inputs[INPUT].shape == (7, 2)


def test_more_padding_and_another_order_of_lines_change_nothing():
    assert len({loaded(as_arrays(ROWS, LABELS, spare=spare)).train.fingerprint for spare in (0, 5)}) == 1
    ordered = as_lines(ROWS, LABELS, "ordered", shuffled=False) | {
        "sequence": {"by": "who"},
        "ignore": "when",
    }
    assert loaded(ordered).train.fingerprint == loaded(as_lines(ROWS, LABELS)).train.fingerprint


@pytest.mark.parametrize("save", [as_arrays, as_lines, as_lists])
def test_labels_for_each_step(save):
    labels = [row + ["padding"] * (7 - len(row)) for row in STEP_LABELS] if save is as_arrays else STEP_LABELS
    dataset = loaded(save(ROWS, labels), STEPWISE)
    assert dataset.encoding.classes == ("high", "low")
    assert dataset.train.examples.step_by_step["labels"].tolist() == (STEPS[:, 1] < 10).tolist()


def test_labels_of_rows_by_steps_are_several_targets_where_the_network_pools():
    keys = as_arrays([row[:2] for row in ROWS], np.arange(24.0).reshape(12, 2))
    assert loaded(keys, "flatten, mse").encoding.target_names == ("label_1", "label_2")
    assert loaded(keys, "mse").encoding.target_names == ("label",)


def test_a_fraction_takes_whole_sequences_and_weights_go_with_them():
    keys = as_arrays(ROWS, LABELS) | {"valid": 0.34, "split": "last"}
    np.save("weights.npy", np.arange(12) + 1)
    dataset = loaded(keys | {"train": keys["train"] | {"weights": "weights.npy"}})
    assert dataset.valid.examples.sequences[INPUT].lengths.tolist() == list(map(len, ROWS[8:]))
    assert dataset.train.examples["weights"].tolist() == [(row + 1) / 8 for row in range(8)]


def changed(row, steps, value=np.nan):
    rows = [each.copy() for each in ROWS]
    rows[row][steps] = value
    return rows


def edited(keys, old, new):
    path = Path(keys["train"])
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return keys


FAULTS = {
    "x.npy, row 3: this sequence is empty": lambda: as_arrays(changed(2, slice(None)), LABELS),
    "x.parquet, row 2: this sequence is empty": lambda: as_lists([ROWS[0], ROWS[1][:0]], LABELS[:2]),
    "x.npy, row 1: step 4 has no value in any channel, but step 7": lambda: as_arrays(changed(0, 3), LABELS),
    "x.ts:5: step 4 has no value": lambda: as_ts(changed(0, 3), LABELS),
    "x.parquet, row 1: step 4 has no value": lambda: as_lists(changed(0, 3), LABELS),
    "row 2, step 1: column 1 holds inf": lambda: as_arrays(changed(1, 0, np.inf), LABELS),
    "x.ts:5: its channels have from 7 to 8 steps": lambda: edited(as_ts(ROWS, LABELS), ":", ",1:"),
    "x.ts:6 has 1 channel": lambda: as_ts([ROWS[0], ROWS[1][:, :1]], LABELS[:2]),
    "x.ts:5: could not convert string to float: 'x": lambda: edited(as_ts(ROWS, LABELS), ":", ":x"),
    "where @timeStamps promises (TIME,VALUE)": lambda: as_ts(ROWS, LABELS, header="@timeStamps true"),
    "when 2024-01-07 is repeated in the sequence 's00'": lambda: edited(
        as_lines(ROWS, LABELS), "s00,2024-01-02", "s00,2024-01-07"
    ),
    "x.csv:2: column 'when' is missing": lambda: edited(as_lines(ROWS, LABELS), "s00,2024-01-01", "s00,"),
    "x.csv:2: column 'who' is missing": lambda: edited(as_lines(ROWS, LABELS), "s00,", ","),
    "x.csv:2: this step has no label": lambda: edited(as_lines(ROWS, LABELS), ",down", ","),
    "the label changes within a sequence": lambda: as_lines(ROWS, STEP_LABELS),
    "has no column 'time', which `data.sequence.order`": lambda: (
        as_lines(ROWS, LABELS) | {"sequence": {"by": "who", "order": "time"}}
    ),
    "For a table with a line for each step": lambda: as_lines(ROWS, LABELS) | {"sequence": True},
    "100,001 steps; the limit is 100,000": lambda: as_arrays([np.ones((100_001, 1))] * 2, LABELS[:2]),
    "do not go with `data.residency: disk`": lambda: as_ts(ROWS, LABELS) | {"residency": "disk"},
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_place(message):
    with pytest.raises(DataError) as error:
        loaded(FAULTS[message]())
    assert message in str(error.value)


def test_labels_of_another_length_are_refused():
    with pytest.raises(DataError, match=r"holds 12 × 6 labels, but .*x\.npy has 7 steps"):
        loaded(as_arrays(ROWS, np.ones((12, 6))), STEPWISE)
    with pytest.raises(DataError, match="row 1: column 'a' has 7 steps, but 'label' has 6"):
        loaded(as_lists(ROWS, [row[1:] for row in STEP_LABELS]), STEPWISE)


def test_values_that_a_ts_file_declares_missing_are_missing_cells():
    dataset = loaded(as_ts(changed(0, 3), LABELS, header="@missing true\n@classLabel true down up"))
    assert (dataset.train.missing_cells, dataset.train.features) == (2, 4)


def test_an_array_of_three_axes_is_an_image_unless_it_is_called_a_sequence():
    keys = as_arrays([row[:2] for row in ROWS], LABELS)
    assert loaded({"train": keys["train"]}).encoding.signature.inputs[INPUT].shape == (2, 2, 1)


def test_the_archives_own_files(shared_data):
    path = shared_data / "series" / "JapaneseVowels_TRAIN.ts.gz"
    train = loaded({"train": str(path), "scale": "none"}).train
    assert (train.rows, train.features, train.steps) == (
        270,
        12,
        {"shortest": 7, "longest": 26, "total": 4274},
    )
    first = gzip.decompress(path.read_bytes()).decode().partition("@data")[2].split()[0]
    steps = np.float32([channel.split(",") for channel in first.split(":")[:-1]]).T
    np.testing.assert_array_equal(train.examples["numbers"][:][0, : steps.size], steps.ravel())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": "text", "label": "a"}, "label has no meaning for running text"),
        ({"tokens": "words"}, "tokens needs `text` to name one column"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(keys, message):
    with pytest.raises(ConfigError, match=message):
        loaded({"train": "x.txt", **keys})
