"""Writing a run's files, in an order that makes a kill at any moment harmless."""

import json
import os
from collections.abc import Callable
from io import FileIO
from pathlib import Path

import pyarrow as pa

from nettrain.errors import NettrainError
from nettrain.storage.atomic import write_text, writing
from nettrain.storage.checkpoint import Checkpoint, write_checkpoint
from nettrain.storage.exports import write_raw
from nettrain.storage.formats import FORMAT_VERSION, Json
from nettrain.storage.model import Model
from nettrain.storage.predictions import save_tables
from nettrain.storage.run_folder import RunFolder


class RunWriter:
    """The checkpoint is the authority: `begin` brings config.yaml and metrics.jsonl back in line with it.

    A run that overwrites another does not call `begin`, and so touches nothing before its first checkpoint.
    """

    def __init__(self, folder: RunFolder, config_text: str, log_event: Callable[[Path, Json], None]) -> None:
        self.folder = folder
        self._config_text, self._log_event = config_text, log_event
        self._metrics: FileIO | None = None

    def begin(self, metrics: str) -> None:
        self._write(lambda folder: write_text(folder.config, self._config_text))
        self._write(lambda folder: write_text(folder.metrics, metrics))
        self.folder.events.unlink(missing_ok=True)
        for line in metrics.splitlines():
            self._log_epoch(json.loads(line))
        with writing(self.folder.metrics):
            self._metrics = FileIO(self.folder.metrics, "a")

    def record(self, config_text: str) -> None:
        """Writes the config that the run has settled on."""
        if config_text != self._config_text:
            self._config_text = config_text
            self._write(lambda folder: write_text(folder.config, config_text))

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
                self._metrics.truncate(os.fstat(self._metrics.fileno()).st_size - written)  # No half line.
                raise
        self._log_epoch(epoch)

    def save(self, checkpoint: Checkpoint) -> None:
        """New weights make the later passes stale. Those go first, or a kill could leave them beside."""
        self.folder.follow()
        for path in self.folder.later_passes:
            path.unlink(missing_ok=True)
        self.restate(checkpoint)

    def restate(self, checkpoint: Checkpoint) -> None:
        """Saves other settings for the same weights."""
        self._write(lambda folder: write_checkpoint(folder.checkpoint, checkpoint))
        self.folder.scores.unlink(missing_ok=True)
        self.folder.out_of_fold.unlink(missing_ok=True)
        if self._metrics is None:
            self.folder.weights.unlink(missing_ok=True)
            self.folder.manifest.unlink(missing_ok=True)
            self.begin(checkpoint.metrics)

    def save_weights(self, model: Model) -> None:
        self._write(lambda folder: write_raw(model, folder.weights))

    def save_out_of_fold(self, table: pa.Table) -> None:
        self._write(lambda folder: save_tables([table], folder.out_of_fold))

    def save_scores(self, scores: Json) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **scores}) + "\n"
        self._write(lambda folder: write_text(folder.scores, text))

    def _log_epoch(self, epoch: Json) -> None:
        self._write(lambda folder: self._log_event(folder.events, epoch))

    def _write(self, write: Callable[[RunFolder], None]) -> None:
        """Writes into the folder under its present name, which may change at any moment, even during the
        write."""
        self.folder.follow()
        try:
            write(self.folder)
        except NettrainError:
            if not self.folder.follow():
                raise
            write(self.folder)

    def close(self) -> None:
        if self._metrics is not None:
            self._metrics.close()


class RefitWriter(RunWriter):
    """The second pass has a checkpoint of its own. metrics.jsonl stays that of the first."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder, "", lambda path, epoch: None)

    def save(self, checkpoint: Checkpoint) -> None:
        self._write(lambda folder: write_checkpoint(folder.refit, checkpoint))


class StudentWriter(RefitWriter):
    def save(self, checkpoint: Checkpoint) -> None:
        self._write(lambda folder: write_checkpoint(folder.student, checkpoint))
