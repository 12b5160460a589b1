"""`init` and `train` on houses: with their columns, their photos and both, scored on the same test rows.

    python -m benchmarks.houses FOLDER [init's options and KEY=VALUE ...]

FOLDER is "Houses Dataset" of github.com/emanhamed/Houses-dataset (E. Ahmed, M. Moustafa): 535 houses, each
with four columns, four photos and a price. A random quarter of them are the test, which chooses nothing.
"""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

COLUMNS = ["bedrooms", "bathrooms", "area", "zipcode"]
PHOTOS = ["frontal", "kitchen", "bedroom", "bathroom"]
IGNORED = {"columns": PHOTOS, "both": [], "photos": COLUMNS}


def write_tables(houses, folder):
    """Returns the test prices."""
    lines = [line.split() for line in (houses / "HousesInfo.txt").read_text().splitlines() if line.strip()]
    rows = [
        [*cells, *(houses / f"{number}_{room}.jpg" for room in PHOTOS), price]
        for number, (*cells, price) in enumerate(lines, 1)
    ]
    test, train = map(np.sort, np.split(np.random.default_rng(0).permutation(len(rows)), [len(rows) // 4]))
    for name, chosen in {"train": train, "test": test}.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([[*COLUMNS, *PHOTOS, "price"], *(rows[at] for at in chosen)])
    return np.array([float(rows[at][-1]) for at in test])


def main():
    houses, *options = sys.argv[1:]
    errors = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        prices = write_tables(Path(houses).absolute(), folder)
        for name, ignored in IGNORED.items():
            config, run = folder / f"{name}.yaml", folder / name
            command(
                "init",
                folder / "train.csv",
                "--label=price",
                f"data.ignore={ignored}",
                *options,
                "-o",
                config,
            )
            command("train", config, "--out", run)
            command("predict", run, folder / "test.csv", "-o", folder / f"{name}.npy")
            errors[name] = np.abs(np.load(folder / f"{name}.npy").ravel() - prices)
    samples = np.random.default_rng(0).integers(len(prices), size=(2000, len(prices)))
    for score, of in {
        "RMSE": lambda each: np.sqrt((each**2).mean(-1)),
        "MAE": lambda each: each.mean(-1),
    }.items():
        for name, own in errors.items():
            low, high = np.quantile(of(own[samples]) - of(errors["both"][samples]), [0.025, 0.975])
            print(f"{score:5}{name:8}{of(own):10,.0f}   above both by {low:,.0f} to {high:,.0f} (95%)")


def command(*arguments):
    subprocess.run([sys.executable, "-m", "nettrain", *map(str, arguments)], check=True)


if __name__ == "__main__":
    main()
