"""Every kind of model answers as `predict` does, alone and in a batch."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

from nettrain import load, train
from nettrain.data.disk import cache
from nettrain.errors import InputError
from nettrain.serving.batching import batches
from tests.mixed import listings
from tests.pretrained import encoders
from tests.serving.clients import RELEASED, as_base64, nearly, predictions_of, question, service_of, serving

SMALL = {"epochs": 1, "batch_size": 16}


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def with_files(rows, columns, folder=Path()):
    return [
        row | {name: as_base64(folder / row[name], name=row[name]) for name in columns if row[name]}
        for row in rows
    ]


def released_rows(kind):
    """The data's path, and its rows as a client sends them."""
    (path,) = (RELEASED / kind).glob("test*")
    if path.is_dir():
        files = sorted(each for each in path.rglob("*") if each.is_file())
        return path, [{"path": as_base64(each, name=str(each.relative_to(path)))} for each in files]
    if path.suffix == ".npy":
        return path, [{"input": row[~np.isnan(row).all(axis=1)].tolist()} for row in np.load(path)]
    if path.suffix == ".txt":
        return path, [{"text": path.read_text()}]
    rows = records(pd.read_csv(path, dtype={"id": str}))
    if files := load(path.parent / "finished")._model.encoding.reading.files:
        rows = with_files(rows, [files.column], path.parent / (files.folder or ""))
    return path, rows


def assert_served_alike(model, rows, expected, joins=True):
    with serving(model) as client:
        assert client.service.example_answer.keys() >= expected.to_pylist()[0].keys() - {"id"}
        assert client.predict(rows) == nearly(expected)
        api = client.send("GET", "/openapi.json").body
        for name, each in (("Row", rows[0]), ("Prediction", expected.to_pylist()[0])):
            jsonschema.validate(each, api["components"]["schemas"][name])
        questions = [question(client.service, [row]) for row in rows[:12]]
        grouped = batches(questions)
        assert (len(grouped) < len(questions)) == joins
        for batch in grouped if joins else ():
            answers = map(json.loads, client.service._answers([questions[at] for at in batch]))
            assert [each["predictions"][0] for each in answers] == nearly(expected.take(batch))


@pytest.mark.parametrize("kind", sorted(each.name for each in RELEASED.iterdir() if each.is_dir()))
def test_a_released_model_is_served(kind):
    (path, rows), model = released_rows(kind), RELEASED / kind / "finished"
    assert_served_alike(model, rows, load(model).predict(path), kind not in ("steps", "running-text"))


@pytest.mark.parametrize("kind", ["table", "blend", "steps", "tokens"])
def test_a_csv_body_is_read_as_its_file_is(kind):
    path, model = RELEASED / kind / "test.csv", RELEASED / kind / "finished"
    with serving(model) as client:
        expected = nearly(load(model).predict(path))
        assert predictions_of(client.post(path.read_bytes(), kind="text/csv")) == expected
        assert predictions_of(client.upload(("file", "test.csv", path.read_bytes()))) == expected


@pytest.fixture
def mixed(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    frame = listings.write(count=32, gaps=True)
    rows = [row | {"where": json.loads(row["where"] or "null")} for row in records(frame)]
    return train("net.yaml", "train.epochs=1", out="run", device="cpu"), rows


def test_named_inputs_and_several_heads_are_served_and_nothing_is_cached(mixed, monkeypatch, tmp_path):
    model, rows = mixed
    expected = model.predict("rows.csv")
    monkeypatch.setattr(cache, "SECONDS_WORTH_KEEPING", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "later"))
    assert_served_alike("run", with_files(rows, ["front", "ring"]), expected)
    assert not cache.root().exists()
    model.predict("rows.csv")
    assert cache.root().exists()


def test_a_named_input_never_opens_a_path(mixed):
    model, rows = mixed
    row = with_files([plain := rows[6]], ["front", "ring"])[0]
    with serving("run") as client:
        for column in ("front", "ring"):
            assert_paths_refused(client, row, column, plain[column])
        assert client.post(Path("rows.csv").read_bytes(), kind="text/csv").status == 400
        parts = [(name, plain[name], Path(plain[name]).read_bytes()) for name in ("front", "ring")]
        parts += [(name, str(cell)) for name, cell in plain.items() if name not in ("front", "ring")]
        assert predictions_of(client.upload(*parts)) == nearly(model.predict("rows.csv").slice(6, 1))


def assert_paths_refused(client, row, column, path):
    Path("path.txt").write_text(path := str(path))
    others = {name: cell for name, cell in row.items() if name != column}
    for cells in (
        {column: path},
        {f" {column.upper()}": path},
        {column: [path]},
        {column: {"path": path}},
        {column: {"bytes": None, "path": path}},
        {column: as_base64("path.txt")},
        {column: {"base64": "", "name": path}},
    ):
        assert client.post({"rows": [others | cells]}).status == 400, cells
    body = client.post({"rows": [row, row | {column: path}]}).body
    assert "never opened" in body["error"] and (body["row"], body["column"]) == (2, column)


@pytest.mark.parametrize("kind", ["image-folder", "image-table", "sound-folder", "transcripts"])
def test_a_model_of_files_takes_uploads_and_never_opens_a_path(kind):
    folder, row = RELEASED / kind, released_rows(kind)[1][0]
    with serving(folder / "finished") as client:
        (column,) = client.service.columns.file_columns
        path = next(folder.rglob(Path(row[column]["name"]).name))
        row = {column: as_base64(path)}
        assert_paths_refused(client, row, column, path)
        assert client.post({"rows": [str(path)]}).status == client.post({"rows": [[str(path)]]}).status == 400
        assert client.post(f"{column}\n{path}\n", kind="text/csv").status == 400
        assert client.upload((column, str(path))).status == 400
        expected, content = nearly(client.predict([row])), path.read_bytes()
        assert client.predict([{"any name": row[column]}]) == client.predict([row[column]]) == expected
        assert predictions_of(client.post(content, kind="image/png")) == expected
        uploaded = predictions_of(client.upload(*[("file", "NA", content), ("file", "b", content)]))
        assert [each[column] for each in uploaded] == ["./NA", "b"]
        assert [each | {column: "row 1"} for each in uploaded] == 2 * expected
        damaged = client.upload((column, "a", content), (column, "b", content[:20])).body
        assert (damaged["row"], damaged["column"]) == (2, column)


def test_a_file_column_that_the_config_gave_by_position_has_its_name():
    rows = listings.listings(16)[["kind", "front"]]
    rows.to_csv("rows.csv", index=False)
    data = {"train": "rows.csv", "label": 1, "files": 2}
    model = train({"data": data, "network": ["flatten", "softmax"], "train": SMALL}, out="run", device="cpu")
    assert_served_alike("run", with_files(records(rows[["front"]]), ["front"]), model.predict("rows.csv"))


def series(random):
    lengths = random.integers(3, 9, 24)
    lists = {name: [random.normal(size=each).round(2).tolist() for each in lengths] for name in "xz"}
    return pd.DataFrame(lists | {"age": lengths * 2.0, "y": lengths % 2})


def lines(random):
    steps = {"unit": np.repeat(list("abcdef"), 4), "time": np.tile(range(4), 6), "x": random.normal(size=24)}
    return pd.DataFrame(steps | {"y": np.repeat([0, 1] * 3, 4)}).round(2)


def numbers(random):
    return pd.DataFrame(random.normal(size=(24, 4)).round(2), columns=["t1", "t2", "t3", "y"])


POOLED = [{"conv": 4}, "global_pool", "softmax"]
OTHERS = {  # the rows, the keys under `data`, the network, and whether requests are joined
    "lists": (series, {}, POOLED, True),
    "recurrent": (series, {}, [{"gru": 4}, "global_pool", "mse"], True),
    "lines": (lines, {"sequence": {"by": "unit", "order": "time"}}, POOLED, False),
    "a column a step": (numbers, {"sequence": True}, [{"conv": 4}, "global_pool", "mse"], False),
    "quantiles": (numbers, {}, [{"dense": 4}, "quantile"], True),
    "reconstruct": (numbers, {"label": None}, [{"dense": 2}, "reconstruct"], True),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_kinds_are_served(kind):
    make, keys, network, joins = OTHERS[kind]
    rows = records(frame := make(np.random.default_rng(0)))
    frame.to_json("rows.jsonl", orient="records", lines=True)
    data = {key: value for key, value in ({"train": "rows.jsonl", "label": "y"} | keys).items() if value}
    model = train({"data": data, "network": network, "train": SMALL}, out="run", device="cpu")
    assert_served_alike("run", rows, model.predict("rows.jsonl"), joins)


@pytest.mark.parametrize("keys", [{"text": "note"}, {"inputs": {"words": {"text": "note"}}}])
def test_a_pretrained_text_encoder_is_served(keys):
    encoders.encoder(Path("encoder"), pooling="mean_tokens")
    rows = [{"note": f"{'abcdefgh'[at]} good {'day ' * at}" if at else None, "y": at} for at in range(8)]
    network = [{"pretrained": "encoder", "from": "words" if "inputs" in keys else "input"}, "mse"]
    config = {"data": {"train": rows, "label": "y", **keys}, "network": network, "train": SMALL}
    assert_served_alike("run", rows, train(config, out="run", device="cpu").predict(rows))


def test_a_short_sequence_is_refused_by_flatten_whatever_shares_its_batch():
    rows = [{"x": row, "y": row[0]} for row in np.random.default_rng(0).normal(size=(8, 4)).tolist()]
    network = [{"conv": 4}, "flatten", "mse"]
    train(
        {"data": {"train": rows, "label": "y"}, "network": network, "train": SMALL}, out="run", device="cpu"
    )
    service = service_of("run")
    questions = [question(service, [{"x": [0.5] * steps}]) for steps in (4, 3, 4, 5)]
    assert batches(questions) == [[0, 1, 2, 3]]
    assert [isinstance(each, InputError) for each in service.answer(questions)] == [False, True, False, True]


def test_a_model_without_column_names_takes_lists_or_its_numbered_keys_in_any_order():
    (frame := numbers(np.random.default_rng(0))).to_csv("rows.csv", header=False, index=False)
    matrix = frame.to_numpy()[:, :3]
    for name, data in {"csv": {"train": "rows.csv", "label": 4}, "array": None}.items():
        data = data or {"train": {"inputs": matrix, "labels": frame.y.to_numpy()}}
        model = train({"data": data, "network": ["mse"], "train": SMALL}, out=name, device="cpu")
        with serving(name) as client:
            backwards = [{f"column_{at + 1}": row[at] for at in (2, 1, 0)} for row in matrix.tolist()]
            assert (
                client.predict(matrix.tolist()) == client.predict(backwards) == nearly(model.predict(matrix))
            )


def test_running_text_is_generated_as_the_command_does():
    model, options = RELEASED / "running-text" / "finished", {"length": 12, "temperature": 0.8, "seed": 3}
    with serving(model) as client:
        answer = client.post({"prompt": "the", **options}, "/generate").body
        assert answer == {"text": load(model).generate("the", **options)}
        faults = [{"length": 10**6}, {"length": -1}, {"temperature": "hot"}, {"rows": []}]
        assert [client.post(each, "/generate").status for each in faults] == [413, 400, 400, 400]


def test_a_model_that_predicts_nothing_only_embeds():
    rows = records(frame := numbers(np.random.default_rng(0)))
    config = {"data": {"train": frame}, "network": [{"dense": 3}, "index_learner"], "train": SMALL}
    model = train(config, out="run", device="cpu")
    with serving("run") as client:
        assert client.post({"rows": rows}).status == 404
        found = client.post({"rows": rows}, "/embed").body["embeddings"]
        np.testing.assert_allclose(found, model.embed(frame), atol=1e-5)
