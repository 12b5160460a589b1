"""An input that is a sound, as a sequence of log-mel steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema
from nettrain.data.features.features import Features
from nettrain.data.features.fitting import fit_features
from nettrain.data.features.mel import Audio
from nettrain.data.features.scaling import each_band, fit_band_scaler
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.base import Column
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import CellForm
from nettrain.data.inputs.main import Opened
from nettrain.data.inputs.series import Series
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers.media import open_filled
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.readers.sequences.steps import SoundSteps
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.notes import note
from nettrain.rows import RaggedRows


@dataclass(frozen=True, eq=False)
class Sound(Series):
    kind: ClassVar[str] = "sound"
    cells_hold = "paths"
    noun: ClassVar[str] = "sounds"
    keys: ClassVar[tuple[str, ...]] = (
        *("audio", "window", "folder", "start", "end", "duration"),
        *("scale", "bins", "masks", "noise"),
    )
    takes_files: ClassVar[bool] = True

    audio: Audio = Audio()

    @classmethod
    def fit(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        assert isinstance(cells.reader, SoundSteps)
        if cells.reader.audio.style == "whisper":  # It has a floor of its own, and learnt from every codec.
            return replace(super().fit(cells, rows, settings), audio=cells.reader.audio)
        lowest = each_band(cells.values.numbers, cells.layout.rows_of(rows), lambda _, band: band.min(axis=1))
        floors = tuple(np.concatenate(lowest).astype(np.float32).tolist())
        return replace(super().fit(cells, rows, settings), audio=replace(cells.reader.audio, floors=floors))

    @classmethod
    def _fit_features(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Features:
        if settings.scale:
            return super()._fit_features(cells, rows, settings)
        scaler = fit_band_scaler(cells.values.numbers, rows)
        no_gaps = np.zeros(len(scaler.center), bool)
        return fit_features(cells.reader, cells.picks, cells.values, rows, settings, scaler, no_gaps)

    def kept(self, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        ours, theirs = settings.audio, self.audio
        if ours and theirs.rate and replace(ours, rate=ours.rate or theirs.rate) != theirs:
            raise DataError(
                f"`data.audio` differs from that of the model that this run starts from, {theirs}. Remove it."
            )
        return super().kept(cells, rows, settings)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        if self.audio.floors:  # In place, since the steps may fill the memory.
            steps = np.asarray(cells.values.numbers)
            np.maximum(steps, np.array(self.audio.floors, steps.dtype), out=steps)
        return super().encode(cells, rows, sightings)

    def for_training(
        self, examples: Examples, settings: InputSettings, place: str, encode: Callable[[Self], Examples]
    ) -> Examples:
        """Cuts each longer sound to the `window` steps whose channels add up to most."""
        steps, window = examples["numbers"], settings.window
        if not window or not (long := np.flatnonzero(steps.lengths > window)).size:
            return examples
        note(
            f"{place}: {len(long):,} training sound(s) are cut to their loudest {window:,} steps, as "
            "`window` says. Scores and predictions take whole sounds."
        )
        kept = np.ones(len(steps.values), bool)
        for start, end in zip(steps.starts[long], steps.starts[long + 1], strict=True):
            totals = np.pad(steps.values[start:end].sum(axis=1).cumsum(), (1, 0))
            first = start + (totals[window:] - totals[:-window]).argmax()
            kept[start:first] = kept[first + window : end] = False
        return examples.with_fields(
            numbers=RaggedRows.of(steps.values[kept], np.minimum(steps.lengths, window))
        )

    def missing(self) -> Examples:
        """One step, at the training steps' mean."""
        return Examples({"numbers": RaggedRows.of(self.features.of_row(np.nan)["numbers"], np.ones(1, int))})

    @property
    def cell_form(self) -> CellForm:
        return CellForm("sound")

    @property
    def meaning(self) -> str:
        return f"log-mel bands of a sound at {self.audio.rate:,} Hz, every {self.audio.step_ms:g} ms"

    def source_columns(self) -> None:
        return None

    @property
    def request(self) -> dict[str, Any]:
        return {"audio": self.audio}

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        if not isinstance(reader, SoundSteps):
            return None
        if settings.sequence not in (None, True):
            raise DataError(f"{reader.name}: each sound is a sequence already. Remove `data.sequence`.")
        return reader, roles

    def adapt(self, reader: Reader, schema: Schema, match: Callable[[Reader], Roles]) -> Opened:
        if not isinstance(reader, SoundSteps):
            raise DataError(
                f"{reader.name} holds no sounds, which the model takes. Give a sound file, a folder of them, "
                "or a table like the one that it learnt from."
            )
        return reader, match(reader)

    @classmethod
    def open_column(cls, column: Column, earlier: Self | None) -> tuple[Reader | None, Roles, Array]:
        reader, filled = open_filled(column.data, column.table, column.request, sounds=True)
        return reader, Roles([]), filled

    def to_json(self) -> dict[str, Any]:
        """The record enters the fingerprints of stored runs, which know no `style`."""
        record = super().to_json()
        if self.audio.style == "htk":
            record["sequences"]["audio"].pop("style")
        return record

    @classmethod
    def _of_record(cls, features: Features, record: dict[str, Any]) -> Self:
        audio = Audio(**record["audio"])
        if not (isinstance(audio.rate, int) and min(audio.window, audio.step) > 0):
            raise ValueError("sounds whose steps have no samples")
        if audio.mels != features.number_count:
            raise ValueError("a sound of other channels")
        return super()._of_record(features, record | {"audio": audio})
