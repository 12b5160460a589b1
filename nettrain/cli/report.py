from pathlib import Path

import click

from nettrain.cli._options import PATH


@click.command("report")
@click.argument("runs", type=PATH, nargs=-1, required=True, metavar="RUN...")
@click.option(
    "-o", "--output", type=PATH, default="report.html", show_default=True, metavar="FILE", help="The page."
)
def command(runs: tuple[Path, ...], output: Path) -> None:
    """Write one HTML page of curves and confusion matrix.

    Several runs are overlaid. The page needs no other file and no network.
    """
    from nettrain.tasks.report import write_report

    write_report(runs, output)
    click.echo(output)
