"""GPT-2 and Llama, against Hugging Face's transformers: tiny random ones, and on request the real ones."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import yaml

import nettrain as api
from nettrain.data.features.features import Features
from nettrain.data.features.tokenizer import Tokenizer
from nettrain.data.inputs import running_text
from nettrain.recipes import fine_tuning
from nettrain.tasks.models.opening import open_model
from nettrain.tasks.prepare import inference_engine
from tests.commands.running import metrics, nettrain, outcome, parse_table, refusal, score, train
from tests.language.networks import logits_of

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TEXT = "The cat sat on the mat, at the café.\n東京は晴れ 🙂\n\nA dog, he ran!\n" * 6
SIZES = {"vocab_size": 275, "bos_token_id": 0, "eos_token_id": 0}
LLAMA = {"hidden_size": 16, "intermediate_size": 20, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA |= {"num_key_value_heads": 2, "max_position_embeddings": 24, "rope_theta": 30.0, "rms_norm_eps": 0.01}
CONFIGS = {
    "gpt2": ("gpt2", {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 24, "resid_pdrop": 0.0}),
    "llama": ("llama", LLAMA | {"tie_word_embeddings": True}),
    "untied": ("llama", LLAMA | {"tie_word_embeddings": False}),
}


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A folder for each of CONFIGS, as transformers saves it."""
    root, own = tmp_path_factory.mktemp("language"), tokenizers.ByteLevelBPETokenizer()
    own.train_from_iterator([TEXT[:36]], 270, 1, False, ["<|endoftext|>"])
    for name, (kind, options) in CONFIGS.items():
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(kind, **SIZES, **options)
        )
        for weight in model.parameters():
            torch.nn.init.normal_(weight, std=0.4)
        model.save_pretrained(root / name)
        own.save(str(root / name / "tokenizer.json"))
    return root


def configure(model, *layers, head="softmax", text=TEXT, data=None, **keys):
    Path("x.txt").write_text(text, encoding="utf-8")
    config = {
        "data": {"train": "x.txt", "format": "text"} | (data or {}),
        "network": [{"pretrained": str(model)}, *layers, head],
        "train": {"epochs": 0} | keys,
    }
    Path("net.yaml").write_text(yaml.safe_dump(config))


def theirs(model):
    return transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()


def assert_same_model(run, folder, tokenizer, prompt, length, tolerance, device="cpu"):
    ours, reference = open_model(Path(run), None), theirs(folder)
    tokens = ours.encoding.input.prompt_codes(prompt)
    assert tokens == tokenizer(prompt)["input_ids"]
    with torch.no_grad():
        right = reference(torch.tensor([tokens])).logits[0].numpy()
        greedy = reference.generate(torch.tensor([tokens]), max_new_tokens=length, do_sample=False)[0]
    error = abs(logits_of(inference_engine(ours, device), tokens) - right).max()
    print(f"{folder}: the largest difference is {error:.1e}, in logits of up to {abs(right).max():.1f}")
    assert error < tolerance
    text = tokenizer.decode(greedy, skip_special_tokens=True).replace("\N{REPLACEMENT CHARACTER}", "")
    assert api.load(run, device=device).generate(prompt, length=length, temperature=0) == text


def tokenizer_in(folder):
    return transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))


@pytest.mark.parametrize("name", CONFIGS)
def test_with_no_epochs_it_is_the_published_model(name, folders):
    configure(folders / name, text="The cat")  # The window does not shrink to so short a text.
    assert train()["epochs"] == 0
    assert_same_model("run", folders / name, tokenizer_in(folders / name), "The cat sat", 12, 2e-5)


@pytest.mark.parametrize("name", CONFIGS)
def test_fine_tuning_follows_pytorch_and_exports_for_it(name, folders, device):
    sgd = {"optimizer": "sgd", "learning_rate": 0.1, "schedule": "constant"}
    configure(folders / name, epochs=3, batch_size=99, precision="float32", **sgd)
    train("--device", device)
    reference = theirs(folders / name)
    tokens = torch.tensor(tokenizer_in(folders / name)(TEXT)["input_ids"])
    windows = torch.stack([*tokens[:-1].unfold(0, 25, 24), tokens[-25:]])
    optimizer = torch.optim.SGD(reference.parameters(), 0.1)
    for epoch in metrics():
        logits = reference(windows[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
        assert epoch["train"]["nll"] == pytest.approx(loss.item(), rel=1e-4)
        optimizer.zero_grad(), loss.backward(), optimizer.step()
    for _ in range(2):  # An export may replace an earlier one.
        nettrain("export", "run", "-o", "tuned")
    for key, weight in theirs("tuned").state_dict().items():
        np.testing.assert_allclose(weight, reference.state_dict()[key], atol=1e-4, err_msg=key)
    assert_same_model(
        "run", "tuned", transformers.AutoTokenizer.from_pretrained("tuned"), "A café", 6, 2e-5, device
    )
    configure("./tuned")
    train(out="again")
    assert outcome("again")[0] == outcome()[0]


def test_a_prompt_may_be_empty_or_long_or_cut_inside_a_character(folders):
    configure(folders / "llama")
    train()
    model = api.load("run", device="cpu")
    cut_short = "東京".encode()[:-1].decode(errors="surrogateescape")
    for prompt, start in [("", ""), ("🙂東京" * 40, "🙂東京" * 40), (cut_short, "東")]:
        text = model.generate(prompt, length=40, temperature=2)
        assert text.startswith(start) and len(text) > len(start) and "\ufffd" not in text
        arguments = (
            "generate",
            "run",
            "--device",
            "cpu",
            "--prompt",
            prompt,
            "--length",
            40,
            "--temperature",
            2,
        )
        assert nettrain(*arguments).stdout_bytes == f"{text}\n".encode()


def test_bytes_wait_for_their_character_and_the_end_of_a_text_ends_it(folders):
    configure(folders / "gpt2")
    train()
    text = open_model(Path("run"), None).encoding.input
    codes = text.cut("東🙂<|endoftext|>more")
    assert list(text.written("a", codes)) == ["東", "🙂"] and list(text.written("a", codes[:5])) == ["東"]


def test_a_tokenizer_like_llama_2s_keeps_its_spaces_and_survives_stray_bytes():
    pieces = ["<s>", "▁a", "▁cat", "▁", "a", *(f"<0x{byte:02X}>" for byte in "東".encode())]
    own = tokenizers.Tokenizer(tokenizers.models.Unigram([(each, -1.0) for each in pieces], 0, True))
    own.pre_tokenizer, steps = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders
    own.decoder = steps.Sequence(
        [steps.Replace("▁", " "), steps.ByteFallback(), steps.Fuse(), steps.Strip(" ", 1, 0)]
    )
    text = running_text.RunningPieces(Features.none(), tokenizer=Tokenizer(own.to_str(), len(pieces), 0))
    assert "".join(text.written("a", [2, 5, 6, 7, 5, 2])) == " cat東 cat"
    assert "".join(text.written("", [2, 2])) == "cat cat"


def test_a_long_text_is_cut_as_if_at_once(folders, monkeypatch):
    configure(folders / "gpt2")
    train()
    text, lines = open_model(Path("run"), None).encoding.input, "the cat\n\n\n at the mat\nsat\n" * 9
    monkeypatch.setattr(running_text, "CHARACTERS_AT_ONCE", 5)
    assert text.cut(lines.replace("\n", "\r\n")) == tokenizer_in(folders / "gpt2")(lines)["input_ids"]


def test_it_works_with_the_other_commands(folders):
    shutil.copytree(folders / "llama", "tiny")
    configure("./tiny", data={"valid": 0.2, "window": 12}, epochs=2, batch_size=8, accumulate=2)
    options = "network.0.frozen=1", "train.schedule=constant", "train.keep=last"
    assert "275 different word pieces" in nettrain("describe", "net.yaml").stdout
    nettrain("check", "net.yaml")
    valid = train(*options)["valid"]
    train(*options, "train.epochs=0", out="stopped")
    train(*options, "train.epochs=1", "--resume", out="stopped")
    blend = "train.blend={train.learning_rate: [0.01, 0.02]}"
    train(*options, blend, "train.folds=2", "data.valid=null", "train.epochs=1", out="folds")
    shutil.rmtree("tiny")
    train(*options, "--resume", out="stopped")
    assert outcome("stopped") == outcome() and score("run")["nll"] == pytest.approx(valid["nll"])
    train("train.init=run", "train.epochs=0", out="copy")
    assert outcome("copy")[0] == outcome()[0]
    assert api.load("folds", device="cpu").generate("The", length=3).startswith("The")
    assert "is an ensemble" in refusal("export", "folds", "-o", "folder")
    nettrain("report", "run", "-o", "report.html")
    Path("new.txt").write_text("The cat<|endoftext|>")
    table, model = parse_table(nettrain("predict", "run", "new.txt").stdout), open_model(Path("run"), None)
    assert table[-1]["token"] == "<|endoftext|>"
    assert api.load("run", device="cpu").embed("new.txt").shape == (len(table), 16)
    nettrain("export", "run", "-o", "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession("model.onnx")
    tokens = model.encoding.input.cut("The cat<|endoftext|>")
    (found,) = session.run(None, {"token_ids": np.array([tokens])})
    np.testing.assert_allclose(found[0].max(-1), [float(row["confidence"]) for row in table], rtol=1e-3)


def test_a_head_that_is_not_tied_starts_from_a_copy_of_the_table(folders):
    configure(folders / "gpt2", head={"softmax": {"tied": False}})
    train()
    nettrain("export", "run", "-o", "apart")
    assert json.loads(Path("apart/config.json").read_text())["tie_word_embeddings"] is False
    assert torch.equal(theirs("apart").lm_head.weight, theirs(folders / "gpt2").lm_head.weight)


def test_mistakes_are_refused_by_name(folders, monkeypatch):
    configure(folders / "untied")
    for override, cause in {
        "data.window=25": "reads from 3 to 24 tokens",
        "data.tokens=words": "brings its own tokenizer",
        "data.format=csv": "is a language model",
        "network.1={softmax: {tied: true}}": "has its own output layer",
        "network.0.pool=mean": "pool is for text encoders",
        "network.0.layers=all": "layers is for pooled features",
        "train.folds=2": "nothing for train.folds",
        "network=[embedding: 4, softmax]": "no pretrained entry gives 0.table",
    }.items():
        assert cause in refusal("train", "net.yaml", override, "--out", "refused")
    monkeypatch.setattr("nettrain.tasks.training.job.memory_limit", lambda: 1000)
    assert "train.folds keeps the logits" in refusal("train", "net.yaml", "train.epochs=1", "train.folds=2")
    train()
    before = (folders / "gpt2/model.safetensors").read_bytes()
    assert "no export wrote" in refusal("export", "run", "-o", folders / "gpt2")
    assert (folders / "gpt2/model.safetensors").read_bytes() == before
    configure(folders / "gpt2", "tanh", epochs=1)
    train(out="deeper")
    assert "has further layers" in refusal("export", "deeper", "-o", "folder")
    shutil.copytree(folders / "llama", "scaled")
    config = json.loads(Path("scaled/config.json").read_text())
    Path("scaled/config.json").write_text(json.dumps(config | {"rope_scaling": {"factor": 8}}))
    configure("./scaled")
    assert "llama with rope_scaling" in refusal("train", "net.yaml")


@pytest.fixture
def drafted(folders, monkeypatch):
    """What `init` writes for a text, with the tiny Llama as the published model."""
    monkeypatch.setattr(fine_tuning, "MODEL", str(folders / "llama"))
    monkeypatch.setattr("nettrain.tasks.init._has_gpu", lambda: False)

    def draft(*arguments, text="The cat sat on the mat at the café" * 200):
        Path("x.txt").write_text(text, encoding="utf-8")
        Path("net.yaml").unlink(missing_ok=True)
        notes = nettrain("init", "x.txt", "data.format=text", "-o", "net.yaml", *arguments).stderr
        return yaml.safe_load(Path("net.yaml").read_text()), notes

    monkeypatch.setattr(fine_tuning, "LEAST_BYTES", 1.5)  # Its tokenizer knows few words.
    return draft


def test_init_fine_tunes_on_a_small_text_that_is_like_the_models(drafted, folders):
    config, _ = drafted()
    assert config["network"] == [{"pretrained": str(folders / "llama")}, "softmax"]
    assert train()["valid"]["nll"] < train("train.epochs=0", out="published")["valid"]["nll"]
    for arguments in [["data.tokens=characters"], ["--effort", "quick"]]:
        assert "embedding" in drafted(*arguments)[0]["network"][0]
    config, notes = drafted(text="GATTACA" * 200)
    assert config["data"]["tokens"] == "characters" and "unlike the English" in notes


def test_init_accumulates_and_then_freezes_as_memory_gets_short(drafted, monkeypatch):
    def choices(memory):
        monkeypatch.setattr(fine_tuning, "memory_limit", lambda: memory)
        config, _ = drafted()
        first = config["network"][0]
        return "pretrained" in first, "frozen" in first, config["train"].get("accumulate", 1)

    found = list(dict.fromkeys(choices(int(3e6 * 0.8**step)) for step in range(13)))
    assert found[0] == (True, False, 1) and (True, False, 4) in found
    assert found[-2:] == [(True, True, 4), (False, False, 1)]


def test_init_freezes_blocks_and_then_starts_from_scratch_as_time_gets_short(drafted, monkeypatch):
    def first_entry(speed):
        monkeypatch.setitem(fine_tuning.SPEEDS, False, speed)
        return drafted()[0]["network"][0]

    assert first_entry(6e4)["frozen"] == 1 and "embedding" in first_entry(1e3)


@pytest.mark.skipif("NETTRAIN_TEST_HUB" not in os.environ, reason="downloads 600 MB: set NETTRAIN_TEST_HUB=1")
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_published_language_models_match_transformers(name, compiling):
    configure(name)
    train()
    prompt = "It was the best of times, in 1859, at the café: “it was"
    assert_same_model("run", name, transformers.AutoTokenizer.from_pretrained(name), prompt, 40, 1e-3)
