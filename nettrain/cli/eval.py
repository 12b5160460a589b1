import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import is_override, layer_option, suggesting_overrides, weights_option
from nettrain.cli._options import PATH, device_option, json_option, print_json
from nettrain.cli._scores import MOST_CLASSES_IN_MATRIX, confusion_tables, score_line
from nettrain.errors import InputError

if TYPE_CHECKING:
    from nettrain.backends import Device
    from nettrain.data.settings import Source


def parse_top_k(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    return (
        None
        if text is None
        else tuple(click.IntRange(min=1)(part, option, context) for part in text.split(","))
    )


def sort_arguments(arguments: tuple[str, ...]) -> tuple[Path | None, Path | None, list[str]]:
    """MODEL, DATA and the overrides, any of which may be left out."""
    paths = [Path(text) for text in arguments if not is_override(text)]
    if len(paths) > 2:
        raise click.UsageError(f"Got unexpected extra argument ({paths[2]})")
    model, data, *_ = *paths, None, None
    return model, data, list(filter(is_override, arguments))


def with_labels(inputs: Path | None, labels: Path | None, needs: str) -> "Source | None":
    from nettrain.data.settings import Source

    if inputs is not None:
        return Source(inputs=inputs, labels=labels) if labels else Source(file=inputs)
    if labels is not None:
        raise InputError(f"{needs}, the file of inputs that the labels belong to.")
    return None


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
@click.option("--labels", type=PATH, metavar="FILE", help="The labels of DATA, if it is an IDX or NPY file.")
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
        widest_matrix=math.inf if as_json else MOST_CLASSES_IN_MATRIX,
        layer=layer,
        neighbors=with_labels(neighbors, neighbor_labels, "--neighbor-labels needs --neighbors"),
        neighbors_from=neighbors_from,
        device=backend,
    )
    if as_json:
        print_json(score)
        return
    click.echo(score_line(score))
    if confusion:
        click.echo(f"\n{confusion_tables(score['confusion'])}")
