from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from nettrain.cli._options import (
    PATH,
    config_argument,
    device_option,
    json_option,
    overrides_argument,
    print_json,
)
from nettrain.cli._progress import Display, exit_stopped
from nettrain.cli._scores import summary
from nettrain.notes import plural
from nettrain.ranks import one_thread_a_rank

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("train")
@config_argument
@overrides_argument
@click.option("--out", type=PATH, metavar="DIR", help="The run folder. Default: a new runs/NAME-N.")
@click.option("--resume", is_flag=True, help="Continue the run, or start it if it has no checkpoint yet.")
@click.option(
    "--overwrite", is_flag=True, help="Replace the run in --out, once the new one has a checkpoint."
)
@device_option
@json_option
def command(
    config: Path,
    overrides: tuple[str, ...],
    out: Path | None,
    resume: bool,
    overwrite: bool,
    device: "Device",
    as_json: bool,
) -> None:
    """Train a network, then score it on the test data.

    KEY=VALUE overrides a key of the config, such as train.epochs=5 or network.0.dense=512.
    Ctrl-C saves the run and prints the command that resumes it.
    """
    started = monotonic()  # A time limit counts the imports too.
    one_thread_a_rank()
    from nettrain.tasks.training.signals import Stopped
    from nettrain.tasks.training.train import train

    try:
        with closing(Display()) as display:
            result = train(
                config,
                overrides,
                out=out,
                resume=resume,
                overwrite=overwrite,
                device=device,
                watch=display,
                started=started,
            )
    except Stopped as stop:
        exit_stopped(stop, ["train", str(config), *overrides], device)
    if as_json:
        print_json(result)
        return
    kept = f"; the scores are those of epoch {result['kept']['epoch']:,}" if "kept" in result else ""
    click.echo(f"run:   {result['run']} ({plural(result['epochs'], 'epoch')}{kept})")
    scores = result | result.get("kept", {})
    for split in ("train", "valid", "test"):
        if score := scores.get(split):
            click.echo(f"{split + ':':6} {summary(score)}")
    if "distill" in result:
        click.echo(f"model: {student_line(result['distill'])}")


def student_line(student: dict[str, Any]) -> str:
    sizes = f"{student['parameters']:,} parameters, from {student['teacher_parameters']:,}"
    which = f"the student ({sizes})" if student["is_close"] else "the teacher, since the student is not close"
    return (
        f"{which}; they agree to {student['agreement']:.1%} on {student['rows']:,} rows that the student has "
        f"not seen, for an estimated {student['added_loss']:+.1%} in loss"
    )
