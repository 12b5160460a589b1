"""Features as JSON, and the checks of a record that has been read back."""

import math
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.features.features import Category, Features, Phase
from nettrain.data.features.ngrams import MOST_NGRAMS, Text
from nettrain.data.features.piecewise import Ramps
from nettrain.data.features.scaling import Scaler
from nettrain.data.inputs.settings import MAX_FEATURES
from nettrain.data.readers.rows import Array


def features_to_json(features: Features) -> dict[str, Any]:
    optional = {
        "variants": {name: _numbers_record(each) for name, each in features.variants.items()},
        "texts": list(map(_own_fields, features.texts)),
        "durations": features.durations,
        "units": features.units,
        "deep": features.deep,
        "z_normalized": features.z_normalized,
    }
    return {
        "names": features.names,
        "count": features.number_count,
        **_numbers_record(features),
        "image": features.image,
        "first_index": features.first_index,
        "flagged": features.flagged,
        "dates": {name: asdict(style) for name, style in features.dates.items()},
        "phases": list(map(_own_fields, features.phases)),
        "categories": list(map(_own_fields, features.categories)),
        "float64": features.float64,
        **{key: value for key, value in optional.items() if value},
    }


def features_from_json(record: dict[str, Any]) -> Features:
    """Raises ValueError, TypeError or KeyError if it is damaged."""
    _check(features := _features(**record))
    return features


def _own_fields(value: Any) -> dict[str, Any]:
    """`asdict` would copy every word of a vocabulary."""
    return {key.name: getattr(value, key.name) for key in fields(value)}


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


def _check(features: Features) -> None:
    count, ramps = features.number_count, features.ramps
    placed: list[Phase | Ramps] = [*features.phases, *ramps]
    numbers = [*vars(features.scaler).values(), *(each.factors for each in features.texts)]
    numbers += [each.edges + each.centers for each in ramps]
    texts = [features.columns or (), *(each.values for each in features.categories)]
    texts += [each.ngrams for each in features.texts]
    checks = {
        "a number that is not finite": all(np.isfinite(values).all() for values in numbers),
        "a name that is not text": all(isinstance(text, str) for group in texts for text in group),
        "too few or too many column names": features.names is None or len(features.names) == count,
        "a bin with no width": all(
            len(each.edges) == len(each.centers) + 1 and (np.diff(each.edges) > 0).all() for each in ramps
        ),
        "a text of an impossible size": all(
            1 < each.slots <= MOST_NGRAMS and len(each.factors) == len(each.ngrams) for each in features.texts
        ),
        "an image of another size": features.image is None or math.prod(features.image) == count,
        "a column that does not exist": set(features.dates) <= set(features.names or ())
        and all(0 <= at < count for at in (*features.flagged, *(each.number for each in placed))),
    }
    if faults := [fault for fault, passed in checks.items() if not passed]:
        raise ValueError(faults[0])
