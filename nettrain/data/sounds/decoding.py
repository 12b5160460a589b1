"""Many sound files as one matrix of steps. What was slow to come by is kept for the next command."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from tqdm import tqdm

from nettrain.data.disk.cache import digest
from nettrain.data.disk.media import MediaFiles
from nettrain.data.readers.rows import Array
from nettrain.data.sounds.mel import Audio
from nettrain.errors import DataError
from nettrain.machine import thread_count
from nettrain.notes import warn
from nettrain.plan.sequences import MOST_STEPS

DOUBTS = (
    "are silent, once their channels are mixed",
    "seem cut off, and what is left of them is read",
    "have a lower rate than {rate:,} Hz, so their highest bands are empty",
)
# As libsndfile's log has it. A recorder that writes to a pipe leaves a size of 2 or 4 GB, which is no cut.
_CUT_OFF = re.compile(r"^data : \d{1,9} \(should be|lacks an end-of-stream|Junk after", re.MULTILINE)
_BLOCK_FRAMES = 1 << 20


class SoundFiles(MediaFiles):
    decoder = digest(soundfile.__libsndfile_version__, soxr.__version__)

    def settled(self, audio: Audio) -> Audio:
        """With a rate. Of two that are as common, the lower suits the files of both."""
        if audio.rate is None:
            (rates,) = self._kept("rates", lambda: [np.array(self._each(_rate))])
            audio = replace(audio, rate=Counter(sorted(rates.tolist())).most_common(1)[0][0])
        if audio.step < 1 or audio.window < 2 or not audio.filters.any(axis=0).all():
            raise DataError(
                f"{self.place}: at {audio.rate:,} Hz, a window of {audio.window_ms:g} ms has too few "
                f"frequencies for {audio.mels} mels. In `data.audio`, lower `mels` or raise `window_ms`."
            )
        return audio

    def steps(self, audio: Audio) -> tuple[Array, Array]:
        """Those of all the files, one after another, and how many each has."""

        def decode() -> list[Array]:
            steps, doubts = zip(*self._each(partial(_steps, audio)), strict=True)
            return [np.concatenate(steps), np.array(list(map(len, steps))), np.array(doubts)]

        matrix, lengths, doubts = self._kept(f"mels-{digest(audio)}", decode)
        for doubt, rows in zip(DOUBTS, doubts.T, strict=True):
            if rows.any():
                first, fault = self.names[rows.argmax()], doubt.format(rate=audio.rate)
                warn(f"{self.place}: {rows.sum():,} sound(s) such as {first} {fault}.")
        return matrix, lengths

    def _each(self, work: Callable[[Path], Any]) -> list[Any]:
        """Decoding, resampling and the FFT all let other threads run."""
        with ThreadPoolExecutor(thread_count()) as threads:
            done = threads.map(work, self.paths())
            return list(tqdm(done, "Reading sounds", len(self.names), leave=False, disable=None, delay=1))


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # Python's own opening says why a file cannot be read, where libsndfile's says "system error".
        with path.open("rb"), soundfile.SoundFile(bytes(path)) as sound:
            yield sound
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        raise DataError(
            f"{path} is not a whole WAV, FLAC, OGG or MP3 file ({error.error_string.rstrip('.')}). "
            "Replace, convert or remove it."
        ) from None


def _rate(path: Path) -> int:
    with _opened(path) as sound:
        return int(sound.samplerate)


def _steps(audio: Audio, path: Path) -> tuple[Array, tuple[bool, ...]]:
    """Also gives whether each of DOUBTS holds."""
    assert audio.rate
    with _opened(path) as sound:
        rate, samples = sound.samplerate, _mono(sound, path, MOST_STEPS * audio.step / audio.rate)
        # An MP3 file may only estimate its length.
        cut_off = bool(_CUT_OFF.search(sound.extra_info)) or len(samples) < 0.98 * sound.frames
    doubts = not samples.any(), cut_off, rate < audio.rate
    return audio.log_mel(samples if rate == audio.rate else soxr.resample(samples, rate, audio.rate)), doubts


def _mono(sound: soundfile.SoundFile, path: Path, most_seconds: float) -> Array:
    """It is read in blocks, since a header's length cannot be trusted."""
    blocks: list[Array] = []
    while len(block := sound.read(min(sound.frames, _BLOCK_FRAMES), "float32", always_2d=True)):
        blocks.append(block.mean(axis=1))
        if sum(map(len, blocks)) > most_seconds * sound.samplerate:
            raise DataError(
                f"{path} lasts over {most_seconds:,.0f} s, which makes the limit of {MOST_STEPS:,} steps. "
                "Cut it into shorter files."
            )
    if not blocks:
        raise DataError(f"{path} holds no samples. Replace or remove it.")
    if not np.isfinite(samples := np.concatenate(blocks)).all():
        raise DataError(f"{path} holds samples that are infinite or NaN. Replace or remove it.")
    return samples
