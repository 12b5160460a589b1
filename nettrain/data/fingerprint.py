"""A hash of a split's rows and their order, whatever file they came from. Runs store it, so it is fixed."""

import hashlib
import json
import math
from typing import Any

import numpy as np

from nettrain.data.encoding import Encoding
from nettrain.data.readers.rows import row_blocks
from nettrain.examples import Examples
from nettrain.rows import RaggedRows, SparseRows, WindowRows
from nettrain.spec import INPUT

ALWAYS_HASHED = ("numbers", "codes", "labels", "targets")  # in this order, present or not. Any others follow.


def fingerprint(examples: Examples, encoding: Encoding, is_held_out: bool) -> str:
    digest, padded = hashlib.sha256(json.dumps(_meaning(encoding)).encode()), encoding.split.padded
    fields: dict[str, Any] = dict.fromkeys(ALWAYS_HASHED) | dict(examples.fields)
    if padded and (steps := examples.sequences.get(INPUT)) and (steps.lengths < steps.steps).any():
        fields["lengths"] = steps.lengths
    if "transcripts" in fields:
        fields["transcripts"] = fields.pop("transcripts")
    if is_held_out:  # Weights do not say which rows these are.
        fields.pop("weights", None)
    for array in (array for values in fields.values() for array in _arrays(values, padded)):
        digest.update(repr(None if array is None else array.shape).encode())
        if array is not None:
            for block in row_blocks(array.shape[0], math.prod(array.shape[1:])):
                digest.update(np.ascontiguousarray(array[block]).reshape(-1).data)
    return digest.hexdigest()


def _meaning(encoding: Encoding) -> list[Any]:
    """Scaling hides a change of units from the rows, and a renamed class from their labels."""
    record = encoding.to_json()
    features, steps, target = record["features"], record.get("sequences"), record["target"]
    meaning = [features["center"], features["factor"], [each["values"] for each in features["categories"]]]
    meaning += [each["ngrams"] for each in features.get("texts", ())]
    meaning += [target.get(key, []) for key in ("classes", "center", "scale")]
    meaning += [steps.get("tokens")] if steps else []
    if steps and "audio" in steps:  # Its floors follow from the rows.
        meaning += [{key: value for key, value in steps["audio"].items() if key != "floors"}]
    meaning += [
        [each.get(key) for key in ("classes", "center", "scale")]
        for each in target.get("targets", {}).values()
    ]
    return meaning + [
        {key: value for key, value in each.items() if key not in ("column", "reading")}
        for each in record.get("named", {}).values()
    ]


def _arrays(values: Any, padded: bool) -> list[Any]:
    if isinstance(values, WindowRows):
        return [*values.columns, values.origins, values.pasts, values.extras]
    if isinstance(values, SparseRows):
        return [values.starts, values.indices, values.values]
    return [values.starts, values.values] if isinstance(values, RaggedRows) and not padded else [values]
