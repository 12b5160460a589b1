from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import weights_option
from nettrain.cli._options import PATH, device_option

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("generate")
@click.argument("model", type=PATH)
@click.option("--prompt", metavar="TEXT", default="", help="The text to go on from.")
@click.option(
    "--length", type=click.IntRange(0), metavar="N", default=500, help="Tokens to add. Default: 500."
)
@click.option(
    "--temperature",
    type=click.FloatRange(0),
    metavar="T",
    default=1.0,
    help="Divides the logits; 0 always takes the likeliest token. Default: 1.",
)
@click.option("--top-k", type=click.IntRange(1), metavar="K", help="Draw only among the K likeliest tokens.")
@click.option(
    "--top-p",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="P",
    help="Draw only among the fewest tokens whose probabilities add up to P.",
)
@click.option("--seed", type=click.IntRange(0), metavar="S", default=0, help="Fixes the draws. Default: 0.")
@weights_option
@device_option
def command(
    model: Path,
    prompt: str,
    length: int,
    temperature: float,
    top_k: int | None,
    top_p: float | None,
    seed: int,
    weights: Path | None,
    device: "Device",
) -> None:
    """Continue a text with a model of running text, and print the prompt and what follows."""
    from nettrain.engine.inference.decoder import Sampling
    from nettrain.tasks.generate import Writer, running_text_of
    from nettrain.tasks.models.opening import open_model
    from nettrain.tasks.prepare import inference_backend, inference_engine

    sampling, backend = Sampling(temperature, seed, top_k, top_p), inference_backend(device)
    opened = open_model(model, weights)
    for piece in Writer(running_text_of(opened), inference_engine(opened, backend)).write(
        prompt, length, sampling
    ):
        click.echo(piece, nl=False)
    click.echo()
