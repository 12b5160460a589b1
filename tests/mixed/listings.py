"""A table with columns, a text, a photo, a sound and a vector, and labels that need several of them."""

import json
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from PIL import Image

from nettrain.data.features.ngrams import words_of

RATE = 4000
CONFIG = """\
data:
  train: rows.csv
  valid: 0.25
  id: id
  inputs:
    photo: {image: front, shape: [4, 4, 3], augment: {flip: true}}
    note: {text: words}
    bell: {sound: ring, audio: {mels: 8}}
    place: {vector: where}
network:
  - {conv: 4, from: photo}
  - {global_pool: {}, name: seen}
  - {embedding: 4, from: note}
  - conv: 4
  - {global_pool: {}, name: read}
  - {conv: 4, from: bell}
  - {global_pool: {}, name: heard}
  - concat: [input, seen, read, heard, place]
  - dense: 24
  - {relu: {}, name: shared}
  - softmax: {label: kind}
  - {mse: {label: price}, from: shared, loss_factor: 0.5}
train: {epochs: 3, batch_size: 16, learning_rate: 0.02}
"""


def save_sound(path, pitch, seconds):
    samples = 9000 * np.sin(2 * np.pi * pitch * np.arange(round(RATE * seconds)) / RATE)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def listings(count=64, seed=0, gaps=False):
    """`kind` is whether the photo and the text agree. `price` adds up the size, the pitch and the place."""
    random = np.random.default_rng(seed)
    bright, good, high = random.integers(2, size=(3, count))
    size, where = random.normal(size=count).round(2), random.normal(size=(count, 3)).round(2)
    Path("files").mkdir(exist_ok=True)
    for row in range(count):
        pixels = random.integers(0, 100, (6, 5, 3), np.uint8) + np.uint8(150 * bright[row])
        Image.fromarray(pixels).save(f"files/{seed}-{row}.png")
        save_sound(f"files/{seed}-{row}.wav", (300, 1200)[high[row]] + row, 0.04 + 0.01 * (row % 5))
    rows = pd.DataFrame(
        {
            "id": [f"r{row}" for row in range(count)],
            "size": size,
            "colour": random.choice(["red", "blue"], count),
            "front": [f"files/{seed}-{row}.png" for row in range(count)],
            "words": [" ".join([("poor", "fine")[each], *["so"] * random.integers(3)]) for each in good],
            "ring": [f"files/{seed}-{row}.wav" for row in range(count)],
            "where": [str(each) for each in where.tolist()],
            "kind": np.where(bright == good, "house", "flat"),
            "price": (100 + 10 * size + 30 * high + 10 * where[:, 0]).round(1),
        }
    )
    for at, column in enumerate(["front", "words", "ring", "where", "kind", "price"] * gaps):
        rows.loc[at::7, column] = None
    return rows


def write(config=CONFIG, **keys):
    (rows := listings(**keys)).to_csv("rows.csv", index=False)
    Path("net.yaml").write_text(config)
    return rows


def padded(rows, blank):
    width = max(1, *map(len, rows))
    return np.array([[*row, *[blank] * (width - len(row))] for row in rows], type(blank))


def onnx_inputs(rows):
    """As docs/serving.md says to give them, with what stands for each empty cell."""

    def pixels(path):
        return np.asarray(Image.open(path).resize((4, 4), Image.BILINEAR)).ravel() if path else np.zeros(48)

    def samples(path):
        if not path:
            return []
        with wave.open(path) as file:
            return np.frombuffer(file.readframes(RATE), "<i2") / 32768

    rows = rows.fillna({name: "" for name in ("front", "words", "ring", "where")})
    return {
        "numbers": rows[["size"]].to_numpy(np.float32),
        "categories": rows[["colour"]].to_numpy(object),
        "photo/numbers": np.array(list(map(pixels, rows.front)), np.float32),
        "note/tokens": padded(list(map(words_of, rows.words)), "").astype(object),
        "bell/samples": padded(list(map(samples, rows.ring)), np.float32("nan")),
        "place/numbers": np.array(
            [json.loads(each or "[NaN, NaN, NaN]") for each in rows["where"]], np.float32
        ),
    }


def onnx_outputs(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs), strict=True))
