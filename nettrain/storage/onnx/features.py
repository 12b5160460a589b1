"""From the raw `numbers` and `categories` to the network's input, by the manifest's list of inputs."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nettrain.data import Encoding
from nettrain.data.columns.numbers import missing_numbers
from nettrain.data.features.features import Features
from nettrain.data.features.precision import may_need_float64
from nettrain.data.features.z_scores import LEAST_DEVIATION
from nettrain.storage.formats import Json
from nettrain.storage.onnx.categories import category_code
from nettrain.storage.onnx.graph import Graph


def number_type(features: Features) -> type[np.floating[Any]]:
    return np.float64 if may_need_float64(features) else np.float32


class FeaturePrinter:
    """Inputs of one kind are computed together, so an image's thousands of them take a few nodes."""

    def __init__(
        self,
        graph: Graph,
        features: Features,
        encoding: Encoding,
        numbers: str,
        categories: str,
        by_step: str = "",
        names: list[str] | None = None,
        dtype: Any = None,
    ) -> None:
        """`numbers` and `categories` are the graph's values with a row for each example, or for each step.
        `by_step` is then the numbers as rows × steps × columns. `names` are those columns, if the features
        lack one of them."""
        self._numbers, self._by_step = numbers, by_step
        self.graph, self.inputs, self.dtype = graph, list(features.inputs()), dtype or number_type(features)
        self.number_places = {name: place for place, name in enumerate(names or features.number_columns)}
        self.category_places = {name: place for place, name in enumerate(features.category_columns)}
        markers = missing_numbers(encoding.reading.missing or (), encoding.reading.decimal)
        self.markers = [marker for marker in markers if abs(marker) <= np.finfo(np.float32).max]
        self.known: dict[str, list[str]] = {name: [] for name in self.category_places}
        for each in self.inputs:
            if each["op"] in ("equals", "embedding"):
                self.known[each["column"]] += each.get("values") or [each["value"]]
        codes = [
            category_code(graph, graph.columns(categories, place, place + 1), values, encoding)
            for place, values in enumerate(self.known.values())
        ]
        self.codes = graph.join(codes) if codes else ""

    def numbers(self) -> str:
        """rows × features, scaled."""
        places: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for place, each in enumerate(self.inputs):
            if each["op"] not in ("embedding", "ngrams"):
                places[each["op"], each["column"] in self.known].append(place)
        blocks = [
            (self._from_categories if is_category else self._from_numbers)(
                op, [self.inputs[p] for p in group]
            )
            for (op, is_category), group in places.items()
        ]
        order = np.argsort([place for group in places.values() for place in group]).tolist()
        return self.graph.pick_columns(self.graph.join(blocks), order, len(order)) if blocks else ""

    def embedding_codes(self, ngrams: str = "") -> str:
        """rows × slots, as floats like all else that a plan computes with. They hold any code exactly."""
        embedded = [each for each in self.inputs if each["op"] == "embedding"]
        parts = [self._codes_of(embedded)] if embedded else []
        parts += [ngrams] if ngrams else []
        return self.graph.cast(self.graph.join(parts), np.float32)

    def _constant(self, values: ArrayLike) -> str:
        return self.graph.constant(values, self.dtype)

    def _float32(self, value: str) -> str:
        return value if self.dtype is np.float32 else self.graph.cast(value, np.float32)

    def _from_numbers(self, op: str, inputs: list[Json]) -> str:
        """Prints the inputs of one `op`.

        It works in the type of `numbers`, until what is left is small enough for float32.
        """
        graph, constant = self.graph, self._constant
        picks = [self.number_places[each["column"]] for each in inputs]
        x = graph.pick_columns(self._numbers, picks, len(self.number_places))
        missing = graph.add("IsNaN", x)
        for marker in self.markers:
            missing = graph.add("Or", missing, graph.add("Equal", x, constant(marker)))
        if op == "missing":
            return graph.cast(missing, np.float32)
        if op == "ramp":
            return graph.add("Where", missing, graph.constant(0), self._ramps(x, inputs))
        if op == "z_score":
            return graph.reshape(self._z_scores(x, missing, len(inputs)), (1, len(inputs)))
        fill = gathered(inputs, "fill")
        if op == "scale":
            center, factor = gathered(inputs, "center"), gathered(inputs, "factor")
            # A centre such as a date's has more digits than float32: what it loses is put back after scaling.
            lost = (center.astype(self.dtype) - center) * factor
            scaled = self._float32(graph.add("Mul", graph.add("Sub", x, constant(center)), constant(factor)))
            value, fill = graph.add("Add", scaled, graph.constant(lost)), (fill - center) * factor
        else:
            period = gathered(inputs, "period")
            phase = graph.add("Mod", x, constant(period), fmod=1)
            angle = graph.add("Mul", phase, constant(2 * math.pi / period))
            value = graph.add({"sin": "Sin", "cos": "Cos"}[op], self._float32(angle))
        return graph.add("Where", missing, graph.constant(fill), value)

    def _ramps(self, x: str, inputs: list[Json]) -> str:
        graph, low = self.graph, gathered(inputs, "low")
        widths = np.maximum(gathered(inputs, "high") - low, np.finfo(self.dtype).tiny)
        across = graph.add("Div", graph.add("Sub", x, self._constant(low)), self._constant(widths))
        rises = graph.add("Clip", self._float32(across), graph.constant(0), graph.constant(1))
        centered = graph.add("Sub", rises, graph.constant(gathered(inputs, "center")))
        return graph.add("Mul", centered, graph.constant(gathered(inputs, "factor")))

    def _z_scores(self, x: str, missing: str, columns: int) -> str:
        """Prints the z-scores of rows × steps × columns. Padding counts as missing."""
        graph, add, constant = self.graph, self.graph.add, self._constant
        shape = add("Concat", add("Shape", self._by_step, end=2), graph.integers([columns]), axis=0)
        x, missing = (add("Reshape", each, shape) for each in (x, missing))

        def given(values: str) -> str:
            return add("Where", missing, constant(0), values)

        def total(values: str) -> str:
            return add("ReduceSum", given(values), graph.integers([1]))

        count = add("Max", total(constant(1)), constant(1))
        mean = add("Div", total(x), count)
        rough = add("Sub", x, mean)
        centered = add("Sub", rough, add("Div", total(rough), count))  # less what rounding lost of the mean
        least = add("Mul", mean, constant(LEAST_DEVIATION))
        variance = add(
            "Add", add("Div", total(add("Mul", centered, centered)), count), add("Mul", least, least)
        )
        deviation = add("Sqrt", add("Max", variance, constant(np.finfo(self.dtype).tiny)))
        return self._float32(given(add("Div", centered, deviation)))

    def _from_categories(self, op: str, inputs: list[Json]) -> str:
        wanted = [
            0 if op == "missing" else 1 + self.known[each["column"]].index(each["value"]) for each in inputs
        ]
        equal = self.graph.add("Equal", self._codes_of(inputs), self.graph.integers(wanted))
        return self.graph.cast(equal, np.float32)

    def _codes_of(self, inputs: list[Json]) -> str:
        picks = [self.category_places[each["column"]] for each in inputs]
        return self.graph.pick_columns(self.codes, picks, len(self.known))


def gathered(inputs: list[Json], key: str) -> Any:
    return np.array([each[key] for each in inputs], np.float64)
