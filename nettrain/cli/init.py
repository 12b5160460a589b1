import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._options import PATH, overrides_argument
from nettrain.notes import note

if TYPE_CHECKING:
    from nettrain.recipes.recipe import Effort


@click.command("init")
@click.argument("data", type=PATH)
@overrides_argument
@click.option(
    "--label",
    metavar="COLUMN",
    multiple=True,
    help="The column to predict: its name, or its position from 1. Repeat it for several.",
)
@click.option("--horizon", type=click.IntRange(1), metavar="N", help="Forecast the label's next N steps.")
@click.option("--labels", type=PATH, metavar="FILE", help="The labels of an IDX or NPY file.")
@click.option("-o", "--output", type=PATH, metavar="CONFIG", help="Default: DATA's name with .yaml, here.")
@click.option(
    "--head",
    metavar="KIND",
    help="Any head, such as softmax, mse or index_learner. Default: by the label.",
)
@click.option(
    "--effort",
    type=click.Choice(["quick", "normal", "best"]),
    default="normal",
    help="How much the config trains. Default: normal.",
)
@click.option("--time-limit", type=float, metavar="SECONDS", help="Size the config for so long a `train`.")
def command(
    data: Path,
    overrides: tuple[str, ...],
    label: tuple[str, ...],
    horizon: int | None,
    labels: Path | None,
    output: Path | None,
    head: str | None,
    effort: "Effort",
    time_limit: float | None,
) -> None:
    """Write a commented config that trains well on a data file.

    KEY=VALUE sets a `data` key that the file needs, such as data.encoding=cp1252.
    """
    from nettrain.backends import start_early

    start_early()  # A config is sized for the GPU, if there is one.
    from nettrain.tasks.init import init, with_horizon

    columns = [int(name) if re.fullmatch(r"-?[1-9][0-9]{0,8}", name) else name for name in label]
    written = init(
        data,
        columns,
        with_horizon(overrides, horizon),
        output=output,
        head=head,
        labels=labels,
        effort=effort,
        time_limit=time_limit,
    )
    click.echo(written)
    plugins = click.get_current_context().find_root().params.get("plugins", ())
    options = [word for path in plugins for word in ("--plugin", path)]
    note(f"Next: {shlex.join(['nettrain', *options, 'train', str(written)])}")
