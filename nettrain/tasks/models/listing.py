"""The runs under runs/, as their folders describe them."""

from contextlib import suppress
from pathlib import Path

from nettrain.errors import ModelError
from nettrain.storage.formats import Json, parse_record
from nettrain.storage.run_folder import RUNS, RunFolder
from nettrain.storage.sweep_folder import SweepFolder


def runs_in(paths: list[Path]) -> list[Path]:
    """A sweep's folder stands for its runs."""
    return [run for path in paths for run in (path.is_dir() and SweepFolder(path).members()) or [path]]


def list_runs() -> list[Json]:
    """The newest first. One that has not finished has no `epochs` and no scores."""
    folders = map(RunFolder, runs_in(sorted(RUNS.glob("*"))))
    found = [(folder, origin) for folder in folders if (origin := folder.origin())]
    items: list[Json] = []
    for folder, origin in sorted(found, key=lambda run: -run[1].time):
        scores: Json = {}
        with suppress(OSError, ModelError):  # One unreadable run must not hide the others.
            scores = parse_record(folder.scores, folder.scores.read_bytes())
        shown: Json = {key: scores[key] for key in ("epochs", "valid", "test") if key in scores}
        items.append({"model": str(folder.path), "overrides": list(origin.overrides), **shown})
    return items
