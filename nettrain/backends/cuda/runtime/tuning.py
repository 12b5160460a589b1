"""Choices made by timing. They change the rounding, so they are kept: on disk, and in checkpoints."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from nettrain.backends.cuda.driver import is_shared
from nettrain.machine import cache_folder
from nettrain.notes import note

_provisional: set[Path] = set()  # A process keeps to these, so that its own runs agree with one another.


class Tuning:
    def __init__(self) -> None:
        self.choices: dict[str, Any] = {}  # by set-up (card and library), then by problem
        self._folder = cache_folder("tuning")

    def choose(self, library: str, setup: str, problem: str, measure: Callable[[], int]) -> int:
        stored = self.choices.get(library)
        if stored and stored["setup"] != setup:
            old = stored["setup"]
            note(f"This run was tuned for {old}, and is tuned again for {setup}. Last digits may differ.")
        if not stored or stored["setup"] != setup:
            stored = self.choices[library] = {"setup": setup, "choices": {}}
        if problem not in stored["choices"]:
            stored["choices"][problem] = self._cached(f"{setup}: {problem}", measure)
        return int(stored["choices"][problem])

    def _cached(self, key: str, measure: Callable[[], int]) -> int:
        path = self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]
        # What is timed beside other processes serves only until a run has the card to itself.
        if path in _provisional or (not os.path.exists(path) and is_shared()):
            _provisional.add(path)
            path = path.with_suffix(".provisional")
        with suppress(OSError, ValueError):
            return int(path.read_text())
        choice = measure()
        with suppress(OSError, ValueError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), path.open("x") as file:
                file.write(str(choice))
            return int(path.read_text())  # Of two runs that measure at once, both take the first's answer.
        return choice
