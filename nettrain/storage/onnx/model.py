"""Puts the graph together: inputs, network, output and metadata."""

import json
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from nettrain.layers import Supervised
from nettrain.network import inference_pass
from nettrain.network.steps import flattens
from nettrain.plan import Plan, Shape, Tensor
from nettrain.storage.model import Model
from nettrain.storage.onnx import sequences  # noqa: F401  (registers its operations)
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.storage.onnx.inputs import InputPrinter
from nettrain.storage.onnx.printer import Printer
from nettrain.storage.onnx.sequence_inputs import sequence_inputs
from nettrain.storage.onnx.sounds import log_mel
from nettrain.version import VERSION

OPSETS = {"": 20, ML_DOMAIN: 3}
IR_VERSION = 9  # that of those operator sets; the library's default is often too new for runtimes
ROWS = 2  # A plan needs some batch size. Any but 1, which broadcasts, gives the same graph.


def to_onnx(model: Model) -> onnx.ModelProto:
    graph, encoding = Graph(), model.encoding
    if audio := encoding.audio:
        graph.nodes.append(helper.make_node("Identity", [log_mel(graph, audio)], ["numbers"]))
    name, value, shape = print_network(graph, model)
    graph.nodes.append(helper.make_node("Identity", [value], [name]))
    signature, rows = encoding.signature, list[str | int](["rows"])
    if signature.is_sequence:
        rows.append(signature.shape[0] if flattens(model.network.nodes) else "steps")
    inputs = [
        helper.make_tensor_value_info("tokens", TensorProto.STRING, rows)
        if signature.tokens
        else helper.make_tensor_value_info(
            "numbers", TensorProto.FLOAT, [*rows, len(encoding.number_columns)]
        )
    ]
    if audio:
        inputs = [helper.make_tensor_value_info("samples", TensorProto.FLOAT, ["rows", "samples"])]
    if count := len(encoding.category_columns):
        inputs.append(helper.make_tensor_value_info("categories", TensorProto.STRING, [*rows, count]))
    if slots := sum(text.slots for text in encoding.features.texts):
        inputs.append(helper.make_tensor_value_info("ngrams", TensorProto.INT64, ["rows", slots]))
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, [*rows[: len(shape) - 1], shape[-1]])
    domains = sorted({node.domain for node in graph.nodes})
    result = helper.make_model(
        helper.make_graph(graph.nodes, "nettrain", inputs, [output], graph.initializers),
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="nettrain",
        producer_version=VERSION,
    )
    metadata = {
        "numbers": encoding.number_columns,
        "categories": encoding.category_columns,
        "classes": encoding.classes,
        "targets": encoding.target_names,
        "input_shape": encoding.signature.shape,
        **({"rate": [audio.rate]} if audio else {}),
        **({"separator": [signature.tag_separator]} if encoding.target.unit else {}),
        **({"texts": encoding.to_json()["features"]["texts"]} if slots else {}),
        **({} if model.positive is None else {"positive": [encoding.classes[model.positive]]}),
        **({} if model.threshold is None else {"threshold": [model.threshold]}),
        **(head.metadata() if isinstance(head := model.network.head, Supervised) else {}),
    }
    helper.set_model_props(result, {key: json.dumps(list(names)) for key, names in metadata.items()})
    return result


def print_network(graph: Graph, model: Model) -> tuple[str, str, Shape]:
    """The output's name, its value in the graph and its shape in the plan."""
    plan, is_sequence = Plan(), model.encoding.signature.is_sequence
    inputs = sequence_inputs(graph, model, ROWS) if is_sequence else row_inputs(graph, model)
    name, output = plan_output(model, plan, {field: tensor for field, (tensor, _) in inputs.items()})

    stored: dict[Tensor, tuple[str | None, NDArray[Any]]] = {
        parameter.tensor: (parameter.name, model.weights[parameter.name])
        for parameter in model.network.parameters
    }
    stored |= {tensor: (None, values) for tensor, values in plan.constants.items()}
    printer = Printer(graph, stored)
    printer.names.update(inputs.values())
    for operation in plan.operations():
        printer.print(operation)
    return name, printer.number(output), output.shape


def row_inputs(graph: Graph, model: Model) -> dict[str, tuple[Tensor, str]]:
    """For each field, a tensor for the plan and its value in the graph."""
    raw = InputPrinter(graph, model.encoding)
    sources = {"numbers": raw.numbers, "codes": raw.embedding_codes}
    return {
        name: (Tensor((ROWS, *each.shape), each.dtype, "data"), sources[name]())
        for name, each in model.encoding.signature.inputs.items()
    }


def plan_output(model: Model, plan: Plan, inputs: dict[str, Tensor]) -> tuple[str, Tensor]:
    network = model.network
    forward, head = inference_pass(network, plan, inputs), network.head
    if isinstance(head, Supervised):
        predictions = head.predict(plan, forward.outputs())
        name, value = head.prediction_name, head.restore(predictions, network.signature, plan.constant)
    else:
        name, value = "features", forward.flat(None)
    return name, plan.assign(Tensor(value.shape, "float32", "state"), value)
