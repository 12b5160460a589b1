import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._options import config_argument, device_option, overrides_argument
from nettrain.cli._text import table
from nettrain.errors import RunError
from nettrain.notes import warn

if TYPE_CHECKING:
    from nettrain.backends import Device
    from nettrain.engine.checking import Finding


@click.command("check")
@config_argument
@overrides_argument
@device_option
def command(config: Path, overrides: tuple[str, ...], device: "Device") -> None:
    """Test a network's gradients, and the GPU against the CPU.

    Both checks start from random weights and take a few training rows. Each tensor's error is a share of
    its norm. The exit status is 1 if any is over its limit, unless the network is so sensitive to rounding
    that the check cannot tell.
    """
    from nettrain.engine.checking import failures
    from nettrain.tasks.check import check

    failed = []
    for title, findings in check(config, overrides, device):
        rows = [(f.name, result(f), f"{f.error:.1e}", f"{f.limit:.1e}") for f in findings]
        click.echo(f"{title}\n{table([('Tensor', 'Result', 'Error', 'Limit'), *rows], text_columns=2)}\n")
        failed += [finding for finding in failures(findings) if not finding.undecided]
        if any(finding.undecided for finding in findings):
            warn(
                "the check cannot tell whether the GPU is right: rounding alone changes this network's "
                "result by more than the limit. Check again with train.precision=float32."
            )
    if not all(math.isfinite(finding.error + finding.limit) for finding in failed):
        raise RunError(
            f"{config}: the loss or a gradient is not finite.\nLook for a formula that overflows or is "
            "undefined, such as a fractional power of a negative number, or lower train.learning_rate."
        )
    if failed:
        names = ", ".join(dict.fromkeys(finding.name for finding in failed))
        raise RunError(
            f"{config}: the check failed for {names}.\nLook at the last of these and the entries after it. "
            "Unless a formula there swings wildly, the fault is nettrain's: report it with this config."
        )


def result(finding: "Finding") -> str:
    return "ok" if finding.passed else "cannot tell" if finding.undecided else "FAILED"
