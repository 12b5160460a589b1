import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import nettrain
from nettrain.tasks.in_memory.one_row import plain_row
from tests.commands import running
from tests.commands.conftest import project  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")


def frame(name):
    return pd.read_csv(f"{name}.csv", dtype={"id": str})


@pytest.fixture
def model():
    return nettrain.train("net.yaml", "train.epochs=3", device="cpu")


def test_train_is_the_command(model):
    result = running.train("train.epochs=3")
    assert model.path == Path("runs/net-1")
    assert running.outcome(model.path) == running.outcome("run")
    assert model.scores == result | {"run": str(model.path)}
    assert model.classes == running.KINDS


@pytest.mark.parametrize(
    "given",
    [
        lambda: "test.csv",
        lambda: Path("test.csv"),
        lambda: frame("test"),
        lambda: pa.table(frame("test").iloc[:, ::-1]),
    ],
    ids=["str", "path", "pandas", "arrow"],
)
def test_a_model_gives_what_the_commands_give(model, given):
    loaded = nettrain.load(model.path, device="cpu")
    printed = running.nettrain("predict", model.path, "test.csv", "--probabilities").stdout
    expected = pd.read_csv(io.StringIO(printed), dtype={"id": str})
    pd.testing.assert_frame_equal(
        loaded.predict(given(), probabilities=True).to_pandas(), expected, check_dtype=False
    )
    assert loaded.evaluate(given(), top_k=[1, 2]) == running.score(model.path, "test.csv", "--top-k", "1,2")
    running.nettrain("embed", model.path, "test.csv", "--layer", "first", "-o", "features.npy")
    np.testing.assert_array_equal(loaded.embed(given(), layer="first"), np.load("features.npy"))


def test_labels_beside_a_table(model):
    rows = frame("test")
    assert (
        model.evaluate(rows.drop(columns="kind"), rows["kind"], top_k=1)
        == model.evaluate()
        == model.scores["test"]
    )


def test_training_on_tables_equals_training_on_their_files(model):
    config = yaml.safe_load(running.CONFIG)
    shuffled_index = frame("train").set_axis(np.arange(150)[::-1] ** 2)
    config["data"] |= {"train": shuffled_index, "valid": pa.table(frame("valid")), "test": Path("test.csv")}
    trained = nettrain.train(config, "train.epochs=3", out="tables", device="cpu")
    assert running.outcome(trained.path) == running.outcome(model.path)
    again = nettrain.train("tables/config.yaml", device="cpu")
    assert running.outcome(again.path) == running.outcome(model.path)
    assert nettrain.train(config, out="tables", resume=True, device="cpu").scores["epochs"] == 4


def test_arrays():
    inputs, labels = frame("train")[["x", "y"]].to_numpy(), frame("train")["kind"]
    config = {
        "data": {"train": {"inputs": inputs, "labels": labels.where(labels.index != 5)}},
        "network": ["softmax"],
        "train": {"learning_rate": np.float32(0.5), "epochs": np.int64(20)},
    }
    model = nettrain.train(config, device="cpu")
    assert (model.classes, model.scores["train"]["rows"]) == (running.KINDS, 149)
    wrong = int((model.predict(inputs)["prediction"].to_numpy() != labels.to_numpy()).sum())
    assert model.evaluate(inputs, labels)["mistakes"]["1"] == wrong < 50
    assert model.predict(inputs[:2].tolist()).equals(model.predict(inputs[:2]))


def test_export_and_load(model):
    model.export("m.safetensors")
    assert nettrain.load("m.safetensors", device="cpu").predict("test.csv").equals(model.predict("test.csv"))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda model: nettrain.train("net.yaml", "train.epoch=1"), nettrain.ConfigError),
        (lambda model: nettrain.train({"data": {"train": "train.csv", "label": {1}}}), nettrain.ConfigError),
        (lambda model: nettrain.train("net.yaml", device="gpu"), nettrain.InputError),
        (
            lambda model: nettrain.train("net.yaml", "train.learning_rate=1e38", device="cpu"),
            nettrain.RunError,
        ),
        (lambda model: nettrain.load("absent"), nettrain.ModelError),
        (lambda model: model.predict(frame("test").drop(columns="x")), nettrain.DataError),
        (lambda model: model.predict(frame("test")[:0]), nettrain.DataError),
        (lambda model: model.predict(frame("test").assign(x=[1.5] * 60 + ["a"])), nettrain.DataError),
        (lambda model: model.predict([[1], [1, 2]]), nettrain.DataError),
        (lambda model: model.predict(None), nettrain.DataError),
        (lambda model: model.evaluate(frame("test").drop(columns="kind"), ["ant"]), nettrain.DataError),
        (lambda model: model.evaluate(frame("test"), frame("test")["kind"]), nettrain.DataError),
        (lambda model: model.evaluate(top_k="1,2"), nettrain.InputError),
        (lambda model: model.embed("test.csv", layer="frist"), nettrain.InputError),
    ],
)
def test_faults_are_typed(model, call, error):
    with pytest.raises(error):
        call(model)


def test_the_public_names_exist():
    assert all(callable(getattr(nettrain, name)) for name in nettrain.__all__)
    assert not hasattr(nettrain, "trian")


def test_an_index_named_after_a_column_is_that_column(model):
    assert model.predict(frame("test").set_index(["id", "x"])).equals(model.predict("test.csv"))


def test_every_form_of_rows_in_memory_gives_what_the_file_gives(model):
    rows, wanted = running.table_rows(61, seed=2), model.predict("test.csv").to_pandas()
    spelt = [row | {"x": str(row["x"])} if at % 2 else row for at, row in enumerate(rows)]
    forms = [rows, spelt, pd.DataFrame(rows), pd.DataFrame(rows[:5]), pd.DataFrame(rows[:5]).convert_dtypes()]
    for form in [*forms, rows[0]]:
        found = model.predict(form).to_pandas()
        assert len(found) == (1 if form is rows[0] else len(form))
        pd.testing.assert_frame_equal(found, wanted[: len(found)], rtol=1e-5)


def test_a_key_that_one_row_lacks_is_a_missing_cell(model):
    whole = {"id": "1", "x": 1.0, "y": None, "colour": None}
    found = model.predict([{"id": "1", "x": 1.0}, whole]).to_pylist()
    assert found[0] == pytest.approx(found[1])
    with pytest.raises(nettrain.DataError, match="lacks 2 column"):
        model.predict([{"id": "1", "x": 1.0}])
    with pytest.raises(nettrain.DataError, match="row 2 is a list"):
        model.predict([whole, [1.0]])


def test_predicting_again_compiles_nothing_and_threads_do_not_mix_their_rows(model, monkeypatch):
    rows = running.table_rows(40, seed=2)
    wanted = [model.predict([row]) for row in rows]
    monkeypatch.setattr("nettrain.engine.inference.predictor.Plan", None)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(model.predict, rows * 5)) == wanted * 5


def test_init_is_the_command_and_takes_rows_in_memory():
    running.nettrain("init", "train.csv", "data.ignore=size", "--label", "kind", "--effort", "quick")
    written = yaml.safe_load(Path("train.yaml").read_text())
    assert nettrain.init("train.csv", "kind", "data.ignore=size", effort="quick") == written
    rows, before = pd.read_csv("train.csv"), set(Path().iterdir())
    config = nettrain.init(rows, "kind", "data.ignore=size", effort="quick")
    assert config["data"]["train"] is rows
    assert config | {"data": config["data"] | {"train": "train.csv"}} == written
    assert set(Path().iterdir()) == before
    config = nettrain.init(rows[["x", "y"]].to_numpy(), labels=rows["size"], effort="quick")
    assert nettrain.train(config, "train.epochs=1", device="cpu").scores["valid"]["rows"] == 150


@pytest.mark.parametrize(
    "change, is_plain",
    [
        ({}, True),
        ({"size": np.nan, "spare": [1]}, True),
        ({"code": 7, "size": 2}, True),
        ({"code": 7.0}, False),
        ({"colour": " RED"}, False),
        ({"colour": "new"}, False),
        ({"colour": None}, False),
        ({"size": "2.5"}, False),
        ({"day": "25/12/1999"}, True),
        ({"day": ""}, False),
    ],
)
def test_one_row_gets_the_answer_that_it_has_among_others(change, is_plain):
    rows = [
        {"size": at / 7, "colour": "red" if at % 2 else "NA", "code": at % 9, "y": at} for at in range(60)
    ]
    rows = [row | {"day": f"{1 + at % 28}/{1 + at % 3}/2024"} for at, row in enumerate(rows)]
    data = {"train": pd.DataFrame(rows), "label": "y", "categorical": ["code"]}
    model = nettrain.train({"data": data, "network": ["mse"], "train": {"epochs": 1}}, device="cpu")
    row = rows[2] | change
    assert (plain_row(row, model._model.encoding) is not None) == is_plain
    right = model.predict([row, row])["prediction"][0].as_py()
    for form in ([row], pd.DataFrame([row])):
        assert model.predict(form)["prediction"].to_pylist() == [pytest.approx(right, rel=1e-5)]
