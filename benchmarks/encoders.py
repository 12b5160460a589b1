"""`init`, `train` and `eval` on sets of labelled text, with no other setting and with empty caches.

    python -m benchmarks.encoders FOLDER [--rows N] [--device cpu] [SET ...]

FOLDER holds SET.train.csv.gz and SET.test.csv.gz, or for wnut17 .conll.gz. The test rows choose nothing.
"""

import argparse
import csv
import gzip
import json
import tempfile
from itertools import islice
from pathlib import Path

from benchmarks.photos import timed

LABELS = {"banking77": "label", "trec": "label", "sst2": "label", "foods": "score", "wnut17": None}


def first_rows(source, count, folder):
    path = Path(folder, "first.csv")
    with gzip.open(source, "rt", newline="") as file, path.open("w", newline="") as out:
        csv.writer(out).writerows(islice(csv.reader(file), count + 1))
    return path


def measure(name, data, rows, device):
    train, test = (next(data.glob(f"{name}.{split}.*")) for split in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder:
        config, run = Path(folder, "text.yaml"), Path(folder, "run")
        label = ["--label", LABELS[name]] if LABELS[name] else []
        timed("init", first_rows(train, rows, folder) if rows else train, *label, "-o", config, folder=folder)
        timed("train", config, "--out", run, "--device", device, folder=folder)
        score = json.loads(timed("eval", run, test, "--json", "--device", device, folder=folder))
    others = "".join(f", {key} {score[key]:.4f}" for key in ("auc", "entity_f1") if key in score)
    print(f"{name}, {rows or 'all'} rows: {1 - score['mistakes']['1'] / score['rows']:.1%} right{others}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=list(LABELS))
    parser.add_argument("--rows", type=int, help="Train on only the first so many.")
    parser.add_argument("--device", default="auto")
    options = parser.parse_intermixed_args()
    for name in options.sets:
        measure(name, options.folder, options.rows, options.device)


if __name__ == "__main__":
    main()
