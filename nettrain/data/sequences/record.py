"""The part of a model's record that says how its rows are sequences."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, get_args

from nettrain.data.columns.dates import DateStyle
from nettrain.data.sequences.gaps import Gaps
from nettrain.data.sequences.tokens import Tokens
from nettrain.data.settings import TokenUnit
from nettrain.data.sounds.mel import Audio
from nettrain.plan.sequences import MOST_STEPS
from nettrain.spec import INPUT, Signature


@dataclass(frozen=True)
class Sequences:
    steps: int  # of the longest training row
    ragged: bool
    stepwise: bool  # whether the head answers for each step
    # The training file's columns, where it had them
    by: str | tuple[str, ...] | None = None  # None unless it had a line for each step
    order: str | None = None
    order_style: DateStyle | None = None  # if `order` holds dates
    text: str | None = None
    tokens: Tokens | None = None
    window: int | None = None  # A text column keeps at most so many tokens.
    audio: Audio | None = None  # if the steps were made from sounds
    step_columns: tuple[str, ...] = ()  # if it had a column for each step
    channels_first: bool = False  # Arrays are rows × channels × steps.
    gaps: Gaps | None = None  # one more input at each step, after the features' own
    blank_ends: bool | None = None  # whether a training sequence ended in a line of missing cells, if known

    @property
    def is_running_text(self) -> bool:
        return self.tokens is not None and self.text is None

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that say which sequence a line belongs to."""
        return (self.by,) if isinstance(self.by, str) else self.by or ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in (*self.keys, self.order, self.text) if name is not None)

    def with_gaps(self, inputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """A step's `inputs`, and among them the time since the step before. Embeddings stay last."""
        every = [*inputs, self.gaps.to_input()] if self.gaps else inputs
        return sorted(every, key=lambda each: each["op"] == "embedding")

    def signature(self, of_step: Signature) -> Signature:
        step = of_step.inputs[INPUT]
        shape = (self.steps, 1 if self.tokens else step.shape[0] + bool(self.gaps))
        spec = replace(
            step, shape=shape, ragged=self.ragged, tokens=len(self.tokens.vocabulary) if self.tokens else 0
        )
        return Signature(
            {INPUT: spec}, replace(of_step.target, stepwise=self.stepwise, next_token=self.is_running_text)
        )

    def meanings(self) -> dict[str, str]:
        """Of its columns, for people to read. Running text goes by the empty name."""
        if self.tokens:
            return {self.text or "": f"{len(self.tokens.vocabulary) - 1:,} different {self.tokens.unit}"}
        named = dict.fromkeys(self.keys, "which sequence a line belongs to")
        named |= dict.fromkeys(self.step_columns, "a step of its line's sequence")
        if self.order:
            also = "; the time between steps is an input" if self.gaps else ""
            named[self.order] = f"the order of a sequence's steps{also}"
        return named

    def to_json(self) -> dict[str, Any]:
        defaults = {each.name: each.default for each in fields(self)}
        return {key: value for key, value in asdict(self).items() if value != defaults[key]}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Sequences":
        """Raises ValueError, TypeError or KeyError if it is damaged."""
        found = replace(
            cls(**record),
            tokens=Tokens(**record["tokens"]) if "tokens" in record else None,
            audio=Audio(**record["audio"]) if "audio" in record else None,
            gaps=Gaps(**record["gaps"]) if "gaps" in record else None,
            order_style=DateStyle(**record["order_style"]) if "order_style" in record else None,
        )
        if not isinstance(found.steps, int) or not 0 < found.steps <= MOST_STEPS:
            raise ValueError(f"sequences of {found.steps} steps")
        if found.gaps and not math.isfinite(found.gaps.center + found.gaps.factor):
            raise ValueError("a number that is not finite")
        if found.audio and not (
            isinstance(found.audio.rate, int) and min(found.audio.window, found.audio.step) > 0
        ):
            raise ValueError("sounds whose steps have no samples")
        if (tokens := found.tokens) and (
            tokens.unit not in get_args(TokenUnit)
            or not all(isinstance(each, str) for each in tokens.vocabulary)
        ):
            raise ValueError("tokens that are not text")
        return found
