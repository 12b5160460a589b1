"""The student's network and settings, and how it is trained."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from nettrain.config import NETWORK, Config, TrainSettings, from_json
from nettrain.data import Dataset, Encoding
from nettrain.errors import ConfigError
from nettrain.layers import Head
from nettrain.layers.heads.imitation import Imitation
from nettrain.network import Entry, Network
from nettrain.optimizers import AdamW
from nettrain.spec import INPUT
from nettrain.storage.formats import Tensors
from nettrain.storage.members import network_of
from nettrain.storage.model import Model
from nettrain.tasks.training.epochs import Training

FEATURES = "student features"  # the name of the last layer, which every head reads
MOST_VECTOR_NUMBERS = 512  # of all the number columns together
# Up to so many rows, or past so many number columns, a larger student is only slower.
FEW_ROWS, FEW_NUMBERS = 6000, 16
MOST_CELLS = 1 << 26  # of the transfer set, unless the config asks for more


def check_distill(config: Config, encoding: Encoding) -> None:
    """Refuses, before any training, data whose cells cannot be mixed and a student that does not fit it."""
    if not config.train.distill:
        return
    spec, sources = encoding.signature.inputs[INPUT], encoding.source_columns()
    if len(sources) > 1 or isinstance(sources[INPUT], str) or len(spec.shape) > 1 or encoding.features.texts:
        raise ConfigError(
            f"{config.place('train.distill')}: train.distill mixes the cells of a table of numbers and "
            "categories, but this data has free text, images, sounds, sequences or data.inputs. Remove it."
        )
    network_of(student_config(config, encoding), encoding.signature)


def default_layers(numbers: int, rows: int) -> list[object]:
    """Returns the student's layers for a table with so many number columns and training rows.

    With up to 250 columns, the raw file stays under 500 KB.
    """
    is_short = rows <= FEW_ROWS
    width = min(2 if is_short or numbers > FEW_NUMBERS else 4, MOST_VECTOR_NUMBERS // max(numbers, 1))
    columns = {"encoding": ["steps", "splits", "waves"], "size": 8, "width": width} if width else []
    sizes = (64, 48, 48) if is_short else (96, 64, 64)
    return [{"columns": columns}, *(entry for size in sizes for entry in ({"dense": size}, "silu"))]


def student_config(config: Config, encoding: Encoding) -> Config:
    """Returns the config of one plain network, with the teacher's data and heads."""
    train, distill = config.train, config.train.distill
    assert distill
    numbers = encoding.signature.inputs[INPUT].continuous
    layers = distill.network or from_json(
        NETWORK, default_layers(numbers, encoding.rows), config.place("train.distill")
    )
    heads = [
        Entry(each.layer.plain(), head=each.head, place=each.place)
        for each in config.network
        if isinstance(each.layer, Head)
    ]
    if heads[1:]:
        name = layers[-1].name or FEATURES
        layers, heads = (
            (*layers[:-1], replace(layers[-1], name=name)),
            [replace(h, source=name) for h in heads],
        )
    own = TrainSettings(
        epochs=distill.epochs,
        batch_size=distill.batch_size,
        seed=train.seed,
        optimizer=AdamW(betas=(0.9, 0.95)),
        learning_rate=distill.learning_rate,
        weight_decay=0.03,
        warmup=distill.epochs / 30,
        top_k=train.top_k,
        precision=train.precision,
        metric=train.metric,
        keep="last",
        pace=distill.pace,
        checkpoint_every=train.checkpoint_every,
    )
    return replace(config, network=(*layers, *heads), train=own, written=None)


def transfer_rows(config: Config, dataset: Dataset) -> int:
    """Enough to show the teacher's answers all around each training row, as far as memory allows."""
    assert config.train.distill
    rows = dataset.train.rows
    wanted = max(min(round(1000 * math.sqrt(rows)), 100 * rows), 2 * rows)
    return config.train.distill.rows or min(wanted, max(MOST_CELLS // max(dataset.train.features, 1), 1000))


def imitating(student: Network) -> Network:
    """The same layers, ending in one head that learns a teacher's outputs."""
    layers = student.entries[: -len(student.heads)]
    return Network([*layers, Entry(Imitation(student.supervised))], student.signature)


@dataclass
class StudentTraining(Training):
    """Its engine's network is `imitating` the student's."""

    student: Model = field(kw_only=True)

    def _contents(self) -> tuple[Model, Tensors]:
        """Each of the student's heads takes its own columns of the one dense layer."""
        state, network, start = self.trainer.state(), self.student.network, 0
        weights = {p.name: state[p.name] for p in self.engine.network.parameters}
        joined = {
            name: weights.pop(p.name) for name, p in self.engine.network.heads[0].named_parameters.items()
        }
        for head in network.heads:
            own, start = slice(start, start + head.shape[-1]), start + head.shape[-1]
            weights |= {p.name: np.array(joined[name][..., own]) for name, p in head.named_parameters.items()}
        return replace(self.student, weights=weights), state
