"""Writing a run's files, in an order that makes a kill at any moment harmless."""

import json
from collections.abc import Callable
from io import FileIO

from nettrain.storage.atomic import write_text, writing
from nettrain.storage.checkpoint import Checkpoint, write_checkpoint
from nettrain.storage.exports import write_raw
from nettrain.storage.formats import FORMAT_VERSION, Json
from nettrain.storage.model import Model
from nettrain.storage.run_folder import RunFolder


class RunWriter:
    """The checkpoint is the authority: `begin` brings config.yaml and metrics.jsonl back in line with it.

    A run that overwrites another does not call `begin`, and so touches nothing before its first checkpoint.
    """

    def __init__(self, folder: RunFolder, config_text: str, log_event: Callable[[Json], None]) -> None:
        self.folder = folder
        self._config_text, self._log_event = config_text, log_event
        self._metrics: FileIO | None = None

    def begin(self, metrics: str) -> None:
        write_text(self.folder.config, self._config_text)
        write_text(self.folder.metrics, metrics)
        self.folder.events.unlink(missing_ok=True)
        for line in metrics.splitlines():
            self._log_event(json.loads(line))
        with writing(self.folder.metrics):
            self._metrics = FileIO(self.folder.metrics, "a")

    def log(self, line: str, epoch: Json) -> None:
        """Appends to metrics.jsonl without waiting for the disk, since the checkpoint has the lines too."""
        if self._metrics is None:
            return
        data, written = line.encode(), 0
        with writing(self.folder.metrics):
            try:
                while written < len(data):
                    written += self._metrics.write(data[written:])
            except OSError:
                self._metrics.truncate(self.folder.metrics.stat().st_size - written)  # No half line.
                raise
        self._log_event(epoch)

    def save(self, checkpoint: Checkpoint) -> None:
        write_checkpoint(self.folder.checkpoint, checkpoint)
        self.folder.scores.unlink(missing_ok=True)
        if self._metrics is None:
            self.folder.weights.unlink(missing_ok=True)
            self.folder.manifest.unlink(missing_ok=True)
            self.begin(checkpoint.metrics)

    def save_weights(self, model: Model) -> None:
        write_raw(model, self.folder.weights)

    def save_scores(self, scores: Json) -> None:
        write_text(self.folder.scores, json.dumps({"format_version": FORMAT_VERSION, **scores}) + "\n")

    def close(self) -> None:
        if self._metrics is not None:
            self._metrics.close()
