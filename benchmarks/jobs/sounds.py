"""Spoken digits and everyday sounds."""

import numpy as np

from benchmarks.jobs.job import Job, write_table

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
            parts, own, file = own[:count], own[count:], folder / f"{len(rows)}.wav"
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


def digits(folder, scratch, options):
    """FOLDER has the Free Spoken Digit Dataset's DIGIT_SPEAKER_TAKE.wav. Takes 0 to 4 are never trained on.
    `takes` tests on those, `without-SPEAKER` on all of that speaker's, and `strings` on joined ones."""
    rows = [(path, digit(path)) for path in sorted(folder.glob("*.wav"))]
    train, test = ([row for row in rows if is_test(row[0]) == wanted] for wanted in (False, True))
    yield job_of("takes", train, test, scratch)
    for name in sorted({speaker(path) for path, _ in rows}):
        others = [row for row in train if speaker(row[0]) != name]
        yield job_of(f"without-{name}", others, [row for row in rows if speaker(row[0]) == name], scratch)
    strings = (
        joined([path for path, _ in part], scratch / split, JOININGS[split])
        for split, part in {"train": train, "test": test}.items()
    )
    yield job_of("strings", *strings, scratch)


def esc10(folder, scratch, options):
    """FOLDER has a subfolder for each class, and the fold first in each file's name."""
    rows = [(path, path.parent.name) for path in sorted(folder.glob("*/*.ogg"))]
    for fold in "12345":
        parts = ([row for row in rows if (row[0].name[0] == fold) == wanted] for wanted in (False, True))
        yield job_of(f"fold-{fold}", *parts, scratch)
