"""`eval --worst`, the report's worst rows, and the same columns in out-of-fold.csv."""

import base64
import io
import re
import wave
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nettrain as package
from tests.commands import running
from tests.commands.running import nettrain, refusal, score
from tests.inspecting.tables import BOTH_HEADS, houses, train
from tests.mixed import listings


def pinball(rows, answers):
    errors = {level: rows.price - answers[f"q_{level}"] for level in (0.1, 0.5, 0.9)}
    return sum(np.maximum(level * each, (level - 1) * each) for level, each in errors.items()) / 3


def tag_loss(rows, answers):
    each = [np.where(rows.tags.str.contains(t), answers[f"p_{t}"], 1 - answers[f"p_{t}"]) for t in TAGS]
    return -np.log(each).mean(axis=0)


def class_loss(rows, answers, prefix="p_"):
    return -np.log([answers[prefix + kind][row] for row, kind in enumerate(rows.kind)])


TAGS = ("garage", "garden", "pool")
HEADS = {
    "softmax": ({"softmax": {"label_smoothing": 0.2, "class_weights": "balanced"}}, "kind", {}, class_loss),
    "mse": ("mse", "price", {}, lambda rows, answers: (rows.price - answers.prediction) ** 2),
    "mae": ("mae", "price", {}, lambda rows, answers: abs(rows.price - answers.prediction)),
    "log": ("mse", "price", {"target": "log"}, lambda r, a: np.log((1 + r.price) / (1 + a.prediction)) ** 2),
    "quantile": ("quantile", "price", {}, pinball),
    "multilabel": ("multilabel", "tags", {"tags": ";"}, tag_loss),
}


@pytest.mark.parametrize("name", HEADS)
def test_each_heads_worst_rows_have_the_loss_of_their_predictions(name, device):
    head, label, keys, loss_of = HEADS[name]
    train(houses(), head, label, **keys)
    model, rows = package.load("run", device=device), houses(40, seed=1)
    answers = model.predict(rows, probabilities=name == "softmax").to_pandas()
    expected = rows.assign(loss=loss_of(rows, answers), prediction=answers.prediction).nlargest(5, "loss")
    worst = pd.DataFrame(model.evaluate(rows, worst=5)["worst"])
    assert list(worst.id) == list(expected.id) and list(worst.row) == list(expected.index + 1)
    assert list(worst.label) == list(expected[label])
    assert list(worst.prediction) == pytest.approx(list(expected.prediction), abs=1)  # of a price
    np.testing.assert_allclose(worst.loss, expected.loss, rtol=1e-3)


@pytest.mark.parametrize("more", [(), ("data.test=0.2",), ("data.valid=0.2", "train.refit=true")])
def test_under_folds_they_are_out_of_fold_and_show_wrong_labels(more):
    rows = houses(200)
    rows.loc[3, "kind"] = None  # Later rows keep their numbers.
    wrong = rows[rows.colour != "red"].nlargest(5, "x").index
    rows.loc[wrong, "kind"] = "flat"
    train(rows, "softmax", "kind", "train.folds=3", *more)
    worst, stored = pd.DataFrame(score("run", "--worst", "8")["worst"]), pd.read_csv("run/out-of-fold.csv")
    assert list(stored)[:2] == ["row", "fold"] and list(stored)[-3:] == ["id", "label", "loss"]
    assert list(stored.id) == list(rows.id[stored.row - 1])
    assert list(stored.label) == list(rows.kind[stored.row - 1])
    assert set(stored.id) & set(rows.id[wrong]) <= set(worst.id)
    highest = stored.nlargest(8, "loss")
    assert list(worst.id) == list(highest.id) and list(worst.prediction) == list(highest.prediction)
    np.testing.assert_allclose(worst.loss, highest.loss, rtol=1e-4)


def test_several_heads_each_add_their_part_where_the_row_has_their_label():
    rows = houses()
    rows.loc[::5, "price"], rows.loc[1::7, "kind"] = None, None
    model = train(rows, BOTH_HEADS, None, "train.folds=2")
    stored = pd.read_csv("run/out-of-fold.csv")
    rows = rows.loc[stored.row - 1].reset_index()
    assert list(stored.id) == list(rows.id)
    assert list(stored.loss_price.isna()) == list(stored.label_price.isna()) == list(rows.price.isna())
    assert stored.loss_kind.mean() + stored.loss_price.mean() == pytest.approx(
        model.scores["valid"]["loss"], 1e-4
    )
    np.testing.assert_allclose(stored.loss, stored.loss_kind.add(stored.loss_price, fill_value=0), 1e-6)
    assert [row["id"] for row in model.evaluate(worst=4)["worst"]] == list(stored.nlargest(4, "loss").id)


def test_a_row_without_an_id_has_its_line_and_an_unknown_label_comes_first():
    train(houses().drop(columns="id"))
    rows = houses(20, seed=1).drop(columns="id")
    rows.loc[6, "kind"] = "vila"
    header, *lines = rows.to_csv(index=False).splitlines()
    Path("new.csv").write_text("\n".join([header, *lines[:3], "", *lines[3:]]))
    first, *others = score("run", "new.csv", "--worst", "99")["worst"]
    assert (first["row"], first["line"], first["label"], first["loss"]) == (7, 9, "vila", None)
    assert len(others) == 19
    assert re.search(r"7 +9 +vila", nettrain("eval", "run", "new.csv", "--worst", "1").stdout)


def test_an_id_keeps_its_spelling_stays_text_and_gives_way_to_a_result():
    rows = houses().rename(columns={"id": "loss"})
    rows["loss"] = ["=1+1<b>", *(f"{row:04}" for row in range(1, 120))]
    rows.loc[0, ["x", "y", "kind"]] = 3, 3, "flat"
    train(rows, "softmax", "kind", "train.folds=2", id="loss")
    assert list(pd.read_csv("run/out-of-fold.csv", dtype=str).id_loss[:2]) == ["'=1+1<b>", "0001"]
    assert score("run", "--worst", "1")["worst"][0]["id_loss"] == "=1+1<b>"
    pytest.importorskip("matplotlib")
    nettrain("report", "run")
    assert "=1+1&lt;b&gt;" in Path("report.html").read_text()


@pytest.mark.parametrize("pooling", [[], ["global_pool"]])
def test_sequences_are_named_and_a_head_for_each_step_lists_steps(pooling):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        [(f"s{n}", t, n % 2) for n in range(24) for t in range(3 + n % 3)], columns=["who", "t", "odd"]
    )
    rows["x"] = (rows.odd + random.normal(0, 0.3, len(rows))).round(3)
    rows["y"] = rows.odd * 1.0 if pooling else rows.x.round(1)
    rows.loc[(rows.who == "s7") & ((rows.t == 2) | bool(pooling)), "y"] = 4
    rows.drop(columns="odd").sample(frac=1, random_state=0).to_csv("rows.csv", index=False)
    data = {"train": "rows.csv", "label": "y", "sequence": {"by": "who", "order": "t"}}
    config = {"data": data, "network": [{"conv": 4}, *pooling, "mse"], "train": {"epochs": 3, "folds": 2}}
    (worst,) = package.train(config, out="run", device="cpu").evaluate(worst=1)["worst"]
    assert (worst["who"], worst.get("step"), worst["label"]) == ("s7", None if pooling else 3, 4)
    assert worst["t"] == ("0" if pooling else "2")  # A sequence has the ids of its first step.
    assert worst["loss"] == pytest.approx((4 - worst["prediction"]) ** 2, 1e-4)
    stored = pd.read_csv("run/out-of-fold.csv").nlargest(1, "loss").iloc[0]
    assert (stored.who, stored.label, stored.loss) == ("s7", 4, pytest.approx(worst["loss"], 1e-4))


def test_a_language_models_rows_are_its_tokens():
    Path("text.txt").write_text("abc" * 200 + "abcabbabc")
    data = {"train": "text.txt", "valid": 0.1, "window": 8, "format": "text"}
    config = {"data": data, "network": [{"embedding": 4}, "softmax"], "train": {"learning_rate": 0.1}}
    worst = package.train(config, out="run", device="cpu").evaluate(worst=2)["worst"]
    assert {(row["label"], row["prediction"]) for row in worst} == {("b", "c"), ("a", "c")}


def test_reconstruction_lists_the_oddest_rows_and_an_index_learner_is_refused():
    rows = houses(20, seed=1)
    rows.loc[4, "x"] = 30
    model = train(houses(), "reconstruct", None)
    (worst,) = model.evaluate(rows, worst=1)["worst"]
    assert worst["id"] == "h1-4" and worst["loss"] == pytest.approx(worst["error"] ** 2, 1e-4)
    train(houses(), "index_learner", out="index")
    assert "--worst needs a loss for each row" in refusal("eval", "index", "--worst", "3")


def test_the_report_shows_each_worst_rows_own_photo_and_sound():
    pytest.importorskip("soundfile"), pytest.importorskip("matplotlib")
    rows = listings.write(listings.CONFIG.replace("id: id", "ignore: id"), gaps=True)
    running.train("train.epochs=1")
    worst = score("run", "--worst", "20")["worst"]
    assert [(row["front"], row["words"]) for row in worst] == [
        tuple(rows[["front", "words"]].fillna("").iloc[row["row"] - 1]) for row in worst
    ]
    nettrain("report", "run")
    lines = (
        Path("report.html").read_text().partition('class="worst"')[2].partition("</table>")[0].split("<tr>")
    )
    for row, line in zip(worst, lines[2:], strict=True):
        shown = {
            kind: io.BytesIO(base64.b64decode(b)) for kind, b in re.findall('data:(\\w+)/.*?,(.*?)"', line)
        }
        brightness = np.mean(Image.open(row["front"])) if row["front"] else 0
        assert np.mean(Image.open(shown["image"])) == pytest.approx(brightness, abs=8)
        assert ("audio" in shown) == bool(row["ring"])
        if row["ring"]:
            with wave.open(shown["audio"]) as played, wave.open(row["ring"]) as own:
                samples = (np.frombuffer(each.readframes(9999), "<i2") for each in (played, own))
                np.testing.assert_allclose(*samples, atol=1)


def test_a_transcript_of_a_stretch_is_listed_and_only_that_stretch_plays():
    soundfile, _ = pytest.importorskip("soundfile"), pytest.importorskip("matplotlib")
    listings.save_sound("long.wav", 440, 6)
    starts = np.arange(12) / 2
    rows = pd.DataFrame({"file": "long.wav", "start": starts, "end": starts + 0.25, "said": ["ab", "ba"] * 6})
    rows.to_csv("rows.csv", index=False)
    files = {"column": "file", "start": "start", "end": "end"}
    data = {"train": "rows.csv", "test": "rows.csv", "label": "said", "files": files, "audio": {"mels": 8}}
    model = package.train(
        {"data": data, "network": [{"conv": 4}, "ctc"]}, "train.epochs=1", out="run", device="cpu"
    )
    result = model.evaluate(worst=12)
    worst = pd.DataFrame(result["worst"]).sort_values("row")
    assert list(worst.label) == list(rows.said) and set(worst.file) == {"long.wav"}
    assert list(worst.prediction) == model.predict("rows.csv")["prediction"].to_pylist()
    assert worst.loss.mean() == pytest.approx(result["nll"], 1e-5)
    nettrain("report", "run")
    clips = re.findall('audio/wav;base64,(.*?)"', Path("report.html").read_text())
    assert [soundfile.info(io.BytesIO(base64.b64decode(clip))).frames for clip in clips] == [1000] * 12
