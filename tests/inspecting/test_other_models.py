"""Released models, which have no summary of their columns, and students, which have no folds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nettrain as package
from tests.commands.running import nettrain, refusal, score
from tests.inspecting.tables import houses, train

RELEASED = Path(__file__).parents[1] / "storage" / "version-2-kinds"


@pytest.mark.parametrize("kind", ["table", "blend"])
def test_a_released_model_is_explained_and_compared_and_has_no_drift_warning(kind):
    shutil.copytree(RELEASED / kind, ".", dirs_exist_ok=True)
    nettrain("predict", "finished", "test.csv", "--explain", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    sums = table.base + table.filter(like="effect_").sum(axis=1)
    answers = table.filter(regex="^(p_|confidence|prediction)").select_dtypes("float")
    assert any(np.allclose(sums, answers[column], 0, 1e-4) for column in answers)
    rows = pd.read_csv("test.csv")
    numbers = rows.select_dtypes("float").columns
    pd.concat([rows.assign(**{numbers[0]: 1000.0})] * 9).to_csv("far.csv", index=False)
    assert "drifted" not in nettrain("predict", "finished", "far.csv").stderr
    (item,) = json.loads(nettrain("compare", "finished", "--data", "test.csv", "--json").stdout)
    own = score("finished", "test.csv", "--worst", "2")
    assert item["loss"] == pytest.approx(own.get("nll") or own["rmse"], 1e-3) and len(own["worst"]) == 2


def test_a_students_training_rows_are_answered_by_its_teachers_folds():
    distill = "train.distill={rows: 600, epochs: 3, tolerance: 100}"
    student = train(houses(200), "softmax", "kind", "train.folds=2", distill)
    assert json.loads(Path("run/weights.json").read_text())["distilled"]
    stored = pd.read_csv("run/out-of-fold.csv")
    assert [row["id"] for row in student.evaluate(worst=3)["worst"]] == list(stored.nlargest(3, "loss").id)
    assert package.compare([student])[0]["loss"] == pytest.approx(stored.loss.mean(), 1e-4)
    assert "was trained on all" in refusal("compare", "run", "--data", "rows.csv")
    houses().assign(x=50).to_csv("far.csv", index=False)
    assert "'x' has drifted" in nettrain("predict", "run", "far.csv").stderr
