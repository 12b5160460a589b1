"""Adds the outputs of frozen layers to examples, as fields that plans then read in place of those layers."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.engine.engine import Arrays, Engine
from nettrain.engine.inference.predictor import Predictor
from nettrain.examples import Examples, Rows
from nettrain.network import Network, Node, Parameter
from nettrain.network.cached_features import cached_fields, cuts, needed_paths
from nettrain.rows import RaggedRows
from nettrain.spec import field_of

# Between two moves of the progress bar. Sequences need more, since each length has batches of its own.
LEAST_ROWS, LEAST_SEQUENCES = 32, 1024


@dataclass(frozen=True)
class FrozenPart:
    """A member's layers from the input `source` up to `path`, whose outputs go into `field`."""

    member: Network
    source: str
    path: str
    field: str

    @cached_property
    def nodes(self) -> list[Node]:
        needed = needed_paths(self.member, (), [self.path])
        return [node for node in self.member.nodes if node.path in needed]

    @property
    def parameters(self) -> list[Parameter]:
        tables = self.member.embeddings[self.source].values()
        return [*tables, *(parameter for node in self.nodes for parameter in node.parameters)]

    def byte_count(self, examples: Examples) -> int:
        shape, lengths = self.member.shape_of(self.path), self.member.steps.lengths(self.path, examples)
        return 4 * (len(examples) * math.prod(shape) if lengths is None else int(lengths.sum()) * shape[-1])


def frozen_parts(
    network: Network,
    rows_of: Mapping[str, Sequence[Examples]],
    room: float,
    is_known: Callable[[Parameter], bool] = lambda parameter: True,
) -> list[FrozenPart]:
    """Chooses the deepest frozen part of each member and input whose outputs, together, fit in `room` bytes.

    `rows_of` has the rows that are to be cached, by the input's name.
    """
    chosen: dict[str, FrozenPart] = {}
    for member in (each for each in network.members if not each.is_fixed):  # Those are never trained.
        for source, sets in rows_of.items():
            for cut in cuts(member, source) if sets else ():
                new = [FrozenPart(member, source, *each) for each in cut.items() if each[1] not in chosen]
                size = sum(part.byte_count(examples) for part in new for examples in sets)
                if size <= room and all(is_known(each) for part in new for each in part.parameters):
                    chosen |= {part.field: part for part in new}
                    room -= size
                    break
    return list(chosen.values())


class FeatureExtractor:
    """Runs a frozen part in float32. Nothing is loaded or compiled before its first rows."""

    def __init__(self, part: FrozenPart, weights: Arrays, backend: Backend) -> None:
        self.part, self.weights, self.backend = part, weights, backend

    @cached_property
    def _predictor(self) -> Predictor:
        network = copy.copy(self.part.member)  # The plan drops the later layers, so they need no weights.
        network.views, network.parameters = None, self.part.parameters
        network.names = {self.part.path: self.part.path}
        engine = Engine(network, self.backend)
        engine.load(self.weights)
        return Predictor(engine, self.part.path)

    def features(self, examples: Examples) -> Rows:
        from tqdm import tqdm

        count, pieces = len(examples), []
        size = max(1 << (count // 100).bit_length(), LEAST_SEQUENCES if examples.sequences else LEAST_ROWS)
        with tqdm(total=count, unit="row", leave=False, disable=None, delay=1) as bar:
            for first in range(0, count, size):
                pieces.append(self._predictor.outputs(examples.take(slice(first, first + size))))
                bar.update(min(size, count - first))
        lengths = self.part.member.steps.lengths(self.part.path, examples)
        if lengths is None:
            return np.concatenate(pieces)
        return _with_steps_of(examples.sequences[self.part.source], np.concatenate(pieces), lengths)


def _with_steps_of(
    source: RaggedRows, outputs: NDArray[np.float32], lengths: NDArray[np.int32]
) -> RaggedRows:
    """All the fields of an input have its lengths, so that they are batched and padded together.

    Where a stride has changed them, a row's numbers are spread over the input's steps, with zeros at the end.
    """
    if np.array_equal(lengths, source.lengths):
        return replace(source, values=outputs)
    width = int((-(-lengths.astype(np.int64) * outputs.shape[1] // source.lengths)).max())
    values = np.zeros((len(source.values), width), np.float32)
    for start, row in zip(
        source.starts[:-1] * width, np.split(outputs, np.cumsum(lengths)[:-1]), strict=True
    ):
        values.flat[start : start + row.size] = row.ravel()
    return replace(source, values=values)


def with_features(network: Network, examples: Examples, features: Mapping[str, Rows]) -> Examples:
    """An input that nothing needs any longer stays off the back end, unless batches go by its lengths."""
    if network.head.reads_inputs:
        return examples.with_fields(**features)
    needed = _needed(network.members, features) | examples.sequences.keys()
    specs = network.signature.inputs.items()
    fields = ((name, field) for name, spec in specs for field, (width, _) in spec.fields.items() if width)
    unread = {field_of(name, field) for name, field in fields if name not in needed}
    return replace(examples.with_fields(**features), unread=frozenset(unread))


def without_unread_sequences(network: Network, examples: Examples) -> Examples:
    """Drops the sequences that no layer reads.

    Only scoring may: in training their lengths shape the batches.
    """
    read = {
        member.steps.at[path].source
        for member in network.members
        for path in _needed([member], examples.fields) & member.steps.at.keys()
    }
    unread = (name for name in examples.sequences if name not in read)
    dropped = {field_of(name, field) for name in unread for field in examples.of(name).fields}
    kept = {
        name: each
        for name, each in examples.fields.items()
        if not (name in dropped and isinstance(each, RaggedRows))
    }
    return replace(examples, fields=kept)


def _needed(members: Iterable[Network], features: Mapping[str, Rows]) -> set[str]:
    return {path for member in members for path in needed_paths(member, cached_fields(member, features))}
