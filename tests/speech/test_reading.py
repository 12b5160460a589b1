"""From sound files to steps."""

import logging
from pathlib import Path

import numpy as np
import pytest

from nettrain.data.disk import cache
from nettrain.data.disk.media import MediaFiles
from nettrain.data.features.mel import Audio
from nettrain.data.readers.sounds import decoding
from nettrain.errors import DataError
from nettrain.spec import INPUT
from tests.sequences.files import STEPWISE, loaded
from tests.speech.sounds import AUDIO, RATE, folder, save, sentences, spoken, table

# From audio_utils in Hugging Face Transformers 5.27: `spectrogram` of power 2 without centring, under an HTK
# `mel_filter_bank` without a norm. Five bands of the first and the last step, and the mean of all.
REFERENCE = {
    Audio(8000): (
        [[-1.0985, 4.1475, -5.0097, -13.6185, -13.8133], [-13.8155, -13.8154, -13.815, -13.8079, -9.6633]],
        -9.16901,
    ),
    Audio(16000, 80, 32, 8): (
        [[-5.7906, 0.3822, 4.0208, 4.421, -13.4221], [-13.8154, -13.8151, -13.8101, -9.144, 5.5518]],
        -5.74875,
    ),
}
NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 40_000)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    caplog.set_level(logging.INFO, "nettrain")


def steps_of(name, audio=Audio(RATE, 8)):  # noqa: B008
    return decoding.SoundFiles(MediaFiles("here", Path(), [name]), str).steps(audio)[0]


@pytest.mark.parametrize("audio", REFERENCE)
def test_the_features_are_those_of_another_implementation(audio):
    found, (corners, mean) = audio.log_mel(0.3 * np.sin(np.arange(1000) ** 2 / 700)), REFERENCE[audio]
    np.testing.assert_allclose(found[[0, -1], :: audio.mels // 5], corners, atol=1e-4)
    assert found.mean() == pytest.approx(mean, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype", "tolerance"),
    [
        ("a.wav", 44_100, 2, "PCM_24", 0.02),
        ("a.wav", 16_000, 1, "PCM_U8", 0.3),
        ("a.flac", 8000, 2, "PCM_16", 0.02),
        ("a.ogg", 16_000, 1, "VORBIS", 0.3),
        ("a.mp3", 16_000, 1, "MPEG_LAYER_III", 0.3),
    ],
)
def test_any_rate_depth_and_channels_give_the_same_steps(name, rate, channels, subtype, tolerance):
    right, samples = Audio(RATE, 8).log_mel(spoken("low high")), spoken("low high", rate)
    spread = samples[:, None] * ([1.5, 0.5] if channels == 2 else [1])
    found = steps_of(save(name, spread, rate, subtype=subtype))
    assert found.shape == right.shape
    np.testing.assert_allclose(found[right > 0], right[right > 0], atol=tolerance)


def test_normalized_sounds_of_any_loudness_give_the_same_steps():
    audio, samples = Audio(RATE, 8, normalize=True), spoken("low high")
    np.testing.assert_allclose(audio.log_mel(samples / 100), audio.log_mel(samples), atol=1e-4)


def test_the_rate_is_the_commonest_and_stray_files_are_passed_over(caplog):
    keys = folder()
    save("sounds/low/fine.wav", spoken("low", 8000), 8000)
    save("sounds/low/coarse.wav", spoken("low", 2000), 2000)
    Path("sounds/cover.jpg").write_bytes(b"\xff\xd8\xff")
    dataset = loaded(keys)
    assert (dataset.encoding.input.audio.rate, dataset.train.rows, dataset.encoding.classes) == (
        RATE,
        10,
        ("high", "low"),
    )
    assert "cover.jpg" in caplog.text and "low/coarse.wav have a lower rate" in caplog.text


def test_silent_and_tiny_files_are_read(caplog):
    assert len(steps_of(save("tiny.wav", [0.5]))) == 1 and not caplog.text
    assert np.isfinite(steps_of(save("quiet.wav", np.zeros(900)), Audio(RATE, 8, normalize=True))).all()
    assert "quiet.wav are silent" in caplog.text


@pytest.mark.parametrize("name", ["a.wav", "a.ogg", "a.mp3"])
def test_a_file_that_is_cut_off_is_named(name, caplog):
    whole = len(steps_of(save(name, NOISE, 8000)))
    assert not caplog.text
    Path(name).write_bytes(Path(name).read_bytes()[:-2500])
    assert len(steps_of(name)) < whole and f"{name} seem cut off" in caplog.text


@pytest.mark.parametrize(
    ("write", "fault"),
    [
        (lambda path: Path(path).write_bytes(b""), "is not a whole WAV"),
        (
            lambda path: Path(path).write_bytes(Path(save("a.flac", NOISE)).read_bytes()[:9000]),
            "is not a whole",
        ),
        (lambda path: save(path, []), "holds no samples"),
        (lambda path: save(path, [0, np.nan], subtype="FLOAT"), "holds samples that are infinite or NaN"),
        (lambda path: save(path, np.zeros(1100), 1), "lasts over 1,000 s"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_by_name(write, fault):
    keys = folder(each=1) | {"audio": AUDIO | {"rate": RATE}}
    write("sounds/low/odd.wav")
    with pytest.raises(DataError, match=f"low/odd.wav {fault}"):
        loaded(keys)


@pytest.mark.parametrize(
    ("more", "fault"),
    [
        ({"audio": {"mels": 200}}, "too few frequencies for 200 mels"),
        ({"augment": {"shift": 1, "time_mask": 2}}, "Sequences take only `time_mask`"),
        ({"resize": "crop"}, "`data.resize` is for image files"),
        ({"train": "sounds/*/*.wav"}, "are not read by a pattern"),
        ({"train": "rows.csv", "label": "y"}, "holds no sounds, so `data.audio` cannot apply"),
        ({"train": "rows.csv", "label": "y", "audio": None, "window": 3}, "`data.window` needs sounds"),
        ({"train": "rows.csv", "label": "y", "audio": None, "augment": {"time_mask": 2}}, "for sequences"),
    ],
)
def test_keys_that_cannot_apply_are_refused(more, fault):
    Path("rows.csv").write_text("x,y\n1,a\n2,b\n")
    with pytest.raises(DataError, match=fault):
        loaded(folder(each=1) | more)


def test_features_are_kept_until_a_file_or_a_setting_changes(monkeypatch):
    monkeypatch.setattr(cache, "SECONDS_WORTH_KEEPING", 0)
    keys, decoded, mono = folder(each=1), [], decoding.mono
    monkeypatch.setattr(decoding, "mono", lambda *given: decoded.append(given) or mono(*given))
    assert loaded(keys).train.fingerprint == loaded(keys).train.fingerprint and len(decoded) == 2
    loaded(keys | {"audio": {"mels": 6}})
    save("sounds/low/0.wav", spoken("low low"))
    assert loaded(keys).train.examples.sequences[INPUT].steps == 22 and len(decoded) == 6


@pytest.mark.parametrize(("network", "labels"), [("ctc", None), ("global_pool, softmax", "abcabcbcabca")])
def test_a_speaker_stays_in_one_split(network, labels):
    texts = ["low " * (1 + row % 3) for row in range(12)]  # The length gives the speaker away.
    dataset = loaded(table(texts, labels=labels) | {"group": "speaker", "valid": 0.3}, network)
    held, trained = (set(split.examples.sequences[INPUT].lengths) for split in (dataset.valid, dataset.train))
    assert len(held) == 1 and len(trained) == 2 and not held & trained


@pytest.mark.parametrize("network", ["global_pool, softmax", STEPWISE])
def test_a_window_keeps_the_loudest_stretch_of_training_sounds_alone(network):
    keys = folder(each=1) | {"test": "sounds", "window": 8}
    save("sounds/low/0.wav", np.concatenate([np.zeros(2000), spoken("low"), np.zeros(400)]))
    dataset = loaded(keys, network)
    assert (
        dataset.train.examples.sequences[INPUT].lengths.tolist() == [6, 8]
        and dataset.test.examples.sequences[INPUT].steps == 70
    )
    cut, whole = (split.examples["numbers"][:][1].reshape(-1, 8) for split in (dataset.train, dataset.test))
    np.testing.assert_array_equal(cut, whole[51:59])


def test_transcripts_are_read_as_they_are_written(caplog):
    keys = table(sentences(4), labels=["007", "NA", "", "0  7"])
    dataset = loaded(keys, "ctc")
    assert dataset.encoding.classes == (" ", "0", "7", "A", "N")
    assert dataset.train.examples["transcripts"].tolist() == [[2, 2, 3], [5, 4, 0], [2, 1, 3]]
    assert "1 row(s) without a label are left out; the first is at" in caplog.text
    assert loaded(keys | {"label_tokens": "words"}, "ctc").encoding.classes == ("0", "007", "7", "NA")
