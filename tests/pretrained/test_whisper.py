"""Whisper's encoder: against Hugging Face's, and through the commands."""

import os
from pathlib import Path

import numpy as np
import pytest

from nettrain import load
from nettrain.config import load_config
from nettrain.engine import Engine, Predictor
from nettrain.recipes import whisper as recipe
from nettrain.tasks.training.job import new_job
from tests.commands.running import nettrain, outcome, refusal, score, train
from tests.pretrained import whisper
from tests.speech.sounds import folder, save, sentences, table

RATE = 16_000


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """It stands in for the encoder that `init` writes."""
    monkeypatch.setattr(recipe, "MODEL", str(whisper.tiny(tmp_path / "tiny")))


def warble(seconds):
    """A tone that wanders, swells and fades, over a little noise."""
    time = np.arange(round(seconds * RATE)) / RATE
    tone = np.sin(2 * np.pi * 900 * time + 300 * np.sin(3 * time)) * np.sin(5 * time) ** 2
    return np.float32(0.3 * tone + np.random.default_rng(0).normal(0, 0.003, len(time)))


def our_features(model, sounds, backend, **options):
    """With a row for each sound or, unpooled, for each step."""
    for number, samples in enumerate(sounds):
        save(f"sounds/{number}/0.wav", samples, RATE, subtype="FLOAT")
    first = {"pretrained": str(model), "name": "heard", **options}
    network = [first, *["global_pool"] * ("pool" in options), "softmax"]
    job = new_job(load_config({"data": {"train": "sounds", "classes": 3}, "network": network}))
    engine = Engine(job.blueprint.network, backend)
    engine.load(engine.network.initial_weights(0) | job.given_weights)
    return Predictor(engine, "heard").outputs(job.dataset.train.examples)


def test_a_tiny_encoder_matches_transformers_beside_a_longer_sound(backend, tmp_path):
    pytest.importorskip("transformers")
    model, samples = whisper.tiny(tmp_path / "model", positions=60), warble(1.2)
    theirs = whisper.blocks_by_transformers(model, samples).mean(axis=1).ravel()
    ours = our_features(model, [samples, warble(1.31)], backend, layers="all")
    np.testing.assert_allclose(ours[0], theirs, rtol=0, atol=2e-5)


@pytest.mark.parametrize("backend", ["compiled", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_every_step_of_thirty_seconds_matches(backend, tmp_path):
    pytest.importorskip("transformers")
    model, samples = whisper.tiny(tmp_path / "model"), warble(30)
    ours = our_features(model, [samples], backend, pool="none")
    np.testing.assert_allclose(ours, whisper.blocks_by_transformers(model, samples)[-1], rtol=0, atol=1e-4)


@pytest.mark.skipif("NETTRAIN_TEST_HUB" not in os.environ, reason="downloads 230 MB: set NETTRAIN_TEST_HUB=1")
@pytest.mark.parametrize(
    "backend", ["numpy", "compiled", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
def test_the_published_encoder_matches_transformers(backend):
    samples, download = warble(30), pytest.importorskip("huggingface_hub").hf_hub_download
    ours = our_features(recipe.MODEL, [samples], backend, pool="none")
    files = Path(download(recipe.MODEL, "model.safetensors")).parent
    exact, theirs = (
        whisper.blocks_by_transformers(files, samples, each)[-1] for each in ("float64", "float32")
    )
    pooled, steps, own = (
        abs((ours - exact).mean(axis=0)).max(),
        abs(ours - exact).max(),
        abs(theirs - exact).max(),
    )
    print(f"from float64: {pooled:.1e} pooled, {steps:.1e} in a step, and Transformers in float32 {own:.1e}")
    assert pooled < 1e-4
    assert steps < max(1e-4, 2 * own)  # In single numbers of up to 20, float32's own rounding passes 1e-4.


@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
def test_past_its_positions_a_repeated_sound_gives_the_same_steps_again(backend, tmp_path):
    model = whisper.tiny(tmp_path / "model", positions=50)
    steps = our_features(model, [np.tile(warble(1), 3)], backend, pool="none")
    np.testing.assert_allclose(steps[55:95], steps[105:145], atol=1e-5)
    assert abs(steps[55] - steps[60]).max() > 0.1


def test_init_writes_it_and_its_export_makes_the_same_features_from_samples(tiny):
    onnxruntime = pytest.importorskip("onnxruntime")
    folder(each=6)
    assert "starts from" in nettrain("init", "sounds", "-o", "net.yaml").stderr
    config = load_config("net.yaml")
    assert (config.network[0].layer.layers, config.data.audio.style, config.train.folds) == (
        "all",
        "whisper",
        5,
    )
    train("train.epochs=2", "train.folds=2")
    assert score("run")["rows"] == 12
    sounds = [warble(0.3), warble(1.234), warble(1.5)]
    files = [save(f"{at}.wav", samples, RATE, subtype="FLOAT") for at, samples in enumerate(sounds)]
    nettrain("export", "run", "-o", "model.onnx")
    rows = np.stack([np.pad(each, (0, 24_000 - len(each)), constant_values=np.nan) for each in sounds])
    session, ours = onnxruntime.InferenceSession("model.onnx"), load("run", device="cpu").predict_array(files)
    np.testing.assert_allclose(session.run(None, {"samples": rows})[0], ours, atol=1e-4)
    np.testing.assert_allclose(session.run(None, {"samples": sounds[0][None]})[0], ours[:1], atol=1e-4)


def test_a_transcriber_on_its_steps_resumes_exactly(tiny):
    table(sentences(8))
    nettrain("init", "said.csv", "--label", "text", "--head", "ctc", "data.files=file", "-o", "net.yaml")
    assert load_config("net.yaml").network[0].layer.pool == "none"
    train("train.epochs=2", "train.schedule=constant", out="whole")
    train("train.epochs=1", "train.schedule=constant")
    train("train.epochs=2", "train.schedule=constant", "--resume")
    assert outcome() == outcome("whole")


def test_a_sound_beside_columns_and_with_gaps_gets_it_too(tiny):
    table(["low", "high"] * 6)
    Path("said.csv").write_text(Path("said.csv").read_text().replace("said/3.flac", ""))
    nettrain("init", "said.csv", "--label", "text", "--effort", "quick", "-o", "net.yaml")
    assert load_config("net.yaml").data.inputs["file"].audio.style == "whisper"
    assert train("train.epochs=1")["valid"]["rows"]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("data.audio.mels=20", "brings its own features, which data.audio would change"),
        ("data.scale=standard", "which data.scale would change"),
        ("data.train=net.yaml", "reads sound files"),
    ],
)
def test_what_would_change_its_features_is_refused(tiny, key, message):
    folder(each=1)
    Path("net.yaml").write_text("data: {train: sounds}\nnetwork: [pretrained: tiny, softmax]\n")
    assert message in refusal("train", "net.yaml", key)


def test_without_the_hub_init_says_so_and_starts_from_scratch(monkeypatch, tmp_path):
    monkeypatch.setattr(recipe, "MODEL", str(tmp_path / "absent"))
    folder()
    assert "would probably do far better" in nettrain("init", "sounds", "-o", "net.yaml").stderr
    assert load_config("net.yaml").data.audio.style == "htk"
