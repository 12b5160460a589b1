"""Data as the network takes it: the one meeting point of the file readers and the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.plan import Array
from nettrain.rows import RaggedRows, SparseRows, StoredRows, WindowRows
from nettrain.spec import INPUT, MakeConstant, TargetSpec, field_of, label_owner

FIRST_WORDS = "first words"  # a field that is 1 where a sentence starts, since no entity crosses there
UNKNOWN_LABEL = -1
IGNORED_PIXEL = 255  # in a mask, in place of a class
INPUT_FIELDS = ("numbers", "codes", "tokens")  # those that the layers read
CACHED = "cached "  # and a key: a field of an input that holds a frozen layer's outputs for it
NGRAMS = "ngrams "  # and the place of a free text among its input's embeddings

Residency = Literal["device", "host", "disk"]
Rows = NDArray[Any] | RaggedRows | SparseRows | StoredRows | WindowRows


@dataclass(frozen=True)
class Scaling:
    """`(x - center) * factor`, feature by feature."""

    center: NDArray[np.float32]
    factor: NDArray[np.float32]

    def apply(self, numbers: Array, constant: MakeConstant = np.asarray) -> Array:
        return (numbers - constant(self.center)) * constant(self.factor)


def ngrams_field(place: int) -> str:
    return f"{NGRAMS}{place}"


def ragged_key(name: str) -> str:
    """What gives a ragged field its lengths: its input or, for a text's n-grams, the field itself."""
    if _is_ngrams(name):
        return name
    return INPUT if _owner(name).startswith(label_owner("")) else _owner(name)


def is_cached(name: str) -> bool:
    return name.rpartition("/")[2].startswith(CACHED)


def is_input(name: str) -> bool:
    """Whether the layers read this field, and not the head."""
    own = name.rpartition("/")[2]
    return own in INPUT_FIELDS or own.startswith((CACHED, NGRAMS))


@dataclass(frozen=True)
class Examples:
    """Encoded rows, as named fields. Each is a matrix or an array whose first axis is the rows.

    | Field         | One row        | Type             | Holds                                            |
    | ------------- | -------------- | ---------------- | ------------------------------------------------ |
    | `numbers`     | features, flat | float32 or uint8 | An input                                         |
    | `codes`       | slots          | int32            | The rows to look up in an input's embeddings     |
    | `ngrams K`    | n-grams        | int32            | The same for its K-th embedding, if of free text |
    | `tokens`      | steps          | int32            | The rows to look up in `embedding`'s table       |
    | `labels`      | one number     | int32            | An index into the classes, or UNKNOWN_LABEL      |
    | `targets`     | targets        | float32          | Numbers to predict, standardised                 |
    | `tags`        | tags           | uint8            | 1 for each tag that the row has                  |
    | `transcripts` | tokens         | int32            | Numbers from 1 or UNKNOWN_LABEL, and then zeros  |
    | `masks`       | pixels, flat   | uint8            | An index into the classes, or IGNORED_PIXEL      |
    | `weights`     | one number     | float32          | How much the row counts, from 0 to 1             |
    | `folds`       | one number     | int32            | The row's fold, which asks for out-of-fold results |

    The fields of a named input are `NAME/numbers` and so on. Those of one of several targets belong to the
    owner `label_owner(LABEL)`, whose field `known` is 1 for each row that has it and 0 for the others.
    A sequence's inputs, any labels for each step, and `ngrams` are `RaggedRows`.

    The engine carries any field to a plan under its name, without knowing what it means.
    """

    fields: Mapping[str, Rows]
    # By an input's name: what its `numbers` still need, and get batch by batch
    scalings: Mapping[str, Scaling] = field(default_factory=dict)
    residency: Residency | None = None  # where the user wants the inputs held; None for the fastest that fits
    unread: frozenset[str] = frozenset()  # fields that no plan reads, since cached features stand in for them

    def __len__(self) -> int:
        return int(next(iter(self.fields.values())).shape[0])

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def of(self, owner: str) -> "Examples":
        """The fields of one input, or of one of several targets, as if there were no other."""
        own = {name.rpartition("/")[2]: each for name, each in self.fields.items() if _owner(name) == owner}
        return Examples(own, {INPUT: self.scalings[owner]} if owner in self.scalings else {}, self.residency)

    def named(self, owner: str) -> "Examples":
        """The inverse of `of`."""
        fields = {field_of(owner, name): values for name, values in self.fields.items()}
        return Examples(
            fields, dict.fromkeys([owner], self.scalings[INPUT]) if self.scalings else {}, self.residency
        )

    def __or__(self, other: "Examples") -> "Examples":
        """The same rows, with the fields of both."""
        scalings = {**self.scalings, **other.scalings}
        return Examples({**self.fields, **other.fields}, scalings, self.residency or other.residency)

    def with_fields(self, **fields: Rows) -> "Examples":
        return replace(self, fields={**self.fields, **fields})

    def take(self, rows: slice | NDArray[np.integer[Any]]) -> "Examples":
        def taken(values: Rows) -> Rows:
            return (
                values.take(rows)
                if isinstance(values, RaggedRows | SparseRows | WindowRows)
                else values[rows]
            )

        return replace(self, fields={name: taken(values) for name, values in self.fields.items()})

    def scaled(self, name: str = INPUT) -> NDArray[Any]:
        """Returns an input's `numbers` as an array, scaled as the layers get them."""
        numbers = self[field_of(name, "numbers")][:]
        return np.asarray(self.scalings[name].apply(numbers) if name in self.scalings else numbers)

    @property
    def labels_only(self) -> "Examples":
        """Drops the inputs, but for a field of no width that keeps the number of rows."""
        kept = {name: values for name, values in self.fields.items() if not is_input(name)}
        return Examples({"numbers": np.zeros((len(self), 0), np.float32), **kept})

    @cached_property
    def known_labels(self) -> int:
        """How many rows have a label that is one of the classes."""
        return int((self["labels"] != UNKNOWN_LABEL).sum()) if "labels" in self else 0

    @cached_property
    def ragged(self) -> dict[str, RaggedRows]:
        """Maps each `ragged_key` to a field that has its lengths."""
        fields = ((name, each) for name, each in self.fields.items() if isinstance(each, RaggedRows))
        return {ragged_key(name): each for name, each in fields}

    @cached_property
    def sequences(self) -> dict[str, RaggedRows]:
        """The same for the inputs that are sequences, by their names."""
        return {key: each for key, each in self.ragged.items() if not _is_ngrams(key)}

    def padded_to(self, steps: Mapping[str, int]) -> "Examples":
        """Pads each ragged field to the `steps` of its key."""
        ragged = {name: each for name, each in self.fields.items() if isinstance(each, RaggedRows)}
        return self.with_fields(
            **{name: each.padded_to(steps[ragged_key(name)]) for name, each in ragged.items()}
        )

    @cached_property
    def step_by_step(self) -> "Examples":
        """Sequences that have a label for each step, as a row without inputs for each real step."""
        lengths = self.sequences[INPUT].lengths
        fields = {
            name: values.values if isinstance(values, RaggedRows) else np.repeat(values[:], lengths, axis=0)
            for name, values in self.labels_only.fields.items()
        }
        return Examples(fields)

    def by_answer(self, target: TargetSpec) -> "Examples":
        """Returns the examples with a row for each of a head's answers."""
        return self.step_by_step if target.stepwise else self


def _is_ngrams(name: str) -> bool:
    return name.rpartition("/")[2].startswith(NGRAMS)


def _owner(name: str) -> str:
    return name.rpartition("/")[0] or INPUT
