"""The network and the settings that `nettrain init` chooses.

One recipe serves all tables. It goes by their size, their kinds of column, and whether there is a GPU.
"""

import math
from dataclasses import dataclass, replace

from nettrain.data import Dataset
from nettrain.data.settings import DataSettings
from nettrain.examples import Signature

SMALL_ROWS, LARGE_ROWS = 5000, 100_000
MOST_BINS, MOST_RAMPS, MOST_RAMP_CELLS = 32, 2048, 1 << 28
MANY_CLASSES = 5


@dataclass(frozen=True)
class Choice:
    data: DataSettings
    layers: list[str]  # lines of YAML, up to the head
    head: str
    training: list[str]


def choose(settings: DataSettings, dataset: Dataset, head: str, has_gpu: bool) -> Choice:
    signature = dataset.encoding.signature
    if is_image := len(signature.shape) == 3:
        layers, training = _convolutions(signature.shape), _image_training(signature.rows)
    else:
        layers, training = _dense_layers(signature, has_gpu), _table_training(signature.rows, has_gpu)
    if dataset.encoding.goal == "optional":
        layers += ["# The features that `nettrain embed` gives.", "- dense: 128"]
    elif not is_image:
        settings, training = _with_bins(settings, dataset), training + _ensemble(signature, has_gpu)
        classes = len(signature.classes) if dataset.encoding.goal == "classes" else 0
        if classes >= MANY_CLASSES:
            head += ": {label_smoothing: 0.03}"
        if classes == 2 and settings.valid:
            training += ["# Unlike AUC, this also minds whether the probabilities are right.", "metric: nll"]
    return Choice(settings, layers, head, training)


def _with_bins(settings: DataSettings, dataset: Dataset) -> DataSettings:
    """As many as the table's width and length can afford."""
    columns = dataset.encoding.features.names  # None for bytes or sparse rows, which must stay compact
    if not columns:
        return settings
    bins = min(MOST_BINS, min(MOST_RAMPS, MOST_RAMP_CELLS // dataset.train.rows) // len(columns))
    if bins < 4:
        return settings
    return replace(settings, scale=settings.scale or "robust", bins=settings.bins or bins)


def _dense_layers(signature: Signature, has_gpu: bool) -> list[str]:
    rows = signature.rows
    return [
        "# Softly clips outliers, and learns a scale for each input, so that useless ones can fade.",
        "- expr: {formula: scale * x / sqrt(1 + sqr(x / 3)), params: {scale: 1}}",
        "# Wider or more rounds fit more; dropout guards against learning rows by heart.",
        "- repeat:",
        "    times: 3",
        "    layers:",
        f"      - dense: {128 if rows < SMALL_ROWS else 512 if rows >= LARGE_ROWS and has_gpu else 256}",
        f"      - {'relu' if rows < SMALL_ROWS else 'silu'}",
        f"      - dropout: {0.2 if rows < SMALL_ROWS else 0.15 if rows < LARGE_ROWS else 0.05}",
    ]


def _table_training(rows: int, has_gpu: bool) -> list[str]:
    batch_size = min(max(2 ** round(math.log2(rows) / 2 + 1), 16), 1024)
    steps_per_epoch = math.ceil(rows / batch_size)
    if rows < SMALL_ROWS:
        return _adamw(min(1500 // steps_per_epoch, 150), batch_size, 0.003, 0.5)
    steps = 30_000 if rows >= LARGE_ROWS and has_gpu else 4000
    # Decay acts at every step, so with many steps to an epoch it would forget rows before they come again.
    decay = min(0.2, float(f"{25 / steps_per_epoch:.1g}"))
    return _adamw(max(steps // steps_per_epoch, 5), batch_size, 0.01, decay)


def _ensemble(signature: Signature, has_gpu: bool) -> list[str]:
    members = (8 if has_gpu else 4) if signature.rows < SMALL_ROWS else (4 if has_gpu else 1)
    if members == 1 or signature.shape[0] > MOST_RAMPS:
        return []
    return ["# Members whose outputs are averaged. A GPU trains them side by side.", f"ensemble: {members}"]


def _convolutions(shape: tuple[int, ...]) -> list[str]:
    lines = ["# Each round halves the height and width, and doubles the filters."]
    side, filters = min(shape[:2]), 32
    while True:
        lines += [f"- conv: {{filters: {filters}, bias: false}}", "- batch_norm", "- relu"]
        lines += ["- max_pool: 2"] * (side > 1)
        side, filters = side // 2, min(2 * filters, 256)
        if side <= 4:
            return [*lines, "- dense: 128", "- relu", "- dropout: 0.2"]


def _image_training(rows: int) -> list[str]:
    batch_size = min(max(2 ** round(math.log2(rows) / 2), 16), 1024)
    return _adamw(min(max(2500 // math.ceil(rows / batch_size), 10), 200), batch_size, 0.003, 0.05)


def _adamw(epochs: int, batch_size: int, rate: float, decay: float) -> list[str]:
    return [
        "# AdamW, with a learning rate that falls along a cosine.",
        *(
            f"epochs: {epochs}",
            f"batch_size: {batch_size}",
            f"learning_rate: {rate}",
            f"weight_decay: {decay}",
        ),
    ]
