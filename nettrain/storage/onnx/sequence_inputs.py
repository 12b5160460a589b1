"""The inputs of a model of sequences: rows × steps of tokens, or rows × steps × a table's columns."""

from dataclasses import replace

import numpy as np

from nettrain.data.sequences.running import tokens_of
from nettrain.network.steps import flattens
from nettrain.plan import Tensor
from nettrain.storage.model import Model
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.storage.onnx.inputs import InputPrinter

# The plan is written for so many steps. Whatever strides make of it, no width is ever mistaken for it.
ANY_LENGTH = 10**15 + 37


def sequence_inputs(graph: Graph, model: Model, rows: int) -> dict[str, tuple[Tensor, str]]:
    """For each field, a tensor for the plan and its value in the graph."""
    signature, fixed = model.encoding.signature, flattens(model.network.nodes)
    graph.first_input = "tokens" if signature.tokens else "numbers"
    steps = signature.shape[0] if fixed else ANY_LENGTH
    count = graph.add("Squeeze", graph.add("Shape", graph.first_input, start=1, end=2))
    graph.varying |= {} if fixed else {steps: count}
    values, filled = _tokens(graph, model) if signature.tokens else _cells(graph, model)
    fields = {}
    for name, field in replace(signature, shape=(1, signature.shape[1]), ragged=False).inputs.items():
        tensor = Tensor((rows, steps, *field.shape), field.dtype, "data")
        fields[name] = tensor, values[name] and graph.reshape(values[name], tensor.shape)
    if not fixed:
        numbered = graph.add("Add", graph.cast(graph.count(count), np.float32), graph.constant(1))
        ends = graph.add("Where", filled, numbered, graph.constant(1))
        fields["lengths"] = (
            Tensor((rows, 1), "int32", "data"),
            graph.add("ReduceMax", ends, graph.integers([1])),
        )
    return fields


def _tokens(graph: Graph, model: Model) -> tuple[dict[str, str], str]:
    """Also gives which steps hold anything."""
    tokens = tokens_of(model.encoding)
    codes = graph.add(
        "LabelEncoder",
        "tokens",
        domain=ML_DOMAIN,
        keys_strings=["", *tokens.vocabulary],
        values_int64s=range(-1, len(tokens.vocabulary)),
        default_int64=0,
    )
    zero = graph.integers(0)
    return {"tokens": graph.cast(graph.add("Max", codes, zero), np.float32)}, graph.add(
        "GreaterOrEqual", codes, zero
    )


def _cells(graph: Graph, model: Model) -> tuple[dict[str, str], str]:
    """Each step is encoded as a table's row is. Also gives which steps hold anything."""
    encoding, blank = model.encoding, []
    numbers, categories = len(encoding.number_columns), len(encoding.category_columns)
    blank += [graph.add("IsNaN", "numbers")] if numbers else []
    blank += [graph.add("Equal", "categories", graph.constant("", object))] if categories else []
    raw = InputPrinter(
        graph,
        encoding,
        graph.reshape("numbers", (1, numbers)) if numbers else "",
        graph.reshape("categories", (1, categories)) if categories else "",
    )
    held = graph.cast(graph.add("Not", graph.join(blank)), np.float32)
    filled = graph.cast(graph.add("ReduceMax", held, graph.integers([2]), keepdims=0), np.bool_)
    return {
        "numbers": raw.numbers(),
        "codes": raw.embedding_codes() if encoding.features.embeddings else "",
    }, filled
