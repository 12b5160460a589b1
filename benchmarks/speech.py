"""`nettrain init` and `train` on the Free Spoken Digit Dataset, or on ESC-10.

    python -m benchmarks.speech RECORDINGS [takes] [speakers] [strings] [new-strings] [--scratch]
    python -m benchmarks.speech ESC-10 folds

RECORDINGS holds DIGIT_SPEAKER_TAKE.wav. Takes 0 to 4 are never trained on.
ESC-10 has a subfolder for each class, and the fold first in each file's name.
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


def label(path):
    return path.parent.name if path.suffix == ".ogg" else digit(path)


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("file", "label"), *rows])
    return path


def measure(name, training, test, options, strings=False):
    """The share of wrong answers."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, tables = Path(scratch), {}
        for split, paths in {"train": training, "test": test}.items():
            rows = (
                joined(paths, folder / split, JOININGS[split]) if strings else [(p, label(p)) for p in paths]
            )
            tables[split] = write_table(folder / f"{split}.csv", rows)
        wall, cpu = time.perf_counter(), cpu_seconds()
        keys = ["data.files=file", *(["data.audio={mels: 20, normalize: true}"] if options.scratch else [])]
        config = init(tables["train"], ["label"], keys, output=folder / "net.yaml")
        model = nettrain.train(config, out=folder / "run", device=options.device)
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
        score = model.evaluate(tables["test"])
    wrong = score["error_rate"] if strings else score["mistakes"]["1"] / score["rows"]
    print(f"{name}: {wrong:.2%} wrong in {score['rows']} rows; {wall:.0f} s, {cpu:.0f} CPU-s", flush=True)
    return wrong


def in_turn(splits, options, strings=False):
    shares = [measure(name, *splits[name], options, strings) for name in list(splits)[: options.first]]
    print(f"on average: {statistics.mean(shares):.2%} wrong", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("tasks", nargs="*", default=["takes", "speakers", "strings"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--scratch", action="store_true", help="with no pretrained encoder")
    parser.add_argument("--first", type=int, help="only so many speakers or folds")
    options = parser.parse_args()
    if "folds" in options.tasks:
        paths = sorted(options.recordings.resolve().glob("*/*.ogg"))
        splits = {f"fold {fold}": [path for path in paths if path.name[0] == fold] for fold in "12345"}
        in_turn({name: (sorted({*paths} - {*own}), own) for name, own in splits.items()}, options)
        return
    paths = sorted(options.recordings.resolve().glob("*.wav"))
    training, test = ([path for path in paths if is_test(path) == wanted] for wanted in (False, True))
    left_out = {
        name: ([p for p in training if speaker(p) != name], [p for p in paths if speaker(p) == name])
        for name in sorted(set(map(speaker, paths)))
    }
    if "takes" in options.tasks:
        measure("takes 0 to 4", training, test, options)
    if "speakers" in options.tasks:
        in_turn(left_out, options)
    if "strings" in options.tasks:
        measure("strings", training, test, options, strings=True)
    if "new-strings" in options.tasks:
        fewer = {name: (others, list(filter(is_test, own))) for name, (others, own) in left_out.items()}
        in_turn(fewer, options, strings=True)


if __name__ == "__main__":
    main()
