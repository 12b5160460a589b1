"""Small networks that predict the next token."""

from dataclasses import dataclass, replace

import numpy as np

from nettrain.data.inputs.text import token_rows
from nettrain.engine import Engine, Predictor
from nettrain.engine.checking import random_weights
from nettrain.network import Network
from tests.cases import Case, entries_of


@dataclass(frozen=True)
class LanguageCase(Case):
    shape: tuple[int, ...] = (6, 1)
    classes: int = 11
    tokens: int = 11
    rows: int = 7
    batch_size: int = 4

    def network(self):
        plain = Case.network(replace(self, entries="embedding: 2, softmax"))
        signature = replace(plain.signature, target=replace(plain.target, next_token=True))
        return Network(entries_of(self.entries), signature)

    def engine(self, backend):
        engine = Engine(self.network(), backend)
        engine.load(random_weights(engine.network, seed=0))
        return engine


def logits_of(engine, tokens):
    """For each step, from one pass over them all."""
    rows = token_rows(np.array(tokens, np.int32), np.array([len(tokens)]))
    return Predictor(engine, Predictor.HEAD_OUTPUT).outputs(rows)
