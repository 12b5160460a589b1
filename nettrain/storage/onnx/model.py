"""Puts the graph together: inputs, network, output and metadata."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from nettrain.data.features.precision import NOTICEABLE, rounding_error
from nettrain.layers import Forecast, Supervised
from nettrain.layers.heads.base import with_label
from nettrain.network import inference_pass
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import TargetNumbers
from nettrain.storage.model import Model
from nettrain.storage.onnx import (
    sequences,  # noqa: F401  (registers its operations)
    windows,
)
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.storage.onnx.inputs import Port, declare, metadata
from nettrain.storage.onnx.printer import Printer
from nettrain.version import VERSION

OPSETS = {"": 20, ML_DOMAIN: 4}
IR_VERSION = 9  # that of those operator sets; the library's default is often too new for runtimes


@dataclass(frozen=True)
class Output:
    name: str
    tensor: Tensor
    standardised: TargetNumbers | None = None  # if it is yet to be restored, in float64


def to_onnx(model: Model) -> onnx.ModelProto:
    graph, encoding, plan, network = Graph(), model.encoding, Plan(), model.network
    inputs = [
        (input, Port(graph, name, encoding, input.spec.is_sequence and bool(network.steps.flattened(name))))
        for name, input in encoding.inputs.items()
    ]
    fields = {port.own(field): each for input, port in inputs for field, each in declare(input, port).items()}
    outputs = list(_outputs(model, plan, {field: tensor for field, (tensor, _) in fields.items()}))
    stored: dict[Tensor, tuple[str | None, NDArray[Any]]] = {
        parameter.tensor: (parameter.name, model.weights[parameter.name]) for parameter in network.parameters
    }
    printer = Printer(graph, stored | {tensor: (None, values) for tensor, values in plan.constants.items()})
    printer.names.update(fields.values())
    for operation in plan.operations():
        printer.print(operation)
    for output in outputs:
        value = printer.number(output.tensor)
        if network.target.horizon:
            value = windows.restored(graph, value, *(fields[name][1] for name in windows.SCALING))
            graph.output(output.name, value, np.float64, output.tensor.shape[1:])
        else:
            _declare_output(graph, output, value)

    domains = sorted({node.domain for node in graph.nodes})
    result = helper.make_model(
        graph.finish(),
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="nettrain",
        producer_version=VERSION,
    )
    facts = {port.own(key): each for input, port in inputs for key, each in metadata(input, port).items()}
    facts |= _target_metadata(model)
    as_json = {key: each if isinstance(each, str) else json.dumps(list(each)) for key, each in facts.items()}
    helper.set_model_props(result, as_json)
    return result


def _outputs(model: Model, plan: Plan, inputs: dict[str, Tensor]) -> Iterator[Output]:
    def kept(value: Array) -> Tensor:
        return plan.assign(Tensor(value.shape, "float32", "state"), value)

    network = model.network
    forward = inference_pass(network, plan, inputs)
    if not isinstance(network.head, Supervised):
        yield Output("features", kept(forward.flat(None)))
        return
    if isinstance(network.head, Forecast):
        quantiles = network.head.quantiles(plan, forward.outputs(), inputs["floor"], network.target)
        yield Output(network.head.prediction_name, kept(quantiles))
        return
    for label, head, target, outputs in network.head.each_head(forward.outputs(), network.target):
        value, is_too_fine = head.predict(plan, plan.compute(outputs)), _is_too_fine(target.numbers)
        value = value if is_too_fine else head.restore(value, target, plan.constant)
        for name, part in head.exported(plan, value, label).items():
            yield Output(name, kept(part), target.numbers if is_too_fine else None)


def _is_too_fine(targets: TargetNumbers) -> bool:
    """Whether float32 is too coarse for a prediction."""
    errors = rounding_error(np.array(targets.center))
    return not targets.log and bool((errors > NOTICEABLE * np.array(targets.scale)).any())


def _declare_output(graph: Graph, output: Output, value: str) -> None:
    if targets := output.standardised:
        scale, center = (graph.constant(each, np.float64) for each in (targets.scale, targets.center))
        value = graph.add("Add", graph.add("Mul", graph.cast(value, np.float64), scale), center)
    sizes: list[int | str] = [
        "output_steps" if size in graph.varying else size for size in output.tensor.shape[1:]
    ]
    graph.output(output.name, value, np.float64 if targets else np.float32, sizes)


def _target_metadata(model: Model) -> dict[str, Any]:
    encoding, facts = model.encoding, dict[str, Any]()
    for label, target in encoding.target.parts.items():
        own = {"classes": target.classes, "targets": target.spec.numbers.names} | target.metadata
        facts |= {with_label(key, label): each for key, each in own.items()}
    facts |= {} if model.threshold is None else {"threshold": [model.threshold]}
    return facts | model.network.head.metadata(model.network.target, model.prior)
