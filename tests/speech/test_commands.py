"""Sounds, and the ctc head, through each command."""

import functools
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nettrain as api
from nettrain.layers.augment import Augment
from nettrain.layers.heads.ctc import collapsed, edit_distances
from nettrain.plan import Plan, Tensor
from tests.cases import backend_for
from tests.commands.running import nettrain, outcome, parse_table, refusal, score, train
from tests.sequences.files import POOLED, as_lines, sequences, write_config
from tests.speech.sounds import AUDIO, folder, save, sentences, spoken, table

SPELLER = "conv: {filters: 16, kernel: 5, stride: 2}, relu, ctc"
MASKS = {"augment": {"time_mask": 1, "channel_mask": 1}}


def predictions(*arguments):
    return [row["prediction"] for row in parse_table(nettrain("predict", "run", *arguments).stdout)]


def served(rows):
    """By onnxruntime, from samples."""
    nettrain("export", "run", "-o", "model.onnx")
    padded = [np.pad(row, (0, max(map(len, rows)) - len(row)), constant_values=np.nan) for row in rows]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession("model.onnx", options).run(None, {"samples": np.float32(padded)})[0]


def own_numbers(rows):
    for number, row in enumerate(rows):
        save(f"rows/{number}.wav", row, subtype="FLOAT")
    nettrain("predict", "run", "rows", "-o", "numbers.npy")
    return np.load("numbers.npy")


def test_a_folder_of_sounds_is_learnt_and_served(device):
    keys = folder() | MASKS | {"audio": AUDIO | {"normalize": True}}
    write_config(keys, POOLED, epochs=20, learning_rate=0.05)
    train("--device", device)
    assert predictions(save("one.ogg", spoken("high", 16_000), 16_000)) == ["high"]
    assert score("run", folder("other", each=2)["train"])["mistakes"] == {"1": 0}
    rows = [spoken("low high") / 9, spoken("low")[:333], spoken("low")[200:250], np.zeros(100)]
    np.testing.assert_allclose(served(rows), own_numbers(rows), atol=1e-4)
    np.testing.assert_allclose(served(rows[2:3]), own_numbers(rows)[2:3], atol=1e-4)
    Path("rows.csv").write_text("a,b\n1,2\n")
    assert "holds no sounds" in refusal("predict", "run", "rows.csv")
    assert "`data.audio` differs" in refusal("train", "net.yaml", "train.init=run", "data.audio.step_ms=20")


def test_a_frame_model_answers_for_each_step():
    write_config(folder(each=2), "context: [2, 2], dense: 4, sigmoid, softmax")
    assert train()["train"]["rows"] == len(predictions("sounds")) == 2 * (6 + 8)


def test_ctc_learns_to_transcribe_and_is_served(device):
    new = sentences(6, seed=1)
    keys = table(sentences(16)) | {"label_tokens": "words", "test": table(new, "new")["train"]}
    write_config(keys, SPELLER, epochs=20, learning_rate=0.05, batch_size=4)
    assert train("--device", device)["test"]["error_rate"] == 0
    assert (
        predictions("new.csv")
        == new
        == api.load("run", device=device).predict("new")["prediction"].to_pylist()
    )
    rows = list(map(spoken, new))
    np.testing.assert_allclose(served(rows), own_numbers(rows), atol=1e-4)

    table(["low high", "high", "low"], "odd", ["low", "high low high", "middle"])
    result = nettrain("eval", "run", "odd.csv")
    assert "error rate 0.8000" in result.stdout and "cannot write 1 of the labels' 5 words" in result.stderr


def test_ctc_resumes_exactly_and_goes_through_the_other_commands():
    keys = table(sentences(8)) | MASKS | {"valid": 0.25, "label_tokens": "words"}
    write_config(keys, SPELLER, schedule="constant", batch_size=4)
    train(out="whole")
    train("train.epochs=1")
    train("--resume")
    assert outcome() == outcome("whole")
    assert "Tokens (2): high, low" in nettrain("describe", "net.yaml").stdout
    nettrain("check", "net.yaml", "--device", "cpu")
    nettrain("embed", "run", "said.csv", "-o", "features.npy")
    assert np.load("features.npy").shape == (2 * (5 + 11 + 17 + 23), 16)


def test_ctc_spells_characters_from_any_sequences():
    rows, _ = sequences(4, shortest=5)
    write_config(as_lines(rows, ["ab", "a b", "b", "bb"]), "gru: 3, ctc")
    train()
    assert len(found := predictions("x.csv")) == 4 and set("".join(found)) <= set("ab ")


def test_a_label_too_long_for_its_steps_is_named_and_makes_no_nan():
    keys = table(["low"] * 3, labels=["low", "low low low low", "low low low"]) | {"label_tokens": "words"}
    write_config(keys, SPELLER)
    result = nettrain("train", "net.yaml", "--out", "run")
    assert "(said/1.flac): this label needs 7 steps, but the head receives 5. 1 of the 3" in result.stderr
    assert 0 < score("run", "said.csv")["nll"] < 20
    assert "2 of the 3 train labels are too long" in refusal(
        "train", "net.yaml", "data.label_tokens=characters"
    )


@pytest.mark.parametrize(
    ("network", "override", "fault"),
    [
        (SPELLER, "train.ensemble=2", "their average loses tokens"),
        (SPELLER, "data.window=9", "would cut words out"),
        ("global_pool, ctc", "train.epochs=1", "ctc needs a sequence"),
        (POOLED, "data.label_tokens=words", "is for the ctc head"),
    ],
)
def test_what_does_not_go_with_the_head_is_refused(network, override, fault):
    write_config(table(["low", "high"]), network)
    assert fault in refusal("train", "net.yaml", override)


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.lists(st.integers(1, 3), max_size=6)] * 2), min_size=1, max_size=3))
def test_edit_distances_are_the_fewest_edits(pairs):
    @functools.cache
    def edits(a, b):
        if not a or not b:
            return len(a + b)
        return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]))

    found, right = (
        np.array([[*row, *[0] * (6 - len(row))] for row in side]) for side in zip(*pairs, strict=True)
    )
    assert edit_distances(found, right).tolist() == [edits(tuple(a), tuple(b)) for a, b in pairs]


def test_a_path_merges_repeats_before_it_drops_blanks():
    assert collapsed(np.array([[2, 2, 0, 2, 1, 1], [0, 0, 0, 0, 3, 0]])).tolist() == [[2, 2, 1], [3, 0, 0]]


def test_masks_blank_one_stretch_of_any_allowed_size_within_the_real_steps(device):
    plan, backend, lengths = Plan(), backend_for(device), np.tile([[12], [4]], (200, 1))
    ones, key = plan.constant(np.ones((400, 12 * 6))), Tensor((1,), "uint32", "state")
    masked = Augment(time_mask=3, channel_mask=2).masked(plan, 12, key, ones, plan.constant(lengths, "int32"))
    out = plan.assign(Tensor(ones.shape, life="state"), masked)
    backend.compile(plan).run(1, {})
    blank = backend.read(out).reshape(400, 12, 6) == 0
    steps, channels = blank.all(2), blank.all(1)
    assert (blank == steps[:, :, None] | channels[:, None]).all()
    for stretches, most, size in (steps[::2], 3, 12), (steps[1::2], 2, 4), (channels, 2, 6):
        assert set(stretches.sum(1)) == set(range(most + 1))
        assert np.flatnonzero(stretches.any(0)).tolist() == list(range(size))
        assert (np.diff(stretches, prepend=False, append=False).sum(1) <= 2).all()
