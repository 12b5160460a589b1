"""`nettrain init` and `train` on the Free Spoken Digit Dataset.

    python -m benchmarks.speech RECORDINGS [takes] [speakers] [strings] [--device cpu]

The folder holds DIGIT_SPEAKER_TAKE.wav. Takes 0 to 4 are only ever tested on.
"""

import argparse
import csv
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import nettrain
from benchmarks.series import cpu_seconds
from nettrain.tasks.init import init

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


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("file", "label"), *rows])
    return path


def measure(name, training, test, device, strings=False):
    """The share of wrong digits."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, tables = Path(scratch), {}
        for split, paths in {"train": training, "test": test}.items():
            rows = (
                joined(paths, folder / split, JOININGS[split]) if strings else [(p, digit(p)) for p in paths]
            )
            tables[split] = write_table(folder / f"{split}.csv", rows)
        wall, cpu = time.perf_counter(), cpu_seconds()
        config = init(tables["train"], ["label"], ["data.files=file"], output=folder / "net.yaml")
        model = nettrain.train(config, out=folder / "run", device=device)
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
        score = model.evaluate(tables["test"])
    wrong = score["error_rate"] if strings else score["mistakes"]["1"] / score["rows"]
    print(f"{name}: {wrong:.2%} wrong in {score['rows']} rows; {wall:.0f} s, {cpu:.0f} CPU-s", flush=True)
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("tasks", nargs="*", default=["takes", "speakers", "strings"])
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    paths = sorted(options.recordings.resolve().glob("*.wav"))
    training, test = ([path for path in paths if is_test(path) == wanted] for wanted in (False, True))
    if "takes" in options.tasks:
        measure("takes 0 to 4", training, test, options.device)
    if "speakers" in options.tasks:
        shares = []
        for name in sorted(set(map(speaker, paths))):
            others, own = [p for p in training if speaker(p) != name], [p for p in test if speaker(p) == name]
            shares.append(measure(name, others, own, options.device))
        print(f"a speaker left out: {statistics.mean(shares):.2%} wrong on average")
    if "strings" in options.tasks:
        measure("strings", training, test, options.device, strings=True)


if __name__ == "__main__":
    main()
