"""The user's own layers and heads, through the commands and from Python."""

import json
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import nettrain as package
from nettrain.layers import LAYERS
from tests.commands.running import metrics, nettrain, parse_table, refusal, tensors, write_project
from tests.commands.stopping import during_block
from tests.parallel.launching import on_ranks

KEYS = ("data.label=size", "data.ignore=kind", "network=[dense: 6, damped: 1.5, near]", "train.metric=hits")
TRAIN = ("train", "net.yaml", *KEYS, "--device", "cpu")
HEADER = "from dataclasses import dataclass\nfrom nettrain.plugins import *\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_project()
    shutil.copy(Path(__file__).with_name("mine.py"), "mine.py")


def forget_plugins():
    """As a new process would."""
    for kind in [kind for kind, layer in LAYERS.items() if layer.plugin]:
        del LAYERS[kind]


def plugged(*arguments, status=0):
    try:
        return nettrain("--plugin", "mine.py", *arguments, status=status)
    finally:
        forget_plugins()


def test_the_best_epoch_goes_by_a_plugins_score(device):
    result = plugged(*TRAIN, "train.epochs=6", "--out", "run", "--json", "--device", device)
    hits = [epoch["valid"]["hits"] for epoch in metrics()]
    assert len(set(hits)) > 1
    assert json.loads(result.stdout)["valid"]["hits"] == max(hits)
    assert not np.any(tensors()["1.gain"] == 1)
    assert "hits" in plugged("eval", "run").stdout


def test_the_schema_has_its_kinds_and_scores():
    names = ('"damped"', '"limit"', '"near"', '"hits"')
    assert all(name in plugged("schema").stdout for name in names)
    assert not any(name in nettrain("schema").stdout for name in names)


def test_folds_a_blend_and_a_sweep_vary_its_option():
    plugged(*TRAIN, "train.folds=2", "train.blend={network.1.damped: [1, 2]}", "--out", "run")
    assert len(parse_table(plugged("predict", "run", "test.csv").stdout)) == 61
    plugged("sweep", *TRAIN[1:], "network.1.damped=1,2", "--out", "sweep")
    assert len({path.read_bytes() for path in Path("sweep").glob("*/weights.bin")}) == 2


def test_its_onnx_file_needs_no_plugin():
    runtime = pytest.importorskip("onnxruntime")
    plugged(*TRAIN, "data.ignore=[kind, colour]", "--out", "run")
    plugged("export", "run", "-o", "model.onnx")
    numbers = np.float32([[row["x"], row["y"]] for row in parse_table(Path("test.csv").read_text())])
    (found,) = runtime.InferenceSession("model.onnx").run(None, {"numbers": numbers})
    right = [float(row["prediction"]) for row in parse_table(plugged("predict", "run", "test.csv").stdout)]
    np.testing.assert_allclose(found.ravel(), right, rtol=1e-5)


def test_two_ranks_reach_the_weights_of_one():
    plugged(*TRAIN, "--out", "alone")
    on_ranks(2, "-m", "nettrain", "--plugin", "mine.py", *TRAIN, "--out", "run")
    for name, right in tensors("alone").items():
        np.testing.assert_allclose(tensors()[name], right, atol=1e-4, err_msg=name)


def test_the_printed_command_resumes():
    with during_block(2, lambda: signal.raise_signal(signal.SIGTERM)):
        said = plugged(*TRAIN, "--out", "run", status=143).stderr
    nettrain(*shlex.split(said.splitlines()[-1])[1:])
    assert len(metrics()) == 4


def test_a_model_names_its_plugin_and_never_loads_it():
    plugged(*TRAIN, "--out", "run")
    plugged("export", "run", "-o", "model.safetensors")
    Path("mine.py").write_text("open('ran', 'w')")
    for model in ("run", "run/weights.bin", "model.safetensors"):
        assert "needs 'damped' from the plugin 'mine' and 'near'" in refusal("predict", model, "test.csv")
    with pytest.raises(package.ModelError, match="'damped' from the plugin 'mine'"):
        package.load("run")
    said = refusal("train", "run/config.yaml")
    assert "unknown layer 'damped'" in said and "--plugin" in said
    assert not Path("ran").exists()


def test_from_python_a_file_can_be_loaded_again():
    package.plugins.load("mine.py")
    model = package.train("net.yaml", *KEYS, out="run", device="cpu")
    package.plugins.load("mine.py")
    assert package.load("run", device="cpu").predict("test.csv") == model.predict("test.csv")


def test_a_frozen_start_ends_before_a_plugins_layer():
    said = plugged(*TRAIN, "network.0.frozen=true", "network.1.frozen=true").stderr
    assert "frozen up to entry 0," in said


def layer(registration, body="pass", base="Layer"):
    return f"{HEADER}@register({registration})\n@dataclass(frozen=True)\nclass A({base}):\n    {body}\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = (", "SyntaxError"),
        ("\nimport absent_module", "bad.py:2: the plugin cannot be loaded: ModuleNotFoundError"),
        (layer("'dense'"), "bad.py:3: the plugin cannot be loaded: the name 'dense' is taken by nettrain"),
        (layer("'frozen'"), "taken by nettrain"),
        (layer("'damped'"), "taken by mine"),
        (layer("'a.b'"), "letters, digits and _"),
        (layer("'a'", base="object"), "must derive from Layer"),
        (f"{HEADER}@register('a')\nclass A(Layer):\n    size: int = 1\n", "@dataclass(frozen=True)"),
        (layer("'a', main='size'"), "no such field"),
        (layer("'a'", "name: str = ''"), "which every entry takes"),
        (layer("'a'", "sizes: set[int]"), "a config has no spelling for set[int]"),
        (layer("'a'", "scores = (ScoreKind('mae', 'MAE', 'highest'),)", "Regression"), "score named 'mae'"),
    ],
    ids=range(12),
)
def test_a_fault_in_the_file_is_named(code, cause):
    Path("bad.py").write_text(code)
    assert cause in refusal("--plugin", "mine.py", "--plugin", "bad.py", "schema")


def test_two_files_of_one_name_are_refused():
    Path("other").mkdir()
    Path("other/mine.py").write_text("")
    assert "same file name" in refusal("--plugin", "mine.py", "--plugin", "other/mine.py", "schema")
    nettrain("--plugin", "mine.py", "--plugin", "./mine.py", "schema")


def test_a_layer_that_sums_over_rows_is_not_split_into_parts():
    forward = "def forward(self, c, x): return c.plan.compute(x - c.plan.all_reduce(c.plan.column_sum(x)))"
    Path("sums.py").write_text(layer("'sums'", forward))
    keys = ("network.1=sums", "train.accumulate=2")
    assert "take each row alone" in refusal("--plugin", "sums.py", "train", "net.yaml", *keys)
