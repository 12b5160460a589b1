"""Many sound files as one matrix of steps. What was slow to come by is kept for the next command."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import soundfile
import soxr
from tqdm import tqdm

from nettrain.data.disk.cache import digest
from nettrain.data.disk.media import File, MediaFiles
from nettrain.data.features.mel import Audio
from nettrain.data.readers.rows import Array
from nettrain.data.readers.sounds.recordings import Recording, mono, open_recording
from nettrain.errors import DataError
from nettrain.machine import thread_count
from nettrain.notes import warn
from nettrain.plan.sequences import MOST_STEPS

DOUBTS = (
    "are silent",
    "seem cut off, and what is left of them is read",
    "have a lower rate than {rate:,} Hz, so their highest bands are empty",
)
SLACK_SECONDS = 0.1  # A stretch may end so long after its recording, since times are rounded.

Decoded = tuple[Array, tuple[bool, ...]]  # a row's steps, and whether each of DOUBTS holds


class SoundFiles:
    def __init__(self, files: MediaFiles, locate: Callable[[int], str]) -> None:
        self.files, self._locate = files, locate

    @cached_property
    def recordings(self) -> list[list[int]]:
        """The rows of each different file, so that it is decoded once."""
        rows: dict[object, list[int]] = {}
        for row, name in enumerate(self.files.names):
            rows.setdefault(row if row in self.files.in_memory else name, []).append(row)
        return list(rows.values())

    def settled(self, audio: Audio) -> Audio:
        """Fills in the rate with the files' commonest.

        Of two that are as common, the lower suits the files of both.
        """
        if audio.rate is None:
            (rates,) = self.files.cached(f"rates-{_decoders()}", lambda: [np.array(self._each(self._rates))])
            audio = replace(audio, rate=Counter(sorted(rates.tolist())).most_common(1)[0][0])
        if audio.step < 1 or audio.window < 2 or not audio.filters.any(axis=0).all():
            raise DataError(
                f"{self.files.place}: at {audio.rate:,} Hz, a window of {audio.window_ms:g} ms has too few "
                f"frequencies for {audio.mels} mels. In `data.audio`, lower `mels` or raise `window_ms`."
            )
        return audio

    def seconds(self, row: int) -> float:
        """The length of the row's whole recording."""
        with open_recording(self.files[row]) as recording:
            return (recording.frames or sum(map(len, recording.blocks))) / recording.rate

    def steps(self, audio: Audio, stretches: Array | None = None) -> tuple[Array, Array]:
        """Returns the log-mel steps of all the rows, one row after another, and how many each has.

        `stretches` has each row's start and end in seconds, with infinity for the recording's end.
        """
        times = np.tile([0, np.inf], (len(self.files), 1)) if stretches is None else stretches

        def decode() -> list[Array]:
            steps, doubts = zip(*self._each(lambda rows: self._steps(audio, rows, times)), strict=True)
            return [np.concatenate(steps), np.array(list(map(len, steps))), np.array(doubts)]

        matrix, lengths, doubts = self.files.cached(
            f"mels-{digest(audio, times.tobytes(), _decoders())}", decode
        )
        for doubt, rows in zip(DOUBTS, doubts.T, strict=True):
            if rows.any():
                first, fault = self.files.names[rows.argmax()], doubt.format(rate=audio.rate)
                warn(f"{self.files.place}: {rows.sum():,} sound(s) such as {first} {fault}.")
        return matrix, lengths

    def _each(self, work: Callable[[list[int]], dict[int, Any]]) -> list[Any]:
        """`work` gives a result for each row of one file. Decoding and the FFT let other threads run."""
        with ThreadPoolExecutor(thread_count()) as threads:
            done = threads.map(work, self.recordings)
            shown = tqdm(done, "Reading sounds", len(self.recordings), leave=False, disable=None, delay=1)
            results = {row: result for each in shown for row, result in each.items()}
        return [results[row] for row in range(len(self.files))]

    def _rates(self, rows: list[int]) -> dict[int, int]:
        with open_recording(self.files[rows[0]]) as recording:
            return dict.fromkeys(rows, recording.rate)

    def _steps(self, audio: Audio, rows: list[int], times: Array) -> dict[int, Decoded]:
        assert audio.rate
        file, decoded = self.files[rows[0]], dict[int, Decoded]()
        with open_recording(file) as recording:
            rate = recording.rate
            for row, samples, cut_off in self._cut(
                recording, rows, times, MOST_STEPS * audio.step / audio.rate
            ):
                samples = mono(_checked(file, samples))
                steps = audio.log_mel(
                    samples if rate == audio.rate else soxr.resample(samples, rate, audio.rate)
                )
                is_narrow = rate < audio.rate and audio.style != "whisper"  # whose rate is not the data's
                decoded[row] = steps, (not samples.any(), cut_off, is_narrow)
        return decoded

    def _cut(
        self, recording: Recording, rows: list[int], times: Array, most_seconds: float
    ) -> Iterator[tuple[int, Array, bool]]:
        """Each row's samples, and whether they seem cut off. Only the stretches under way are in memory."""
        spans = dict(zip(rows, np.round(times[rows] * recording.rate).tolist(), strict=True))
        waiting, begun, done = deque(sorted(rows, key=spans.__getitem__)), dict[int, list[Array]](), 0
        for block in recording.blocks:
            first, done = done, done + len(block)
            while waiting and spans[waiting[0]][0] < done:
                begun[waiting.popleft()] = []
            for row in list(begun):
                start, end = spans[row]
                if min(end, done) - start > most_seconds * recording.rate:
                    raise DataError(
                        f"{self._locate(row)} lasts over {most_seconds:,.0f} s, which makes the limit of "
                        f"{MOST_STEPS:,} steps. Cut it up, or list its stretches in a table."
                    )
                begun[row].append(block[int(max(start - first, 0)) : int(min(end, done) - first)])
                if end <= done:
                    yield row, _joined(begun.pop(row)), False
            if not waiting and not begun:
                return
        if not done:
            raise DataError(f"{self.files[rows[0]]} holds no samples. Replace or remove it.")
        seconds = done / recording.rate
        for row in (*waiting, *begun):
            if row not in begun or seconds + SLACK_SECONDS < times[row, 1] < np.inf:
                raise DataError(
                    f"{self._locate(row)}: the stretch from {times[row, 0]:g} s to {times[row, 1]:g} s does "
                    f"not lie within the recording, which lasts {seconds:g} s. Give the times in seconds."
                )
            yield row, _joined(begun[row]), recording.cut_off or done < 0.98 * (recording.frames or 0)


def _joined(blocks: list[Array]) -> Array:
    """Joins blocks of samples, whose channels may differ where a mono file was joined to a stereo one."""
    channels = max(block.shape[1] for block in blocks)
    return np.concatenate(
        [
            block[:, np.arange(channels) % block.shape[1]] if block.shape[1] < channels else block
            for block in blocks
        ]
    )


def _checked(file: File, samples: Array) -> Array:
    if not len(samples):
        raise DataError(f"A stretch of {file} is shorter than one sample. Lengthen or remove it.")
    if not np.isfinite(samples).all():
        raise DataError(f"{file} holds samples that are infinite or NaN. Replace or remove it.")
    return samples


def _decoders() -> str:
    """Their versions, since others may give other numbers."""
    versions = [soundfile.__libsndfile_version__, soxr.__version__]
    with suppress(PackageNotFoundError):
        versions.append(version("av"))
    return digest(versions)
