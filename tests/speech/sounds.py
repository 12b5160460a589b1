"""A language of two words, each a tone."""

from pathlib import Path

import numpy as np
import soundfile

RATE = 4000
PITCHES = {"low": 300, "high": 1200}
AUDIO = {"mels": 8}


def spoken(text, rate=RATE, seconds=0.06):
    """With a pause on both sides of each word."""
    time = np.arange(round(rate * seconds)) / rate
    word, pause = np.sin(np.pi * time / seconds) ** 2 / 2, np.zeros(len(time) // 2)
    parts = [(pause, word * np.sin(2 * np.pi * PITCHES[each] * time), pause) for each in text.split()]
    return np.concatenate([part for each in parts for part in each])


def save(path, samples, rate=RATE, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def folder(name="sounds", each=4):
    for word in PITCHES:
        for take in range(each):
            save(f"{name}/{word}/{take}.wav", spoken(word, seconds=0.04 + 0.01 * take))
    return {"train": name, "audio": AUDIO}


def sentences(count, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(list(PITCHES), 1 + row % 4)) for row in range(count)]


def table(texts, name="said", labels=None):
    files = [save(f"{name}/{row}.flac", spoken(text)) for row, text in enumerate(texts)]
    rows = (
        f"{file},{text},s{row % 3}"
        for row, (file, text) in enumerate(zip(files, labels or texts, strict=True))
    )
    Path(f"{name}.csv").write_text("\n".join(["file,text,speaker", *rows]) + "\n")
    return {"train": f"{name}.csv", "files": "file", "label": "text", "audio": AUDIO}
