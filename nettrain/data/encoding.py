"""The preprocessing record: fitted on the training rows, stored with the model, applied by every command."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from nettrain.data.columns.schema import Schema
from nettrain.data.features.features import Features
from nettrain.data.inputs.base import Input
from nettrain.data.inputs.kinds import input_from_json, input_to_json
from nettrain.data.inputs.main import MainInput
from nettrain.data.inputs.named import NamedInput
from nettrain.data.readers.rows import Rules
from nettrain.data.source import Reading
from nettrain.data.splits.record import SplitRecord
from nettrain.data.summary import Summary
from nettrain.data.targets.kinds import Target
from nettrain.errors import ModelError
from nettrain.spec import INPUT, Goal, Signature

VERSION = 2  # storage/upgrade/ brings earlier records to this one.


@dataclass(frozen=True, eq=False)
class Encoding:
    input: MainInput  # of the file's own rows
    target: Target
    rows: int  # of the training split
    # These are for reading other files as the training file was read.
    schema: Schema
    reading: Reading
    label_map: dict[str, str] = field(default_factory=dict)
    decimals: tuple[str, str] | None = None  # its separator and decimal mark
    rules: Rules = field(default_factory=Rules)

    named: dict[str, NamedInput] = field(default_factory=dict)  # `data.inputs`
    split: SplitRecord = field(default_factory=SplitRecord)
    summary: Summary | None = None  # of the training columns. Released models have none.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self.to_json() == other.to_json()

    @property
    def inputs(self) -> dict[str, Input]:
        return {INPUT: self.input} | {name: each.input for name, each in self.named.items()}

    @cached_property
    def signature(self) -> Signature:
        target = replace(
            self.target.spec,
            rows=self.rows,
            stepwise=self.input.answers_each_step,
            next_token=self.input.predicts_itself,
            entities=self.input.has_entities(self.target.classes),
        )
        parts = {name: replace(each, stepwise=target.stepwise) for name, each in target.parts.items()}
        inputs = {name: each.spec for name, each in self.inputs.items()} | self.input.companions
        return Signature(inputs, replace(target, parts=parts))

    @property
    def features(self) -> Features:
        return self.input.features

    @property
    def goal(self) -> Goal:
        return self.target.goal

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.target.spec.numbers.names

    @property
    def columns(self) -> tuple[str, ...] | None:
        """All that another file must have, or None if the main input is a matrix."""
        own, named = self.input.columns, dict.fromkeys(each.column for each in self.named.values())
        return None if own is None else (*own, *(name for name in named if name not in own))

    @property
    def request(self) -> dict[str, Any]:
        """What a reader's `Request` must say, for a file to be read as the training data was."""
        return {
            "fitted": True,
            "headerless": not self.schema.named,
            "rules": self.rules,
            **self.input.request,
        }

    def source_columns(self) -> dict[str, str | dict[str, list[str]]]:
        """Names, for each input, the user's column that it is made from, or that of each column of each
        field."""
        own = self.input.source_columns()
        whole = (self.input.columns or ())[:1] or (
            self.reading.files.column if self.reading.files else INPUT,
        )
        main: dict[str, str | dict[str, list[str]]] = {INPUT: str(whole[0]) if own is None else own}
        return main | {name: each.column for name, each in self.named.items()}

    def meanings(self) -> dict[str, str]:
        """How each column that serves for something is understood, for people to read."""
        schema, meanings = self.schema, self.input.meanings()
        texts = {each.column for each in self.features.texts}
        for name, each in self.named.items():
            meanings[each.column] = f"the input {name}: {each.input.meaning}"
            texts.add(each.column)
        for name in schema.ids:
            meanings[name] = f"{meanings[name]}, and id" if name in texts else meanings.get(name, "id")
        meanings |= {schema.weight: "row weight"} if schema.weight else {}
        each_step = ", for each step" if self.input.answers_each_step else ""
        return meanings | {
            name: each + each_step for name, each in self.target.meanings(schema.labels).items()
        }

    def to_json(self) -> dict[str, Any]:
        optional = {
            "rules": {name: False for name, holds in vars(self.rules).items() if not holds},
            "named": {name: each.to_json() for name, each in self.named.items()},
            "split": self.split.to_json(),
            "summary": self.summary and self.summary.to_json(),
        }
        record = {
            "version": VERSION,
            **input_to_json(self.input),
            "target": self.target.to_json(),
            "rows": self.rows,
            "schema": vars(self.schema),
            "reading": self.reading.to_json(),
            "label_map": self.label_map,
            "decimals": self.decimals,
            **{key: value for key, value in optional.items() if value},
        }
        return dict(_as(list, record))

    @classmethod
    def from_json(cls, record: Any) -> "Encoding":
        try:
            if record["version"] != VERSION:
                raise ModelError(
                    f"The model's input encoding has version {record['version']}, but this nettrain reads up "
                    f"to version {VERSION}. Upgrade nettrain."
                )
            record = _as(tuple, record)
            if not isinstance(input := input_from_json(record), MainInput):
                raise ValueError(f"a main input of the kind {input.kind}")
            return cls(
                input,
                Target.of_json(record["target"]),
                int(record["rows"]),
                Schema(**record["schema"]),
                Reading.from_json(record["reading"]),
                dict(record["label_map"]),
                record["decimals"],
                Rules(**record.get("rules", {})),
                {name: NamedInput.from_json(each) for name, each in record.get("named", {}).items()},
                SplitRecord(**record.get("split", {})),
                Summary.from_json(record["summary"]) if "summary" in record else None,
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise damaged_encoding(error) from None


def damaged_encoding(error: Exception) -> ModelError:
    return ModelError(
        f"The model's input encoding is damaged ({type(error).__name__}: {error}). Export the model again."
    )


def _as(sequence: type[list[Any]] | type[tuple[Any, ...]], value: Any) -> Any:
    """JSON has lists where the record has tuples."""
    if isinstance(value, dict):
        return {key: _as(sequence, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        is_flat = set(map(type, value)) <= {str, int, float}  # as a vocabulary is, which may be very long
        return sequence(value if is_flat else (_as(sequence, item) for item in value))
    return value
