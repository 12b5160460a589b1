from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import (
    labels_option,
    sort_arguments,
    suggesting_overrides,
    weights_option,
    with_labels,
)
from nettrain.cli._options import device_option, json_option, print_json
from nettrain.cli._text import table

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("importance")
@click.argument(
    "arguments", nargs=-1, type=click.Path(readable=False), metavar="[MODEL] [DATA] [KEY=VALUE]..."
)
@click.option("--repeats", type=click.IntRange(min=1), default=10, metavar="N", help="Shuffles. Default: 10.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Of the shuffles.")
@labels_option
@weights_option
@device_option
@json_option
@suggesting_overrides()
def command(
    arguments: tuple[str, ...],
    repeats: int,
    seed: int,
    labels: Path | None,
    weights: Path | None,
    device: "Device",
    as_json: bool,
) -> None:
    """Show how much the loss rises when each column is shuffled.

    MODEL and DATA are as for eval. DATA needs labels, and defaults to rows that were not trained on.
    """
    from nettrain.layers.heads.scores import score_kinds
    from nettrain.tasks.analysis.importance import importance
    from nettrain.tasks.models.opening import open_model
    from nettrain.tasks.prepare import inference_backend

    path, data, overrides = sort_arguments(arguments)
    backend, model = inference_backend(device), open_model(path, weights, overrides)
    rows = with_labels(data, labels, "--labels needs DATA")
    items = importance(model, rows, repeats=repeats, seed=seed, device=backend)
    if as_json:
        print_json(items)
        return
    loss = score_kinds()[model.network.head.loss_name(model.network.target)].title
    lines = ([item["column"], f"{item['increase']:.4g}", f"{item['spread']:.2g}"] for item in items)
    click.echo(table([["column", f"increase in {loss}", "spread"], *lines]))
