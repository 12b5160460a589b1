"""Tiny stand-ins for the data that the guides download, laid out as the real sets are."""

from pathlib import Path

import numpy as np
from PIL import Image


def write_picture(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)).save(path)


def text():
    topics = {"card_arrival": "where is my card number", "exchange_rate": "what is the rate on day"}
    lines = [f"{words} {number},{topic}\n" for topic, words in topics.items() for number in range(20)]
    Path("banking.csv").write_text("text,category\n" + "".join(lines))


def photos():
    for seed, folder in enumerate(["train/ants", "train/bees", "val/ants", "val/bees"] * 3):
        write_picture(Path("hymenoptera_data", folder, f"{seed}.jpg"), seed)
    write_picture(Path("hymenoptera_data/val/bees/1032546534_06907fe3b3.jpg"), 99)


def sounds():
    import soundfile

    random = np.random.default_rng(0)
    for name in "002 - Rain", "009 - Rooster":
        (folder := Path("ESC-10", name)).mkdir(parents=True)
        for part in range(1, 6):
            soundfile.write(folder / f"{part}-1-A.ogg", random.normal(0, 0.1, 800), 8000)


def mixed():
    folder = Path("Houses-dataset", "Houses Dataset")
    houses = np.random.default_rng(0).integers(
        [1, 1, 900, 90000, 100_000], [6, 4, 4000, 90003, 900_000], (30, 5)
    )
    for number in range(1, len(houses) + 1):
        write_picture(folder / f"{number}_frontal.jpg", number)
    np.savetxt(folder / "HousesInfo.txt", houses, "%d")


STAND_INS = {f"guides/{write.__name__}.md": write for write in (text, photos, sounds, mixed)}
