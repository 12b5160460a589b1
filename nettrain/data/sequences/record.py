"""The part of a model's record that says how its rows are sequences."""

from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

from nettrain.data.columns.dates import DateStyle
from nettrain.data.sequences.tokens import Tokens
from nettrain.data.settings import TokenUnit
from nettrain.data.sounds.mel import Audio
from nettrain.examples import Signature
from nettrain.plan.sequences import MOST_STEPS


@dataclass(frozen=True)
class Sequences:
    steps: int  # of the longest training row
    ragged: bool
    stepwise: bool  # whether the head answers for each step
    # The training file's columns, where it had them
    by: str | None = None
    order: str | None = None
    order_style: DateStyle | None = None  # if `order` holds dates
    text: str | None = None
    tokens: Tokens | None = None
    window: int | None = None  # A text column keeps at most so many tokens.
    audio: Audio | None = None  # if the steps were made from sounds

    @property
    def is_running_text(self) -> bool:
        return self.tokens is not None and self.text is None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.by, self.order, self.text) if name is not None)

    def signature(self, of_step: Signature) -> Signature:
        return replace(
            of_step,
            shape=(self.steps, 1 if self.tokens else of_step.shape[0]),
            ragged=self.ragged,
            stepwise=self.stepwise,
            tokens=len(self.tokens.vocabulary) if self.tokens else 0,
            next_token=self.is_running_text,
        )

    def meanings(self) -> dict[str, str]:
        """Of its columns, for people to read. Running text goes by the empty name."""
        if self.tokens:
            return {self.text or "": f"{len(self.tokens.vocabulary) - 1:,} different {self.tokens.unit}"}
        named = {self.by: "which sequence a line belongs to", self.order: "the order of a sequence's steps"}
        return {name: meaning for name, meaning in named.items() if name is not None}

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Sequences":
        """Raises ValueError, TypeError or KeyError if it is damaged."""
        found = replace(
            cls(**record),
            tokens=Tokens(**record["tokens"]) if "tokens" in record else None,
            audio=Audio(**record["audio"]) if "audio" in record else None,
            order_style=DateStyle(**record["order_style"]) if "order_style" in record else None,
        )
        if not isinstance(found.steps, int) or not 0 < found.steps <= MOST_STEPS:
            raise ValueError(f"sequences of {found.steps} steps")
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
