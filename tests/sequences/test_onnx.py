"""onnxruntime, fed raw steps of any length, against nettrain's own predictions."""

import numpy as np
import pandas as pd
import pytest

from nettrain.config import load_config
from tests.cases import CASES
from tests.sequences.files import as_arrays, as_lines, nan_padded, sequences, write_config
from tests.sequences.test_text import VERSE, column
from tests.storage.test_onnx import Exported


def exported(keys, network, folder):
    write_config(keys, network)
    return Exported(load_config("net.yaml"), folder)


def assert_matches(model, feeds, rows, lengths):
    (found,) = model.session.run(None, feeds)
    found = found[np.arange(found.shape[1]) < np.c_[lengths]] if found.ndim == 3 else found
    np.testing.assert_allclose(found, model.own(rows), atol=1e-4)


@pytest.mark.parametrize(
    "name",
    [name for name, case in CASES.items() if len(case.shape) == 2 and not case.tokens and name != "ctc"],
)
def test_numbers_of_any_length(name, tmp_path):
    rows, _ = sequences(longest=19)
    model = exported(as_arrays(rows, np.arange(12) % 3), CASES[name].entries, tmp_path)
    for rows, _ in (sequences(1, 1, 1), sequences(5, 1, 3), sequences(9, 1, 50), sequences(2, 30, 30)):
        numbers = np.float32(nan_padded(rows, spare=len(rows) // 9))
        assert_matches(model, {"numbers": numbers}, numbers, list(map(len, rows)))
    for nothing in (numbers[:0], numbers[:0, :0]):
        assert len(model.session.run(None, {"numbers": nothing})[0]) == 0


@pytest.mark.parametrize(("name", "lengths"), [("language model", [1, 30, 7]), ("flattened", [4, 4])])
def test_tokens(name, lengths, tmp_path):
    model = exported(column(["Then", "cat.", "mat!"] * 2, tokens="characters"), CASES[name].entries, tmp_path)
    texts = [VERSE.replace(" ", "_").replace("\n", "")[:length] for length in lengths]
    tokens = np.array([[*text, *[""] * (max(lengths) - len(text))] for text in texts], object)
    assert_matches(model, {"tokens": tokens}, pd.DataFrame({"review": texts}), lengths)


def test_a_table_of_steps_with_categories_and_missing_cells(tmp_path):
    keys = as_lines(*sequences(30))
    table = pd.read_csv("x.csv").sort_values(["who", "when"], ignore_index=True)
    table["few"], table["many"] = (
        [f"f{row % 3}" for row in table.index],
        [f"m{row % 70}" for row in table.index],
    )
    table.loc[::5, "a"] = np.nan
    table.to_csv("x.csv", index=False)
    model = exported(keys, "attention: {heads: 1, rotary: false}, global_pool: last, softmax", tmp_path)
    steps = table.set_index(["who", "when"]).unstack()
    numbers, categories = (
        np.stack([steps[name] for name in model.names[key]], -1) for key in ("numbers", "categories")
    )
    feeds = {"numbers": np.float32(numbers), "categories": np.where(pd.isna(categories), "", categories)}
    assert_matches(model, feeds, table, None)


def test_a_text_is_cut_off_at_the_window_and_may_be_empty(tmp_path):
    model = exported(
        column(["a b c d", "c", "b a"], window=2), "embedding: 4, gru: 3, global_pool, softmax", tmp_path
    )
    tokens = np.array([[*"abcd"], ["c", "", "", ""], [""] * 4], object)
    assert_matches(model, {"tokens": tokens}, pd.DataFrame({"review": ["a b c d", "c", ""]}), None)
    assert_matches(model, {"tokens": tokens[2:, :0]}, pd.DataFrame({"review": [""]}), None)


LAST = "gru: 4, global_pool: last, softmax"


def table_of_steps(lengths, missing_from=9, times=None):
    """Also gives it as rows × steps × (value, time), padded with NaN."""
    random, rows = np.random.default_rng(0), []
    for length in lengths:
        steps = np.arange(length)
        values = np.where(steps < missing_from, random.normal(size=length).round(2), np.nan)
        rows.append(np.c_[values, steps if times is None else times + random.integers(1, 9, length).cumsum()])
    table = pd.DataFrame(np.concatenate(rows), columns=["v", "t"])
    table["s"] = np.repeat(range(len(lengths)), lengths)
    return table.assign(y=table.s % 2), nan_padded(rows)


def exported_table(table, folder, **keys):
    table.to_csv("x.csv", index=False)
    return exported(
        {"train": "x.csv", "label": "y", "sequence": {"by": "s", "order": "t"}, **keys}, LAST, folder
    )


def test_missing_readings_at_the_end_are_steps_where_training_had_them(tmp_path):
    table, steps = table_of_steps([6] * 4, missing_from=4)
    model = exported_table(table, tmp_path)
    assert_matches(model, {"numbers": np.float32(steps[..., :1])}, table, None)
    table, steps = table_of_steps([6, 5, 2], missing_from=4)
    assert_matches(model, {"numbers": np.float32(steps[..., :1]), "lengths": [6, 5, 2]}, table, None)
    nothing = {"numbers": np.zeros((0, 6, 1), "f4"), "lengths": np.zeros(0, np.int64)}
    assert model.session.run(None, nothing)[0].shape == (0, 2)


def test_lengths_are_needed_only_where_training_had_both_padding_and_missing_ends(tmp_path):
    table, steps = table_of_steps([6, 5, 2], missing_from=4)
    feeds = {"numbers": np.float32(steps[..., :1])}
    model = exported_table(table, tmp_path)
    with pytest.raises(ValueError, match="lengths"):
        model.session.run(None, feeds)
    assert_matches(model, feeds | {"lengths": [6, 5, 2]}, table, None)
    whole, steps = table_of_steps([6, 5, 2])
    model = exported_table(whole, tmp_path)
    assert_matches(model, {"numbers": np.float32(steps[..., :1])}, whole, None)
    assert_matches(model, feeds | {"lengths": [6, 5, 2]}, table, None)


@pytest.mark.parametrize(("start", "dtype"), [(0, "f4"), (1.7e9, "f8")])
def test_the_graph_takes_uneven_times_as_a_column(start, dtype, tmp_path):
    table, steps = table_of_steps([6, 5, 1, 3], missing_from=4, times=start)
    model = exported_table(table, tmp_path, z_normalize=True)
    assert model.names["numbers"] == ["v", "t"]
    assert_matches(model, {"numbers": steps.astype(dtype)}, table, None)


def test_the_gap_lies_between_one_hot_and_embedded_categories(tmp_path):
    table, steps = table_of_steps([5] * 30, times=0)
    table["few"], table["many"] = (table.index % 2).map("f{}".format), (table.index % 70).map("m{}".format)
    model = exported_table(table, tmp_path)
    ops = [each["op"] for each in model.model._model.encoding.input.arithmetic()]
    assert ops == ["scale", "equals", "equals", "gap", "embedding"]
    categories = table[["few", "many"]].to_numpy(object).reshape(30, 5, 2)
    assert_matches(model, {"numbers": np.float32(steps), "categories": categories}, table, None)
