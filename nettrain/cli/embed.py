from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import layer_option, open_for_output, weights_option
from nettrain.cli._options import PATH, device_option

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("embed")
@click.argument("model", type=PATH)
@click.argument("data", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="FILE.npy", required=True, help="Gets rows × features.")
@layer_option
@weights_option
@device_option
def command(
    model: Path, data: Path, output: Path, layer: str | None, weights: Path | None, device: "Device"
) -> None:
    """Write a layer's outputs for each row of DATA."""
    from nettrain.storage.predictions import save_npy
    from nettrain.tasks.predict import embed
    from nettrain.tasks.prepare import inference_backend

    backend = inference_backend(device)
    opened = open_for_output(model, weights, data, output, [".npy"])
    save_npy(embed(opened, data, layer=layer, device=backend), output)
