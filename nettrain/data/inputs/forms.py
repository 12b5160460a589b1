"""What a program must send for each of a model's columns."""

from dataclasses import dataclass
from typing import Any

from nettrain.data.features.features import Features

ARRAY_COLUMN = "input"  # of a model that learnt from an array
TEXT_COLUMN = "text"  # of a model of running text, or of sentences to tag


@dataclass(frozen=True)
class CellForm:
    holds: str  # number, date, duration, category, text, steps, array, image, sound or id
    example: Any = None
    shape: tuple[int, ...] = ()  # of an array
    values: tuple[str, ...] = ()  # of a category
    required: bool = True

    @classmethod
    def of_number(cls, usual: float) -> "CellForm":
        return cls("number", float(f"{usual:.4g}"))

    @classmethod
    def of_category(cls, values: tuple[str, ...]) -> "CellForm":
        return cls("category", next(iter(values), None), values=values)


TEXT, DATE, COUNT = CellForm("text", "a"), CellForm("date", "2024-01-31"), CellForm("number", 1)


def forms_of(features: Features) -> dict[str, CellForm]:
    forms = dict(zip(features.number_columns, map(CellForm.of_number, features.scaler.fill), strict=True))
    forms |= dict.fromkeys(features.dates, DATE)
    forms |= dict.fromkeys(features.durations, CellForm("duration", "0:01:30"))
    return forms | {each.column: CellForm.of_category(each.values) for each in features.categories}
