"""Continues a sequence of tokens. Each step computes one token and chooses the next, all on the back end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from nettrain.backends import Program
from nettrain.engine.buckets import rounded_up
from nettrain.engine.engine import Engine
from nettrain.engine.inference.predictor import LEAST_STEPS
from nettrain.errors import DivergedError, InputError
from nettrain.network import inference_pass
from nettrain.plan import Array, ColumnNumber, Tensor, Workspace
from nettrain.plan.decoding import DecodingPlan, Past, PromptPlan, StepPlan
from nettrain.plan.operations import Watch
from nettrain.plan.sampling import among_top_k, among_top_p, gumbel, likeliest

BLOCK_SECONDS, MOST_BLOCK_STEPS = 0.05, 16  # between two reads of the new tokens
LEAST_GPU_STEPS = 1024  # in a prompt's plan. They take far less time than compiling another plan would.
STRIDES = 4  # in a window. Once it is full, it drops its first stride and reads the others anew.
LEAST_TEMPERATURE = 1e-30  # A lower one is lost in float32.


@dataclass(frozen=True)
class Sampling:
    """The temperature divides the logits, and 0 takes the likeliest token. `top_p` follows `top_k`."""

    temperature: float = 1.0
    seed: int = 0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        if self.seed < 0 or not 0 <= self.temperature < math.inf:
            raise InputError("The temperature and the seed must be finite numbers from 0 up.")
        if self.top_k is not None and not self.top_k >= 1:
            raise InputError(f"top_k is {self.top_k}, but it counts the tokens to draw from. Give 1 or more.")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise InputError(f"top_p is {self.top_p}, but it is a probability. Give above 0, and at most 1.")


@dataclass(frozen=True)
class _Step:
    program: Program
    position: Tensor
    draws: Tensor | None  # a number in [0, 1) for each token


class Decoder:
    """Writes one sequence at a time, and never a token below `first_token`.

    A plugin's layer may look at other steps in any way. With one, each step computes the whole window.
    """

    def __init__(self, engine: Engine, window: int, first_token: int = 0) -> None:
        self._network, self._backend, self._first_token = engine.network, engine.backend, first_token
        self._window = window
        self._keeps_state = not any(
            n.entry.layer.plugin for each in self._network.members for n in each.nodes
        )
        self._past, self._workspace = Past(self._window), Workspace()
        self._tokens = Tensor((self._window + 1, 1), "int32", "state")
        self._options = Tensor((1, 3), life="state")  # the temperature, top_k and top_p
        self._overflowed = Tensor((1,), "int32", "state")
        self._prompt_program, self._step = cache(self._compile_prompt), cache(self._compile_step)
        self.logits = Tensor((1, len(self._network.target.classes)), life="state")  # of the latest step

    def tokens(self, prompt: Sequence[int], length: int, sampling: Sampling) -> Iterator[int]:
        """Generates `length` tokens after a prompt of at least one. They come a few at a time."""
        step, context = self._prepare(sampling), list(prompt[-self._window :])
        block = 1 << int(np.log2(np.clip(BLOCK_SECONDS / step.program.step_seconds, 1, MOST_BLOCK_STEPS)))
        generator = np.random.default_rng(sampling.seed)
        draws = self._drawn(generator, block if step.draws else 0)
        self._read(context)
        while length:
            if len(context) > self._window:
                self._read(context := context[self._window // STRIDES - self._window :])
            first = len(context) - 1
            # A GPU records a graph for each number of steps, so those are powers of two.
            count = 1 << min(block, length, self._window - first).bit_length() - 1
            feeds = {step.position: np.arange(first, first + count, dtype=np.int32)}
            step.program.run(count, feeds | ({step.draws: draws[:count]} if step.draws else {}))
            if step.draws:  # Meanwhile a GPU is at work.
                draws = np.concatenate([draws[count:], self._drawn(generator, count)])
            tokens, overflowed = self._backend.read_all([self._tokens, self._overflowed])
            if overflowed.item():
                raise DivergedError("the network's logits are not finite. Train with a lower learning_rate.")
            context += tokens[first + 1 : first + 1 + count, 0].tolist()
            length -= count
            yield from context[-count:]

    def _prepare(self, sampling: Sampling) -> _Step:
        top_k, top_p = min(sampling.top_k or math.inf, self.logits.size), sampling.top_p or 1
        temperature = np.clip(sampling.temperature, LEAST_TEMPERATURE, 1 / LEAST_TEMPERATURE)
        self._backend.write(self._options, np.array([temperature, top_k, top_p]))
        self._backend.write(self._overflowed, np.zeros(1))
        draws = sampling.temperature > 0
        return self._step(draws, draws and top_k < self.logits.size, draws and top_p < 1)

    def _drawn(self, generator: np.random.Generator, steps: int) -> Array:
        """The host draws them, so that a seed gives the same text on every back end."""
        draws = np.zeros((steps, self.logits.size), np.float32)
        draws[:, self._first_token :] = generator.random((steps, self.logits.size - self._first_token))
        return draws

    def _read(self, context: list[int]) -> None:
        """Starts a sequence. Its last token is left to the first step, which gives that one's logits."""
        self._backend.write(self._tokens, np.pad(context, (0, self._tokens.rows - len(context))))
        if self._keeps_state and (steps := len(context) - 1):
            least = LEAST_GPU_STEPS if self._backend.traits.accelerator else LEAST_STEPS
            program, position = self._prompt_program(min(int(rounded_up(max(steps, least), 2)), self._window))
            if program:
                program.run(1, {position: np.array([steps - 1], np.int32)})

    def _compile_prompt(self, steps: int) -> tuple[Program | None, Tensor]:
        """A network that sees each step alone needs no program."""
        plan = PromptPlan(self._past)
        plan.workspace = self._workspace
        self._outputs(plan, plan.rows(0, steps))
        return self._backend.compile(plan) if plan.operations() else None, plan.position

    def _compile_step(self, draws: bool, top_k: bool, top_p: bool) -> _Step:
        plan = StepPlan(self._past) if self._keeps_state else DecodingPlan(self._past)
        position = plan.compute(plan.position, "int32")
        if self._keeps_state:
            logits: Array = self._outputs(plan, plan.reshape(position, (1, 1, 1)))
        else:
            logits = plan.compute(self._outputs(plan, plan.rows(0, self._window)).pick(position))
        plan.assign(self.logits, logits)
        plan.append(Watch(self._overflowed, logits))
        temperature, k, p = (self._options.part(at, at + 1) for at in range(3))
        allowed = ColumnNumber((logits.columns,)) >= self._first_token
        allowed = among_top_k(plan, logits, allowed, k) if top_k else allowed
        allowed = among_top_p(plan, logits, allowed, p, temperature) if top_p else allowed
        noise = Tensor(self.logits.shape, life="feed") if draws else None
        token = likeliest(plan, logits + temperature * gumbel(noise) if noise else logits, allowed)
        # Logits that are not finite choose no column, and the next step must still read within its table.
        token = np.where(token < logits.columns, token, 0)
        plan.assign(self._tokens.pick(plan.compute(plan.position + 1, "int32")), token)
        return _Step(self._backend.compile(plan), plan.position, noise)

    def _outputs(self, plan: DecodingPlan, places: Tensor) -> Tensor:
        return inference_pass(self._network, plan, {"tokens": self._tokens.pick(places)}).outputs()
