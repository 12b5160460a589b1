"""Spoken digits and everyday sounds."""

import time
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.jobs.job import Job, linear_probe, write_table

MOST_DIGITS = 7
JOININGS = {"train": 2, "test": 5}  # How many strings each recording is a part of


def digit(path):
    return path.stem.split("_")[0]


def speaker(path):
    return path.stem.split("_")[1]


def is_test(path):
    return int(path.stem.split("_")[2]) < 5


def joined(paths, folder, times):
    """Strings of one speaker each, with no pause added. Gives their files and transcripts."""
    import soundfile

    random, rows = np.random.default_rng(0), []
    folder.mkdir()
    for name in sorted(set(map(speaker, paths))) * times:
        own = list(random.permutation([path for path in paths if speaker(path) == name]))
        while own:
            count = random.integers(1, MOST_DIGITS + 1)
            parts, own, file = own[:count], own[count:], folder / f"{len(rows)}_{name}.wav"
            soundfile.write(file, np.concatenate([soundfile.read(part)[0] for part in parts]), 8000)
            rows.append((file, " ".join(map(digit, parts))))
    return rows


def job_of(name, train, test, scratch):
    """`train` and `test` hold each row's file and label."""
    train, test = (
        write_table(scratch / f"{name}.{split}.csv", ("file", "label"), rows)
        for split, rows in {"train": train, "test": test}.items()
    )
    return Job(name, [train, "data.files=file", "--label=label"], test)


def left_out(prefix, train, test, scratch):
    """A job for each speaker, which trains on the others' rows and tests on that speaker's."""
    for name in sorted({speaker(path) for path, _ in test}):
        others = [row for row in train if speaker(row[0]) != name]
        yield job_of(f"{prefix}-{name}", others, [row for row in test if speaker(row[0]) == name], scratch)


def digits(folder, scratch, options):
    """FOLDER has the Free Spoken Digit Dataset's DIGIT_SPEAKER_TAKE.wav. Takes 0 to 4 are never trained on.
    `takes` tests on those, `without-SPEAKER` on all of that speaker's, and `strings…` on joined ones."""
    rows = [(path, digit(path)) for path in sorted(folder.glob("*.wav"))]
    train, test = ([row for row in rows if is_test(row[0]) == wanted] for wanted in (False, True))
    yield job_of("takes", train, test, scratch)
    yield from left_out("without", train, rows, scratch)
    train, test = (
        joined([path for path, _ in part], scratch / split, JOININGS[split])
        for split, part in {"train": train, "test": test}.items()
    )
    yield job_of("strings", train, test, scratch)
    yield from left_out("strings-without", train, test, scratch)


def esc10(folder, scratch, options):
    """FOLDER has a subfolder for each class, and the fold first in each file's name."""
    rows = [(path, path.parent.name) for path in sorted(folder.glob("*/*.ogg"))]
    for fold in "12345":
        parts = [[row for row in rows if (row[0].name[0] == fold) == wanted] for wanted in (False, True)]
        yield replace(job_of(f"fold-{fold}", *parts, scratch), peers=partial(with_transformers, *parts))


def with_transformers(train, test, _):
    """A logistic regression on the means of whisper-tiny's blocks."""
    (x, seconds), (test_x, _) = (
        zip(*(whisper_features(path) for path, _ in rows), strict=True) for rows in (train, test)
    )
    began = time.perf_counter()
    model = linear_probe(x, [label for _, label in train])
    return {
        "transformers' seconds": sum(seconds) + time.perf_counter() - began,
        "transformers' right": model.score(test_x, [label for _, label in test]),
    }


@cache
def whisper():
    from transformers import WhisperFeatureExtractor, WhisperModel

    name = "openai/whisper-tiny"
    return WhisperFeatureExtractor.from_pretrained(name), WhisperModel.from_pretrained(name).encoder


@cache
def whisper_features(path):
    """Returns each block's mean over the sound, and the seconds it took. The library pads it to 30 s."""
    import soundfile
    import soxr
    import torch

    (extractor, encoder), began = whisper(), time.perf_counter()
    samples, rate = soundfile.read(path, always_2d=True)
    samples = soxr.resample(samples.mean(1), rate, 16000)
    with torch.no_grad():
        mels = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
        blocks = encoder(mels, output_hidden_states=True).hidden_states[1:]
    return torch.cat(blocks, 2)[0, : len(samples) // 320].mean(0).numpy(), time.perf_counter() - began
