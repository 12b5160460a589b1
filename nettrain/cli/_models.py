"""What is shared by the commands that use a trained model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._options import PATH
from nettrain.errors import DataError

if TYPE_CHECKING:
    from nettrain.storage.model import Model

weights_option = click.option(
    "--weights", type=PATH, metavar="FILE", help="Raw weights for the network of the config given as MODEL."
)
layer_option = click.option(
    "--layer",
    metavar="NAME",
    help="The named entry whose outputs are the features. Default: the head's input.",
)


def is_override(argument: str) -> bool:
    """Tells KEY=VALUE from a path, which may hold an = too, as in runs/rate=0.1."""
    return bool(re.match(r"(data|network|train)\.[^=/]+=", argument))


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
