from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import layer_option, open_for_output, suggesting_overrides, weights_option
from nettrain.cli._options import PATH, device_option, overrides_argument

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("embed")
@click.argument("model", type=PATH)
@click.argument("data", type=PATH)
@overrides_argument
@click.option("-o", "--output", type=PATH, metavar="FILE.npy", required=True, help="Gets rows × features.")
@layer_option
@weights_option
@device_option
@suggesting_overrides()
def command(
    model: Path,
    data: Path,
    overrides: tuple[str, ...],
    output: Path,
    layer: str | None,
    weights: Path | None,
    device: "Device",
) -> None:
    """Write a layer's outputs for each row of DATA.

    KEY=VALUE says how to read DATA, such as data.skip=1.
    """
    from nettrain.storage.predictions import save_npy
    from nettrain.tasks.predict import LoadedModel, embed
    from nettrain.tasks.prepare import backend_for_file

    opened = open_for_output(model, weights, overrides, data, output, [".npy"])
    save_npy(embed(LoadedModel(opened, backend_for_file(opened, data, device)), data, layer=layer), output)
