"""onnxruntime, fed raw values, against nettrain's own predictions."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import yaml
from onnxruntime.quantization import QuantType, quantize_dynamic

import nettrain
from nettrain import data
from nettrain.config import load_config
from nettrain.engine.checking import random_weights
from nettrain.layers.elementwise import FUNCTIONS, OPERATORS
from nettrain.network import Network
from nettrain.plan.expressions import PRIMITIVES
from nettrain.storage.model import Model
from nettrain.storage.onnx import graph, printer
from tests.cases import CASES, entries_of

SHIPPED = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


class Exported:
    """A config's network with random weights, so that no tensor is all zeros or ones."""

    def __init__(self, config, folder, seed=0):
        encoding = data.load(config.data, config.head.goal, stepwise=config.stepwise).encoding
        network = Network(config.network, encoding.signature)
        stored = Model(config, encoding, network, {}, random_weights(network, seed))
        self.model, self.path = nettrain.Model(stored, folder, "cpu"), folder / "m.onnx"
        self.model.export(self.path)
        onnx.checker.check_model(self.path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])
        self.names = {k: json.loads(v) for k, v in self.session.get_modelmeta().custom_metadata_map.items()}
        self.output = self.session.get_outputs()[0].name
        self.number_type = "f8" if self.session.get_inputs()[0].type == "tensor(double)" else "f4"

    def run(self, rows):
        if isinstance(rows, np.ndarray):
            return self.session.run(None, {"numbers": rows.reshape(len(rows), -1).astype(self.number_type)})[
                0
            ]
        numbers = rows[self.names["numbers"]].copy()
        for name in numbers.select_dtypes("datetime"):
            numbers[name] = (numbers[name] - pd.Timestamp(0)) / pd.Timedelta(days=1)
        feeds = {"numbers": numbers.to_numpy(self.number_type)}
        if self.names["categories"]:
            feeds["categories"] = rows[self.names["categories"]].fillna("").to_numpy(object)
        return self.session.run(None, feeds)[0]

    def own(self, rows):
        if self.output == "features":
            return self.model.embed(rows)
        if self.output == "reconstruction":
            return self.model.predict_array(rows).reshape(len(rows), -1)
        table = self.model.predict(rows, probabilities=self.output == "probabilities").to_pandas()
        return table.filter(
            regex={"probabilities": "^p_", "quantiles": "^q_"}.get(self.output, "^prediction")
        ).to_numpy()

    def assert_matches(self, rows):
        expected, found = self.own(rows), self.run(rows)
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * max(1, np.abs(expected).max()))


def on_arrays(network, folder, shape=(5,), classes=3, targets=2, seed=0, log=False):
    random, entries = np.random.default_rng(seed), yaml.safe_load(f"[{network}]")
    inputs = random.normal(3, 2, (40, *shape)).astype("f4")
    labels = {
        "numbers": random.normal(50, 9, (40, targets)),
        "tags": random.integers(0, 2, (40, classes)),
    }.get(entries_of(network)[-1].layer.goal, np.arange(40) % classes)
    np.save(folder / "x.npy", inputs)
    np.save(folder / "y.npy", labels)
    keys = {
        "train": {"inputs": folder / "x.npy", "labels": folder / "y.npy"},
        "target": "log" if log else None,
    }
    return Exported(load_config({"data": keys, "network": entries}), folder, seed), inputs


def test_every_primitive_has_a_form():
    assert printer.OPERATORS.keys() | printer.COMPOSED.keys() == PRIMITIVES


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if case.shape != (0,) and len(case.shape) != 2]
)
def test_every_layer_and_head_at_any_batch_size(name, tmp_path):
    case = CASES[name]
    exported, inputs = on_arrays(case.entries, tmp_path, case.shape, case.classes, case.targets, log=case.log)
    for rows in (1, 2, 37):
        exported.assert_matches(inputs[:rows])
    (nothing,) = exported.session.run(None, {"numbers": np.zeros((0, inputs[0].size), "f4")})
    assert nothing.shape == (0, exported.run(inputs[:1]).shape[1])


def test_the_quantiser_shrinks_convolutions(tmp_path):
    exported, _ = on_arrays("conv: 64, relu, conv: 128, global_pool, softmax", tmp_path, (6, 6, 3))
    quantize_dynamic(exported.path, tmp_path / "small.onnx", weight_type=QuantType.QUInt8)
    assert (tmp_path / "small.onnx").stat().st_size < 0.3 * exported.path.stat().st_size


def every_formula():
    names = ("x", "a", "b")
    yield from (f"{name}({', '.join(names[: each.arity])})" for name, each in FUNCTIONS.items())
    yield from (f"x {sign} a" for sign, each in OPERATORS.items() if each.arity == 2 and sign != "**")
    yield from (
        "-x",
        "not x",
        "x ** 3",
        "x ** 5",
        "abs(x) ** 0.5",
        "x ** 0",
        "3",
        "x",
        "1 < 2",
        "log(softplus(x))",
    )


def test_every_function_at_its_edges(tmp_path):
    entries = [
        {"expr": "x", "name": "same"},
        {"expr": "floor(x)", "name": "a"},
        {"expr": "1 - same", "name": "b"},
    ]
    formulas = [f"tanh(({formula}) / 50) * 50 + 0 * x" for formula in every_formula()] + ["3"]
    entries += [{"expr": f, "from": "same", "name": f"n{n}"} for n, f in enumerate(formulas)]
    entries += [{"concat": [f"n{n}" for n in range(len(formulas))]}, "index_learner"]
    edges = np.array([[0, 1, -1, 0.5, -0.005, 0.02, 1e-20, 1e-35, -1e-35, 1e-38, -20, 30, -2.5]], "f4")
    np.save(tmp_path / "x.npy", edges)
    config = load_config({"data": {"train": tmp_path / "x.npy", "scale": "none"}, "network": entries})
    exported = Exported(config, tmp_path)
    np.testing.assert_allclose(exported.run(edges), exported.own(edges), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_random_networks(seed, tmp_path):
    random = np.random.default_rng(seed)
    smooth = ["relu", "gelu", "silu", "elu", "selu", "prelu", "abs", "sin", "softplus"]
    blocks = [
        lambda n: f"dense: {random.integers(1, 40)}",
        lambda n: f"dense: {2 * random.integers(1, 20)}, glu",
        lambda n: str(random.choice([*smooth, "batch_norm", "layer_norm", "dropout: 0.3"])),
        lambda n: f"{{tanh: {{}}, name: s{n}}}, {random.choice(smooth)}, expr: x + s{n}",
        lambda n: f"{{dense: 3, name: s{n}}}, concat: [s{n}, input]",
    ]
    layers = [blocks[random.integers(len(blocks))](n) for n in range(6)]
    network = ", ".join(layers)
    exported, inputs = on_arrays(
        f"{network}, {['softmax', 'mse', 'index_learner'][seed % 3]}", tmp_path, seed=seed
    )
    exported.assert_matches(inputs)


@pytest.fixture
def messy():
    random, rows = np.random.default_rng(0), 600
    table = pd.DataFrame(
        {
            "price": np.where(random.random(rows) < 0.1, np.nan, random.normal(5e4, 1e3, rows).round()),
            "colour": random.choice(["Red", "light green", "blå", None], rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 8000, rows) * 6, "h"),
            "town": [f"town {n % 150}" for n in range(rows)],
            "age": random.integers(0, 90, rows).astype(float),
            "side": random.choice(["left", "right"], rows),
            "kind": random.choice(["<b>", "010", "ü"], rows),
        }
    )
    table.loc[3, "day"] = None
    return table


def on_table(table, folder, network, label="kind", **keys):
    table.to_csv(folder / "t.csv", index=False)
    return Exported(
        load_config({"data": {"train": folder / "t.csv", "label": label, **keys}, "network": network}), folder
    )


def test_missing_values_dates_and_categories(messy, tmp_path):
    exported = on_table(messy, tmp_path, [{"dense": 9}, "tanh", "softmax"])
    assert {each["op"] for each in exported.model._model.encoding.input.arithmetic()} == {
        "scale", "missing", "sin", "cos", "equals", "embedding"
    }  # fmt: skip
    assert sorted(exported.names["numbers"]) == ["age", "day", "price"]
    assert sorted(exported.names["categories"]) == ["colour", "side", "town"]
    assert exported.names["classes"] == ["010", "<b>", "ü"]
    rows = messy[:50].copy()
    rows.loc[:4, "colour"] = ["mauve", " Red ", "RED", "Light Green", "?"]
    rows.loc[:2, "town"] = ["nowhere", None, "TOWN 7"]
    rows.loc[5, ["age", "side"]] = [np.nan, None]  # never missing in training
    exported.assert_matches(rows)
    exported.assert_matches(rows[5:6])
    assert exported.run(rows[:0]).shape == (0, 3)


def test_bins(messy, tmp_path):
    exported = on_table(messy, tmp_path, [{"dense": 9}, "tanh", "softmax"], bins=6)
    assert [each["op"] for each in exported.model._model.encoding.input.arithmetic()].count("ramp") == 18
    rows = messy[:50].copy()
    rows.loc[:2, "age"] = [-10, 500, np.nan]
    exported.assert_matches(rows)


@pytest.mark.parametrize("column", ["colour", "town"])
def test_categories_alone(messy, tmp_path, column):
    on_table(messy[[column, "kind"]], tmp_path, ["softmax"]).assert_matches(messy)


def test_targets_come_in_their_own_units(messy, tmp_path):
    exported = on_table(messy, tmp_path, ["mse"], label=["age", "price"])
    assert (exported.output, exported.names["targets"]) == ("prediction", ["age", "price"])
    np.testing.assert_allclose(exported.run(messy), exported.own(messy), rtol=1e-5, atol=1e-3)


def test_the_index_table_stays_out(tmp_path):
    exported, _ = on_arrays("dense: 4, index_learner", tmp_path)
    names = {tensor.name for tensor in onnx.load(exported.path).graph.initializer}
    assert (exported.output, "0.weight" in names, "1.table" in names) == ("features", True, False)


def test_a_model_past_the_format_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 1000)
    with pytest.raises(nettrain.InputError, match=r"limit .* 1,000"):
        on_arrays("dense: 100, softmax", tmp_path)
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_configs(path, tmp_path):
    config = load_config(path)
    if config.data.sequence or config.data.tokens:
        pytest.skip("tests/sequences has its layers")
    if config.data.train.inputs:  # The image sets are not in the checkout, so random pixels stand in.
        rows = np.random.default_rng(0).integers(0, 256, (20, 28, 28), np.uint8)
        np.save(tmp_path / "x.npy", rows)
        np.save(tmp_path / "y.npy", np.arange(20) % 10)
        files = f"data.train={{inputs: {tmp_path}/x.npy, labels: {tmp_path}/y.npy}}"
        config = load_config(path, [files, "data.test=null", "data.valid=0.5"])
    elif config.data.train.path.is_file():
        rows = pd.read_csv(config.data.train.path)[:300]
    else:
        pytest.skip("its data is not in the checkout")
    Exported(config, tmp_path).assert_matches(rows)
