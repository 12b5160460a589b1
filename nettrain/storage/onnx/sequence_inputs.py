"""The inputs of a model of sequences: rows × steps of tokens, or rows × steps × a table's columns."""

import numpy as np

from nettrain.data import Encoding
from nettrain.data.sequences.gaps import Gaps
from nettrain.data.sequences.record import Sequences
from nettrain.data.sequences.running import tokens_of
from nettrain.plan import Tensor
from nettrain.spec import INPUT
from nettrain.storage.model import Model
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.storage.onnx.inputs import InputPrinter, number_names, number_type
from nettrain.storage.onnx.sounds import log_mel

# The plan is written for so many steps. Whatever strides make of it, no width is ever mistaken for it.
ANY_LENGTH = 10**15 + 37


def sequence_inputs(graph: Graph, model: Model, rows: int) -> dict[str, tuple[Tensor, str]]:
    """For each field, a tensor for the plan and its value in the graph."""
    encoding, fixed = model.encoding, model.network.steps.flattened(INPUT)
    signature, record = encoding.signature, encoding.sequences
    assert record
    steps, declared = (signature.inputs[INPUT].shape[0],) * 2 if fixed else (ANY_LENGTH, "steps")
    values, filled = (_tokens if signature.inputs[INPUT].tokens else _cells)(
        graph, encoding, record, declared
    )
    count = graph.add("Squeeze", graph.add("Shape", filled, start=1, end=2))
    graph.varying |= {} if fixed else {steps: count}
    fields = {}
    for name, (width, dtype) in signature.inputs[INPUT].fields.items():
        tensor = Tensor((rows, steps, width), dtype, "data")
        fields[name] = tensor, values[name] and graph.reshape(values[name], tensor.shape)
    if not fixed:
        lengths = graph.cast(_lengths(graph, encoding, record, filled, count), np.float32)
        fields["lengths"] = Tensor((rows, 1), "int32", "data"), graph.reshape(lengths, (rows, 1))
    return fields


def _lengths(graph: Graph, encoding: Encoding, record: Sequences, filled: str, count: str) -> str:
    """A row ends at its last step that is `filled`, except in a table of steps, where a line of missing cells
    is a step too. Only its time, or the input `lengths`, can tell that from padding."""
    add, one = graph.add, graph.integers(1)
    ends = add("Where", filled, add("Add", graph.count(count), one), one)
    lengths = add("ReduceMax", ends, graph.integers([1]), keepdims=0)
    if record.by is None or record.gaps:
        return lengths
    if not _ends_in_blanks(encoding, record):
        given = graph.optional_input("lengths", np.int64, lengths)
    elif record.ragged:
        given = graph.input("lengths", np.int64, [], 1)
    else:
        given = graph.optional_input("lengths", np.int64, add("Expand", count, graph.batch_shape()))
    return add("Max", add("Min", graph.at_least_one(given, 0, 1, np.int64), count), one)


def _ends_in_blanks(encoding: Encoding, record: Sequences) -> bool:
    """Where the record does not say, training sequences may have if every column had missing cells."""
    features = encoding.features
    if record.blank_ends is not None:
        return record.blank_ends
    return len(features.flagged) == features.number_count and all(
        each.flagged for each in features.categories
    )


def _tokens(
    graph: Graph, encoding: Encoding, record: Sequences, steps: int | str
) -> tuple[dict[str, str], str]:
    """Also gives which steps hold anything."""
    # A text that is cut off may come in any length, even to a network that takes only one.
    steps = "steps" if steps == record.window else steps
    texts, vocabulary = graph.input("tokens", object, [steps], ""), tokens_of(encoding).vocabulary
    codes = graph.add(
        "LabelEncoder",
        graph.columns(texts, 0, record.window) if record.window else texts,
        domain=ML_DOMAIN,
        keys_strings=["", *vocabulary],
        values_int64s=range(-1, len(vocabulary)),
        default_int64=0,
    )
    zero = graph.integers(0)
    filled = graph.add("GreaterOrEqual", codes, zero)
    return {"tokens": graph.cast(graph.add("Max", codes, zero), np.float32)}, filled


def _cells(
    graph: Graph, encoding: Encoding, record: Sequences, steps: int | str
) -> tuple[dict[str, str], str]:
    """Each step is encoded as a table's row is. Also gives which steps hold anything."""
    names, width = number_names(encoding), len(encoding.category_columns)
    if record.audio:
        numbers = log_mel(graph, record.audio, graph.input("samples", np.float32, ["samples"], np.nan))
    else:
        numbers = graph.input("numbers", number_type(encoding), [steps, len(names)], np.nan)
    categories = graph.input("categories", object, [steps, width], "") if width else ""
    # The time of a line makes it a step. In other formats only a reading does.
    telling = len(names) if record.by is not None else len(encoding.number_columns)
    blank = [graph.add("IsNaN", graph.columns(numbers, 0, telling))] if telling else []
    blank += [graph.add("Equal", categories, graph.constant("", object))] if width else []
    held = graph.cast(graph.add("Not", graph.join(blank)), np.float32)
    filled = graph.cast(graph.add("ReduceMax", held, graph.integers([2]), keepdims=0), np.bool_)
    raw = InputPrinter(
        graph,
        encoding,
        graph.reshape(numbers, (1, len(names))) if names else "",
        graph.reshape(categories, (1, width)) if width else "",
        by_step=numbers,
    )
    parts = [raw.numbers()]
    if record.gaps:
        place = names.index(record.gaps.column)
        parts.append(_gaps(graph, record.gaps, graph.columns(numbers, place, place + 1)))
    parts = [part for part in parts if part]
    codes = raw.embedding_codes() if encoding.features.embeddings else ""
    return {"numbers": graph.join(parts) if parts else "", "codes": codes}, filled


def _gaps(graph: Graph, gaps: Gaps, times: str) -> str:
    """From rows × steps × 1 to a row for each step."""
    add, constant = graph.add, graph.constant
    steps = graph.count(add("Squeeze", add("Shape", times, start=1, end=2)))
    before = add("Max", add("Sub", steps, graph.integers(1)), graph.integers(0))
    elapsed = graph.cast(add("Sub", times, add("Gather", times, before, axis=1)), np.float32)
    scaled = add("Mul", add("Sub", add("Log", elapsed), constant(gaps.center)), constant(gaps.factor))
    return graph.reshape(add("Where", add("Greater", elapsed, constant(0)), scaled, constant(0)), (1, 1))
