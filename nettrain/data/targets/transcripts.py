"""A target that is text, as the tokens that a `ctc` head spells it with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import Array, Indices, Reader, Words
from nettrain.data.targets.base import NEW_HEAD, LabelColumns, Target
from nettrain.data.targets.labels import labelled, text_labels
from nettrain.data.targets.settings import TargetSettings, TokenUnit
from nettrain.errors import DataError
from nettrain.examples import UNKNOWN_LABEL, Examples
from nettrain.notes import warn
from nettrain.spec import Goal, TargetSpec

SEPARATORS: dict[TokenUnit, str] = {"characters": "", "words": " "}


def tokens_in(transcript: str, unit: TokenUnit) -> Sequence[str]:
    """Any run of white space is one space. Capitals and punctuation are kept."""
    return transcript.split() if unit == "words" else " ".join(transcript.split())


@dataclass(frozen=True)
class Transcripts(Target):
    goal: ClassVar[Goal] = "transcripts"
    classes_title: ClassVar[str] = "Tokens"

    unit: TokenUnit = "characters"

    @classmethod
    def unfitted(cls, settings: TargetSettings, reader: Reader, positions: tuple[int, ...]) -> Self:
        return cls(unit=settings.unit or "characters")

    def read(self, sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Words:
        return text_labels(sheet, positions, label_map)

    def labelled(self, labels: Words) -> Array:
        return labelled(labels)

    def fitted(
        self, labels: Words, rows: Indices, counted: Indices, columns: LabelColumns, settings: TargetSettings
    ) -> Self:
        if settings.classes is not None:
            raise DataError("`data.classes` is set, but ctc takes its tokens from the labels. Remove it.")
        tokens = {token for each in labels.present(rows) for token in tokens_in(each, self.unit)}
        return replace(self, classes=tuple(sorted(tokens)))

    def kept(self, columns: LabelColumns, settings: TargetSettings) -> Self:
        self._check_kept_classes(settings)
        if settings.unit not in (None, self.unit):
            raise DataError(
                f"The model that this run starts from writes {self.unit}. "
                f"Remove `data.label_tokens`, {NEW_HEAD}"
            )
        return self

    def encode(self, labels: Words, rows: Indices, place: str) -> Examples:
        """Encodes each row as its tokens' numbers from 1, and then zeros."""
        numbers = {token: number for number, token in enumerate(self.classes, 1)}
        texts = [tokens_in(labels.values[code], self.unit) for code in labels.codes[rows].tolist()]
        matrix = np.zeros((len(texts), max([1, *map(len, texts)])), np.int32)
        for own, tokens in zip(matrix, texts, strict=True):
            own[: len(tokens)] = [numbers.get(token, UNKNOWN_LABEL) for token in tokens]
        if unknown := [token for tokens in texts for token in tokens if token not in numbers]:
            warn(
                f"{place}: the model cannot write {len(unknown):,} of the labels' "
                f"{np.count_nonzero(matrix):,} {self.unit}: {some_of(list(dict.fromkeys(unknown)))}. "
                "They count as errors, and their rows are left out of the NLL."
            )
        return Examples({"transcripts": matrix})

    def comparable(self, labels: Words, rows: Indices) -> Array:
        return np.asarray(labels.codes[rows])

    def columns(self, labels: Words, rows: Indices) -> dict[str, Array]:
        return {"label": np.array(labels.values, object)[labels.codes[rows]]}

    @property
    def spec(self) -> TargetSpec:
        return TargetSpec(self.classes, tag_separator=SEPARATORS[self.unit])

    @property
    def metadata(self) -> dict[str, list[Any]]:
        return {"separator": [SEPARATORS[self.unit]]}

    @property
    def meaning(self) -> str:
        return f"transcript, in {len(self.classes):,} different {self.unit}"

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        if record["unit"] not in SEPARATORS:
            raise ValueError("an unknown kind of label")
        return super().from_json(record)
