"""The statements of a group: what one thread loads, computes and stores for its few columns of one row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

from nettrain.backends.cuda.codegen.printer import COMPUTED_AS, Printer, Value, indented
from nettrain.backends.cuda.fusion.groups import Multiplied, Reshaped
from nettrain.backends.cuda.layout import pitch, shared_pitch
from nettrain.backends.cuda.tasks import Routine
from nettrain.backends.fusion.groups import Fusable
from nettrain.plan import ColumnNumber, Expr, Noise, Tensor, View
from nettrain.plan.expressions import Call, as_view
from nettrain.plan.operations import Assign, ColumnSum, RowReduce, Watch

Place = tuple[Tensor, int, Expr | None]


def place_of(view: View) -> Place:
    return view.tensor, view.start, view.picks


@dataclass
class Frame:
    """What the parts of one routine have in common: names, and where each tensor lies."""

    stored: Callable[[Tensor], bool]  # whether what is assigned to it must reach global memory
    shared: dict[Tensor, str] = field(default_factory=dict)  # its rows from `first_row` on, in shared memory
    stand_ins: dict[Place, Tensor] = field(default_factory=dict)  # shared copies of picked rows
    clearing: set[Tensor] = field(default_factory=set)  # Other threads are now zeroing their shared padding.
    resident: dict[Tensor, str] = field(default_factory=dict)  # its row, between a first and a last step
    names: "count[int]" = field(default_factory=count)
    pointers: dict[Tensor, str] = field(default_factory=dict)
    written: set[Tensor] = field(default_factory=set)
    flags: set[Tensor] = field(default_factory=set)

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self.names)}"

    def pointer(self, tensor: Tensor, writing: bool = False) -> str:
        if writing:
            self.written.add(tensor)
        return self.pointers.setdefault(tensor, f"t{len(self.pointers)}")

    def raise_flag(self, operation: Watch) -> str:
        self.flags.add(operation.written.tensor)
        return f"*{self.pointer(operation.written.tensor, writing=True)} = 1;"

    def routine(
        self, lines: list[str], blocks: int, headers: tuple[str, ...] = (), shared_bytes: int = 0
    ) -> Routine:
        body, written = "\n".join(indented(lines)), frozenset(self.written)
        return Routine(
            body, blocks, tuple(self.pointers), written, frozenset(self.flags), headers, shared_bytes
        )


@dataclass(frozen=True)
class Address:
    text: str
    pitch: int
    start: int


class RowCode:
    """The scope of one row, with the variable `row`. It holds the values that are the same in all columns."""

    def __init__(self, frame: Frame, columns: int, vector: int) -> None:
        self.frame, self.columns = frame, columns
        self.vector = vector  # how many columns a thread takes at a time
        self.scope = Printer(frame.names)
        self.known: dict[Place, Value] = {}

    def source(self, view: View) -> Address:
        """Tells where to read the view's first column in this row."""
        if stand_in := self.frame.stand_ins.get(place_of(view)):
            view = as_view(stand_in)
        return self._in_shared(view) if view.tensor in self.frame.shared else self._in_global(view, False)

    def targets(self, view: View) -> list[Address]:
        """Tells where to write a view: nowhere, if it is used up in registers."""
        in_shared = [self._in_shared(view)] if view.tensor in self.frame.shared else []
        return in_shared + ([self._in_global(view, True)] if self.frame.stored(view.tensor) else [])

    def leaf(self, node: Expr) -> Value:
        if isinstance(node, ColumnNumber):
            return Value("0", "int")
        if isinstance(node, Noise):
            return self.scope.define(self.noise(node, "0"))
        assert isinstance(node, Tensor | View)
        view = as_view(node)
        return self.known.get(place_of(view)) or self.scope.define(
            f"widen(*({self.source(view).text}))", COMPUTED_AS[view.tensor.dtype]
        )

    def noise(self, node: Noise, column: str) -> str:
        key = self.scope.define(f"derive({self.leaf(node.key)}, {node.stream}u)", "unsigned")
        position = f"unsigned(row) * {node.columns}u + {column}" if node.rows > 1 else column
        offset = f" + {node.first % (1 << 32)}u" if node.first else ""
        return f"uniform(derive({key}, {position}{offset}))"

    def once(self, operation: Fusable) -> None:
        """An operation on one number a row, among wider ones."""
        if isinstance(operation, Watch):
            finite = f"is_finite({self.scope.value(operation.value, self.leaf)})"
            self.scope.lines.append(f"if (lane == 0 && !{finite}) {self.frame.raise_flag(operation)}")
        elif more := _tallied(operation):
            address, value = self.targets(operation.written)[0], self.scope.value(more, self.leaf)
            self.scope.lines.append(f"if (lane == 0) atomicAdd({address.text}, double({value}));")
        else:
            self.remember(operation.written, self.scope.value(operation.value, self.leaf))

    def remember(self, view: View, value: Value) -> None:
        self.known[place_of(view)] = value
        self.scope.lines += [f"if (lane == 0) narrow(*({at.text}), {value});" for at in self.targets(view)]

    def _in_shared(self, view: View) -> Address:
        row = "(row - first_row)" if view.rows > 1 else None
        return _address(
            f"{self.frame.shared[view.tensor]}.numbers", row, shared_pitch(view.tensor.columns), view
        )

    def _in_global(self, view: View, writing: bool) -> Address:
        row = "row" if view.picks is None else self.scope.value(view.picks, self.leaf).text
        if view.tensor.rows * pitch(view.tensor) >= 1 << 31:
            row = f"(long long){row}"
        by_row = row if view.picks is not None or view.rows > 1 else None
        address = _address(self.frame.pointer(view.tensor, writing), by_row, pitch(view.tensor), view)
        if resident := self.frame.resident.get(view.tensor):
            return replace(address, text=f"({'last' if writing else 'first'} ? {address.text} : {resident})")
        return address


def _tallied(operation: Fusable) -> Expr | None:
    """What it adds to a running score. An atomic addition does not stall as a load would, and since
    just one thread adds to each number, the order is still fixed."""
    match operation:
        case Assign(out, Call(_, "add", (total, more))) if (
            total is out and as_view(out).tensor.dtype == "float64"
        ):
            return more
    return None


def _address(pointer: str, row: str | None, row_pitch: int, view: View) -> Address:
    parts = [pointer, row and f"{row} * {row_pitch}", view.start and str(view.start)]
    return Address(" + ".join(part for part in parts if part), row_pitch, view.start)


class VectorCode:
    """One pass over a thread's columns, from `column` on: all loads, then the arithmetic, then all stores."""

    def __init__(self, row: RowCode, operations: list[Fusable], totals: dict[Fusable, str]) -> None:
        """`totals` has the variable that each reduction adds to."""
        self.row, self._scope = row, Printer(row.frame.names)
        self._ragged = row.columns % row.vector != 0
        count = f"min({row.columns} - column, {row.vector})" if self._ragged else row.vector
        self.column_loads = [f"const int count = {count};"]  # of what is the same in all rows
        self.row_loads: list[str] = []  # a line for each vector
        self._outputs: list[str] = []
        self._stores: list[str] = []
        self._known: dict[Place, Value] = {}
        for operation in operations:
            self._add(operation, totals)

    @property
    def loads(self) -> list[str]:
        return [*self.column_loads, *self.row_loads]

    @property
    def rest(self) -> list[str]:
        """All that follows the loads."""
        loop = [f"for (int k = 0; k < {self.row.vector}; k++) {{", *indented(self._scope.lines), "}"]
        return [*self._outputs, "#pragma unroll", *loop, *self._stores]

    def stores(self, view: View, array: str) -> list[str]:
        # A whole vector may spill over into the padding, but not into another part of the tensor.
        spills = self._ragged and view.start + view.columns < view.tensor.columns
        targets = self.row.targets(view)
        ways = ["store_vector" if self._aligned(at) and not spills else "store_each" for at in targets]
        if self._ragged and view.tensor in self.row.frame.clearing:
            ways[0] = "store_each"  # The first target is the one in shared memory.
        return [f"{way}({at.text} + column, {array}, count);" for way, at in zip(ways, targets, strict=True)]

    def _add(self, operation: Fusable, totals: dict[Fusable, str]) -> None:
        more, inside = _tallied(operation), ("if (k < count) " if self._ragged else "")
        value = self._scope.value(more or operation.value, self._leaf)
        match operation:
            case Assign() if more:
                address = self.row.targets(operation.written)[0]
                self._scope.lines.append(f"{inside}atomicAdd({address.text} + column + k, double({value}));")
            case Assign():
                self._assign(operation.written, value)
            case RowReduce(how="max"):
                self._scope.lines.append(
                    f"{inside}{totals[operation]} = maximum({totals[operation]}, {value});"
                )
            case RowReduce() | ColumnSum():
                self._scope.lines.append(f"{inside}{totals[operation]} += {value};")
            case Watch():
                finite = self.row.frame.name("finite")
                self._outputs.append(f"bool {finite} = true;")
                self._scope.lines.append(f"{inside}{finite} &= is_finite({value});")
                self._stores.append(f"if (!{finite}) {self.row.frame.raise_flag(operation)}")

    def _assign(self, view: View, value: Value) -> None:
        self._known[place_of(view)] = value
        array = self.row.frame.name("a")
        if stores := self.stores(view, array):
            self._outputs.append(self._declaration(array, view))
            self._scope.lines.append(f"{array}[k] = {value};")
            self._stores += stores

    def _leaf(self, node: Expr) -> Value:
        match node:
            case Multiplied():
                return Value("product[k]")
            case ColumnNumber() if node.columns > 1:
                return Value("(column + k)", "int")
            case Noise() if node.columns > 1:
                return self._scope.define(self.row.noise(node, "column + k"))
            case Reshaped(source=source):
                place = f"{self.row.frame.pointer(source)}, row * {node.columns}LL + column + k"
                return self._scope.define(
                    f"k < count ? element<{source.columns}, {pitch(source)}>({place}) : 0"
                )
            case Tensor() | View() if node.columns == self.row.columns:
                return self._load(as_view(node))
        return self.row.leaf(node)

    def _load(self, view: View) -> Value:
        place = place_of(view)
        if place not in self._known and place not in self.row.known:
            array, address = self.row.frame.name("a"), self.row.source(view)
            function = "load_vector" if self._aligned(address) else "load_each"
            loads = self.column_loads if view.rows == 1 and view.picks is None else self.row_loads
            loads.append(
                f"{self._declaration(array, view)} {function}({array}, {address.text} + column, count);"
            )
            self._known[place] = Value(f"{array}[k]", COMPUTED_AS[view.tensor.dtype])
        return self._known.get(place) or self.row.known[place]

    def _declaration(self, array: str, view: View) -> str:
        return f"{COMPUTED_AS[view.tensor.dtype]} {array}[{self.row.vector}];"

    def _aligned(self, address: Address) -> bool:
        return address.start % self.row.vector == address.pitch % self.row.vector == 0
