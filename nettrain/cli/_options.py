"""Arguments and options that several commands share."""

import json
from pathlib import Path

import click

# Whoever opens a path reports what is wrong with it, so that Python callers get the same message.
PATH = click.Path(path_type=Path, readable=False)

config_argument = click.argument("config", type=PATH)
overrides_argument = click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="Where to compute. The default, auto, takes an NVIDIA GPU if there is one.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON value.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, allow_nan=False))
