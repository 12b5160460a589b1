"""The recipe for running text that is too small to learn from scratch: a published model, fine-tuned."""

import math
from dataclasses import dataclass, replace

from nettrain import engine
from nettrain.backends.cuda import driver
from nettrain.data.features.tokenizer import Tokenizer
from nettrain.errors import InputError
from nettrain.layers import Softmax
from nettrain.machine import memory_limit
from nettrain.network import Entry, Network
from nettrain.network.pretrained import Pretrained, Repository
from nettrain.network.pretrained.language_model import LanguageModel
from nettrain.notes import note
from nettrain.recipes.recipe import Effort, Explained, Problem, Recipe, adamw, power_of_two
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec
from nettrain.storage import hub

MODEL, LICENCE = Repository("HuggingFaceTB/SmolLM2-135M"), "Apache 2.0"
SAMPLED_CHARACTERS = 100_000
LEAST_BYTES = 2.4  # of a token, on average. English has over 3, German 2.5, and DNA or Chinese under 2.
# Multiplications in a second on two cores and on a modest GPU, and the seconds that a training may take
SPEEDS = {False: 7e10, True: 1e13}
SECONDS: dict[Effort, float] = {"normal": 1000, "best": 5000}
MOST_EPOCHS, RATE = 3, 2e-4
MEMORY_SHARE = 0.5  # The other half is for scoring, and for the copies that keeping and saving make.


@dataclass(frozen=True)
class Tuning:
    model: LanguageModel
    window: int
    batch_size: int
    frozen: int  # blocks, and with any the embedding
    accumulate: int

    def network(self, rows: int) -> Network:
        size = self.model.vocabulary
        target = TargetSpec(("",) * size, rows=rows, stepwise=True, next_token=True)
        entries = [
            Entry(Pretrained(MODEL, self.model), frozen_blocks=self.frozen),
            Entry(Softmax(tied=self.model.tied, bias=False)),
        ]
        return Network(entries, Signature({INPUT: InputSpec((self.window, 1), tokens=size)}, target))

    def fits(self, rows: int, memory: float) -> bool:
        hparams = engine.Hyperparameters(batch_size=self.batch_size, accumulate=self.accumulate)
        return engine.training_bytes(self.network(rows), hparams) <= memory

    def work(self) -> int:
        """Multiplications for a token. A weight that learns takes three, and a frozen one takes one."""
        weights = self.network(1).parameters
        passed_back = self.model.vocabulary * self.model.width if self.frozen else 0  # through the head
        return passed_back + sum(each.tensor.size * (3 if each.optimized else 1) for each in weights)


def recipe(problem: Problem) -> Recipe | None:
    """None, with a note, without the hub, the time or the memory. A user who gives `tokens` wants none."""
    if problem.settings.tokens:
        return None
    lack = "This network learns from this text alone. A pretrained model would probably write better"
    if problem.effort == "quick":
        note(f"{lack}, and --effort normal takes one.")
        return None
    try:
        model = hub.read_architecture(MODEL)
        assert isinstance(model, LanguageModel)
        tokens, token_bytes = _measured(problem, hub.read_tokenizer(MODEL, model))
    except InputError as error:
        note(f"{lack}, but {error}")
        return None
    if token_bytes < LEAST_BYTES:
        note(f"This text is unlike the English that {MODEL} knows, so it is learnt from scratch.")
        return None
    memory = MEMORY_SHARE * (driver.memory(0) if problem.has_gpu else memory_limit())
    work = SPEEDS[problem.has_gpu] * min(SECONDS[problem.effort], problem.time_limit or math.inf)
    fitting = _fitting(problem, model, tokens, memory)
    if not fitting:
        note(f"{lack}, but {MODEL} would not fit in memory with this window.")
        return None
    if not (tuning := next((each for each in fitting if each.work() * tokens <= work), None)):
        note(f"{lack}, but on so much text it would take long. A GPU or --effort best affords more.")
        return None
    note(
        f"The text is too small to learn a language from, so {MODEL} is fine-tuned on it. That model is "
        f"under the {LICENCE} licence. To learn from scratch, give data.tokens=characters."
    )
    return _written(tuning, min(int(work / (tuning.work() * tokens)), MOST_EPOCHS))


def _measured(problem: Problem, tokenizer: Tokenizer) -> tuple[int, float]:
    """Returns about how many tokens the training text has, and how many bytes each holds."""
    codes = problem.dataset.train.examples["tokens"].values.ravel()
    start = "".join(problem.target.classes[code] for code in codes[:SAMPLED_CHARACTERS].tolist())
    count = max(len(tokenizer.whole.encode(start)), 1)
    return math.ceil(count * len(codes) / len(start)), len(start.encode()) / count


def _fitting(problem: Problem, model: LanguageModel, tokens: int, memory: float) -> list[Tuning]:
    """Lists the ways to fine-tune that fit, from the best to the cheapest.

    Each has its batch in as few parts as the memory allows.
    """
    window = problem.settings.window or min(512 if problem.has_gpu else 256, model.positions)
    rows = math.ceil(tokens / window)
    batch_size = power_of_two(rows / 32, 1, 16 if problem.has_gpu else 4)
    found = []
    for frozen in dict.fromkeys(model.blocks * sixths // 6 for sixths in (0, 3, 4, 5)):
        whole = Tuning(model, window, batch_size, frozen, accumulate=1)
        ways = (replace(whole, accumulate=1 << power) for power in range(batch_size.bit_length()))
        found.append(next((each for each in ways if each.fits(rows, memory)), None))
    return list(filter(None, found))


def _written(tuning: Tuning, epochs: int) -> Recipe:
    reason, entry = f"A published model, under the {LICENCE} licence, which the first run downloads.", {}
    if tuning.frozen:
        reason += " Its lower blocks stay frozen, to save time and memory."
        entry["frozen"] = tuning.frozen
    train = adamw(epochs, tuning.batch_size, RATE, decay=0.01) | {"warmup": epochs / 20, "clip_norm": 1}
    if tuning.accumulate > 1:
        train["accumulate"] = Explained("A whole batch would not fit in memory at once.", tuning.accumulate)
    return Recipe([Explained(reason, {"pretrained": MODEL, **entry})], train, {"window": tuning.window})
