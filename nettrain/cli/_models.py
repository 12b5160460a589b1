"""What is shared by the commands that use a trained model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._options import PATH
from nettrain.errors import DataError, InputError

if TYPE_CHECKING:
    from nettrain.data.source import Source
    from nettrain.storage.model import Model

weights_option = click.option(
    "--weights", type=PATH, metavar="FILE", help="Raw weights for the network of the config given as MODEL."
)
labels_option = click.option(
    "--labels", type=PATH, metavar="FILE", help="The labels of DATA, if it is an IDX or NPY file."
)
threshold_option = click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Of two classes, call a row the rarer one from this probability. Default: the model's own, or 0.5.",
)
layer_option = click.option(
    "--layer",
    metavar="NAME",
    help="The named entry whose outputs are the features. Default: the head's input.",
)


def is_override(argument: str) -> bool:
    """Tells KEY=VALUE from a path, which may hold an = too, as in runs/rate=0.1."""
    return bool(re.match(r"(data|network|train)\.[^=/]+=", argument))


def sort_arguments(arguments: tuple[str, ...]) -> tuple[Path | None, Path | None, list[str]]:
    """MODEL, DATA and the overrides, any of which may be left out."""
    paths = [Path(text) for text in arguments if not is_override(text)]
    if len(paths) > 2:
        raise click.UsageError(f"Got unexpected extra argument ({paths[2]})")
    model, data, *_ = *paths, None, None
    return model, data, list(filter(is_override, arguments))


def with_labels(inputs: Path | None, labels: Path | None, needs: str) -> "Source | None":
    from nettrain.data.source import Source

    if inputs is not None:
        return Source(inputs=inputs, labels=labels) if labels else Source(file=inputs)
    if labels is not None:
        raise InputError(f"{needs}, the file of inputs that the labels belong to.")
    return None


@contextmanager
def suggesting_overrides() -> Iterator[None]:
    """An error may ask for a `data` key, but editing the config does not reach a trained model."""
    try:
        yield
    except DataError as error:
        if "`data" not in str(error):
            raise
        raise DataError(f"{error}\nTo say how a file is read, add data.KEY=VALUE to this command.") from None


def open_for_output(
    model: Path,
    weights: Path | None,
    overrides: tuple[str, ...],
    data: Path,
    output: Path | None,
    suffixes: list[str],
) -> "Model":
    """Opens the model, and makes sure that `output` will not replace any of the data."""
    from nettrain.storage.outputs import check_output, check_suffix
    from nettrain.tasks.models.opening import open_model

    opened = open_model(model, weights, overrides)
    if output:
        sources = opened.config.data.sources
        check_suffix(output, suffixes)
        check_output(
            output,
            data,
            *(path for each in sources for path in (each.path, each.labels, each.weights) if path),
        )
    return opened
