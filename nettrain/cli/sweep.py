from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nettrain.cli._options import PATH, config_argument, device_option, json_option, print_json
from nettrain.cli._progress import SweepDisplay, exit_stopped
from nettrain.cli._scores import score_line
from nettrain.cli._text import table
from nettrain.errors import RunError
from nettrain.ranks import one_thread_a_rank

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("sweep")
@config_argument
@click.argument("arguments", nargs=-1, required=True, metavar="KEY=A,B,C...")
@click.option("--out", type=PATH, metavar="DIR", help="For the runs. Default: a new runs/NAME-sweep-N.")
@click.option("--resume", is_flag=True, help="Continue the sweep, or start it if there is none yet.")
@device_option
@json_option
def command(
    config: Path, arguments: tuple[str, ...], out: Path | None, resume: bool, device: "Device", as_json: bool
) -> None:
    """Train every combination of values, and rank them by validation score.

    For example: train.learning_rate=1e-3,3e-3 network.0.dense=128,256 train.epochs=10.
    On a GPU, small networks train side by side.
    """
    one_thread_a_rank()
    from nettrain.config.grid import Grid
    from nettrain.tasks.sweep.grid import sweep
    from nettrain.tasks.training.signals import Stopped

    grid = Grid(arguments)
    try:
        with closing(SweepDisplay(len(grid.combinations()))) as display:
            ranking = sweep(config, arguments, out=out, resume=resume, device=device, watch=display)
    except Stopped as stop:
        exit_stopped(stop, ["sweep", str(config), *arguments], device)
    if as_json:
        print_json(ranking.members)
    else:
        rows = [row(member, grid.varied(member["overrides"])) for member in ranking.members]
        heading = ["run", *(each.partition("=")[0] for each in grid.varied(grid.combinations()[0])), "valid"]
        click.echo(table([heading, *rows], text_columns=len(heading)))
    if not ranking.members[0]["valid"]:
        raise RunError("Every member diverged. Try lower values of train.learning_rate.")


def row(member: dict[str, Any], varied: list[str]) -> list[str]:
    score = score_line(member["valid"], counts=False) if member["valid"] else "diverged"
    return [member["run"], *(each.partition("=")[2] for each in varied), score]
