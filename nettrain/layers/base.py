"""What a layer is: settings that cannot change, and the operations it adds to a plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal, TypeVar, cast

import numpy as np
from annotated_types import Ge, Gt, Le, Lt
from numpy.typing import NDArray

from nettrain.plan import Array, Expr, Plan, Shape, Tensor
from nettrain.plan.sequences import Span
from nettrain.spec import InputSpec

Size = Annotated[int, Ge(1)]
Number = Annotated[float, Ge(-3.4e38), Le(3.4e38)]  # The bounds refuse NaN too.
Positive = Annotated[float, Gt(0), Le(3.4e38)]
NonNegative = Annotated[float, Ge(0), Le(3.4e38)]
Fraction = Annotated[float, Ge(0), Lt(1)]
Padding = Annotated[int, Ge(0)]

Fit = TypeVar("Fit")


class ShapeError(Exception):
    """A layer cannot take what it is given. The network adds where that comes from."""

    def __init__(self, need: str, advice: str) -> None:
        super().__init__(need, advice)
        self.need, self.advice = need, advice


@dataclass(frozen=True)
class Weight:
    """A tensor that a layer asks for."""

    shape: Shape
    start: float | Literal["glorot", "normal", "identity"] = 0.0
    decays: bool = False
    multiplied: bool = False  # It enters matrix products, so bf16 training keeps a rounded copy.
    learnt: bool = True  # by the optimiser; otherwise the layer moves it itself
    transposed: bool = False  # in the raw file
    looked_up: bool = False  # A batch reads only some of its rows, through `Context.look_up`.
    deviation: float = 0.05  # of a normal start
    in_head: bool = False
    of_text: bool = False  # It holds the vectors of n-grams, whose learning rate has a factor of its own.
    rate_factor: float = 1.0  # multiplies the learning rate
    l1: float | None = None  # The loss gains this times the sum of its absolute values.

    @property
    def is_hidden_matrix(self) -> bool:
        """Filters count, and tables of vectors do not."""
        return self.multiplied and len(self.shape) > 1 and not (self.looked_up or self.in_head)


@dataclass(frozen=True)
class Lookup:
    """The rows of a table that a batch reads."""

    rows: Tensor  # one column of integers, which may repeat
    vectors: Tensor


@dataclass(frozen=True)
class Sample:
    """Training rows, for a layer that fits weights to them before the first step."""

    inputs: NDArray[np.float32]  # rows × the input's continuous inputs, scaled
    labels: NDArray[np.float64]  # rows × numbers that stand for what is predicted
    shape: Shape = ()  # of a row of the data
    _fits: dict[object, Any] = field(default_factory=dict)

    def once(self, fit: Callable[["Sample", int], Fit], size: int) -> Fit:
        """`fit(self, size)`, which the members that train on the same rows share."""
        if (fit, size) not in self._fits:
            self._fits[fit, size] = fit(self, size)
        return cast(Fit, self._fits[fit, size])


@dataclass(frozen=True)
class Context:
    """What one layer has to work with while a plan is written."""

    plan: Plan
    weights: Mapping[str, Tensor]  # in the precision that the plan computes with
    training: bool = False
    frozen: bool = False
    noise_key: Tensor | None = None
    noise_stream: int = 0
    # For what a layer moves itself: once the backward pass has a tensor's gradient, it is handed over.
    own_updates: dict[Tensor, Callable[[Tensor], None]] = field(default_factory=dict)
    lookups: dict[str, Lookup] | None = None  # by the table's name, where only such rows are updated
    # Where its input is sequences that may differ in length. Their padding is zeros.
    lengths: Tensor | None = None  # (batch, 1)
    real: Array = None  # (batch, steps, 1): 1 at a real step
    fields: Mapping[str, Array] = field(default_factory=dict)  # the batch's, for a head that reads an input

    def masked(self, value: Array) -> Array:
        """Returns the value with zeros in the padding."""
        return value if self.real is None else np.where(self.real > 0, value, 0)

    def look_up(self, table: str, rows: Expr) -> Expr:
        """The vectors at these rows. A layer reads each table once."""
        if self.lookups is None:
            return self.weights[table].pick(rows)
        places = self.plan.compute(rows, "int32")
        self.lookups[table] = Lookup(places, self.plan.compute(self.weights[table].pick(places), "float32"))
        return self.lookups[table].vectors

    def noise(self, shape: Shape) -> Expr:
        assert self.noise_key is not None, "only training draws random numbers"
        return self.plan.noise(shape, self.noise_key, self.noise_stream)


@dataclass(frozen=True)
class Layer:
    """A layer's fields are its options in the config. Shapes leave out the batch, and tensors include it."""

    kind: ClassVar[str]
    main: ClassVar[str | None] = None  # the option that `KIND: MAIN` sets
    plugin: ClassVar[str | None] = None  # the name of the user's module that defines it
    # Options that change how it trains or starts, or name its inputs, but not what its weights mean
    training_options: ClassVar[tuple[str, ...]] = ()
    reads_data: ClassVar[bool] = False  # whether its input must be the network's own
    # It takes its first input's tokens as places among the steps of its second, whose lengths differ.
    picks_steps: ClassVar[bool] = False
    keeps_padding: ClassVar[bool] = False  # It leaves a sequence's padding zero. After others it is cleared.
    ends_sequence: ClassVar[bool] = False  # It makes one row of all the steps.

    def for_data(self, spec: InputSpec) -> "Layer":
        """Returns the layer with any sizes that it takes from its input, if that is one of the data's."""
        return self

    def fitted(self, sample: Sample) -> dict[str, NDArray[np.float32]]:
        """The weights that start from the training rows. It is asked only if it `reads_data`."""
        return {}

    def meaning(self) -> dict[str, object]:
        """The options that decide what its weights mean."""
        options = (key.name for key in fields(self) if key.init and key.compare)
        return {name: getattr(self, name) for name in options if name not in self.training_options}

    def reads(self) -> tuple[str | None, ...]:
        """The names of its inputs. None is the entry's own input."""
        return (None,)

    def output_shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        """Declares the layer's weights, in the order of the raw file."""
        return {}

    def scratch(self, *inputs: Shape) -> int:
        """How many numbers it keeps for one example besides its output, where they are many."""
        return 0

    def span(self) -> Span | None:
        """The window that it moves along a sequence, from which the lengths of its output follow."""
        return None

    def looks_ahead(self) -> str | None:
        """Says how to make the layer causal, if a step of its output depends on later steps."""
        return None

    def mixes_rows(self, frozen: bool) -> str | None:
        """Says how to do without the batch's other rows, if in training a row's output depends on them."""
        return None

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        """The plan works out the backward pass from this."""
        raise NotImplementedError


LAYERS: dict[str, type[Layer]] = {}
LayerType = TypeVar("LayerType", bound=type[Layer])


def register(kind: str, main: str | None = None) -> Callable[[LayerType], LayerType]:
    def add(layer: LayerType) -> LayerType:
        layer.kind, layer.main = kind, main
        LAYERS[kind] = layer
        return layer

    return add
