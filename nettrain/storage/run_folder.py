"""A run folder: its files, how it is found, and who may train in it."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nettrain.errors import InputError, ModelError
from nettrain.storage.atomic import writing
from nettrain.storage.formats import FORMAT_VERSION, Json, parse_record
from nettrain.storage.lock import LOCK, HeldFolder, locked
from nettrain.storage.tensorboard import EVENTS

RUNS = Path("runs")
MARK = "# nettrain run "  # starts a run's config.yaml, which tells it from a user's own


@dataclass(frozen=True)
class Origin:
    """The config file and the overrides that a run was started with."""

    config: Path | None  # None for a config that was given as a dict
    overrides: tuple[str, ...]
    time: float  # of the latest start or resume

    def same_command(self, other: "Origin") -> bool:
        mine, theirs = (dict(text.partition("=")[::2] for text in each.overrides) for each in (self, other))
        return self.config == other.config and mine == theirs

    def to_json(self, folder: Path) -> Json:
        """Returns the record for a file in `folder`, stamped with this moment."""
        config = self.config and str(self.config)
        if self.config and self.config.is_relative_to(Path.cwd()):  # A project can move with its runs.
            config = os.path.relpath(self.config, folder.resolve())
        record = {"config": config, "overrides": self.overrides, "time": round(time.time(), 6)}
        return {"format_version": FORMAT_VERSION, **record}

    @classmethod
    def from_json(cls, record: Json, folder: Path) -> "Origin":
        config = record["config"] and (folder / record["config"]).resolve()
        return cls(config, tuple(record["overrides"]), float(record["time"]))


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.held: HeldFolder | None = None  # while it is claimed
        self._place_at(path)

    def follow(self) -> bool:
        """Takes up the folder's new name if it has been renamed, and tells whether it had."""
        if self.held is None or (path := self.held.path) == self.path:
            return False
        self._place_at(path)
        return True

    def _place_at(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.checkpoint = path / "checkpoint.safetensors"
        self.refit = path / "refit.safetensors"  # the checkpoint of the second pass
        self.student = path / "student.safetensors"  # the checkpoint of `train.distill`
        self.weights = path / "weights.bin"
        self.manifest = path / "weights.json"
        self.scores = path / "scores.json"
        self.out_of_fold = path / "out-of-fold.csv"
        self.events = path / EVENTS
        self.results = (self.weights, self.manifest, self.scores, self.out_of_fold)
        self.later_passes = (self.student, self.refit)  # the last first
        self.files = (
            self.config,
            self.metrics,
            self.checkpoint,
            *self.later_passes,
            self.events,
            *self.results,
        )

    def holds_run(self) -> bool:
        return self.checkpoint.is_file() or self.origin() is not None

    def origin(self) -> Origin | None:
        try:
            with self.config.open(encoding="utf-8") as file:
                if file.read(len(MARK)) != MARK:
                    return None
                return Origin.from_json(parse_record(self.config, file.readline()), self.path)
        except (OSError, ValueError, KeyError, TypeError, ModelError):
            return None  # One unreadable run must not hide the others.

    def heading(self, origin: Origin) -> str:
        """The first line of config.yaml."""
        return f"{MARK}{json.dumps(origin.to_json(self.path))}\n"


def runs_newest_first() -> list[tuple[RunFolder, Origin]]:
    folders = [RunFolder(path) for path in RUNS.glob("*")]
    runs = [(folder, origin) for folder in folders if (origin := folder.origin())]
    return sorted(runs, key=lambda run: run[1].time, reverse=True)


def make_numbered_folder(name: str) -> Path:
    pattern = re.compile(rf"{re.escape(name)}-([0-9]+)")
    number = max(
        (int(found[1]) for path in RUNS.glob("*") if (found := pattern.fullmatch(path.name))), default=0
    )
    with writing(RUNS):
        RUNS.mkdir(exist_ok=True)
        while True:  # Jobs that start together race for the same number.
            number += 1
            with suppress(FileExistsError):
                (path := RUNS / f"{name}-{number}").mkdir()
                return path


@contextmanager
def claim(out: Path | None, name: str) -> Iterator[RunFolder]:
    """Locks `out`, or else a new runs/NAME-N. A new folder is removed again if nothing gets written to it."""
    is_new = out is None or not out.exists()
    folder = RunFolder(out or make_numbered_folder(name))
    strangers = [path for path in folder.files if path.exists()]
    if strangers and not folder.holds_run():
        raise InputError(
            f"{folder.path} holds no run, but a run would replace its {strangers[0].name}.\n"
            "Give another --out, or move that file."
        )
    with writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
    with locked(folder.path) as folder.held:
        for file in folder.files:  # Even where a draft cannot be locked, the run's lock makes these ours.
            for draft in folder.path.glob(f".{file.name}.*.partial"):
                shutil.rmtree(draft, ignore_errors=True)
        try:
            yield folder
        finally:
            with suppress(OSError):
                if is_new and os.listdir(folder.path) == [LOCK]:
                    (folder.path / LOCK).unlink()
                    folder.path.rmdir()


@contextmanager
def claim_inside(sweep: HeldFolder, name: str) -> Iterator[RunFolder]:
    """A member's turn may come after its sweep's folder has been renamed."""
    with claim(sweep.path / name, "") as folder:
        yield folder
