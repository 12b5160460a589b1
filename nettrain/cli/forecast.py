import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import open_for_output, sort_arguments, suggesting_overrides, weights_option
from nettrain.cli._options import PATH, device_option

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("forecast")
@click.argument("arguments", nargs=-1, required=True, metavar="MODEL [HISTORY] [KEY=VALUE]...")
@click.option("--future", type=PATH, metavar="FILE", help="The known columns, for each step to forecast.")
@click.option("-o", "--output", type=PATH, metavar="FILE", help="A .csv, .jsonl or .parquet file.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows as a JSON list.")
@weights_option
@device_option
@suggesting_overrides()
def command(
    arguments: tuple[str, ...],
    future: Path | None,
    output: Path | None,
    as_json: bool,
    weights: Path | None,
    device: "Device",
) -> None:
    """Forecast each series' next steps, with quantiles.

    HISTORY defaults to the training file, and may hold later rows and new series. Without -o, writes CSV to
    standard output. KEY=VALUE says how to read the files, such as data.skip=1.
    """
    from nettrain.storage.outputs import check_output
    from nettrain.storage.predictions import TABLE_WRITERS, json_rows, save_tables, write_csv
    from nettrain.tasks.forecast import forecast
    from nettrain.tasks.predict import LoadedModel
    from nettrain.tasks.prepare import inference_backend

    model, history, overrides = sort_arguments(arguments)
    if model is None:
        raise click.UsageError("Missing argument 'MODEL'.")
    backend = inference_backend(device, urgent=True)
    opened = open_for_output(model, weights, tuple(overrides), history or model, output, [*TABLE_WRITERS])
    if output and future:
        check_output(output, future)
    table = forecast(LoadedModel(opened, backend), history, future)
    if output:
        save_tables([table], output)
    if as_json:
        click.echo(json.dumps(json_rows(table)))
    elif not output:
        write_csv([table], sys.stdout.buffer)
