from pathlib import Path

import click

from nettrain.cli._models import weights_option
from nettrain.cli._options import PATH


@click.command("export")
@click.argument("model", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    required=True,
    help="A .bin, .safetensors or .onnx file, or a folder.",
)
@weights_option
def command(model: Path, output: Path, weights: Path | None) -> None:
    """Write a model as raw floats, safetensors or ONNX.

    The suffix of FILE chooses the format. A .bin file gets a .json manifest beside it.
    Without a suffix, a pretrained language model becomes a folder for Hugging Face's transformers.
    """
    from nettrain.tasks.export import export
    from nettrain.tasks.models.opening import open_model

    for path in export(open_model(model, weights), output):
        click.echo(path)
