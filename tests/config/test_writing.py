import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nettrain.config import NETWORK, Config, config_to_yaml, from_json, json_schema, load_config, to_json
from nettrain.config.forms import form_of
from nettrain.config.yaml_text import Parser
from nettrain.errors import ConfigError
from tests.cases import signature_of

SHIPPED = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
FULL = """
data:
  train: {file: rows.csv, skip: 1, separator: ";"}
  valid: 0.1
  test: {inputs: x.npy, labels: y.npy}
  label: "3"
  ignore: [3, 010]
  dates: {2: "%d/%m/%Y", day: "%Y"}
network:
  - dense: {size: 8, name: a, frozen: true}
  - repeat: {times: 2, layers: [relu, {expr: {formula: a + b * x, params: {b: 0.25}}}]}
  - concat: [a, input]
  - softmax: {class_weights: {"1": 2}}
train:
  learning_rate: 1.0e-5
  optimizer: {sgd: {momentum: 0.9}}
  schedule: {exponential: 0.1}
  init: {from: m.bin, layers: 1}
"""
AWKWARD = st.text() | st.sampled_from(
    ["3e-3", "010", "1", "-1", "no", "null", "~", "<<", "#", "a: b", "\x85", "1_0"]
)


def assert_round_trips(config):
    data = json.loads(json.dumps(to_json(config)))
    assert from_json(Config, data, "stored") == config
    assert from_json(NETWORK, data["network"], "stored") == config.network
    text = config_to_yaml(config)
    assert form_of(Config).read(Parser("c.yaml", Path("/elsewhere")).parse(text), "") == config
    assert yaml.safe_load(text) == data


def test_every_spelling_round_trips(read):
    assert_round_trips(read(FULL).filled(signature_of((1,), classes=tuple("abc"))))


@settings(max_examples=60)
@given(text=AWKWARD, rate=st.floats(0, 1e30))
def test_any_text_and_number_round_trips(text, rate):
    data = {"train": "rows.csv", "label": text, "missing": [text], "label_map": {text: text}}
    config = load_config({"data": data, "network": ["softmax"], "train": {"learning_rate": rate}})
    assert (config.data.label, config.data.label_map, config.train.learning_rate) == (
        text,
        {text: text},
        rate,
    )
    assert_round_trips(config)


def test_defaults_and_absolute_paths_are_written_out(read, tmp_path):
    written = yaml.safe_load(config_to_yaml(read("").filled(signature_of((1,), classes=tuple("abc")))))
    assert written["data"]["train"] == str(tmp_path.resolve() / "rows.csv")
    assert written["train"]["optimizer"] == {
        "adamw": {"betas": [0.9, 0.999], "epsilon": 1e-8, "state": "full"}
    }
    assert (written["train"]["epochs"], written["train"]["metric"]) == (20, "mistakes")


def test_a_stored_config_with_a_later_key_is_refused(read):
    data = to_json(read(""))
    data["train"]["future"] = 1
    with pytest.raises(ConfigError, match=r"^weights\.json: unknown key 'future'"):
        from_json(Config, data, "weights.json")


@pytest.fixture(scope="module")
def validator():
    jsonschema = pytest.importorskip("jsonschema")
    jsonschema.Draft7Validator.check_schema(schema := json_schema())
    return jsonschema.Draft7Validator(schema)


def as_an_editor_reads(text):
    """YAML 1.2, in which 3e-3 is a number."""

    class Loader(yaml.SafeLoader):
        pass

    Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+e-?\d+$"), "0123456789")
    return yaml.load(text, Loader)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_configs_round_trip_and_fit_the_schema(validator, path):
    assert_round_trips(load_config(path))
    validator.validate(as_an_editor_reads(path.read_text()))


def test_the_schema_takes_short_and_long_spellings(validator, read):
    validator.validate(as_an_editor_reads(FULL))
    validator.validate(to_json(read(FULL)))


@pytest.mark.parametrize(
    "change",
    [
        {"train": {"epoch": 3}},
        {"train": {"epochs": -1}},
        {"train": {"optimizer": "adam"}},
        {"network": ["dense"]},
        {"network": []},
        {"network": [{"dense": {"size": 8, "bais": False}}]},
        {"network": [{"repeat": {"times": 2, "layers": ["rellu"]}}]},
        {"data": {"label": "y"}},
    ],
    ids=str,
)
def test_the_schema_refuses_what_the_reader_refuses(validator, change):
    good = {"data": {"train": "rows.csv"}, "network": ["softmax"]}
    assert validator.is_valid(good)
    assert not validator.is_valid(good | change)
    with pytest.raises(ConfigError):
        load_config(good | change)
