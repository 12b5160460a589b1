"""Each text encoder's tokens and features, against a plain reference and against transformers."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nettrain.config import load_config
from nettrain.engine import Engine, Predictor
from nettrain.tasks.training.job import new_job
from tests.cases import backend_for

pytest.importorskip("tokenizers")

from tests.pretrained import encoders
from tests.pretrained.encoders import KINDS, TEXTS, steps_by_numpy, token_ids

PUBLISHED = {  # with whether it declares vectors of unit length
    "sentence-transformers/all-MiniLM-L6-v2": True,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": False,
    "intfloat/e5-small-v2": True,
    "google-bert/bert-base-cased": False,
    "distilbert/distilbert-base-uncased": False,
    "FacebookAI/roberta-base": False,
    "FacebookAI/xlm-roberta-base": False,
}


def ours(model, folder, backend=None, **options):
    """The tokens of each of TEXTS, and the encoder's outputs."""
    lines = (json.dumps({"text": text, "y": at}) for at, text in enumerate(TEXTS))
    (file := folder / "texts.jsonl").write_text("\n".join(lines))
    network = [{"pretrained": str(model), **options}, "softmax"]
    job = new_job(
        load_config({"data": {"train": str(file), "label": "y", "text": "text"}, "network": network})
    )
    engine, examples = (
        Engine(job.blueprint.network, backend or backend_for("cpu")),
        job.dataset.train.examples,
    )
    engine.load(engine.network.initial_weights(0) | job.given_weights)
    tokens = np.split(examples["tokens"].values.ravel(), examples["tokens"].starts[1:-1])
    return [each.tolist() for each in tokens], Predictor(engine, Predictor.HEAD_INPUT).outputs(examples)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_tiny_encoders_match_the_reference(kind, backend, tmp_path):
    folder = encoders.encoder(tmp_path / "model", kind)
    tokens, features = ours(folder, tmp_path, backend)
    assert tokens == [token_ids(folder, text.strip()) for text in TEXTS]
    assert_close(features, [steps_by_numpy(folder, ids).mean(axis=0) for ids in tokens])


@pytest.mark.parametrize("kind", KINDS)
def test_the_steps_are_those_of_transformers(kind, tmp_path):
    pytest.importorskip("transformers")
    folder = encoders.encoder(tmp_path / "model", kind)
    tokens, steps = ours(folder, tmp_path, pool="none")
    assert_close(steps, np.concatenate(encoders.steps_by_transformers(folder, tokens)))


@pytest.mark.parametrize(
    ("declared", "pool"),
    [("cls_token", lambda x: x[0]), ("mean_tokens", lambda x: x.mean(0)), ("max_tokens", lambda x: x.max(0))],
)
def test_a_repository_declares_its_pooling_and_window_unless_the_config_pools(declared, pool, tmp_path):
    folder = encoders.encoder(tmp_path / "model", pooling=declared)
    steps = [steps_by_numpy(folder, token_ids(folder, text, window=24)) for text in TEXTS]
    assert max(map(len, steps)) == 24
    assert_close(ours(folder, tmp_path)[1], [pool(each) / np.linalg.norm(pool(each)) for each in steps])
    assert_close(ours(folder, tmp_path, pool="first")[1], [each[0] for each in steps])


def test_an_old_bert_has_only_a_vocabulary_and_other_names_for_its_norms(tmp_path):
    folder = encoders.encoder(tmp_path / "model")
    tokens, features = ours(folder, tmp_path)
    encoders.tokenizer_for("bert").save_model(str(folder))
    (folder / "tokenizer.json").unlink()
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
        for name, values in load_file(folder / "model.safetensors").items()
    }
    save_file(tensors | {"cls.predictions.bias": np.zeros(3)}, folder / "model.safetensors")
    again = ours(folder, tmp_path)
    assert again[0] == tokens and np.array_equal(again[1], features)


@pytest.mark.skipif("NETTRAIN_TEST_HUB" not in os.environ, reason="downloads 3 GB: set NETTRAIN_TEST_HUB=1")
@pytest.mark.parametrize(
    "backend", ["numpy", "compiled", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_encoders_match_transformers(name, backend, tmp_path):
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)
    tokens, features = ours(name, tmp_path, backend)
    assert tokens == tokenizer([text.strip() for text in TEXTS])["input_ids"]
    theirs = np.array([each.mean(axis=0) for each in encoders.steps_by_transformers(name, tokens)])
    error = abs(features - theirs / (np.linalg.norm(theirs, axis=1)[:, None] if PUBLISHED[name] else 1)).max()
    print(f"{name}: the largest difference is {error:.1e}, in features of up to {abs(features).max():.1f}")
    assert error < 1e-4
