"""An input that is a picture: from a file, or from a row of an array or a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.roles import Roles
from nettrain.data.disk.cache import spill
from nettrain.data.features.features import Features, Values
from nettrain.data.features.fitting import default_scale, fit_features
from nettrain.data.features.gathering import Picks, gather
from nettrain.data.features.scaling import Numbers, fit_scaler, holds_bytes, holds_fractions, width_of
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.base import Column
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import CellForm
from nettrain.data.inputs.main import Opened
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.inputs.table import Table
from nettrain.data.readers.media import open_filled
from nettrain.data.readers.rows import Array, Indices, Reader, row_blocks
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.rows import SparseRows
from nettrain.spec import INPUT


@dataclass(frozen=True, eq=False)
class Image(Table):
    kind: ClassVar[str] = "image"
    cells_hold = "paths"
    keys: ClassVar[tuple[str, ...]] = ("shape", "resize", "folder", "scale", "augment", "noise")
    takes_files: ClassVar[bool] = True

    @classmethod
    def _fit_features(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Features:
        reader, pixels, scale = cells.reader, cells.values.numbers, settings.scale
        shape, from_files = settings.shape or reader.shape, bool(reader.ids)
        assert shape
        deep = reader.deep and (from_files or not holds_bytes(pixels, rows))
        if scale == "unit" and (deep or not from_files) and holds_fractions(pixels, rows):
            scale = "none"  # They run from 0 to 1 already.
        elif scale is None:
            scale = default_scale(pixels)
            scale = "unit" if scale == "standard" and not deep and holds_bytes(pixels, rows) else scale
        scaler, gaps = fit_scaler(pixels, rows, scale, shape[2])
        if deep and scale == "unit" and from_files:
            scaler = replace(scaler, factor=np.full_like(scaler.factor, 1 / 65535))
        no_flags = np.zeros_like(gaps)
        return fit_features(reader, cells.picks, cells.values, rows, settings, scaler, no_flags, shape, deep)

    def for_training(
        self, examples: Examples, settings: InputSettings, place: str, encode: Callable[[Self], Examples]
    ) -> Examples:
        """Augmentation needs images in which 0 is black, so they are scaled after it, batch by batch."""
        if not settings.augment or examples.scalings or self.features.scaler.is_identity:
            return examples
        unscaled = encode(replace(self, features=self.features.unscaled()))
        return replace(unscaled, scalings={INPUT: self.features.scaling})

    def missing(self) -> Examples:
        """A black picture."""
        return self.features.of_row(np.float32(0) if self.features.deep else np.uint8(0))

    @property
    def cell_form(self) -> CellForm:
        return CellForm("image")

    @property
    def meaning(self) -> str:
        return f"pixels of a {' × '.join(map(str, self.features.shape))} image"

    def source_columns(self) -> None:
        return None

    @property
    def request(self) -> dict[str, Any]:
        return {"shape": self.features.image, "deep": self.features.deep}

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        is_image = isinstance(earlier, cls) if earlier else settings.shape or len(reader.shape or ()) == 3
        return super().claim(reader, roles, settings, stepwise, earlier) if is_image else None

    @classmethod
    def open_column(cls, column: Column, earlier: Self | None) -> tuple[Reader | None, Roles, Array]:
        reader, filled = open_filled(column.data, column.table, column.request, sounds=False)
        return reader, Roles([]), filled

    @classmethod
    def survey(cls, sheet: Sheet, roles: Roles, settings: InputSettings) -> Cells:
        cells, shape = super().survey(sheet, roles, settings), settings.shape
        values = cells.values
        if shape:
            _check_shape(sheet.reader, cells.picks, width_of(values.numbers), shape)
        if shape and isinstance(values.numbers, SparseRows):
            values = gather(sheet, cells.picks, math.prod(shape), Sightings())
        return replace(cells, values=_as_bytes(values))

    def read(self, sheet: Sheet, picks: Picks, sightings: Sightings) -> Cells:
        cells = super().read(sheet, picks, sightings)
        values = _as_bytes(cells.values)
        if self.features.scaler.factor[0] == 1 / 255 and _are_fractions(values.numbers):
            raise DataError(
                f"{sheet.reader.name}: no pixel is above 1, but the model takes 0 to 255. "
                "Multiply them by 255."
            )
        return replace(cells, values=values)


def _check_shape(reader: Reader, picks: Picks, width: int, shape: tuple[int, ...]) -> None:
    if picks.text:
        raise DataError(
            f"{reader.name}: `data.shape` makes each row an image, but "
            f"{some_of(map(reader.title, sorted(picks.text)))} hold categories or dates. "
            "Put them under `data.id` or `data.ignore`."
        )
    # The last pixels of sparse images may be 0 throughout, and so never be listed.
    if width != math.prod(shape) and not (reader.shape == () and width < math.prod(shape)):
        raise DataError(
            f"{reader.name} has {width:,} values a row, but `data.shape: {list(shape)}` needs "
            f"{math.prod(shape):,}. Change the shape, or leave other columns out with `data.ignore`."
        )


def _as_bytes(values: Values) -> Values:
    """Pixels that came as a table's columns, as a compact matrix if they are all bytes."""
    columns = values.numbers
    if not isinstance(columns, list):
        return values
    with np.errstate(invalid="ignore"):
        if any((column.astype(np.uint8) != column).any() for column in columns):
            return values
    pieces = (
        np.stack([column[block].astype(np.uint8) for column in columns], axis=1)
        for block in row_blocks(len(columns[0]), len(columns), at_least=4096)
    )
    on_disk = isinstance(columns[0], np.memmap)
    return Values(spill(pieces) if on_disk else np.concatenate(list(pieces)), values.categories)


def _are_fractions(pixels: Numbers) -> bool:
    """Whether images seem to run from 0 to 1, by their first rows."""
    if isinstance(pixels, SparseRows):
        return False
    first = np.stack([column[:100] for column in pixels]) if isinstance(pixels, list) else pixels[:100]
    return first.dtype.kind == "f" and bool((first % 1 > 0).any() and not (first > 1).any())
