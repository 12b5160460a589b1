"""From the raw `numbers` and `categories` to the network's input, by the manifest's list of inputs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from nettrain.data import Encoding
from nettrain.data.columns.numbers import missing_numbers
from nettrain.data.encoding.z_scores import LEAST_DEVIATION
from nettrain.storage.formats import Json
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.vocabulary import UNKNOWN, Vocabulary, by_value

TRUTHS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")


class InputPrinter:
    """Inputs of one kind are computed together, so an image's thousands of them take a few nodes."""

    def __init__(
        self, graph: Graph, encoding: Encoding, numbers: str = "numbers", categories: str = "categories"
    ) -> None:
        """`numbers` and `categories` are the graph's values with a row for each example, or for each step."""
        self._numbers, self._categories = numbers, categories
        self.graph, self.inputs = graph, encoding.inputs()
        self.number_places = {name: place for place, name in enumerate(encoding.number_columns)}
        self.category_places = {name: place for place, name in enumerate(encoding.category_columns)}
        markers = missing_numbers(encoding.reading.missing or (), encoding.reading.decimal)
        self.markers = [marker for marker in markers if abs(marker) <= np.finfo(np.float32).max]
        self.known: dict[str, list[str]] = {name: [] for name in self.category_places}
        for each in self.inputs:
            if each["op"] in ("equals", "embedding"):
                self.known[each["column"]] += each.get("values") or [each["value"]]
        self.codes = graph.join([self._code(name) for name in self.known]) if self.known else ""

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

    def embedding_codes(self) -> str:
        """rows × slots, as floats like all else that a plan computes with. They hold any code exactly."""
        embedded = [each for each in self.inputs if each["op"] == "embedding"]
        parts = [self._codes_of(embedded)] if embedded else []
        parts += ["ngrams"] * any(each["op"] == "ngrams" for each in self.inputs)
        return self.graph.cast(self.graph.join(parts), np.float32)

    def _from_numbers(self, op: str, inputs: list[Json]) -> str:
        graph = self.graph
        picks = [self.number_places[each["column"]] for each in inputs]
        x = graph.pick_columns(self._numbers, picks, len(self.number_places))
        missing = graph.add("IsNaN", x)
        for marker in self.markers:
            missing = graph.add("Or", missing, graph.add("Equal", x, graph.constant(marker)))
        if op == "missing":
            return graph.cast(missing, np.float32)
        if op == "ramp":
            return graph.add("Where", missing, graph.constant(0), self._ramps(x, inputs))
        if op == "z_score":
            return graph.reshape(self._z_scores(x, missing), (1, len(inputs)))
        fill = gathered(inputs, "fill")
        if op == "scale":
            center, factor = gathered(inputs, "center"), gathered(inputs, "factor")
            # A centre such as a date's has more digits than float32: what it loses is put back after scaling.
            lost = (center.astype(np.float32) - center) * factor
            scaled = graph.add("Mul", graph.add("Sub", x, graph.constant(center)), graph.constant(factor))
            value, fill = graph.add("Add", scaled, graph.constant(lost)), (fill - center) * factor
        else:
            period = gathered(inputs, "period")
            phase = graph.add("Mod", x, graph.constant(period), fmod=1)
            angle = graph.add("Mul", phase, graph.constant(2 * math.pi / period))
            value = graph.add({"sin": "Sin", "cos": "Cos"}[op], angle)
        return graph.add("Where", missing, graph.constant(fill), value)

    def _ramps(self, x: str, inputs: list[Json]) -> str:
        graph, low = self.graph, gathered(inputs, "low")
        widths = np.maximum(gathered(inputs, "high") - low, np.finfo(np.float32).tiny)
        across = graph.add("Div", graph.add("Sub", x, graph.constant(low)), graph.constant(widths))
        rises = graph.add("Clip", across, graph.constant(0), graph.constant(1))
        centered = graph.add("Sub", rises, graph.constant(gathered(inputs, "center")))
        return graph.add("Mul", centered, graph.constant(gathered(inputs, "factor")))

    def _z_scores(self, x: str, missing: str) -> str:
        """Of all the number columns, as rows × steps × columns. Padding counts as missing."""
        graph, add = self.graph, self.graph.add
        x, missing = (add("Reshape", each, add("Shape", "numbers")) for each in (x, missing))

        def given(values: str) -> str:
            return add("Where", missing, graph.constant(0), values)

        def total(values: str) -> str:
            return add("ReduceSum", given(values), graph.integers([1]))

        count = add("Max", total(graph.constant(1)), graph.constant(1))
        mean = add("Div", total(x), count)
        rough = add("Sub", x, mean)
        centered = add("Sub", rough, add("Div", total(rough), count))  # less what float32 lost of the mean
        least = add("Mul", mean, graph.constant(LEAST_DEVIATION))
        variance = add(
            "Add", add("Div", total(add("Mul", centered, centered)), count), add("Mul", least, least)
        )
        deviation = add("Sqrt", add("Max", variance, graph.constant(np.finfo(np.float32).tiny)))
        return given(add("Div", centered, deviation))

    def _from_categories(self, op: str, inputs: list[Json]) -> str:
        wanted = [
            0 if op == "missing" else 1 + self.known[each["column"]].index(each["value"]) for each in inputs
        ]
        equal = self.graph.add("Equal", self._codes_of(inputs), self.graph.integers(wanted))
        return self.graph.cast(equal, np.float32)

    def _codes_of(self, inputs: list[Json]) -> str:
        picks = [self.category_places[each["column"]] for each in inputs]
        return self.graph.pick_columns(self.codes, picks, len(self.known))

    def _code(self, column: str) -> str:
        """One column: 1 + the text's place among the known values, or 0."""
        graph, place, codes = self.graph, self.category_places[column], spellings(self.known[column])
        text = graph.columns(self._categories, place, place + 1)
        # A split that may not cut is ONNX's only way to trim. It gives no piece at all for blank text.
        pieces = graph.add(
            "StringSplit", graph.add("Squeeze", text, graph.integers([1])), outputs=2, maxsplit=0
        )
        trimmed = graph.columns(graph.join([pieces, text]), 0, 1)
        return graph.add(
            "LabelEncoder",
            trimmed,
            domain=ML_DOMAIN,
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=0,
        )


def gathered(inputs: list[Json], key: str) -> Any:
    return np.array([each[key] for each in inputs], np.float64)


def spellings(values: list[str]) -> dict[str, int]:
    """The usual ways to write each value, with the code that `predict` gives them.

    They are listed because ONNX's own case folding needs a locale that servers often lack.
    """
    texts = list(dict.fromkeys(text for value in (*values, *TRUTHS) for text in usual_spellings(value)))
    found = Vocabulary(values).find(texts).tolist()
    return {text: at + 1 for text, at in zip(texts, found, strict=True) if at != UNKNOWN}


def usual_spellings(value: str) -> Iterator[str]:
    """A program that takes the code 01001 for a number writes it as 1001 or 1001.0."""
    yield from (value, value.lower(), value.upper(), value.title(), value.capitalize())
    if isinstance(number := by_value(value), Decimal) and abs(number.adjusted()) < 30:
        yield from (str(int(number)), str(float(number)))
