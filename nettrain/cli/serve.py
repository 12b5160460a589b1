from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._models import threshold_option, weights_option
from nettrain.cli._options import PATH, device_option, json_option, overrides_argument, print_json

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("serve")
@click.argument("model", type=PATH)
@overrides_argument
@click.option(
    "--host", default="127.0.0.1", help="Any but the loopback needs NETTRAIN_TOKEN. Default: 127.0.0.1."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8000,
    help="0 takes a free one. Default: 8000.",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    default=1,
    help="Processes, each with the model. Default: 1.",
)
@threshold_option
@weights_option
@device_option
@json_option
@click.pass_context
def command(
    context: click.Context,
    model: Path,
    overrides: tuple[str, ...],
    host: str,
    port: int,
    workers: int,
    threshold: float | None,
    weights: Path | None,
    device: "Device",
    as_json: bool,
) -> None:
    """Answer HTTP requests with a model, and show a page to try it.

    KEY=VALUE says how to read requests, such as data.decimal=','.
    """
    from nettrain.serving import require_packages

    require_packages()
    from nettrain.serving.server import announce, serve
    from nettrain.tasks.models.opening import open_model

    serve(
        open_model(model, weights, overrides),
        host,
        port,
        device=device,
        threshold=threshold,
        workers=workers,
        plugins=context.find_root().params.get("plugins", ()),
        ready=(lambda url: print_json({"url": url})) if as_json else announce,
    )
