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
