"""The recipes that `nettrain init` writes for time series, for a column of text and for running text."""

import math
from dataclasses import replace

import numpy as np

from nettrain.data import Dataset
from nettrain.data.readers.arrays import open_array
from nettrain.data.readers.files.recognition import format_of
from nettrain.data.settings import DataSettings
from nettrain.notes import note
from nettrain.recipes.adamw import adamw_lines
from nettrain.recipes.tables import Effort
from nettrain.spec import INPUT

Recipe = tuple[list[str], list[str]]  # lines of YAML: the layers up to the head, and the train section

FEW = 1000  # Of fewer sequences, none are held out: training has more use for them.
EFFORT: dict[Effort, float] = {"quick": 0.25, "normal": 1, "best": 4}
# Multiplications in all the forward passes of a training, without and with a GPU
WORK = {False: 1e12, True: 2e14}
NARROW_SPEED = 0.6  # of the layers for series, beside those of a language model
MOST_MEMBERS = 5
FAINT = 0.1  # a sequence's deviation beside that of all steps, under which its shape hardly shows


def for_running_text(settings: DataSettings, has_gpu: bool) -> DataSettings:
    unit = settings.tokens or "characters"
    window = settings.window or (256 if has_gpu and unit == "characters" else 64)
    return replace(settings, format="text", tokens=unit, window=window, valid=settings.valid or 0.1)


def too_few_to_hold_out(count: int, stepwise: bool) -> bool:
    """A sequence with a label at each step gives many scores, so fewer will do."""
    return count < (3 if stepwise else FEW)


def explain(settings: DataSettings, dataset: Dataset) -> None:
    """Says what was chosen that the user may want otherwise."""
    signature, path = dataset.encoding.signature, settings.train.path
    if signature.target.next_token:
        note(f"{path} is read as running text. If it is a table, name its label with --label.")
    elif signature.inputs[INPUT].is_sequence and not dataset.valid and dataset.encoding.goal != "optional":
        note(
            f"With only {dataset.train.rows:,} sequence(s), all are trained on. For a score, set "
            "`data.test`, or give `nettrain eval` a file."
        )
    elif signature.inputs[INPUT].shape[2:] == (1,) and not settings.shape and _has_three_axes(settings):
        height, width, _ = signature.inputs[INPUT].shape
        note(
            f"Each row of {path} is read as a grey image of {height} × {width} pixels. If it is a sequence "
            f"of {height} steps with {width} channels, add data.sequence=true to this command."
        )


def _has_three_axes(settings: DataSettings) -> bool:
    path = settings.train.path
    return path.is_file() and format_of(path, settings) in ("npy", "idx") and len(open_array(path).shape) == 3


def recipe_for(
    settings: DataSettings, dataset: Dataset, effort: Effort, has_gpu: bool
) -> tuple[DataSettings, Recipe]:
    signature, work = dataset.encoding.signature, WORK[has_gpu] * EFFORT[effort]
    if signature.target.next_token:
        return settings, _language_model(dataset, work)
    if signature.inputs[INPUT].tokens:
        # Every row is padded to the longest, so a few long texts would slow all the others.
        usual = int(np.quantile(dataset.train.examples.sequences[INPUT].lengths, 0.95))
        window = settings.window or (
            usual if signature.inputs[INPUT].shape[0] > max(1.5 * usual, 100) else None
        )
        return replace(settings, window=window), _text(dataset, effort)
    # A z-score depends on later steps, which would give a forecast away.
    if not signature.target.stepwise and _has_faint_shapes(dataset):
        settings = replace(settings, z_normalize=True)
    return settings, _series(dataset, work, effort)


def _has_faint_shapes(dataset: Dataset) -> bool:
    """Whether in some channel most sequences vary little beside the differences between them."""
    features, examples = dataset.encoding.features, dataset.train.examples
    sample = examples.take(np.arange(0, len(examples), math.ceil(len(examples) / FEW)))
    steps = sample["numbers"].values.astype(np.float64)
    rows = np.split(steps, np.cumsum(sample["numbers"].lengths)[:-1])
    deviations = np.array([np.where(np.ptp(row, axis=0) > 0, row.std(axis=0), 0) for row in rows])
    for name, own, overall in zip(features.number_columns, deviations.T, steps.std(axis=0), strict=False):
        varying = own[own > 0]
        is_signal = name not in features.dates and 2 * len(varying) > len(sample)
        if is_signal and np.median(varying) < FAINT * overall:
            return True
    return False


def _series(dataset: Dataset, work: float, effort: Effort) -> Recipe:
    signature, lengths = dataset.encoding.signature, dataset.train.examples.sequences[INPUT].lengths
    usual, (steps, channels) = int(np.median(lengths)), signature.inputs[INPUT].shape
    if signature.target.stepwise:
        layers, cost = _dilated(usual), (channels + 5 * 64 * _depth(usual)) * 64 * steps
    else:
        layers, cost = _pooled(usual, steps, channels, 32 if len(lengths) < FEW else 64)
    batch_size = min(max(2 ** round(math.log2(len(lengths)) / 2), 16), 128)
    wanted = max(1000 * min(EFFORT[effort], 2) * batch_size / len(lengths), 30 * EFFORT[effort])
    affordable = NARROW_SPEED * work / (cost * len(lengths))
    epochs = math.ceil(max(min(wanted, affordable), 5))
    training = adamw_lines(epochs, batch_size, 0.003, 0.05)
    members = min(int(affordable / epochs), MOST_MEMBERS) if dataset.encoding.goal != "optional" else 1
    if members > 1 and effort != "quick" and len(lengths) < FEW:
        training += [
            "# With so few sequences, the average of several networks does better.",
            f"ensemble: {members}",
        ]
    return layers, training


def _pooled(usual: int, steps: int, channels: int, width: int) -> tuple[list[str], int]:
    """Also gives the multiplications for one row."""
    lines, cost = ["# Convolutions along the steps. Each pool lets those after it see further."], 0
    rounds = [(width, 9), (width, 7), (2 * width, 5), (2 * width, 3)]
    for place, (filters, kernel) in enumerate(rounds):
        lines += [f"- conv: {{filters: {filters}, kernel: {kernel}, bias: false}}", "- batch_norm", "- relu"]
        cost, channels, later = cost + steps * kernel * channels * filters, filters, len(rounds) - 1 - place
        if later and usual >= 32:
            size = max(round((usual / 32) ** (1 / later)), 2)
            lines.append(f"- max_pool: {size}")
            usual, steps = usual // size, steps // size
    return [*lines, "# One row from all the steps, however many.", "- global_pool: mean"], cost


def _depth(usual: int) -> int:
    return min(max(math.ceil(math.log2(usual / 4)), 2), 7)


def _dilated(usual: int) -> list[str]:
    lines = [
        "# Each step is answered from itself and earlier ones, since a later input may be its label. If",
        "# whole sequences will be known when you predict, take out padding: causal to look both ways.",
        "- {dense: 64, name: h0}",
    ]
    for n in range(_depth(usual)):
        lines.append(f"- conv: {{filters: 64, kernel: 5, dilation: {2**n}, padding: causal}}")
        lines.append(f"- {{expr: h{n} + gelu(x), name: h{n + 1}}}")
    return [*lines, "- layer_norm"]


def _text(dataset: Dataset, effort: Effort) -> Recipe:
    rows, record = dataset.train.rows, dataset.encoding.sequences
    assert record and record.tokens
    rounds = 1 if record.tokens.unit == "words" else 3
    layers = [
        "- embedding: 64",
        "- dropout: 0.2",
        "# Each filter looks for a short phrase, anywhere in the text.",
        f"- repeat: {{times: {rounds}, layers: [conv: {{filters: 128, kernel: 5}}, relu]}}",
        "- global_pool: max",
        "- dropout: 0.5",
    ]
    epochs = min(max(2000 * 32 / rows, 5), 50) * min(EFFORT[effort], 2)
    return layers, adamw_lines(math.ceil(epochs), 32, 0.003, 0.05)


def _language_model(dataset: Dataset, work: float) -> Recipe:
    """The largest that the work can take through the text a few times, and that the text can fill."""
    signature = dataset.encoding.signature
    tokens = signature.target.rows * signature.inputs[INPUT].shape[0]

    def cost(width: int, depth: int) -> int:
        return tokens * width * (8 * width * depth + signature.inputs[INPUT].tokens)

    sizes = [(384, 8), (256, 6), (128, 4), (96, 4), (64, 3)]
    fitting = (
        size for size in sizes if 3 * cost(*size) <= work and 8 * size[0] ** 2 * size[1] <= 10 * tokens
    )
    width, depth = next(fitting, sizes[-1])
    batch_size = min(max(2 ** round(math.log2(tokens * width / 4e5) / 2), 4), 64)
    epochs = int(min(max(work / cost(width, depth), 1), max(20, 500 * batch_size / signature.target.rows)))
    layers = [
        f"- embedding: {width}",
        "# Gated convolutions, in which a step sees only itself and earlier ones.",
        "- repeat:",
        f"    times: {depth}",
        "    layers:",
        "      - {expr: x, name: skip}",
        "      - layer_norm",
        f"      - conv: {{filters: {2 * width}, kernel: 4, padding: causal}}",
        "      - glu",
        *[f"      - dropout: {0.3 if epochs >= 15 else 0.1}"] * (epochs > 4),
        "      - expr: x + skip",
        "- layer_norm",
    ]
    return layers, [*adamw_lines(epochs, batch_size, 0.003, 0.1), f"warmup: {epochs / 50:g}"]
