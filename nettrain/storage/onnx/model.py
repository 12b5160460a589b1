"""Puts the graph together: inputs, network, output and metadata."""

import json
import math
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from nettrain.layers import IndexLearner, MeanSquaredError
from nettrain.network import Inputs, inference_pass
from nettrain.plan import Expr, Plan, Tensor
from nettrain.storage.model import Model
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.storage.onnx.inputs import InputPrinter
from nettrain.storage.onnx.printer import Printer

OPSETS = {"": 20, ML_DOMAIN: 3}
IR_VERSION = 9  # that of those operator sets; the library's default is often too new for runtimes
ROWS = 2  # A plan needs some batch size. Any but 1, which broadcasts, gives the same graph.


def to_onnx(model: Model) -> onnx.ModelProto:
    graph, encoding = Graph(), model.encoding
    name, value, width = print_network(graph, model)
    graph.nodes.append(helper.make_node("Identity", [value], [name]))
    inputs = [
        helper.make_tensor_value_info("numbers", TensorProto.FLOAT, ["rows", len(encoding.number_columns)])
    ]
    if count := len(encoding.category_columns):
        inputs.append(helper.make_tensor_value_info("categories", TensorProto.STRING, ["rows", count]))
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])
    domains = sorted({node.domain for node in graph.nodes})
    result = helper.make_model(
        helper.make_graph(graph.nodes, "nettrain", inputs, [output], graph.initializers),
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="nettrain",
        producer_version=version("nettrain"),
    )
    metadata = {
        "numbers": encoding.number_columns,
        "categories": encoding.category_columns,
        "classes": encoding.classes,
        "targets": encoding.target_names,
        "input_shape": encoding.signature.shape,
    }
    helper.set_model_props(result, {key: json.dumps(list(names)) for key, names in metadata.items()})
    return result


def print_network(graph: Graph, model: Model) -> tuple[str, str, int]:
    """The output's name, its value in the graph and its width."""
    signature, plan = model.encoding.signature, Plan()
    numbers = Tensor((ROWS, math.prod(signature.shape)), "float32", "data")
    codes = Tensor((ROWS, len(signature.embeddings)), "int32", "data") if signature.embeddings else None
    name, output = plan_output(model, plan, Inputs(numbers, codes))

    stored: dict[Tensor, tuple[str | None, NDArray[Any]]] = {
        parameter.tensor: (parameter.name, model.weights[parameter.name])
        for parameter in model.network.parameters
    }
    stored |= {tensor: (None, values) for tensor, values in plan.constants.items()}
    printer, raw = Printer(graph, stored), InputPrinter(graph, model.encoding)
    printer.names[numbers] = raw.numbers()
    if codes is not None:
        printer.names[codes] = raw.embedding_codes()
    for operation in plan.operations():
        printer.print(operation)
    return name, printer.number(output), output.columns


def plan_output(model: Model, plan: Plan, inputs: Inputs) -> tuple[str, Tensor]:
    forward, encoding = inference_pass(model.network, plan, inputs), model.encoding
    value: Expr
    if isinstance(model.network.head, IndexLearner):
        name, value = "features", forward.flat(model.network.nodes[-1].inputs[0])
    elif isinstance(model.network.head, MeanSquaredError):
        scale, center = (
            plan.constant(np.array(each)) for each in (encoding.target_scale, encoding.target_center)
        )
        name, value = "prediction", forward.predict() * scale + center
    else:
        name, value = "probabilities", forward.predict()
    return name, plan.assign(Tensor(value.shape, "float32", "state"), value)
