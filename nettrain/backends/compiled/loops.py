"""A group of operations as one C loop over its rows, and over each row's vectors."""

from nettrain.backends.compiled.calls import Address, Generated, KernelCall, add_parts, cut
from nettrain.backends.compiled.printer import ARITHMETIC, COLUMN, ROW, SPELLINGS, Level, Printer, Value
from nettrain.backends.fusion import groups
from nettrain.backends.fusion.groups import Fusable, extent
from nettrain.plan import ColumnNumber, Expr, Noise, Tensor, View
from nettrain.plan.expressions import Call, Constant, as_view, walk
from nettrain.plan.operations import Assign, ColumnSum, RowReduce, Watch

MOST_OPERATIONS = 24
MOST_NODES = 500  # in one loop. The compiler's time grows faster than the code.

# For each type of tensor: its numbers in C, the vector that holds them, and the name of its load and store.
TYPES = {
    "bf16": ("float", "floats", "floats"),
    "float32": ("float", "floats", "floats"),
    "float64": ("double", "doubles", "doubles"),
    "int32": ("int", "ints", "ints"),
    "uint32": ("unsigned", "words", "words"),
    "uint16": ("unsigned short", "ints", "shorts"),
    "uint8": ("unsigned char", "ints", "bytes"),
}


class Group(groups.Group):
    """A row's total is complete only after its loop, so what uses it is another group."""

    def accepts(self, new: Fusable) -> bool:
        fits = extent(new) == (self.rows, self.columns) and len(self.operations) < MOST_OPERATIONS
        values = (operation.value for operation in (*self.operations, new))
        return fits and super().accepts(new) and len(list(walk(values))) <= MOST_NODES

    def passes_on(self, writer: Fusable, read: View) -> bool:
        return isinstance(writer, Assign) and super().passes_on(writer, read)


def printable(operation: Fusable) -> bool:
    if any(_crosses(operation.written, read) for read in operation.reads):
        return False
    nodes = list(walk([operation.value, *operation.out.operands]))
    keys = {node.key for node in nodes if isinstance(node, Noise)}
    wide: set[Expr] = set()  # in float64, which has only arithmetic
    for node in nodes:
        if isinstance(node, Call):
            if not wide.isdisjoint(node.operands):
                wide.add(node)
            if node.primitive not in (ARITHMETIC if node in wide else SPELLINGS):
                return False
        elif isinstance(node, Tensor | View):
            if (dtype := as_view(node).tensor.dtype) == "uint32" and node not in keys:
                return False
            if dtype == "float64":
                wide.add(node)
        elif not isinstance(node, Constant | ColumnNumber | Noise):
            return False
    out = operation.written.tensor.dtype
    if isinstance(operation, RowReduce | Watch):
        return len(nodes) <= MOST_NODES and not wide and out != "float64"
    return len(nodes) <= MOST_NODES and out not in ("uint8", "uint32")


class Loop:
    """A fused group, printed as one C loop.

    Where no operand is repeated along rows or columns, it is flat: all its numbers are one row.

    So it is with a single column too, and then the lanes of a vector are different rows.
    """

    def __init__(self, group: Group, needed: set[Tensor]) -> None:
        """`needed` are the temporaries that something outside the group reads."""
        self.rows, self.columns, self.printer = group.rows, group.columns, Printer()
        self.flat = all(map(self._can_be_flat, group.operations))
        self._values: dict[object, Value] = {}  # of the views that have been read or assigned
        self._after: dict[Level, list[str]] = {Level.UNIT: [], Level.ROW: []}
        self._sums: list[KernelCall] = []
        items = self.rows * self.columns if self.flat else self.rows
        self.units, each = cut(items, 1, multiple=16) if self.flat else cut(items, self.columns)
        if any(isinstance(op, ColumnSum) and op.written.tensor.dtype == "float64" for op in group.operations):
            self.units, each = 1, items  # Parts are added up only in float32. These are a few scores.
        self._first = self.printer.define("long", "unit * {}", step := self.printer.argument(each))
        self._end = self.printer.define(
            "long", "least({} + {}, {})", self._first, step, self.printer.argument(items)
        )
        self._width = self.printer.argument(self.columns)
        for operation in group.operations:
            value = self.printer.value(operation.value, self._leaf)
            if isinstance(operation, Assign):
                tensor = operation.written.tensor
                self._assign(operation.written, value, tensor.life != "temporary" or tensor in needed)
            elif isinstance(operation, RowReduce):
                self._reduce_row(operation, self.printer.cast(value, "floats"))
            elif isinstance(operation, ColumnSum):
                self._sum_columns(operation.written.tensor, value)
            else:
                self._watch(operation.written, self.printer.cast(value, "floats"))

    def calls(self) -> list[KernelCall]:
        lines, after = self.printer.lines, self._after
        bounds = f"{self._first}, {self._end}" if self.flat else f"0, {self._width}"
        loop = [f"FOR_VECTORS({bounds}, {{", *_indented(lines[Level.VECTOR]), "});"]
        if not self.flat:
            each_row = _indented([*lines[Level.ROW], *loop, *after[Level.ROW]])
            loop = [f"for (long row = {self._first}; row < {self._end}; row++) {{", *each_row, "}"]
        body = "\n".join(_indented([*lines[Level.UNIT], *loop, *after[Level.UNIT]]))
        return [KernelCall(Generated(body), self.units, self.printer.arguments), *self._sums]

    def _can_be_flat(self, operation: Fusable) -> bool:
        if isinstance(operation, RowReduce | ColumnSum):
            return False
        nodes = walk([operation.value, operation.out], into=Call)
        leaves = [node for node in nodes if not isinstance(node, Call) and node.size > 1]
        return self.columns == 1 or all(
            leaf.size == self.rows * self.columns and (self.rows == 1 or _is_contiguous(leaf))
            for leaf in leaves
        )

    def _leaf(self, node: Expr) -> Value:
        if isinstance(node, ColumnNumber):
            if node.size == 1:
                return self.printer.define("ints", "splat_ints(0)")
            return self.printer.define("ints", "lane_numbers() + (int){}", COLUMN)
        if isinstance(node, Noise):
            return self._noise(node)
        assert isinstance(node, Tensor | View)
        view = as_view(node)
        if _key(view) not in self._values:
            self._values[_key(view)] = self._read(view)
        return self._values[_key(view)]

    def _noise(self, noise: Noise) -> Value:
        define, argument = self.printer.define, self.printer.argument
        stream = argument(noise.stream, "unsigned", key=(noise, "stream"))
        key = define("words", "derive({}, {} + (words){{}})", self._leaf(noise.key), stream)
        first = argument(noise.first, "unsigned", key=(noise, "first"))
        if noise.rows > 1 and not self.flat:
            first = define("unsigned", "{} + {} * {}", first, ROW, argument(noise.columns, key=noise))
        if self._fills_lanes(noise):
            places = define("words", "(words)lane_numbers() + (unsigned)({} + {})", first, COLUMN)
        else:
            places = define("words", "{} + (words){{}}", first)
        return define("floats", "uniform(derive({}, {}))", key, places)

    def _fills_lanes(self, node: Expr) -> bool:
        return node.size > 1 if self.flat else node.columns > 1

    def _read(self, view: View) -> Value:
        _, vector, load = TYPES[view.tensor.dtype]
        if self._lies_apart(view):
            return self.printer.define(
                vector, f"GATHER({vector}, {{}}, {{}}, {{}}, count)", *self._places(view)
            )
        if self._fills_lanes(view):
            return self.printer.define(vector, f"load_{load}({{}} + {{}}, count)", self._row(view), COLUMN)
        return self.printer.define(vector, f"{{}}[0] - ({vector}){{{{}}}}", self._row(view))

    def _assign(self, view: View, value: Value, stored: bool) -> None:
        (_, vector, store), lines = TYPES[view.tensor.dtype], self.printer.lines[Level.VECTOR]
        self._values[_key(view)] = value = self.printer.cast(value, vector)
        if stored and self._lies_apart(view):
            lines.append("SCATTER({}, {}, {}, {}, count);".format(*self._places(view), value))
        elif stored:
            lines.append(f"store_{store}({self._row(view)} + column, {value}, count);")

    def _reduce_row(self, operation: RowReduce, value: Value) -> None:
        highest, total = operation.how == "max", f"total{len(self._after[Level.ROW])}"
        nothing = "splat(-INFINITE)" if highest else "splat(0)"
        self.printer.lines[Level.ROW].append(f"floats {total} = {nothing};")
        part = f"choose(first_lanes(count), {value}, {nothing})"
        step = f"{total} = maximum({total}, {part});" if highest else f"{total} += {part};"
        self.printer.lines[Level.VECTOR].append(step)
        self._after[Level.ROW].append(f"*{self._row(operation.written)} = reduced({total}, {highest:d});")

    def _sum_columns(self, out: Tensor, value: Value) -> None:
        """Each unit sums its own rows. A later call adds up their sums."""
        number, vector, _ = TYPES[out.dtype]
        parts = Tensor((self.units, self.columns), out.dtype) if self.units > 1 else out
        self._sums += [add_parts(out, parts)] if self.units > 1 else []
        start = self.printer.argument(Address(parts), f"{number} *")
        own = self.printer.define(f"{number} *", "{} + unit * {}", start, self._width)
        self.printer.lines[Level.UNIT].append(f"memset({own}, 0, {self._width} * sizeof *{own});")
        so_far = self.printer.define(vector, f"load_{vector}({{}} + {{}}, count)", own, COLUMN)
        total = self.printer.define(vector, "{} + {}", so_far, self.printer.cast(value, vector))
        self.printer.lines[Level.VECTOR].append(f"store_{vector}({own} + column, {total}, count);")

    def _watch(self, flag: View, value: Value) -> None:
        found = f"found{len(self._after[Level.UNIT])}"
        self.printer.lines[Level.UNIT].append(f"mask {found} = {{}};")
        self.printer.lines[Level.VECTOR].append(f"{found} |= first_lanes(count) & ({value} - {value} != 0);")
        self._after[Level.UNIT].append(f"if (any({found})) *{self._start(flag)} = 1;")

    def _start(self, view: View) -> Value:
        address = Address(view.tensor, view.start)
        return self.printer.argument(address, f"{TYPES[view.tensor.dtype][0]} *", key=address)

    def _pitch(self, view: View) -> Value:
        return self.printer.argument(view.tensor.columns, key=(view.tensor, "pitch"))

    def _picks(self, view: View) -> tuple[Value, Value]:
        """The rows that are picked, and how many there are to pick from."""
        assert view.picks is not None
        picks = self.printer.cast(self.printer.value(view.picks, self._leaf), "ints")
        return picks, self.printer.argument(view.tensor.rows, key=(view.tensor, "rows"))

    def _row(self, view: View) -> Value:
        """The address of the view's first number in the loop's current row."""
        start = self._start(view)
        if view.picks is not None:
            row = self.printer.define("long", "clipped({}[0], {})", *self._picks(view))
        elif view.rows > 1 and not self.flat:
            row = ROW
        else:
            return start
        return self.printer.define(start.type, "{} + {} * {}", start, row, self._pitch(view))

    def _lies_apart(self, view: View) -> bool:
        return self.flat and view.rows > 1 and not _is_contiguous(view)

    def _places(self, view: View) -> tuple[Value, Value, Value]:
        """Returns, for a view whose lanes lie apart: its start, each lane's row, and the numbers from row to
        row."""
        if view.picks is None:
            rows = self.printer.define("ints", "lane_numbers() + (int){}", COLUMN)
        else:
            rows = self.printer.define("ints", "all_clipped({}, {})", *self._picks(view))
        return self._start(view), rows, self._pitch(view)


def _is_contiguous(leaf: Expr) -> bool:
    return not isinstance(leaf, View) or (leaf.picks is None and leaf.columns == leaf.tensor.columns)


def _crosses(written: View, read: View) -> bool:
    """Whether a number might be read after another lane or thread has replaced it."""
    apart = read.start >= written.start + written.columns or written.start >= read.start + read.columns
    return read.tensor is written.tensor and not apart and _key(read) != _key(written)


def _key(view: View) -> object:
    return view.tensor, view.start, view.columns, view.picks


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
