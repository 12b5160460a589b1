"""The recipe for free text with a pretrained encoder: a blend of n-grams, and of it frozen and fine-tuned."""

import importlib.util
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.names import column_of
from nettrain.data.features.tokenizer import Tokenizer
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.keys import ColumnKey
from nettrain.data.readers import open_reader
from nettrain.data.readers.sequences.sentences import SentenceReader
from nettrain.data.training_file import training_request
from nettrain.errors import InputError
from nettrain.extras import install_command
from nettrain.network.pretrained import Repository
from nettrain.network.pretrained.bert import Bert
from nettrain.notes import note, without_notes
from nettrain.recipes import free_text, tokens
from nettrain.recipes.folds import blend_keys, refit_keys
from nettrain.recipes.recipe import (
    Effort,
    Explained,
    Keys,
    Problem,
    Recipe,
    held_out_share,
    one_digit,
    plain,
    wired,
)
from nettrain.recipes.tables import table_keys
from nettrain.spec import INPUT
from nettrain.storage import hub

ENGLISH = Repository("sentence-transformers/all-MiniLM-L6-v2")
DEEPER = Repository("sentence-transformers/all-MiniLM-L12-v2")  # also English, and with a shorter window
MULTILINGUAL = Repository("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
LICENCE = "Apache 2.0"  # of all three
SURELY_ENGLISH = 0.8  # of a text's letters lie in words that the English encoder has a token for
LEAST_ASCII = 0.9  # of its characters, or else it is surely not
MOST_TOKENS = 1.1  # of the English tokenizer for each of the other. Other Latin scripts take 1.25 and more.
SAMPLED_TEXTS = 2000
LEAST_READ = 0.98  # of the tokens that the English encoder reads, for the deeper one to be taken

# Work is counted in tokens that six blocks are fine-tuned on. A CPU core does about 1,000 a second.
WORK = 170_000, 1_000_000  # for up to 1,000 rows, and at most
WORK_FACTORS: dict[Effort, float] = {"normal": 1, "best": 5}
GPU_FACTOR = 6
FORWARD = 1 / 3  # of the work of training
FEW_ROWS = 2500  # Below this, the validation rows would be missed.
LEAST_EPOCHS, LEAST_EPOCHS_FOR_TWO = 5, 3  # Two classes, or a number, are sooner learnt by heart.
TUNED_RATE, HEAD_RATE = 1.2e-4, 0.003
ENCODED = "encoded"  # the entry that has all the texts' features


@dataclass(frozen=True)
class Encoder:
    model: Repository
    architecture: Bert
    tokens: float  # in a row, on average

    def work(self, rows: int) -> float:
        """Returns the work of one epoch of fine-tuning."""
        return rows * self.tokens * self.architecture.blocks / 6


@dataclass(frozen=True)
class Tuning:
    epochs: int
    frozen_blocks: int = 0
    refit: bool = False


def recipe(problem: Problem) -> Recipe:
    """Returns the blend with an encoder, or n-grams alone where no encoder can be had or afforded."""
    ngrams, columns = free_text.recipe(problem), _columns(problem)
    if not (encoder := encoder_for(problem, columns)):
        return ngrams
    names = _input_names(problem, len(columns))
    data = ngrams.data | {
        "text": tuple(columns),
        "inputs": {name: InputSettings(text=key) for name, key in zip(names, columns, strict=True)},
    }
    layers = _layers(encoder, names)
    epochs = LEAST_EPOCHS if problem.outputs > 2 else LEAST_EPOCHS_FOR_TWO
    tuning = None if ngrams.layers else tuning_for(problem, encoder, epochs)
    announce(encoder, "It is tried frozen and fine-tuned" if tuning else "It stays frozen")
    if ngrams.layers:
        return _beside_columns(replace(ngrams, data=data), layers)
    return _alone(problem, replace(ngrams, data=data), layers, tuning)


def named_recipe(problem: Problem) -> Recipe:
    """Returns the recipe for a text that is read as tokens: under `data.inputs`, or under `data.tokens`."""
    scratch, named = tokens.recipe(problem), problem.settings.inputs.get(problem.name)
    if not (named and (encoder := encoder_for(problem, [named.own_column]))):
        return scratch
    announce(encoder, "It stays frozen")
    layers = [published(encoder, pool="mean", frozen=True), "l2_norm", {"expr": "x * 8"}]
    return replace(scratch, layers=layers, fixed_features=encoder.architecture.width)


def published(encoder: Encoder, **options: Any) -> Explained:
    reason = f"A published encoder, under the {LICENCE} licence, which the first run downloads."
    return Explained(reason, {"pretrained": encoder.model, **options})


def announce(encoder: Encoder, how: str) -> None:
    language = "not all English" if encoder.model == MULTILINGUAL else "English"
    note(
        f"The text is {language}, so it is read by {encoder.model}, which is under the {LICENCE} licence. "
        f"{how}."
    )


def encoder_for(problem: Problem, columns: list[ColumnKey]) -> Encoder | None:
    """None, with a note, without the extra, the hub or the time. A user who gives `tokens` wants none."""
    if problem.keys.tokens:
        return None
    lack = "This network learns from these texts alone. A pretrained encoder would probably do far better"
    if problem.effort == "quick":
        note(f"{lack}, and --effort normal takes one.")
        return None
    if missing := [each for each in ("huggingface_hub", "tokenizers") if not importlib.util.find_spec(each)]:
        note(f"{lack}. For that, run this and then init again:\n    {install_command(*missing)}")
        return None
    texts = _sample(problem, columns)
    try:
        model = _english_model(texts, problem.effort) if is_english(texts) else MULTILINGUAL
        architecture, tokenizer = _fetched(model)
    except InputError as error:
        note(f"{lack}, but init {str(error).splitlines()[0]}")
        return None
    encoder = Encoder(model, architecture, _mean_tokens(texts, architecture, tokenizer) * len(columns))
    if encoder.work(problem.rows) * FORWARD > 2 * budget(problem):
        note(f"{lack}, but on so much text it would take long. A GPU or --effort best affords more.")
        return None
    return encoder


def _english_model(texts: list[str], effort: Effort) -> Repository:
    if effort != "best":
        return ENGLISH
    usual, deeper = (_mean_tokens(texts, *_fetched(each)) for each in (ENGLISH, DEEPER))
    return DEEPER if deeper >= LEAST_READ * usual else ENGLISH


def is_english(texts: list[str]) -> bool:
    """Technical English has many rare words too, but its own tokenizer still cuts it no finer."""
    english = _fetched(ENGLISH)
    if _share_in_known_words(texts, english[1]) >= SURELY_ENGLISH:
        return True
    if np.mean([char.isascii() for text in texts for char in text]) < LEAST_ASCII:
        return False
    starts = [text[:200] for text in texts]  # Neither window cuts these off.
    return _mean_tokens(starts, *english) < MOST_TOKENS * _mean_tokens(starts, *_fetched(MULTILINGUAL))


def _mean_tokens(texts: list[str], architecture: Bert, tokenizer: Tokenizer) -> float:
    return float(np.mean(list(map(len, tokenizer.opened(architecture.window).encode_batch_fast(texts)))))


def _share_in_known_words(texts: list[str], english: Tokenizer) -> float:
    """Returns the mean share of a text's letters that lie in words for which the encoder has a token."""
    known, shares = english.opened(8).get_vocab(), []
    for text in texts:
        if words := re.findall(r"[^\W\d_]+", re.sub(r"https?://\S+|[@#]\w+", "", text.lower())):
            whole = (word for word in words if word.isascii() and word in known)
            shares.append(sum(map(len, whole)) / sum(map(len, words)))
    return float(np.mean(shares)) if shares else 1.0


def budget(problem: Problem) -> float:
    least, most = WORK
    work = (
        most * GPU_FACTOR if problem.has_gpu else np.clip(least * (problem.rows / 1000) ** 1.2, least, most)
    )
    return float(work * WORK_FACTORS[problem.effort])


def tuning_for(problem: Problem, encoder: Encoder, least_wanted: int) -> Tuning | None:
    """The best that the budget affords. Refitting is given up first, and then the lower blocks."""
    rows, blocks = problem.rows, encoder.architecture.blocks
    passes = budget(problem) / encoder.work(rows)
    wanted, enough = int(np.clip(12_000 / rows, least_wanted, 10)), 3 if rows < FEW_ROWS else 2
    may_refit = problem.may_fold and (rows < FEW_ROWS or problem.has_gpu or passes >= 2 * wanted)
    choices = [(0, True)] if may_refit else []
    choices += [(0, False), (blocks // 2, False), (blocks * 2 // 3, False)]
    for frozen, refit in choices:
        affordable = (passes - FORWARD * frozen / blocks) / ((1 + refit) * (1 - frozen / blocks))
        if affordable >= enough:
            return Tuning(min(wanted, int(affordable)), frozen, refit)
    return None


def _fetched(model: Repository) -> tuple[Bert, Tokenizer]:
    architecture = hub.read_architecture(model)
    assert isinstance(architecture, Bert)
    return architecture, hub.read_tokenizer(model, architecture)


def _columns(problem: Problem) -> list[ColumnKey]:
    return list(problem.settings.text) or [each.column for each in problem.features.texts]


def _sample(problem: Problem, columns: list[ColumnKey]) -> list[str]:
    """Equally many cells of each column, from all over the file's first chunk."""
    with without_notes():
        reader = open_reader(problem.settings.train, training_request(problem.settings))
        if isinstance(reader, SentenceReader):
            some = reader.sentences[:: math.ceil(len(reader.sentences) / SAMPLED_TEXTS)]
            return [" ".join(word.text for word in sentence) for sentence in some]
        places = {column_of(reader, "text", key) for key in columns}
        sheet = Sheet(reader, next(iter(reader.chunks(places, places, whole=False))))
    step = math.ceil(sheet.rows.count / SAMPLED_TEXTS)
    return [cell for at in sorted(places) for cell in sheet.words(at).cells()[::step]]


def _input_names(problem: Problem, count: int) -> list[str]:
    names = (f"words{number or ''}" for number in range(count + len(problem.settings.inputs) + 1))
    return [name for name in names if name not in problem.settings.inputs][:count]


def _layers(encoder: Encoder, names: list[str]) -> list[Any]:
    """Two entries for each text, and at the end one that scales their features."""
    layers: list[Any] = []
    for name in names:
        layers.append(wired(published(encoder, pool="mean", frozen=True), source=name))
        layers.append(wired("l2_norm", name=f"{name}_read") if names[1:] else "l2_norm")
    if len(names) > 1:
        layers.append({"concat": [f"{name}_read" for name in names]})
    reason = "How much its features count. With 0 they are left out."
    return [*layers, Explained(reason, {"expr": "x * 1", "name": ENCODED})]


def _beside_columns(ngrams: Recipe, encoders: list[Any]) -> Recipe:
    """Folds of many epochs leave no time to fine-tune. The frozen features go straight to the head."""
    first, *others, last = ngrams.layers
    joined = replace(last, value={"concat": [*plain(last)["concat"], ENCODED]})
    blend = plain(ngrams.train.get("blend", {})) | {f"network.{len(encoders) - 1}.expr": ["x * 8", "x * 0"]}
    layers = [*encoders, wired(first, source=INPUT), *others, joined]
    return replace(ngrams, layers=layers, train=ngrams.train | blend_keys(blend))


def _alone(problem: Problem, ngrams: Recipe, encoders: list[Any], tuning: Tuning | None) -> Recipe:
    scale, layers = f"network.{len(encoders) - 1}.expr", [*encoders, {"concat": [INPUT, ENCODED]}]
    no_ngrams = {"train.text_rate_factor": 0, "train.optimizer": "adamw"}
    settings: list[Keys] = [
        {scale: "x * 0"},
        no_ngrams | {"train.learning_rate": 0.05, "train.weight_decay": 0},
    ]
    train, data = ngrams.train, ngrams.data
    if tuning:
        settings.append(no_ngrams | {scale: "x * 8"} | _tuned_keys(encoders, tuning))
        # The quick members make up for the few epochs by small batches.
        batch_size = int(np.clip(8 * (problem.rows * tuning.epochs // 8000), 8, 64))
        train = free_text.ALONE.settings | table_keys(problem, sparse=True) | refit_keys(problem.settings)
        train = {"epochs": tuning.epochs, "batch_size": batch_size, "keep": "last"} | train
        del train["precision"]
        train["learning_rate"] = 0.2 if problem.outputs > 10 else 0.1
        if tuning.refit:
            train["refit"] = Explained("The mix is then trained anew, on the validation rows too.", True)
        data = data | {"valid": problem.settings.valid or held_out_share(problem.rows)}
    reason = (
        f"N-grams{', the frozen encoder and the fine-tuned one' if tuning else ' and the frozen encoder'} "
        "each train a network, and the mix that validates best is kept."
    )
    return Recipe(layers, train | {"blend": Explained(reason, {"settings": settings})}, data)


def _tuned_keys(encoders: list[Any], tuning: Tuning) -> Keys:
    keys: Keys = {
        "train.batch_size": 32,
        "train.learning_rate": HEAD_RATE,
        "train.warmup": tuning.epochs / 10,
    }
    for at in (at for at, entry in enumerate(plain(encoders)) if "pretrained" in entry):
        keys[f"network.{at}.frozen"] = tuning.frozen_blocks or False
        keys[f"network.{at}.rate_factor"] = one_digit(TUNED_RATE / HEAD_RATE)
    return keys
