"""An input that is a window on a series: its latest steps, and what is known of those to come."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema
from nettrain.data.features.features import Features
from nettrain.data.features.sightings import Sightings
from nettrain.data.features.stored import features_to_json
from nettrain.data.forecasting.clock import Clock
from nettrain.data.forecasting.columns import Covariate, TimeColumn
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import COUNT, DATE, TEXT, CellForm
from nettrain.data.inputs.main import MainInput, Opened
from nettrain.data.readers.rows import Indices, Reader
from nettrain.data.settings import DataSettings
from nettrain.errors import InputError
from nettrain.examples import Examples
from nettrain.spec import HISTORY, InputSpec, WindowSpec

NO_ROWS = (
    "This model forecasts series, and has no answer for a row alone.\nUse `nettrain forecast` or `eval`."
)
LEVEL = 2  # numbers that say how far a window lies from zero, and whether it has been below


@dataclass(frozen=True, eq=False)
class Window(MainInput):
    """Its examples are no rows of a file, so they have a loader of their own."""

    kind: ClassVar[str] = "window"
    noun: ClassVar[str] = "series to forecast"
    loader = "windows"
    commands = ("forecast",)

    time: TimeColumn
    clock: Clock
    series: tuple[str, ...]  # the key columns
    covariates: tuple[Covariate, ...]  # the known ones first
    horizon: int
    seasons: tuple[int, ...]  # the season and, if there is one, a longer one
    cycles: tuple[float, ...]  # the calendar's periods, in days
    steps: int
    context: int  # the steps of HISTORY
    backtests: int
    usual: tuple[float, float]  # a series' level and spread, for one that has none of its own

    @property
    def known(self) -> list[Covariate]:
        return [each for each in self.covariates if each.known]

    @property
    def spec(self) -> InputSpec:
        return self._spec(self.steps, extras=2 * len(self.cycles) * self.horizon + LEVEL)

    @property
    def companions(self) -> dict[str, InputSpec]:
        return {HISTORY: self._spec(self.context, extras=0, has_all_masks=True)}

    def _spec(self, steps: int, **more: Any) -> InputSpec:
        known, others = (sum(len(c.names) for c in self.covariates if c.known == k) for k in (True, False))
        window = WindowSpec(steps, self.horizon, self.seasons, known, others, len(self.cycles), **more)
        return InputSpec((window.width,), window=window)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.time.name, *self.series, *(each.name for each in self.covariates)

    def column_forms(self, labels: tuple[str, ...]) -> dict[str, CellForm]:
        forms = dict.fromkeys(self.series, TEXT) | {self.time.name: DATE if self.time.style else COUNT}
        for each in self.covariates:
            values = each.categories
            forms[each.name] = CellForm.of_category(values) if values else CellForm.of_number(each.center)
        return forms | dict.fromkeys(labels, CellForm("number", self.usual[0]))

    @property
    def rows_stand_alone(self) -> bool:
        return False

    def meanings(self) -> dict[str, str]:
        season = f"a season of {self.seasons[0]}" if self.seasons[0] > 1 else "no season"
        meanings = {self.time.name: f"time, in steps of {self.clock}, with {season}"}
        for each in self.covariates:
            kind = "categories" if each.categories else "number"
            meanings[each.name] = f"{kind}, {'known for the future' if each.known else 'for the past only'}"
        return meanings | dict.fromkeys(self.series, "key of the series")

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> None:
        return None

    def adapt(self, reader: Reader, schema: Schema, match: Callable[[Reader], Roles]) -> Opened:
        raise InputError(NO_ROWS)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        raise InputError(NO_ROWS)

    def to_json(self) -> dict[str, Any]:
        own = {key: each for key, each in asdict(self).items() if key != "features"}
        return {"features": features_to_json(self.features), "window": own}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        own = record["window"]
        parts = {"time": TimeColumn.from_json(own["time"]), "clock": Clock(**own["clock"])}
        covariates = tuple(Covariate(**each) for each in own["covariates"])
        return cls(Features.none(), **own | parts | {"covariates": covariates})

    def arithmetic(self, most: float = math.inf) -> list[dict[str, Any]]:
        """The covariates' channels. docs/forecasting.md says where they lie in a row."""
        return [
            {"channel": name, "known": each.known, "center": each.center, "factor": 1 / each.scale}
            for each in self.covariates
            for name in each.names
        ]
