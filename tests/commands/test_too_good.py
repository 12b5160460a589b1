"""A nearly perfect score is traced to its columns."""

import numpy as np
import pytest

from tests.commands.running import nettrain, write_table

CONFIG = """\
data: {{train: rows.csv, label: y, {validation}}}
network: [dense: 16, relu, {head}]
train: {{epochs: 25, learning_rate: 0.02, batch_size: 64, {training}}}
"""


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def train(columns, head="softmax", validation="", training="folds: 2"):
        noise = np.random.default_rng(1).normal(size=(2, len(columns["y"]))).round(2)
        columns = {"price": noise[0], "nights": noise[1]} | columns
        rows = zip(*columns.values(), strict=True)
        write_table("rows.csv", [dict(zip(columns, row, strict=True)) for row in rows])
        (tmp_path / "c.yaml").write_text(CONFIG.format(head=head, validation=validation, training=training))
        lines = nettrain("train", "c.yaml").stderr.splitlines()
        return [line for line in lines if "too good to be true" in line]

    return train


@pytest.mark.parametrize(
    ("validation", "training"),
    [("", "folds: 2"), ("valid: 0.3", ""), ("time: arrival", "folds: 2, refit: true")],
)
def test_two_columns_that_tell_the_label_together_are_named(notes, validation, training):
    random = np.random.default_rng(0)
    arrival, cancelled = random.integers(300, size=800), random.random(800) < 0.4
    status_set = arrival + np.where(cancelled, -1, 1) * random.integers(20, 60, 800)
    columns = {"arrival": arrival, "status_set": status_set, "y": cancelled}
    (note,) = notes(columns, validation=validation, training=training)
    assert "'arrival'" in note and "'status_set'" in note
    assert "price" not in note and "nights" not in note


def test_a_rare_label_is_traced_to_its_column(notes):
    fraud = np.arange(2000) % 100 == 0
    (note,) = notes({"refund": np.where(fraud, "yes", "no"), "y": fraud})
    assert "column 'refund':" in note


def test_an_easy_problem_gets_no_warning(notes):
    x = np.random.default_rng(0).normal(size=600).round(2)
    (note,) = notes({"x": x, "y": 3 * x + 1}, "mse", "valid: 0.3", "")
    assert "column 'x':" in note and "Warning" not in note


def test_a_merely_good_score_gets_no_note(notes):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    assert not notes({"x": x, "y": x + 0.4 * noise > 0})
