"""Training's progress on standard error. An epoch can take a millisecond, so most calls must do nothing."""

import sys
import time
from typing import TYPE_CHECKING, Any

from nettrain.cli._scores import score_line

if TYPE_CHECKING:
    from nettrain.tasks.progress import Progress

MOST_QUICK_LINES = 100


class Display:
    """A line for each epoch, thinned out in long runs of quick epochs, and on a terminal also a bar."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._bar: Any = None
        self._last_line = time.monotonic()

    def __call__(self, progress: "Progress") -> None:
        if self._on_terminal:
            self._move_bar(progress)
        if progress.position.step == 0 and progress.last:
            every, now = -(-progress.epochs // MOST_QUICK_LINES), time.monotonic()
            if progress.epoch % every == 0 or now > self._last_line + 1 or progress.finished():
                self._last_line = now
                (self._bar.write if self._on_terminal else print)(
                    epoch_line(progress.last, progress.epochs), file=sys.stderr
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
        self._bar.update(progress.epochs_done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def epoch_line(epoch: dict[str, Any], epochs: int) -> str:
    scores = (
        f"{split}: {score_line(epoch[split], counts=False)}" for split in ("train", "valid") if split in epoch
    )
    return "  ".join(
        [f"epoch {epoch['epoch']:>{len(str(epochs))}}/{epochs}", *scores, f"{epoch['seconds']:.3g} s"]
    )
