import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import (
    labels_option,
    layer_option,
    sort_arguments,
    suggesting_overrides,
    threshold_option,
    weights_option,
    with_labels,
)
from nettrain.cli._options import PATH, device_option, json_option, print_json
from nettrain.cli._scores import MOST_CLASSES_IN_MATRIX, details

if TYPE_CHECKING:
    from nettrain.backends import Device


def parse_top_k(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    return (
        None
        if text is None
        else tuple(click.IntRange(min=1)(part, option, context) for part in text.split(","))
    )


@click.command("eval")
@click.argument(
    "arguments", nargs=-1, type=click.Path(readable=False), metavar="[MODEL] [DATA] [KEY=VALUE]..."
)
@click.option(
    "--top-k", metavar="K,K…", callback=parse_top_k, help="Such as 1,5. Default: the model's train.top_k."
)
@click.option(
    "--confusion", is_flag=True, help="Add the confusion matrix, and each class's precision and recall."
)
@click.option("--worst", type=click.IntRange(min=1), metavar="N", help="Add the N rows of the highest loss.")
@threshold_option
@labels_option
@weights_option
@layer_option
@click.option(
    "--neighbors", type=PATH, metavar="FILE", help="An index learner's labelled rows. Default: data.train."
)
@click.option("--neighbor-labels", type=PATH, metavar="FILE", help="Their labels, if they are in IDX or NPY.")
@click.option(
    "--neighbors-from", type=click.IntRange(min=1), metavar="N", help="Take only the first N of them."
)
@device_option
@json_option
@suggesting_overrides()
def command(
    arguments: tuple[str, ...],
    top_k: tuple[int, ...] | None,
    confusion: bool,
    worst: int | None,
    threshold: float | None,
    labels: Path | None,
    weights: Path | None,
    layer: str | None,
    neighbors: Path | None,
    neighbor_labels: Path | None,
    neighbors_from: int | None,
    device: "Device",
    as_json: bool,
) -> None:
    """Score a model, such as by NLL and top-k mistakes, or RMSE and MAE.

    MODEL is a run folder, an exported .bin or .safetensors file, or a config, which stands for its newest
    run unless --weights is given. Without MODEL, the newest run is scored. DATA defaults to the model's
    test data, else its validation data. KEY=VALUE says how to read the data, such as data.skip=1.
    """
    from nettrain.tasks.evaluate import evaluate
    from nettrain.tasks.models.opening import open_model
    from nettrain.tasks.prepare import inference_backend

    model, data, overrides = sort_arguments(arguments)
    backend = inference_backend(device)
    score = evaluate(
        open_model(model, weights, overrides),
        with_labels(data, labels, "--labels needs DATA"),
        top_k=top_k,
        confusion=confusion,
        threshold=threshold,
        worst=worst,
        widest_matrix=math.inf if as_json else MOST_CLASSES_IN_MATRIX,
        layer=layer,
        neighbors=with_labels(neighbors, neighbor_labels, "--neighbor-labels needs --neighbors"),
        neighbors_from=neighbors_from,
        device=backend,
    )
    if as_json:
        print_json(score)
    else:
        click.echo(details(score))
