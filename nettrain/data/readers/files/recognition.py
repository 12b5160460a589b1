"""Tells a file's format. A file is known by its content, not by its name."""

import os
import re
from contextlib import closing
from itertools import islice
from pathlib import Path

from nettrain.data.readers.arrays import IDX_MAGIC, NPY_MAGIC
from nettrain.data.readers.files.foreign import FORMATS, foreign_bytes, foreign_text
from nettrain.data.readers.files.opening import ENCODING_ADVICE, open_bytes, read_lines
from nettrain.data.readers.files.sentences import SAMPLE_LINES, holds_tagged_words
from nettrain.data.readers.files.texts import has_text_column, holds_texts, looks_like_fasttext
from nettrain.data.readers.libsvm import looks_like_libsvm
from nettrain.data.source import Format, Reading
from nettrain.errors import DataError

IMAGE_MAGIC = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM.{4}\0{4}|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP|\0.{3}ftypavi[fs]"
    rb"|P[56]\s+(#.*?\n\s*)?\d+\s+\d+\s+(255|1023|4095|65535)\s",
    re.DOTALL,
)
SOUND_MAGIC = re.compile(
    rb"(RIF[FX]|RF64).{4}WAVE|fLaC[\0\x80]|OggS\0|ID3[\x02-\x04]|\xff[\xe2\xe3\xf1\xf2\xf3\xf9\xfa\xfb]"
    rb"|\0.{3}ftypM4[AB] |FORM.{4}AIF[FC]|NIST_1A\n|\.snd\0|caff\0|riff\.\x91",
    re.DOTALL,
)
FIRST_SUFFIXES = (".png", ".jpg", ".jpeg")  # all that a model without `Rules.all_image_formats` takes
IMAGE_SUFFIXES = (*FIRST_SUFFIXES, ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".pbm")
SOUND_SUFFIXES = (
    ".wav",
    ".flac",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".m4a",
    ".aac",
    ".webm",
    ".aif",
    ".aiff",
    ".sph",
)
SOUND_FORMATS = "WAV, FLAC, OGG, MP3 or M4A"
_MAGIC: dict[Format, re.Pattern[bytes]] = {
    "npy": NPY_MAGIC,
    "idx": IDX_MAGIC,
    "parquet": re.compile(rb"PAR1[\x00-\x1f]"),
    "excel": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),  # Other zips have been unpacked.
    "images": IMAGE_MAGIC,
    "audio": SOUND_MAGIC,
}
_CONTROL_BYTES = re.compile(rb"[\x00-\x08]")
_JSON_ROW = re.compile(r'\{\s*(".*)?\}')
_TS_SETTING = re.compile(
    r"@(problemname|timestamps|missing|univariate|dimensions|equallength|serieslength|classlabel|targetlabel)\s",
    re.IGNORECASE,
)
_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_FILES = 1000


def format_of(path: Path, reading: Reading) -> Format:
    """A file's signature outranks `format`, which a model carries on to the files it is given."""
    if path.is_dir():
        if reading.format in ("images", "audio"):
            return reading.format
        if reading.format == "texts" or holds_texts(path, IMAGE_SUFFIXES + SOUND_SUFFIXES):
            return "texts"
        every = (name for _, _, files in os.walk(path, followlinks=True) for name in files)
        return "audio" if are_sounds(list(islice(every, _SAMPLE_FILES))) else "images"
    with open_bytes(path) as file:
        start = file.read(1024)
    if not start:
        raise DataError(f"{path} is empty. Give a file with at least one row.")
    if foreign := foreign_bytes(start):
        raise DataError(f"{path} is not in a known format: {foreign} {FORMATS}")
    for format, magic in _MAGIC.items():
        if magic.match(start):
            return format
    if (
        path.name.lower().endswith(SOUND_SUFFIXES + IMAGE_SUFFIXES) and reading.format != "csv"
    ):  # as in a folder
        return "audio" if are_sounds([path.name]) else "images"
    if reading.encoding is None and (control := _CONTROL_BYTES.search(start)):
        raise DataError(
            f"{path} is not in a known format: byte {control.start() + 1} is 0x{control[0].hex()}, which "
            f"UTF-8 text does not hold. {FORMATS} If it is text, {ENCODING_ADVICE}."
        )
    if reading.format == "texts" and path.suffix.lower() == ".txt":
        return "texts"
    if reading.format == "tsf" or ".tsf" in path.suffixes:  # By name: the archive's comments are not UTF-8.
        return "tsf"
    if reading.format in ("csv", "libsvm", "arff", "parquet", "npy", "idx", "images", "ts"):
        return reading.format
    return _text_format_of(path, reading)


def are_sounds(names: list[str]) -> bool:
    """Rather than images. A few covers change nothing, but with a spectrogram for each they are images."""
    sounds, images = (
        sum(name.lower().endswith(suffixes) for name in names)
        for suffixes in (SOUND_SUFFIXES, IMAGE_SUFFIXES)
    )
    return sounds > 2 * images


def _text_format_of(path: Path, reading: Reading) -> Format:
    first = _first_lines(path, reading)
    objects = [bool(_JSON_ROW.fullmatch(line)) for line in first]
    if objects[:1] == [True] or (2 * sum(objects) > len(first) and not first[0].startswith("[")):
        return "jsonl"
    if any(line.lower().startswith(("@frequency", "@horizon")) for line in first):
        return "tsf"
    if first and first[0][:9].lower() == "@relation":
        return "arff"
    if first and _TS_SETTING.match(first[0]):
        return "ts"
    if _holds_sentences(path, reading, first):
        return "conll"
    if looks_like_fasttext(first) or (reading.format == "fasttext" and not has_text_column(first)):
        return "fasttext"
    if looks_like_libsvm(first):
        return "libsvm"
    if foreign := foreign_text(first):
        raise DataError(
            f"{path} is not in a known format: {foreign} {FORMATS} "
            "If it is a table after all, set `data.format: csv`."
        )
    return "csv"


def _holds_sentences(path: Path, reading: Reading, first: list[str]) -> bool:
    """A model of tags takes any text but a table of texts. A word `text` on a tagged line is no header."""
    if reading.format == "conll" and not has_text_column(first):
        return True
    with closing(read_lines(path, reading.encoding)) as lines:
        skip = reading.skip or 0
        return holds_tagged_words(path, list(islice(lines, skip, skip + SAMPLE_LINES)))


def _first_lines(path: Path, reading: Reading) -> list[str]:
    """Up to ten that are neither blank nor comments."""
    first: list[str] = []
    with closing(read_lines(path, reading.encoding)) as lines:
        for line in map(str.strip, islice(lines, reading.skip or 0, None)):
            first += [line] if line and line[0] not in "#%" else []
            if len(first) == 10 or sum(map(len, first)) > _SAMPLE_CHARACTERS:
                break
    return first
