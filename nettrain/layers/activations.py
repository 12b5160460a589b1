"""Layers that work on each number alone. The built-in ones and the user's own are all formulas."""

from dataclasses import dataclass, field, make_dataclass

from nettrain.errors import suggestion
from nettrain.layers.base import Context, Layer, Number, ShapeError, Weight, register
from nettrain.layers.elementwise import DEFAULT_SLOPE, FUNCTIONS
from nettrain.layers.formula import Formula
from nettrain.layers.formula_parser import parse
from nettrain.plan import Shape, Tensor


@dataclass(frozen=True)
class Elementwise(Layer):
    """Applies `parsed()`, in which `x` is the entry's input. Other names are weights or earlier entries."""

    keeps_padding = True

    def parsed(self) -> Formula:
        return Formula.of(FUNCTIONS[self.kind], "x")

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        variables = {name or "x": x for name, x in zip(self.reads(), inputs, strict=True)}
        value = self.parsed().value({**variables, **context.weights})
        # Masked within the expression, so that a pole at 0 cannot reach a weight's gradient from the padding.
        return context.plan.compute(context.masked(value), shape=inputs[0].shape)


for _kind, _function in FUNCTIONS.items():
    if _function.arity == 1:
        _layer = register(_kind)(make_dataclass(_kind.title(), [], bases=(Elementwise,), frozen=True))
        _layer.__module__, globals()[_layer.__name__] = __name__, _layer  # where pickle looks for it


@register("leaky_relu", main="slope")
@dataclass(frozen=True)
class LeakyReLU(Elementwise):
    """y = x where x > 0, else slope × x."""

    slope: Number = DEFAULT_SLOPE

    def parsed(self) -> Formula:
        return Formula.of(FUNCTIONS["leaky_relu"], "x", self.slope)


@register("prelu")
@dataclass(frozen=True)
class PReLU(Elementwise):
    """A leaky relu whose one slope is learnt, starting at 0.25."""

    def parsed(self) -> Formula:
        return Formula.of(FUNCTIONS["prelu"], "x", "slope")

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        return {"slope": Weight((1,), 0.25)}


@register("expr", main="formula")
@dataclass(frozen=True)
class Expression(Elementwise):
    """The user's formula. Each of `params` is learnt, one for each feature, from the value given."""

    formula: str
    params: dict[str, Number] = field(default_factory=dict)

    training_options = ("params",)

    def __post_init__(self) -> None:
        names = self.parsed().names
        for name in self.params:
            if name == "x":
                raise ValueError(
                    "x is the entry's input, so it cannot be one of params. Choose another name."
                )
            if name not in names:
                raise ValueError(
                    f"the formula does not use the parameter {name!r}. {suggestion(name, names)}"
                )

    def parsed(self) -> Formula:
        return parse(self.formula)

    def reads(self) -> tuple[str | None, ...]:
        names = [name for name in self.parsed().names if name not in self.params]
        return tuple(None if name == "x" else name for name in names) or (None,)

    def output_shape(self, *inputs: Shape) -> Shape:
        if len(set(inputs)) > 1:
            raise ShapeError("inputs of one shape", "Bring them to the same shape first, with a dense layer.")
        return inputs[0]

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        return {name: Weight(inputs[0][-1:], start) for name, start in self.params.items()}
