"""Puts the graph together: inputs, network, output and metadata."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from nettrain.data.encoding.precision import NOTICEABLE, rounding_error
from nettrain.data.readers.images.resizing import image_steps
from nettrain.layers import Supervised
from nettrain.network import inference_pass
from nettrain.plan import Plan, Shape, Tensor
from nettrain.spec import INPUT
from nettrain.storage.model import Model
from nettrain.storage.onnx import sequences  # noqa: F401  (registers its operations)
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.storage.onnx.inputs import InputPrinter, number_names, number_type
from nettrain.storage.onnx.printer import Printer
from nettrain.storage.onnx.sequence_inputs import sequence_inputs
from nettrain.version import VERSION

OPSETS = {"": 20, ML_DOMAIN: 4}
IR_VERSION = 9  # that of those operator sets; the library's default is often too new for runtimes
ROWS = 2  # A plan needs some batch size. Any but 1, which broadcasts, gives the same graph.


def to_onnx(model: Model) -> onnx.ModelProto:
    graph, encoding = Graph(), model.encoding
    name, value, shape = print_network(graph, model)
    signature, audio = encoding.signature, encoding.audio
    if is_fine := _has_fine_targets(model):
        scale, center = (
            graph.constant(each, np.float64) for each in (encoding.target_scale, encoding.target_center)
        )
        value = graph.add("Add", graph.add("Mul", graph.cast(value, np.float64), scale), center)
    steps = signature.inputs[INPUT].shape[0] if model.network.steps.flattened(INPUT) else "output_steps"
    row_shape: list[int | str] = [steps, shape[-1]] if len(shape) > 2 else [shape[-1]]
    whole = graph.finish(name, value, np.float64 if is_fine else np.float32, row_shape)
    domains = sorted({node.domain for node in graph.nodes})
    result = helper.make_model(
        whole,
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="nettrain",
        producer_version=VERSION,
    )
    metadata = {
        "numbers": number_names(encoding),
        "categories": encoding.category_columns,
        "classes": encoding.classes,
        "targets": encoding.target_names,
        "input_shape": encoding.signature.inputs[INPUT].shape,
        **({"image_steps": resizing} if (resizing := image_steps(encoding)) else {}),
        **({"rate": [audio.rate]} if audio else {}),
        **({"separator": [signature.target.tag_separator]} if encoding.target.unit else {}),
        **({"texts": encoding.to_json()["features"]["texts"]} if encoding.features.texts else {}),
        **({} if model.positive is None else {"positive": [encoding.classes[model.positive]]}),
        **({} if model.threshold is None else {"threshold": [model.threshold]}),
        **(head.metadata() if isinstance(head := model.network.head, Supervised) else {}),
    }
    helper.set_model_props(result, {key: json.dumps(list(names)) for key, names in metadata.items()})
    return result


def _has_fine_targets(model: Model) -> bool:
    """Whether float32 is too coarse for a prediction. The plan then leaves it standardised."""
    targets = model.encoding.signature.target.numbers
    errors = rounding_error(np.array(targets.center))
    return not targets.log and bool((errors > NOTICEABLE * np.array(targets.scale)).any())


def print_network(graph: Graph, model: Model) -> tuple[str, str, Shape]:
    """The output's name, its value in the graph and its shape in the plan."""
    plan, is_sequence = Plan(), model.encoding.signature.inputs[INPUT].is_sequence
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
    encoding = model.encoding
    numbers = graph.input("numbers", number_type(encoding), [len(encoding.number_columns)], np.nan)
    width, slots = len(encoding.category_columns), sum(text.slots for text in encoding.features.texts)
    categories = graph.input("categories", object, [width], "") if width else ""
    ngrams = graph.input("ngrams", np.int64, [slots], 0) if slots else ""
    raw = InputPrinter(graph, encoding, numbers, categories)
    sources: dict[str, Callable[[], str]] = {
        "numbers": raw.numbers,
        "codes": lambda: raw.embedding_codes(ngrams),
    }
    return {
        name: (Tensor((ROWS, width), dtype, "data"), sources[name]())
        for name, (width, dtype) in encoding.signature.inputs[INPUT].fields.items()
    }


def plan_output(model: Model, plan: Plan, inputs: dict[str, Tensor]) -> tuple[str, Tensor]:
    network = model.network
    forward, head = inference_pass(network, plan, inputs), network.head
    if isinstance(head, Supervised):
        name, value = head.prediction_name, head.predict(plan, forward.outputs())
        if not _has_fine_targets(model):
            value = head.restore(value, network.target, plan.constant)
    else:
        name, value = "features", forward.flat(None)
    return name, plan.assign(Tensor(value.shape, "float32", "state"), value)
