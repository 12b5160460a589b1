"""The report's pictures. Users' names never enter them: the page sets those as text."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from nettrain.tasks.report.markup import Html, image

MOST_BLOCKS = 250


class Curve(NamedTuple):
    points: dict[int, float]  # by epoch
    color: str
    dashed: bool


def colors(count: int) -> list[str]:
    if count <= 10:
        return [to_hex(matplotlib.colormaps["tab10"](place)) for place in range(count)]
    return [to_hex(matplotlib.colormaps["turbo"](place / (count - 1))) for place in range(count)]


def new_chart(title: str, height: float = 2.7) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(3.9, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def line_chart(title: str, curves: Sequence[Curve]) -> Html:
    figure, axes = new_chart(title)
    for points, color, dashed in curves:
        marker = "." if len(points) < 8 else ""  # One epoch makes no line.
        axes.plot(
            list(points), list(points.values()), color=color, linestyle="--" if dashed else "-", marker=marker
        )
    axes.set_xlabel("epoch")
    axes.set_ylim(bottom=0 if title != "AUC" else None)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return picture(figure, f"{title} by epoch")


def heat_map(cells: NDArray[np.int64], classes: int) -> Html:
    """Draws a confusion matrix from (label, prediction, count) rows.

    Neighbouring classes share a block, so that each can be seen.
    """
    per_block = -(-classes // MOST_BLOCKS)
    blocks = -(-classes // per_block)
    counts = np.zeros((blocks, blocks))
    np.add.at(counts, (cells[:, 0] // per_block, cells[:, 1] // per_block), cells[:, 2])
    figure = Figure(figsize=(6.4, 5.4), layout="constrained")
    axes, end = figure.subplots(), blocks * per_block - 0.5
    shown = axes.imshow(counts, "Blues", PowerNorm(0.4), interpolation="none", extent=(-0.5, end, end, -0.5))
    axes.set(xlabel="predicted class, by position", ylabel="label, by position")
    figure.colorbar(
        shown, label="rows" if per_block == 1 else f"rows, in blocks of {per_block} × {per_block} classes"
    )
    return picture(figure, "Confusion matrix")


def picture(figure: Figure, description: str) -> Html:
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "nettrain"}):  # With no date either, a page repeats exactly.
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return image(svg.getvalue(), "image/svg+xml", description)
