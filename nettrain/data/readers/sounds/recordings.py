"""One sound file as samples.

libsndfile decodes what it reads to the end. It is several times quicker than FFmpeg, and keeps the rate of an
Opus file. FFmpeg decodes the rest: MP3, M4A and WebM, joined Ogg files, and files written to a pipe.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from nettrain.data.disk.media import File, start_of
from nettrain.data.readers.files.foreign import foreign_bytes
from nettrain.data.readers.files.recognition import SOUND_FORMATS
from nettrain.data.readers.rows import Array
from nettrain.errors import DataError
from nettrain.extras import require

_FOR_FFMPEG = re.compile(rb"ID3|\xff[\xe0-\xff]|.{4}ftyp|\x1aE\xdf\xa3", re.DOTALL)
_DEMUXERS = "mp3,aac,mov,matroska,flac,ogg,wav"  # Others, such as playlists, would open further files.
_OGG_STREAM_START = b"OggS\0\x02"
_UNKNOWN_LENGTH = 2**63 - 1
# As libsndfile's log has it. A recorder that writes to a pipe leaves a size of 2 or 4 GB, which is no cut.
_CUT_OFF = re.compile(r"^data : \d{1,9} \(should be|lacks an end-of-stream|Junk after", re.MULTILINE)
_BLOCK_FRAMES = 1 << 16
_OPPOSED = -0.7  # A mean of two channels with this correlation has lost 85% of their power.


@dataclass(frozen=True)
class Recording:
    rate: int
    blocks: Iterator[Array]  # each frames × channels, from -1 to 1
    frames: int | None  # if its header states them
    cut_off: bool = False  # Its header shows that its end is missing.


@contextmanager
def open_recording(file: File) -> Iterator[Recording]:
    try:
        with ExitStack() as stack:
            # Python's own opening says why a file cannot be read, where libsndfile's says "system error".
            opened = stack.enter_context(file.open("rb"))
            yield _by_libsndfile(file, opened, stack) or _by_ffmpeg(file, stack)
    except OSError as error:
        raise DataError(f"{file}: cannot be read: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        raise _broken(file, error.error_string) from None


def mono(samples: Array) -> Array:
    """The mean of the channels. One that is wired the other way round is inverted, or they would cancel."""
    if samples.shape[1] == 1:
        return samples[:, 0]
    centred = samples - samples.mean(axis=0)
    products = centred.T @ centred
    sizes = np.sqrt(products.diagonal())
    opposed = products[sizes.argmax()] < _OPPOSED * sizes.max() * sizes
    return np.asarray((np.where(opposed, -samples, samples) if opposed.any() else samples).mean(axis=1))


def _by_libsndfile(file: File, opened: Any, stack: ExitStack) -> Recording | None:
    if _FOR_FFMPEG.match(start := opened.read(12)):
        return None
    if start.startswith(_OGG_STREAM_START) and _OGG_STREAM_START in opened.read():
        return None
    opened.seek(0)
    sound = stack.enter_context(soundfile.SoundFile(bytes(file) if isinstance(file, Path) else opened))
    unsized = (sound.format, sound.frames) in (("FLAC", _UNKNOWN_LENGTH), ("WAV", 0))
    if unsized or sound.subtype.startswith("MPEG"):
        return None

    def blocks() -> Iterator[Array]:
        while len(block := sound.read(min(sound.frames, 16 * _BLOCK_FRAMES), "float32", always_2d=True)):
            yield block

    return Recording(sound.samplerate, blocks(), sound.frames, bool(_CUT_OFF.search(sound.extra_info)))


def _by_ffmpeg(file: File, stack: ExitStack) -> Recording:
    require("av", f"Reading {file}")
    import av

    try:
        source = stack.enter_context(file.open("rb"))
        container = av.open(source, options={"format_whitelist": _DEMUXERS}, metadata_errors="ignore")
        stack.callback(container.close)
    except av.FFmpegError as error:
        raise _broken(file, error.strerror) from None
    if not container.streams.audio:
        raise DataError(f"{file} holds no sound. Replace or remove it.")
    stream = container.streams.audio[0]

    def frames() -> Iterator[Any]:
        """Decodes the frames.

        As a player does, it passes over what is no sound, such as a tag between two files.
        """
        try:
            for packet in container.demux(stream):
                with suppress(av.InvalidDataError):
                    yield from packet.decode()
        except av.FFmpegError as error:
            raise _broken(file, error.strerror) from None

    def blocks(rate: int) -> Iterator[Array]:
        for _, run in groupby(frames(), lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
            resampler = av.AudioResampler("fltp", rate=rate, frame_size=_BLOCK_FRAMES)
            for frame in chain(run, [None]):
                yield from (each.to_ndarray().T for each in resampler.resample(frame))

    if not (rate := stream.rate):
        raise _broken(file, "it has no rate")
    length = round(stream.duration * stream.time_base * rate) if stream.duration else None
    if length and "m4a" in container.format.name:  # Its last frame is filled up with silence.
        return Recording(rate, _first(length, blocks(rate)), length)
    # An MP3's length is an estimate, unless it has the frame that also gives the encoder's delay.
    return Recording(
        rate, blocks(rate), length if stream.start_time and container.format.name == "mp3" else None
    )


def _first(frames: int, blocks: Iterator[Array]) -> Iterator[Array]:
    while frames > 0 and (block := next(blocks, None)) is not None:
        yield block[:frames]
        frames -= len(block)


def _broken(file: File, reason: str) -> DataError:
    if foreign := foreign_bytes(start_of(file)):
        return DataError(f"{file} cannot be read: {foreign}")
    return DataError(
        f"{file} is not a whole {SOUND_FORMATS} file ({reason.rstrip('.')}). Replace, convert or remove it."
    )
