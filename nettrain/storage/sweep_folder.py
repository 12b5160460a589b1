"""A sweep's folder: a numbered run folder for each member, and a record of which is which."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nettrain.errors import InputError, ModelError
from nettrain.storage.atomic import write_text
from nettrain.storage.formats import damaged, parse_record, reading
from nettrain.storage.run_folder import RUNS, Origin, RunFolder

RECORD = ".sweep.json"  # Hidden, so that FOLDER/* names just the runs.


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def holds_sweep(self) -> bool:
        return (self.path / RECORD).is_file()

    def check_usable(self, resume: bool) -> None:
        if self.holds_sweep() and not resume:
            raise InputError(
                f"{self.path} already holds a sweep.\nAdd --resume to continue it, or give another --out."
            )
        if not self.holds_sweep() and (RunFolder(self.path).holds_run() or self._numbered_runs()):
            raise InputError(f"{self.path} holds no sweep, but other runs.\nGive another --out.")

    def enrol(self, origin: Origin, members: Sequence[Sequence[str]]) -> list[Path]:
        """A folder for each member, known by the overrides that set it apart. It is the same on resume."""
        known = self._read()[1] if self.holds_sweep() else []
        numbers = {overrides: number for number, overrides in enumerate(known, 1)}
        wanted = [numbers.setdefault(tuple(sorted(member)), len(numbers) + 1) for member in members]
        record = origin.to_json(self.path) | {"members": list(numbers)}
        write_text(self.path / RECORD, json.dumps(record) + "\n")
        return [self.path / str(number) for number in wanted]

    def members(self) -> list[Path]:
        """Returns the runs that have a checkpoint, if this is a sweep."""
        return self._numbered_runs() if self.holds_sweep() else []

    def origin(self) -> Origin | None:
        with suppress(ModelError):  # One unreadable sweep must not hide the others.
            return self._read()[0]
        return None

    def _numbered_runs(self) -> list[Path]:
        numbered = (path for path in self.path.glob("*") if path.name.isdecimal())
        return sorted((p for p in numbered if RunFolder(p).checkpoint.exists()), key=lambda p: int(p.name))

    def _read(self) -> tuple[Origin, list[tuple[str, ...]]]:
        path = self.path / RECORD
        with reading(path):
            record = parse_record(path, path.read_bytes())
        try:
            return Origin.from_json(record, self.path), [tuple(map(str, each)) for each in record["members"]]
        except (KeyError, TypeError, ValueError):
            raise damaged(path, "it does not list a sweep's members") from None


def sweep_to_resume(origin: Origin) -> Path | None:
    """The newest sweep that the same command started."""
    found = ((SweepFolder(record.parent).origin(), record.parent) for record in RUNS.glob(f"*/{RECORD}"))
    same = [(started.time, path) for started, path in found if started and started.same_command(origin)]
    return max(same)[1] if same else None
