"""The preprocessing record: fitted on the training rows, stored with the model, applied by every command."""

import math
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, get_args

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.schema import Schema
from nettrain.data.encoding.features import Category, Features, Phase
from nettrain.data.encoding.ngrams import MOST_SLOTS, Text
from nettrain.data.encoding.piecewise import Ramps
from nettrain.data.encoding.scaling import Scaler
from nettrain.data.encoding.target import Target
from nettrain.data.encoding.transcripts import SEPARATORS
from nettrain.data.readers.rows import REVISION, Array
from nettrain.data.sequences.record import Sequences
from nettrain.data.settings import MAX_FEATURES
from nettrain.data.sounds.mel import Audio
from nettrain.data.source import Reading
from nettrain.data.splits.record import SplitRecord
from nettrain.errors import ModelError
from nettrain.spec import INPUT, Goal, InputSpec, Signature, TargetNumbers, TargetSpec

VERSION = 1


@dataclass(frozen=True, eq=False)
class Encoding:
    features: Features
    target: Target
    rows: int  # of the training split
    # The rest is for reading other files as the training file was read.
    schema: Schema
    reading: Reading
    label_map: dict[str, str]
    decimals: tuple[str, str] | None  # its separator and decimal mark
    sequences: Sequences | None = None  # The features are then those of one step.
    split: SplitRecord = field(default_factory=SplitRecord)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self.to_json() == other.to_json()

    @property
    def signature(self) -> Signature:
        features, target = self.features, self.target
        separator = SEPARATORS[target.unit] if target.unit else target.separator or ";"
        numbers = TargetNumbers(target.names, target.center, target.scale, target.log)
        spec = InputSpec(features.shape, features.embeddings, features.continuous, features.variant_spans)
        signature = Signature({INPUT: spec}, TargetSpec(target.classes, numbers, self.rows, separator))
        return self.sequences.signature(signature) if self.sequences else signature

    @property
    def audio(self) -> Audio | None:
        return self.sequences.audio if self.sequences else None

    @property
    def goal(self) -> Goal:
        return self.target.goal

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.target.names

    @property
    def target_center(self) -> tuple[float, ...]:
        return self.target.center

    @property
    def target_scale(self) -> tuple[float, ...]:
        return self.target.scale

    @property
    def number_columns(self) -> tuple[str, ...]:
        return self.features.number_columns

    @property
    def category_columns(self) -> tuple[str, ...]:
        return tuple(category.column for category in self.features.categories)

    def inputs(self) -> list[dict[str, Any]]:
        inputs = list(self.features.inputs())
        return self.sequences.with_gaps(inputs) if self.sequences else inputs

    def to_json(self) -> dict[str, Any]:
        features = self.features
        variants = {name: _numbers_record(each) for name, each in features.variants.items()}
        record = {
            "version": VERSION,
            "features": {
                "names": features.names,
                "count": features.number_count,
                **_numbers_record(features),
                "image": features.image,
                "first_index": features.first_index,
                "flagged": features.flagged,
                "dates": {name: asdict(style) for name, style in features.dates.items()},
                "phases": [asdict(phase) for phase in features.phases],
                **({"variants": variants} if variants else {}),
                **({"texts": [_text_record(each) for each in features.texts]} if features.texts else {}),
                **({"durations": features.durations} if features.durations else {}),
                **({} if features.float64 is None else {"float64": features.float64}),
                **({"units": features.units} if features.units else {}),
                **({"deep": True} if features.deep else {}),
                **({"z_normalized": True} if features.z_normalized else {}),
                "categories": [
                    {
                        "column": each.column,
                        "values": each.values,
                        "flagged": each.flagged,
                        "embedding": each.embedding,
                    }
                    for each in features.categories
                ],
            },
            "target": {key: value for key, value in vars(self.target).items() if value not in (None, False)},
            "rows": self.rows,
            "schema": {
                key: value
                for key, value in vars(self.schema).items()
                if key not in ("twins", "weight") or value
            },
            "reading": self.reading.to_json(),
            "label_map": self.label_map,
            "decimals": self.decimals,
            **({"sequences": self.sequences.to_json()} if self.sequences else {}),
            **({"split": split} if (split := self.split.to_json()) else {}),
            **({"revision": features.revision} if features.revision > 1 else {}),
        }
        return dict(_as(list, record))

    @classmethod
    def from_json(cls, record: Any) -> "Encoding":
        try:
            if record.get("revision", 1) > REVISION:
                raise ModelError("The model reads files by the rules of a later nettrain. Upgrade nettrain.")
            if record["version"] > VERSION:
                raise ModelError(
                    f"The model's input encoding has version {record['version']}, but this "
                    "nettrain reads up to "
                    f"version {VERSION}. Upgrade nettrain."
                )
            record = _as(tuple, record)
            encoding = cls(
                _features(**record["features"], revision=record.get("revision", 1)),
                Target(**record["target"]),
                int(record["rows"]),
                Schema(**record["schema"]),
                Reading.from_json(record["reading"]),
                dict(record["label_map"]),
                record["decimals"],
                Sequences.from_json(record["sequences"]) if "sequences" in record else None,
                SplitRecord(**record.get("split", {})),
            )
            _check(encoding)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(
                f"The model's input encoding is damaged ({type(error).__name__}: {error}). Export "
                "the model again."
            ) from None
        return encoding


def _as(sequence: type[list[Any]] | type[tuple[Any, ...]], value: Any) -> Any:
    """JSON has lists where the record has tuples."""
    if isinstance(value, dict):
        return {key: _as(sequence, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return sequence(_as(sequence, item) if isinstance(item, dict) else item for item in value)
    return value


def _text_record(text: Text) -> dict[str, Any]:
    return {key.name: getattr(text, key.name) for key in fields(text)}


def _numbers_record(features: Features) -> dict[str, Any]:
    scaler = {name: _packed(values) for name, values in vars(features.scaler).items()}
    return scaler | ({"ramps": [vars(each) for each in features.ramps]} if features.ramps else {})


def _packed(values: Array) -> Any:
    """One number stands for a million equal ones."""
    return values[0].item() if len(values) and (values == values[0]).all() else values.tolist()


def _features(count: int, dates: Any, phases: Any, categories: Any, **rest: Any) -> Features:
    if count > MAX_FEATURES:
        raise ValueError(f"{count:,} input features; the limit is {MAX_FEATURES:,}")

    def numbers(record: dict[str, Any]) -> dict[str, Any]:
        scaler = Scaler(
            *(np.full(count, record.pop(key), np.float64) for key in ("center", "factor", "fill"))
        )
        return {"scaler": scaler, "ramps": tuple(Ramps(**each) for each in record.pop("ramps", ()))}

    variants = {name: numbers(record) for name, record in rest.pop("variants", {}).items()}
    features = Features(
        **numbers(rest),
        dates={name: DateStyle(**style) for name, style in dates.items()},
        phases=tuple(Phase(**phase) for phase in phases),
        texts=tuple(Text(**each) for each in rest.pop("texts", ())),
        categories=tuple(Category(**category) for category in categories),
        **rest,
    )
    return replace(features, variants={name: features.variant(**each) for name, each in variants.items()})


def _check(encoding: Encoding) -> None:
    features, target = encoding.features, encoding.target
    count, ramps = features.number_count, features.ramps
    placed: list[Phase | Ramps] = [*features.phases, *ramps]
    numbers = [*vars(features.scaler).values(), target.center, target.scale]
    numbers += [each.factors for each in features.texts]
    numbers += [each.edges + each.centers for each in ramps]
    texts = [
        features.columns or (),
        target.classes,
        target.names,
        [target.separator or ""],
        *(each.values for each in features.categories),
        *(each.ngrams for each in features.texts),
    ]
    checks = {
        "an unknown kind of label": target.goal in get_args(Goal)
        and (target.unit in SEPARATORS) == (target.goal == "transcripts"),
        "a number that is not finite": all(np.isfinite(values).all() for values in numbers),
        "a name that is not text": all(isinstance(text, str) for group in texts for text in group),
        "too few or too many column names": features.names is None or len(features.names) == count,
        "too few or too many target scales": len(target.names) == len(target.center) == len(target.scale),
        "a bin with no width": all(
            len(each.edges) == len(each.centers) + 1 and (np.diff(each.edges) > 0).all() for each in ramps
        ),
        "a text of an impossible size": all(
            1 < each.slots <= MOST_SLOTS and len(each.factors) == len(each.ngrams) for each in features.texts
        ),
        "a sound of other channels": not encoding.audio or encoding.audio.mels == count,
        "z-scores without sequences": not features.z_normalized or encoding.sequences is not None,
        "an image of another size": features.image is None or math.prod(features.image) == count,
        "a column that does not exist": set(features.dates) <= set(features.names or ())
        and all(0 <= at < count for at in (*features.flagged, *(each.number for each in placed))),
    }
    if faults := [fault for fault, passed in checks.items() if not passed]:
        raise ValueError(faults[0])
