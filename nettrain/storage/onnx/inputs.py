"""The graph's inputs for each kind of input, and the nodes that make them the fields that the layers read."""

from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np

from nettrain.data import Encoding
from nettrain.data.features.gaps import Gaps
from nettrain.data.features.ngrams import Text as FreeText
from nettrain.data.inputs.base import Input
from nettrain.data.inputs.image import Image
from nettrain.data.inputs.pieces import Pieces
from nettrain.data.inputs.running_text import RunningPieces
from nettrain.data.inputs.series import Series
from nettrain.data.inputs.sound import Sound
from nettrain.data.inputs.table import Table
from nettrain.data.inputs.text import Text
from nettrain.data.inputs.words import WordPieces
from nettrain.data.readers.images.resizing import image_steps
from nettrain.data.source import Reading
from nettrain.examples import ngrams_field
from nettrain.plan import Tensor
from nettrain.spec import INPUT, PIECES, field_of
from nettrain.storage.onnx.features import FeaturePrinter, number_type
from nettrain.storage.onnx.graph import ML_DOMAIN, ROWS, Graph
from nettrain.storage.onnx.sounds import log_mel

Fields = dict[str, tuple[Tensor, str]]  # for each field, a tensor for the plan and its value in the graph


@dataclass(frozen=True)
class Port:
    """The place where one input enters the graph.

    Its names there start with its own, unless it is the main one.
    """

    graph: Graph
    name: str
    encoding: Encoding
    fixed: bool  # whether the network takes only sequences of the training rows' length

    @property
    def reading(self) -> Reading:
        return self.encoding.reading if self.name == INPUT else self.encoding.named[self.name].reading

    def own(self, name: str) -> str:
        return field_of(self.name, name)

    def declare(self, name: str, dtype: Any, row_shape: list[int | str], blank: Any) -> str:
        sizes = [self.own(size) if isinstance(size, str) else size for size in row_shape]
        return self.graph.input(self.own(name), dtype, sizes, blank)

    def steps(self, input: Input) -> int | str:
        return input.spec.shape[0] if self.fixed else "steps"

    def sequence(self, input: Input, values: dict[str, str], filled: str, lengths: str = "") -> Fields:
        """`values` have a row for each step. Without `lengths`, a row ends at its last `filled` step."""
        graph = self.graph
        steps = input.spec.shape[0] if self.fixed else graph.any_size(graph.size(filled, 1))
        fields = {}
        for name, (width, dtype) in input.spec.fields.items():
            tensor = Tensor((ROWS, steps, width), dtype, "data")
            fields[name] = tensor, values[name] and graph.reshape(values[name], tensor.shape)
        if not self.fixed:
            lengths = graph.cast(lengths or _last_filled(graph, filled), np.float32)
            fields["lengths"] = Tensor((ROWS, 1), "int32", "data"), graph.reshape(lengths, (ROWS, 1))
        return fields


@singledispatch
def declare(input: Input, port: Port) -> Fields:
    """A plugin's kind is given as it is encoded. A step of a sequence is padding if all of it is NaN."""
    graph, spec, fields = port.graph, input.spec, input.spec.fields

    def declared(*steps: int | str) -> dict[str, str]:
        return {
            name: port.declare(name, np.float32, [*steps, width], 0) for name, (width, _) in fields.items()
        }

    if not spec.is_sequence:
        return {
            name: (Tensor((ROWS, fields[name][0]), fields[name][1], "data"), each)
            for name, each in declared().items()
        }
    given = declared(port.steps(input))
    blank = {name: graph.add("IsNaN", each) for name, each in given.items()}
    values = {name: graph.add("Where", blank[name], graph.constant(0), each) for name, each in given.items()}
    return port.sequence(input, values, _any_held(graph, list(blank.values())))


@singledispatch
def metadata(input: Input, port: Port) -> dict[str, Any]:
    return {"input_shape": input.spec.shape}


@declare.register
def _(input: Table, port: Port) -> Fields:
    graph, features = port.graph, input.features
    if port.encoding.named and not features.columns and not features.number_count:  # The table has no others.
        return {"numbers": (Tensor((ROWS, 0), "float32", "data"), "")}
    numbers = port.declare("numbers", number_type(features), [features.number_count], np.nan)
    width = len(features.categories)
    categories = port.declare("categories", object, [width], "") if width else ""
    ngrams, ragged = _ngrams(port, input)
    raw = FeaturePrinter(graph, features, port.encoding, numbers, categories)
    values = {"numbers": raw.numbers} | {"codes": lambda: raw.embedding_codes(ngrams)}
    fields = input.spec.fields.items()
    return {
        name: (Tensor((ROWS, width), dtype, "data"), values[name]()) for name, (width, dtype) in fields
    } | ragged


@metadata.register
def _(input: Table, port: Port) -> dict[str, Any]:
    features = input.features
    slots = _slots(features.texts)
    texts = [
        {
            "column": text.column,
            "ngrams": text.ngrams,
            "factors": text.factors,
            "slots": own,
            "width": text.width,
        }
        for text, own in zip(features.texts, slots, strict=True)
    ]
    return {
        "numbers": features.number_columns,
        "categories": features.category_columns,
        "input_shape": input.spec.shape,
        **({"texts": texts} if texts else {}),
    }


def _slots(texts: tuple[FreeText, ...]) -> list[int]:
    """Texts that are not cut share the width of `ngrams` equally. These slots hold every training text."""
    longest = max((text.longest for text in texts), default=0)
    return [longest or text.slots for text in texts]


def _ngrams(port: Port, input: Table) -> tuple[str, Fields]:
    """The codes of texts that are cut to their slots, or else a field for each text."""
    graph, texts, add = port.graph, input.features.texts, port.graph.add
    if not any(text.longest for text in texts):
        return port.declare("ngrams", np.int64, [sum(_slots(texts))], 0) if texts else "", {}
    codes = graph.cast(port.declare("ngrams", np.int64, ["slots"], 0), np.float32)
    slots = graph.any_size(add("Div", graph.size(codes, 1), graph.integers(len(texts))))
    by_text, first = graph.reshape(codes, (ROWS, len(texts), slots)), len(input.spec.embeddings) - len(texts)
    return "", {
        ngrams_field(first + at): (
            Tensor((ROWS, slots), "int32", "data"),
            add("Gather", by_text, graph.integers(at), axis=1),
        )
        for at in range(len(texts))
    }


@metadata.register
def _(input: Image, port: Port) -> dict[str, Any]:
    own = metadata.dispatch(Table)(input, port)
    if port.name != INPUT:  # A name for each of a photo's pixels would say nothing.
        own = {"input_shape": input.spec.shape}
    return own | (
        {"image_steps": steps}
        if (steps := image_steps(input.features, port.reading, port.encoding.rules))
        else {}
    )


@declare.register
def _(input: Text, port: Port) -> Fields:
    graph, steps, vocabulary = port.graph, port.steps(input), input.tokens.vocabulary
    # A text that is cut off may come in any length, even to a network that takes only one.
    texts = port.declare("tokens", object, ["steps" if steps == input.window else steps], "")
    codes = graph.add(
        "LabelEncoder",
        graph.columns(texts, 0, input.window) if input.window else texts,
        domain=ML_DOMAIN,
        keys_strings=["", *vocabulary],
        values_int64s=range(-1, len(vocabulary)),
        default_int64=0,
    )
    zero = graph.integers(0)
    values = {"tokens": graph.cast(graph.add("Max", codes, zero), np.float32)}
    return port.sequence(input, values, graph.add("GreaterOrEqual", codes, zero))


@metadata.register
def _(input: Text, port: Port) -> dict[str, Any]:
    return {
        "numbers": [],
        "categories": [],
        "input_shape": input.spec.shape,
        "token_unit": [input.tokens.unit],
    }


@declare.register
def _(input: Pieces, port: Port) -> Fields:
    """A row ends at its last token that is not the tokenizer's padding."""
    graph, padding = port.graph, input.tokenizer.padding
    ids = port.declare("token_ids", np.int64, [port.steps(input)], padding)
    filled = graph.add("Not", graph.add("Equal", ids, graph.integers(padding)))
    return port.sequence(input, {"tokens": graph.cast(ids, np.float32)}, filled)


@declare.register
def _(input: RunningPieces, port: Port) -> Fields:
    """Every token counts, since the padding's also ends a text. No step sees the padding after it."""
    graph = port.graph
    ids = port.declare("token_ids", np.int64, [port.steps(input)], input.tokenizer.padding)
    return port.sequence(input, {"tokens": graph.cast(ids, np.float32)}, graph.add("Equal", ids, ids))


@declare.register
def _(input: WordPieces, port: Port) -> Fields:
    """`word_starts` has the place of each word's first piece among the `token_ids`, and then −1."""
    graph, zero = port.graph, port.graph.integers(0)
    pieces = declare.dispatch(Pieces)(input, replace(port, fixed=False))
    starts = port.declare("word_starts", np.int64, [input.steps if port.fixed else "words"], 0)
    places = {"tokens": graph.cast(graph.add("Max", starts, zero), np.float32)}
    words = port.sequence(input, places, graph.add("GreaterOrEqual", starts, zero))
    return words | {field_of(PIECES, name): each for name, each in pieces.items()}


@metadata.register
def _(input: Pieces, port: Port) -> dict[str, Any]:
    return {"tokenizer": input.tokenizer.for_export(input.window), "window": [input.window]}


@declare.register
def _(input: Series, port: Port) -> Fields:
    dtype = np.float64 if input.gaps and input.gaps.float64 else number_type(input.features)
    numbers = port.declare("numbers", dtype, [port.steps(input), len(_step_columns(input))], np.nan)
    return _steps(input, port, numbers, dtype)


@metadata.register
def _(input: Series, port: Port) -> dict[str, Any]:
    return metadata.dispatch(Table)(input, port) | {"numbers": _step_columns(input)}


@declare.register
def _(input: Sound, port: Port) -> Fields:
    samples = port.declare("samples", np.float32, ["samples"], np.nan)
    return _steps(input, port, log_mel(port.graph, input.audio, samples, port.name != INPUT), np.float32)


@metadata.register
def _(input: Sound, port: Port) -> dict[str, Any]:
    return metadata.dispatch(Series)(input, port) | {"rate": [input.audio.rate]}


def _step_columns(input: Series) -> list[str]:
    """The columns of the input `numbers`. The steps' times are one, if the model learnt from their gaps."""
    names = list(input.features.number_columns)
    return [*names, input.gaps.column] if input.gaps and input.gaps.column not in names else names


def _steps(input: Series, port: Port, numbers: str, dtype: Any) -> Fields:
    """Each step is encoded as a table's row is."""
    graph, features, names, width = (
        port.graph,
        input.features,
        _step_columns(input),
        len(input.features.categories),
    )
    categories = port.declare("categories", object, [port.steps(input), width], "") if width else ""
    # The time of a line makes it a step. In other formats only a reading does.
    telling = len(names) if input.by is not None else features.number_count
    blank = [graph.add("IsNaN", graph.columns(numbers, 0, telling))] if telling else []
    blank += [graph.add("Equal", categories, graph.constant("", object))] if width else []
    filled = _any_held(graph, blank)
    flat = (
        graph.reshape(numbers, (1, len(names))) if names else "",
        categories and graph.reshape(categories, (1, width)),
    )
    raw = FeaturePrinter(graph, features, port.encoding, *flat, by_step=numbers, names=names, dtype=dtype)
    parts = [raw.numbers()]
    if input.gaps:
        place = names.index(input.gaps.column)
        parts.append(_gaps(graph, input.gaps, graph.columns(numbers, place, place + 1)))
    parts = [part for part in parts if part]
    values = {
        "numbers": graph.join(parts) if parts else "",
        "codes": raw.embedding_codes() if features.embeddings else "",
    }
    has_lines = input.by is not None and not input.gaps and not port.fixed
    return port.sequence(input, values, filled, _line_counts(input, graph, filled) if has_lines else "")


def _any_held(graph: Graph, blank: list[str]) -> str:
    """Tells which steps have a value that is not `blank`."""
    held = graph.cast(graph.add("Not", graph.join(blank)), np.float32)
    return graph.cast(graph.add("ReduceMax", held, graph.integers([2]), keepdims=0), np.bool_)


def _last_filled(graph: Graph, filled: str) -> str:
    add, one = graph.add, graph.integers(1)
    ends = add("Where", filled, add("Add", graph.count(graph.size(filled, 1)), one), one)
    return add("ReduceMax", ends, graph.integers([1]), keepdims=0)


def _line_counts(input: Series, graph: Graph, filled: str) -> str:
    """Returns each row's number of steps.

    In a table of steps, a line of missing cells is a step too. Only `lengths` can tell it from padding.
    """
    add, count, features = graph.add, graph.size(filled, 1), input.features
    blank_ends = input.blank_ends
    if blank_ends is None:  # Training sequences may have ended so, if every column had missing cells.
        flags = [each.flagged for each in features.categories]
        blank_ends = len(features.flagged) == features.number_count and all(flags)
    if not blank_ends:
        given = graph.optional_input("lengths", np.int64, _last_filled(graph, filled))
    elif input.ragged:
        given = graph.input("lengths", np.int64, [], 1)
    else:
        given = graph.optional_input("lengths", np.int64, add("Expand", count, graph.batch_shape()))
    return add("Max", add("Min", graph.at_least_one(given, 0, 1, np.int64), count), graph.integers(1))


def _gaps(graph: Graph, gaps: Gaps, times: str) -> str:
    """Turns times of rows × steps × 1 into scaled gaps, with a row for each step."""
    add, constant = graph.add, graph.constant
    before = add("Max", add("Sub", graph.count(graph.size(times, 1)), graph.integers(1)), graph.integers(0))
    elapsed = graph.cast(add("Sub", times, add("Gather", times, before, axis=1)), np.float32)
    scaled = add("Mul", add("Sub", add("Log", elapsed), constant(gaps.center)), constant(gaps.factor))
    return graph.reshape(add("Where", add("Greater", elapsed, constant(0)), scaled, constant(0)), (1, 1))
