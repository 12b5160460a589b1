"""Several heads and `reconstruct`, from files and through every command."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import nettrain as api
from nettrain.layers.heads.scores import figures
from tests.commands.running import (
    nettrain,
    outcome,
    parse_table,
    refusal,
    score,
    table_rows,
    train,
    write_table,
)

HEADS = "softmax: {label: kind}, softmax: {label: big}, mse: {label: size, loss_factor: 0.5}"
SETTINGS = {"epochs": 6, "batch_size": 16, "learning_rate": 0.02}


def write_config(network, **data):
    config = {"data": data, "network": yaml.safe_load(f"[{network}]"), "train": SETTINGS}
    Path("net.yaml").write_text(yaml.safe_dump(config))


def rows_of(count, seed):
    """Every fourth lacks its kind, and every fifth its size."""
    rows = table_rows(count, seed)
    for at, row in enumerate(rows):
        row |= {"big": "yes" if row["x"] > 3 else "no", "w": 1 + at % 3}
        row |= {"kind": row["kind"] if at % 4 else "", "size": row["size"] if at % 5 else ""}
    return rows


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("train.csv", rows_of(200, 0))
    write_table("valid.csv", rows_of(60, 1))
    write_config(f"dense: 12, relu, {HEADS}", train="train.csv", valid="valid.csv", id="id", ignore="w")


def column(rows, name, kind=str):
    return np.array([kind(row[name]) for row in rows])


def test_scores_are_those_of_the_predictions_on_the_rows_that_have_each_label(project, device):
    result = train("--device", device)
    found, rows = score("run", "valid.csv", "--confusion"), rows_of(60, 1)
    table = parse_table(nettrain("predict", "run", "valid.csv", "--probabilities").stdout)
    assert list(table[0]) == [
        *("id", "prediction_kind", "confidence_kind", "p_kind_ant", "p_kind_bee", "p_kind_cat"),
        *("prediction_big", "confidence_big", "p_big_no", "p_big_yes", "prediction_size"),
    ]
    heads, pairs = found["heads"], list(zip(rows, table, strict=True))
    assert [found["rows"], *(own["rows"] for own in heads.values())] == [60, 45, 60, 48]
    chances = [float(ours[f"p_kind_{row['kind']}"]) for row, ours in pairs if row["kind"]]
    errors = np.array([float(ours["prediction_size"]) - row["size"] for row, ours in pairs if row["size"]])
    assert heads["kind"]["nll"] == pytest.approx(-np.log(chances).mean(), rel=1e-3)
    assert heads["size"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    spread = np.std([row["size"] for row in rows_of(200, 0) if row["size"]])
    loss = heads["kind"]["nll"] + heads["big"]["nll"] + 0.5 * np.mean((errors / spread) ** 2)
    assert found["loss"] == pytest.approx(loss, rel=1e-3) == pytest.approx(result["valid"]["loss"], rel=1e-3)
    assert heads["size"]["rmse"] < heads["size"]["baseline"]["rmse"] / 3
    assert heads["kind"]["nll"] < heads["kind"]["baseline"]["nll"] / 2
    assert np.sum(heads["kind"]["confusion"]["matrix"]) == 45 and heads["big"]["positive"] == "yes"
    assert "size: 48 rows, RMSE" in nettrain("eval", "run").stdout


def test_the_kept_epoch_is_the_best_by_the_named_heads_weighted_score(project):
    result = train("train.metric=size.mae", "data.ignore=[]", "data.weight=w", "train.learning_rate=0.2")
    epochs = [json.loads(line)["valid"] for line in Path("run/metrics.jsonl").read_text().splitlines()]
    best = min(epochs, key=lambda each: each["weighted"]["heads"]["size"]["mae"])
    assert result["valid"]["loss"] == pytest.approx(best["loss"])
    assert "auc needs two classes" in refusal("train", "net.yaml", "train.metric=kind.auc")


def test_a_threshold_is_that_of_the_head_with_two_classes(project):
    big = train("train.threshold=f1")["valid"]["heads"]["big"]
    for asked, threshold in ((), big["threshold"]), (("--threshold", "0.01"), 0.01):
        table = parse_table(nettrain("predict", "run", "valid.csv", *asked).stdout)
        called = column(table, "prediction_big") == "yes"
        assert called.tolist() == (column(table, "p_big_yes", float) >= threshold).tolist()
    message = refusal("train", "net.yaml", "train.threshold=f1", "network.3.label=colour")
    assert "this model has no head with just two" in message


def test_folds_and_a_blend_leave_each_heads_predictions_out_of_fold(project):
    result = train("data.valid=null", "train.folds=2", "train.blend={train.learning_rate: [0.02, 0.005]}")
    table, rows = parse_table(Path("run/out-of-fold.csv").read_text()), rows_of(200, 0)
    wrong = sum(
        row["kind"] not in ("", ours["prediction_kind"]) for row, ours in zip(rows, table, strict=True)
    )
    assert result["valid"]["heads"]["kind"]["mistakes"] == {"1": wrong} and wrong < 50
    assert score("run")["loss"] == pytest.approx(result["valid"]["loss"], rel=1e-4)


@pytest.mark.parametrize("heads", ["softmax: {label: kind}, mse: {label: size}", "reconstruct"])
def test_rows_with_no_label_at_all_keep_each_group_in_one_fold(project, heads):
    write_table("train.csv", [row | {"shop": at // 7} for at, row in enumerate(rows_of(200, 0))])
    label = {"label": "kind"} if heads == "reconstruct" else {}
    write_config(f"dense: 4, {heads}", train="train.csv", id="id", group="shop", **label)
    train("train.folds=3", "train.epochs=1")
    table = parse_table(Path("run/out-of-fold.csv").read_text())
    assert list(column(table, "row", int)) == list(range(1, 201))
    assert len({(at // 7, row["fold"]) for at, row in enumerate(table)}) == 29


def test_a_run_resumes_exactly_and_starts_another(project):
    constant = "train.schedule=constant"
    train(constant, out="whole")
    train(constant, "train.epochs=2")
    train(constant, "--resume")
    assert outcome("run") == outcome("whole")
    again = train("train.init=run", "train.epochs=1", "train.learning_rate=0", out="again")
    assert again["valid"]["loss"] == pytest.approx(score("run")["loss"])


def test_the_other_commands(project):
    pytest.importorskip("matplotlib")
    result = train("train.ensemble=2")
    assert "size.rmse" in [figure.tag for figure in figures(result["valid"])]
    nettrain("report", "run")
    page = Path("report.html").read_text()
    assert page.count("Confusion matrix") == 2 and "Predicted against actual" in page and "size RMSE" in page
    assert "Classes of kind (3): ant, bee, cat" in nettrain("describe", "net.yaml").stdout
    nettrain("check", "net.yaml", "--device", "cpu")
    nettrain("export", "run", "-o", "model.safetensors")
    model = api.load("model.safetensors", device="cpu")
    assert model.embed("valid.csv").shape == (60, 24) and model.predict_array("valid.csv").shape == (60, 6)
    assert model.evaluate(rows_of(60, 1))["heads"]["size"] == result["valid"]["heads"]["size"]
    assert model.importance()[0]["column"] == "x"
    ranked = json.loads(nettrain("sweep", "net.yaml", "train.learning_rate=0,0.02", "--json").stdout)
    assert ranked[0]["overrides"] == ["train.learning_rate=0.02"]
    assert "cannot be ranked by it" in refusal("sweep", "net.yaml", "network.4.loss_factor=1,2")


@pytest.fixture
def plane(tmp_path, monkeypatch):
    """Six columns of very different sizes, which two numbers decide."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    rows = (random.normal(size=(400, 2)) @ random.normal(size=(2, 6)) + 5) * 10.0 ** np.arange(6)
    write_table("train.csv", [dict(zip("abcdef", row, strict=True)) for row in rows])
    write_config("dense: 2, reconstruct", train="train.csv", valid=0.2)
    return rows


@pytest.mark.parametrize("extra", [(), ("data.valid=null", "train.folds=2"), ("data.augment={noise: 0.1}",)])
def test_a_table_comes_back_in_its_own_units_and_an_odd_row_stands_out(plane, extra):
    assert train("train.epochs=20", *extra)["valid"]["rmse"] < 0.2
    odd = plane[:20].copy()
    odd[7, 0] += 3 * plane[:, 0].std()  # in the smallest column
    write_table("new.csv", [dict(zip("abcdef", row, strict=True)) for row in odd])
    nettrain("predict", "run", "new.csv", "-o", "back.npy")
    errors = column(parse_table(nettrain("predict", "run", "new.csv").stdout), "error", float)
    assert errors[7] > 5 * np.delete(errors, 7).max()
    scaled = (np.load("back.npy") - odd) / plane.std(axis=0)
    np.testing.assert_allclose(np.sqrt(np.mean(scaled**2, axis=1)), errors, rtol=0.1, atol=1e-3)
    assert score("run", "new.csv")["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)


def test_a_denoiser_cleans_images_beside_a_head_whose_labels_are_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    shades = random.integers(60, 200, 300)
    clean = np.broadcast_to(shades[:, None, None, None], (300, 6, 6, 1)).astype(np.uint8)
    noisy = (clean + random.normal(0, 20, clean.shape)).astype(np.uint8)
    for name, values in {"x": clean, "y": shades // 130, "noisy": noisy}.items():
        np.save(f"{name}.npy", values)
    source = {"inputs": "x.npy", "labels": "y.npy"}
    network = "conv: 4, reconstruct, global_pool, softmax"
    write_config(network, train=source, valid=0.2, scale="standard", augment={"noise": 0.5})
    assert train()["valid"]["heads"]["label"]["auc"] > 0.99
    model = api.load("run", device="cpu")
    assert model.predict(noisy).column_names[:2] == ["error", "prediction_label"]
    cleaned = model.predict_array(noisy)[:, :36].reshape(clean.shape)
    assert np.abs(cleaned - clean).mean() < 0.6 * np.abs(1.0 * noisy - clean).mean()


def test_sequences_come_back_step_by_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    rows = [random.normal(100, 5, (3 + at % 4, 2)).round(2) for at in range(80)]
    lines = [{"id": at, "u": u, "v": v} for at, row in enumerate(rows) for u, v in row]
    write_table("steps.csv", lines)
    write_config("dense: 4, reconstruct", train="steps.csv", valid=0.2, sequence={"by": "id"})
    train("train.epochs=30")
    model = api.load("run", device="cpu")
    np.testing.assert_allclose(model.predict_array("steps.csv"), np.concatenate(rows), atol=0.5)
    errors = model.predict("steps.csv")["error"].to_numpy()
    assert len(errors) == 80
    assert model.evaluate("steps.csv")["rmse"] == pytest.approx(
        np.sqrt(np.mean(errors**2)), rel=0.01, abs=1e-6
    )


def onnx_of(run):
    onnxruntime = pytest.importorskip("onnxruntime")
    nettrain("export", run, "-o", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    names = [each.name for each in session.get_outputs()]
    facts = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True)), facts


def test_onnx_has_an_output_and_metadata_for_each_head(project):
    network = "network=[dense: 5, softmax: {label: big}, quantile: {label: size}, reconstruct]"
    train(network, "data.ignore=[w, kind, colour]", "train.epochs=1")
    run, facts = onnx_of("run")
    found = run(numbers=np.float32([[row["x"], row["y"]] for row in rows_of(60, 1)]))
    assert list(found) == ["probabilities_big", "quantiles_size", "reconstruction", "error"]
    assert facts["positive_big"] == ["yes"] and facts["levels_size"] == [0.1, 0.5, 0.9]
    model = api.load("run", device="cpu")
    ours = np.column_stack([model.predict_array("valid.csv"), model.predict("valid.csv")["error"]])
    np.testing.assert_allclose(np.hstack(list(found.values())), ours, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(7, 2), (4, 5, 3)])
def test_onnx_reconstructs_each_step_or_pixel(shape, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).normal(50, 9, (30, *shape)).astype("f4")
    np.save("x.npy", rows)
    write_config("conv: 3, reconstruct", train="x.npy", sequence=len(shape) == 2)
    train("train.epochs=1")
    rows = rows[:5, :3] if len(shape) == 2 else rows  # Sequences may be shorter than in training.
    found = onnx_of("run")[0](numbers=rows if len(shape) == 2 else rows.reshape(30, -1))["reconstruction"]
    ours = api.load("run", device="cpu").predict_array(rows)
    assert ours.shape == rows.shape
    np.testing.assert_allclose(found.reshape(rows.shape), ours, rtol=1e-4, atol=1e-3)
