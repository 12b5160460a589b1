"""The statements of a group: what one thread loads, computes and stores for its few columns of one row."""

from dataclasses import dataclass, field
from itertools import count

from nettrain.backends.cuda.fusion import Fusable, Reshaped
from nettrain.backends.cuda.layout import pitch
from nettrain.backends.cuda.printer import COMPUTED_AS, Printer, Value, indented
from nettrain.plan import ColumnNumber, Expr, Noise, Tensor, View
from nettrain.plan.expressions import as_view
from nettrain.plan.operations import Assign, ColumnSum, RowReduce, Watch

Place = tuple[Tensor, int, Expr | None]


def place_of(view: View) -> Place:
    return view.tensor, view.start, view.picks


@dataclass
class RowCode:
    """The scope of one row, with the variable `row`. It holds the values that are the same in all columns."""

    columns: int
    vector: int  # how many columns a thread takes at a time
    kept: set[Tensor]  # the tensors that must reach memory
    names: "count[int]" = field(default_factory=count)
    tensors: dict[Tensor, str] = field(default_factory=dict)
    written: set[Tensor] = field(default_factory=set)
    known: dict[Place, Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.scope = Printer(self.names)

    def pointer(self, tensor: Tensor, writing: bool = False) -> str:
        if writing:
            self.written.add(tensor)
        return self.tensors.setdefault(tensor, f"t{len(self.tensors)}")

    def address(self, view: View, writing: bool = False) -> str:
        """Of the view's first column in this row."""
        parts = [self.pointer(view.tensor, writing)]
        if view.picks is not None or view.rows > 1:
            row = "row" if view.picks is None else self.scope.value(view.picks, self.leaf)
            parts.append(f"{row} * {pitch(view.tensor)}LL")  # A table may pass 2³¹ numbers.
        return " + ".join([*parts, str(view.start)] if view.start else parts)

    def leaf(self, node: Expr) -> Value:
        if isinstance(node, ColumnNumber):
            return Value("0", "int")
        if isinstance(node, Noise):
            return self.scope.define(self.noise(node, "0"))
        assert isinstance(node, Tensor | View)
        view = as_view(node)
        return self.known.get(place_of(view)) or self.scope.define(
            f"widen(*({self.address(view)}))", COMPUTED_AS[view.tensor.dtype]
        )

    def noise(self, node: Noise, column: str) -> str:
        key = self.scope.define(f"derive({self.leaf(node.key)}, {node.stream}u)", "unsigned")
        position = f"unsigned(row) * {node.columns}u + {column}" if node.rows > 1 else column
        offset = f" + {node.first % (1 << 32)}u" if node.first else ""
        return f"uniform(derive({key}, {position}{offset}))"

    def once(self, operation: Fusable) -> None:
        """An operation on one number a row, among wider ones."""
        value = self.scope.value(operation.value, self.leaf)
        if isinstance(operation, Watch):
            self.scope.lines.append(
                f"if (lane == 0 && !is_finite({value})) *{self.address(operation.written, True)} = 1;"
            )
        else:
            self.remember(operation.written, value)

    def remember(self, view: View, value: Value) -> None:
        self.known[place_of(view)] = value
        if view.tensor in self.kept:
            address = self.address(view, writing=True)
            self.scope.lines.append(f"if (lane == 0) narrow(*({address}), {value});")


class VectorCode:
    """One pass over a thread's columns, from `column` on: all loads, then the arithmetic, then all stores."""

    def __init__(self, row: RowCode) -> None:
        self.row, self.scope = row, Printer(row.names)
        self.loads: list[str] = []
        self.stores: list[str] = []
        self.known: dict[Place, Value] = {}
        self.ragged = row.columns % row.vector != 0

    def add(self, operation: Fusable, total: str) -> None:
        """`total` is the variable that a reduction adds to."""
        value, inside = self.scope.value(operation.value, self._leaf), "if (k < count) " * self.ragged
        match operation:
            case Assign():
                self._assign(operation.written, value)
            case RowReduce(how="max"):
                self.scope.lines.append(f"{inside}{total} = maximum({total}, {value});")
            case RowReduce() | ColumnSum():
                self.scope.lines.append(f"{inside}{total} += {value};")
            case Watch():
                self.loads.append(f"bool {total} = true;")
                self.scope.lines.append(f"{inside}{total} &= is_finite({value});")
                self.stores.append(f"if (!{total}) *{self.row.pointer(operation.written.tensor, True)} = 1;")

    def lines(self) -> list[str]:
        vector = self.row.vector
        how_many = f"min({self.row.columns} - column, {vector})" if self.ragged else vector
        loop = ["#pragma unroll", f"for (int k = 0; k < {vector}; k++) {{", *indented(self.scope.lines), "}"]
        return [f"const int count = {how_many};", *self.loads, *loop, *self.stores]

    def store(self, view: View, array: str) -> str:
        # A whole vector may spill over into the padding, but not into another part of the tensor.
        spills = self.ragged and view.start + view.columns < view.tensor.columns
        function = "store_vector" if self._aligned(view) and not spills else "store_each"
        return f"{function}({self.row.address(view, writing=True)} + column, {array}, count);"

    def _assign(self, view: View, value: Value) -> None:
        self.known[place_of(view)] = value
        if view.tensor in self.row.kept:
            array = self._array(view.tensor)
            self.scope.lines.append(f"{array}[k] = {value};")
            self.stores.append(self.store(view, array))

    def _leaf(self, node: Expr) -> Value:
        match node:
            case ColumnNumber() if node.columns > 1:
                return Value("(column + k)", "int")
            case Noise() if node.columns > 1:
                return self.scope.define(self.row.noise(node, "column + k"))
            case Reshaped(source=source):
                position = f"row * {node.columns}LL + column + k"
                element = (
                    f"element<{source.columns}, {pitch(source)}>({self.row.pointer(source)}, {position})"
                )
                return self.scope.define(f"k < count ? {element} : 0")
            case Tensor() | View() if node.columns == self.row.columns:
                return self._load(as_view(node))
        return self.row.leaf(node)

    def _load(self, view: View) -> Value:
        place = place_of(view)
        if place not in self.known and place not in self.row.known:
            array, function = self._array(view.tensor), "load_vector" if self._aligned(view) else "load_each"
            self.loads.append(f"{function}({array}, {self.row.address(view)} + column, count);")
            self.known[place] = Value(f"{array}[k]", COMPUTED_AS[view.tensor.dtype])
        return self.known.get(place) or self.row.known[place]

    def _array(self, tensor: Tensor) -> str:
        name = f"a{next(self.row.names)}"
        self.loads.append(f"{COMPUTED_AS[tensor.dtype]} {name}[{self.row.vector}];")
        return name

    def _aligned(self, view: View) -> bool:
        return view.start % self.row.vector == pitch(view.tensor) % self.row.vector == 0
