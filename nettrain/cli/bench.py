from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._options import config_argument, device_option, json_option, overrides_argument, print_json
from nettrain.notes import plural

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("bench")
@config_argument
@overrides_argument
@device_option
@json_option
def command(config: Path, overrides: tuple[str, ...], device: "Device", as_json: bool) -> None:
    """Time a training step, and show the path that ran.

    It trains on the config's own data for a moment, and writes no run.
    """
    from nettrain.tasks.bench import bench

    result = bench(config, overrides, device)
    if as_json:
        print_json(result)
        return
    seconds, steps = result["step_seconds"], result["steps_per_epoch"]
    click.echo(f"path:  {result['path']} ({result['device']}, {result['precision']})")
    click.echo(f"step:  {duration(seconds)} at a batch size of {result['batch_size']:,}")
    click.echo(f"epoch: {duration(seconds * steps)} for {plural(steps, 'step')}")


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:,.2f} s"
