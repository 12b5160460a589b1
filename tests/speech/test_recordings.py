"""From a sound file to all of its samples, however it was saved."""

import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

from nettrain import data
from nettrain.data.readers.sounds.recordings import mono, open_recording
from nettrain.data.source import FileList
from nettrain.errors import DataError
from tests.sequences.files import loaded
from tests.speech.sounds import RATE, folder, save, spoken

av = pytest.importorskip("av")
CHIRP = (0.3 * np.sin(np.arange(16_000) ** 1.2 / 100)).astype("f4")


def samples_of(name):
    with open_recording(Path(name)) as recording:
        return np.concatenate([mono(block) for block in recording.blocks])


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def encoded(name, container, codec, piped=False):
    stored = Pipe() if piped else io.BytesIO()
    with av.open(stored, "w", format=container) as output:
        stream = output.add_stream(codec, rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(CHIRP[None], format="fltp", layout="mono")
        frame.rate, frame.pts = 16_000, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    Path(name).write_bytes(stored.getvalue())
    return name


@pytest.mark.parametrize(
    ("name", "container", "codec", "piped", "tolerance"),
    [
        ("a.m4a", "ipod", "aac", False, 0.05),
        ("a.m4a", "mp4", "alac", False, 1e-4),
        ("a.flac", "flac", "flac", True, 1e-4),
        ("a.wav", "wav", "pcm_s16le", True, 1e-4),
        ("a.wav", "wav", "mp3", False, None),
        ("a.mp3", "mp3", "mp3", False, 0.05),
    ],
)
def test_a_sound_is_whole_however_it_was_saved(name, container, codec, piped, tolerance):
    found = samples_of(encoded(name, container, codec, piped))
    if tolerance:
        np.testing.assert_allclose(found, CHIRP, atol=tolerance)
    assert len(CHIRP) <= len(found) < len(CHIRP) + 2500


def test_a_wav_whose_recorder_never_wrote_its_size_is_whole():
    content = bytearray(Path(save("a.wav", CHIRP)).read_bytes())
    content[4:8], content[40:44] = (36).to_bytes(4, "little"), bytes(4)
    Path("a.wav").write_bytes(content)
    np.testing.assert_allclose(samples_of("a.wav"), CHIRP, atol=1e-4)


def test_an_mp3_without_its_length_is_read_to_its_end():
    loud_then_plain = np.r_[np.random.default_rng(0).normal(0, 0.2, 4000), np.tile(CHIRP, 3)]
    content = Path(save("a.mp3", loud_then_plain, 16_000)).read_bytes()
    Path("a.mp3").write_bytes(content[content.index(content[:2], 4) :])
    assert 52_000 <= len(samples_of("a.mp3")) < 54_500


def test_a_long_mp3_has_the_samples_of_one_call_of_another_decoder():
    save("a.mp3", np.tile(CHIRP, 67), 48_000)
    np.testing.assert_allclose(samples_of("a.mp3"), soundfile.read("a.mp3")[0], atol=1e-5)


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"), [("mp3", 16_000, 1), ("mp3", 32_000, 2), ("ogg", 16_000, 1)]
)
def test_both_of_two_joined_files_are_read(suffix, rate, channels):
    second = np.tile(np.repeat(CHIRP, rate // 16_000)[:, None], channels)
    parts = save(f"a.{suffix}", CHIRP, 16_000), save(f"b.{suffix}", second, rate)
    Path(name := f"both.{suffix}").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    with open_recording(Path(name)) as recording:
        found = samples_of(name)
        assert len(found) / recording.rate == pytest.approx(2, abs=0.15)  # The codecs pad at the joint.
    assert found[-12_000:-2000].std() == pytest.approx(CHIRP.std(), rel=0.1)


def test_only_channels_in_opposite_phase_are_inverted():
    noise = np.random.default_rng(0).normal(0, 0.03, (len(CHIRP), 2))
    np.testing.assert_array_equal(mono(np.c_[CHIRP, -CHIRP]), CHIRP)
    assert mono(np.c_[CHIRP, -0.8 * CHIRP] + noise).std() == pytest.approx(0.9 * CHIRP.std(), rel=0.02)
    for ordinary in (
        np.c_[CHIRP, CHIRP] + noise,
        noise,
        np.c_[CHIRP, 0 * CHIRP],
        np.c_[CHIRP + 0.5, CHIRP - 0.5],
    ):
        np.testing.assert_array_equal(mono(ordinary), ordinary.mean(axis=1))


@pytest.mark.parametrize("format", ["NIST", "AIFF", "AU", "W64", "VOC"])
def test_a_sound_that_a_folder_trains_on_is_read_alone(format):
    encoding = loaded(folder(each=1)).encoding
    expected = data.read(save("plain.wav", spoken("low")), encoding, "ignored")["numbers"]
    found = data.read(save("other.wav", spoken("low"), RATE, format=format), encoding, "ignored")["numbers"]
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_a_list_of_paths_and_bytes_is_read_in_its_order():
    encoding = loaded(folder(each=1)).encoding
    (whole,) = data.stream("sounds", encoding)
    (chunk,) = data.stream(FileList([Path("sounds/low/0.wav").read_bytes(), "sounds/high/0.wav"]), encoding)
    np.testing.assert_array_equal(chunk.examples["numbers"], whole.examples["numbers"][:][::-1])
    assert chunk.ids == {"path": ["item 1", "sounds/high/0.wav"]}
    with pytest.raises(DataError, match="item 1 is not a whole WAV"):
        list(data.stream(FileList([b"\xff\xfb nothing"]), encoding))
