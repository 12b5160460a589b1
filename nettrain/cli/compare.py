from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nettrain.cli._models import labels_option, with_labels
from nettrain.cli._options import PATH, device_option, json_option, print_json
from nettrain.cli._scores import score_line
from nettrain.cli._text import table
from nettrain.errors import InputError

if TYPE_CHECKING:
    from nettrain.backends import Device


@click.command("compare")
@click.argument("models", nargs=-1, type=PATH, metavar="[MODEL]...")
@click.option(
    "--data", type=PATH, metavar="DATA", help="Labelled rows. Default: those that all the models held out."
)
@labels_option
@device_option
@json_option
def command(
    models: tuple[Path, ...], data: Path | None, labels: Path | None, device: "Device", as_json: bool
) -> None:
    """Score models on the same rows, and say which differences are real.

    The best comes first, and each has a 95% interval for how much higher its loss is. A sweep stands for its
    runs. Without MODEL, lists the runs under runs/.
    """
    from nettrain.layers.heads.scores import score_kinds
    from nettrain.tasks.analysis.compare import Candidate, compare
    from nettrain.tasks.models.listing import list_runs, runs_in
    from nettrain.tasks.models.opening import open_model
    from nettrain.tasks.prepare import inference_backend

    rows = with_labels(data, labels, "--labels needs --data")
    if not models:
        if rows:
            raise InputError("--data needs the models to score on it.\nName them, as in runs/*.")
        print_json(list_runs()) if as_json else click.echo(runs_table(list_runs()))
        return
    backend = inference_backend(device)
    candidates = [Candidate(str(path), open_model(path), rows) for path in runs_in(list(models))]
    items, network = compare(candidates, backend), candidates[0].model.network
    loss = score_kinds()[network.head.loss_name(network.target)].title
    print_json(items) if as_json else click.echo(comparison_table(items, loss))


def comparison_table(items: list[dict[str, Any]], loss: str) -> str:
    lines = [
        ["model", loss, "difference", "95% interval", ""],
        [items[0]["model"], f"{items[0]['loss']:.5g}", "", "", "best"],
    ]
    for item in items[1:]:
        low, high = item["low"], item["high"]
        interval = (
            ["", ""]
            if low is None
            else [f"{low:+.3g} to {high:+.3g}", "worse" if low > 0 else "may be as good"]
        )
        lines.append([item["model"], f"{item['loss']:.5g}", f"{item['difference']:+.3g}", *interval])
    return table(lines)


def runs_table(runs: list[dict[str, Any]]) -> str:
    def line(run: dict[str, Any]) -> list[str]:
        scores = (score_line(run[split], counts=False) if split in run else "" for split in ("valid", "test"))
        return [run["model"], str(run.get("epochs", "unfinished")), *scores, " ".join(run["overrides"])]

    heading = ["run", "epochs", "valid", "test", "overrides"]
    return table([heading, *map(line, runs)], len(heading)) if runs else "There are no runs under runs/."
