import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import open_for_output, suggesting_overrides, threshold_option, weights_option
from nettrain.cli._options import PATH, device_option, overrides_argument
from nettrain.errors import InputError

if TYPE_CHECKING:
    from nettrain.backends import Device


def parse_columns(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    columns: dict[str, str] = {}
    for item in text.split(","):
        name, equals, source = (part.strip() for part in item.partition("="))
        if not name or (equals and not source):
            raise click.BadParameter(f"expected COLUMN or NAME=COLUMN, but found {item!r}.")
        if name in columns:
            raise click.BadParameter(f"{name!r} is given twice.")
        columns[name] = source or name
    return columns


@click.command("predict")
@click.argument("model", type=PATH)
@click.argument("data", type=PATH)
@overrides_argument
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="A .csv, .jsonl or .parquet file; .npy for the probabilities, numbers or reconstructions alone; "
    "or a folder for masks.",
)
@click.option("--probabilities", is_flag=True, help="Add a p_CLASS column for each class.")
@click.option("--explain", is_flag=True, help="For a table, add base and each column's effect_COLUMN.")
@click.option(
    "--columns",
    metavar="NAME=COLUMN,…",
    callback=parse_columns,
    help="Pick and rename, such as ImageId=row,Label=prediction. `row` counts from 1.",
)
@threshold_option
@weights_option
@device_option
@suggesting_overrides()
def command(
    model: Path,
    data: Path,
    overrides: tuple[str, ...],
    output: Path | None,
    probabilities: bool,
    explain: bool,
    columns: dict[str, str] | None,
    threshold: float | None,
    weights: Path | None,
    device: "Device",
) -> None:
    """Predict each row of DATA, in order; it needs no labels.

    Without -o, writes CSV to standard output. KEY=VALUE says how to read DATA, such as data.skip=1.
    """
    from nettrain.storage.outputs import check_output, check_suffix
    from nettrain.storage.predictions import TABLE_WRITERS, save_npy, save_tables, write_csv
    from nettrain.tasks.predict import LoadedModel, predict, predict_array, save_masks
    from nettrain.tasks.prepare import backend_for_file

    suffixes = [*TABLE_WRITERS, ".npy"]
    is_folder = output is not None and (output.is_dir() or not output.suffix)
    opened = open_for_output(model, weights, overrides, data, None if is_folder else output, suffixes)
    loaded = LoadedModel(opened, backend_for_file(opened, data, device))
    if output and (is_folder or output.suffix.lower() == ".npy"):
        if is_folder and not opened.network.target.mask_size:
            check_suffix(output, suffixes)
            check_output(output)
        if columns or explain or threshold is not None:
            option = "--columns" if columns else "--explain" if explain else "--threshold"
            raise InputError(
                f"{output} would hold {'masks' if is_folder else 'numbers'} alone, with no {option}.\n"
                "Write a .csv file instead."
            )
        if is_folder:
            save_masks(loaded, data, output)
        else:
            save_npy(predict_array(loaded, data), output)
        return
    tables = predict(
        loaded, data, probabilities=probabilities, columns=columns, threshold=threshold, explain=explain
    )
    if output:
        save_tables(tables, output)
    else:
        write_csv(tables, sys.stdout.buffer)
