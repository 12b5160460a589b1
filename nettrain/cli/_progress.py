"""Training's progress on standard error. An epoch can take a millisecond, so most calls must do nothing."""

import shlex
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakKeyDictionary

import click

from nettrain.cli._scores import score_line

if TYPE_CHECKING:
    from nettrain.tasks.training.progress import Progress
    from nettrain.tasks.training.signals import Stopped

MOST_QUICK_LINES = 100


class Display:
    """A line for each epoch, thinned out in long runs of quick epochs, and on a terminal also a bar."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._bar: Any = None
        self._last_line = time.monotonic()

    def __call__(self, progress: "Progress") -> None:
        with suppress(OSError):  # Ctrl-C also ends a `| tee log`, and the run must live to save itself.
            self._show(progress)

    def _show(self, progress: "Progress") -> None:
        if self._on_terminal:
            self._move_bar(progress)
        if progress.position.step == 0 and progress.last:
            every, now = -(-progress.planned_epochs // MOST_QUICK_LINES), time.monotonic()
            if progress.epoch % every == 0 or now > self._last_line + 1 or progress.finished():
                self._last_line = now
                (self._bar.write if self._on_terminal else print)(
                    epoch_line(progress.last, progress.planned_epochs), file=sys.stderr
                )
        if progress.finished():
            self.close()

    def _move_bar(self, progress: "Progress") -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = "{percentage:3.0f}%|{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}]"
            self._bar = tqdm(
                total=progress.epochs, initial=progress.epochs_done, bar_format=layout, leave=False
            )
        self._bar.total = progress.planned_epochs
        self._bar.update(progress.epochs_done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class SweepDisplay:
    """Shows a sweep's progress: on a terminal, one bar for all the members."""

    def __init__(self, members: int) -> None:
        from tqdm import tqdm

        layout = "{percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"
        self._bar: Any = tqdm(total=members, bar_format=layout, leave=False, disable=None, delay=1)
        self._done: WeakKeyDictionary[Progress, float] = WeakKeyDictionary()

    def __call__(self, progress: "Progress") -> None:
        if not self._bar.disable:
            done = 1 if progress.finished() else progress.epochs_done / progress.epochs
            with suppress(OSError):
                self._bar.update(min(done - self._done.get(progress, 0), self._bar.total - self._bar.n))
            self._done[progress] = done

    def close(self) -> None:
        self._bar.close()


def exit_stopped(stop: "Stopped", arguments: list[str], device: str) -> NoReturn:
    print(stop, file=sys.stderr)
    if stop.run:
        flags = ["--out", str(stop.run), "--resume", *(["--device", device] if device != "auto" else [])]
        paths = click.get_current_context().find_root().params["plugins"]
        plugins = [word for path in paths for word in ("--plugin", path)]
        print(f"Resume with:\n{shlex.join(['nettrain', *plugins, *arguments, *flags])}", file=sys.stderr)
    sys.exit(stop.exit_status)


def epoch_line(epoch: dict[str, Any], epochs: int) -> str:
    scores = (
        f"{split}: {score_line(epoch[split], counts=False)}" for split in ("train", "valid") if split in epoch
    )
    return "  ".join(
        [f"epoch {epoch['epoch']:>{len(str(epochs))}}/{epochs}", *scores, f"{epoch['seconds']:.3g} s"]
    )
