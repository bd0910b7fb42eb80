"""Statements, loops and whole programs."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from accesses import MAX_ELEMENTS, MAX_RANK, Part, affine, element, scalar_type, shape_of, subscript
from expressions import Expressions, as_type, node
from program import (
    DATA_BOUND,
    EXACT,
    FLOATS,
    ONE,
    WILD,
    WRAPPING,
    Axis,
    Cell,
    Expr,
    Index,
    Program,
    Shape,
    Statement,
)
from scope import Named

MAX_TRIPS = 100


class Generator(Expressions):
    def depth(self) -> int:
        return self.choice((0, 1, 1, 1, 2, 2, 3))

    def likely_shape(self) -> Shape:
        shapes = [each.value.shape for each in self.named if each.value.shape]
        shape = self.recent(shapes) if shapes and self.chance(0.6) else self.shape()
        if self.wants("reduced shape", 0.15):
            at = self.between(0, len(shape) - 1)
            shape = (*shape[:at], ONE, *shape[at + 1 :])
        return shape

    def value(self) -> Expr:
        shape = () if self.wants("scalar value", 0.15) else self.likely_shape()
        alike = [each.value.elem for each in self.named if each.value.shape == shape]
        elem = self.recent(alike) if alike and self.chance(0.6) else self.any_type(shape)
        return self.expression("bool" if self.wants("bool", 0.04) else elem, shape, self.depth())

    def declare(self, value: Expr, keyword: str = "let") -> Named:
        name = self.fresh("t" if value.shape else "s")
        named = Named(Expr(name, [], value.elem, value.shape, value.bound))
        if keyword == "var":
            named.is_assignable = True
            named.cell = self.new_cell(value.elem, value.bound, len(self.trips))
            value = self.fit(value, named.cell.base)
        self.emit(f"{keyword} {name} = {{0}}", value)
        self.named.append(named)
        return named

    def write(self, place: str, elem: str, cell: Cell, value: Expr, operator: str = "=") -> None:
        """Stays within the cell's limit, however often it runs."""
        if elem in WRAPPING or elem == "bool":
            cell.so_far = cell.limit
        elif operator == "=":
            value = self.fit(value, cell.base)
            cell.so_far = min(
                max(cell.so_far, value.bound + cell.limit - cell.base - cell.budget), cell.limit
            )
        else:
            trips = math.prod(self.trips[cell.depth :])
            if cell.budget < 2 * trips:
                return
            value = self.fit(value, cell.budget // (2 * trips))
            cell.budget -= value.bound * trips
            cell.so_far += value.bound * trips
        self.emit(f"{place} {operator} {{0}}", value)

    def update_operator(self, elem: str) -> str:
        if elem == "bool":
            return "="
        return self.choice(("=", "=", "=", "+=", "+=", "-=", "*=" if elem in WRAPPING else "+="))

    def assign(self) -> None:
        variables = [each for each in self.named[self.first_private :] if each.is_assignable]
        if not variables:
            self.declare(self.value(), "var")
            return
        target = self.recent(variables)
        elem, shape = target.value.elem, target.value.shape
        twins = [each for each in variables if (each.value.elem, each.value.shape) == (elem, shape)]
        twins.remove(target)
        if twins and self.wants("swap", 0.4):
            other = self.choice(twins)
            saved = self.declare(self.read(target))
            self.set(target, self.read(other))
            self.set(other, self.read(saved))
        elif elem != "bool" and self.chance(0.4):
            step = self.operand(elem, shape, self.depth())
            self.set(target, self.arithmetic(self.choice("+-*"), elem, self.read(target), step))
        else:
            self.set(target, self.operand(elem, shape, self.depth()), self.update_operator(elem))

    def set(self, target: Named, value: Expr, operator: str = "=") -> None:
        assert target.cell
        self.write(target.value.form, target.value.elem, target.cell, value, operator)
        target.is_used = False

    def store_new(self, value: Expr) -> None:
        if value.elem == "bool":
            value = as_type(value, self.any_type(value.shape))
        elem = value.elem
        if not value.shape:
            elem = self.choice(FLOATS if elem == "f32" else WRAPPING)
        kind = self.pick({"out": 6, "inout": 2, "workspace": 1, "atomic": 1})
        tensor = self.new_tensor("inout" if kind == "atomic" else kind, elem)
        if self.parallel:
            tensor.use = "atomic" if kind == "atomic" else "owned"
        place = self.new_place(tensor, value.shape)
        if len(tensor.sizes) > MAX_RANK or math.prod(tensor.sizes) > 8 * MAX_ELEMENTS:
            self.program.tensors.remove(tensor)
            return
        if kind == "out" and self.chance(0.8):
            self.emit(f"{place} = {{0}}", value)
            return
        first = max(value.bound, DATA_BOUND)
        tensor.cell = self.new_cell(elem, first, 0)
        if kind == "atomic":
            self.write(f"atomic {place}", elem, tensor.cell, value, "+=")
            return
        operator = self.update_operator(elem) if kind == "inout" else "="
        self.write(place.form, elem, tensor.cell, value, operator)
        if kind != "inout":
            self.block[-1].initialises = tensor.name
        self.named.append(Named(place, tensor.cell, is_used=kind != "workspace"))

    def use_again(self) -> None:
        tensors = [each for each in self.program.tensors if each.is_defined and each.cell]
        if not tensors:
            self.store_new(self.value())
            return
        tensor = self.recent(tensors)
        use = self.pick({"read": 3, "owned": 3, "atomic": 0.7})
        place = self.revisit(tensor, use)
        if not place or not tensor.cell:
            return
        if use == "read":
            self.declare(place)
            return
        if place.shape:
            value = self.operand(tensor.elem, place.shape, self.depth())
        else:
            value = self.expression(scalar_type(tensor.elem), (), self.depth())
        if use == "atomic":
            self.write(f"atomic {place}", tensor.elem, tensor.cell, value, "+=")
        else:
            operator = self.update_operator(tensor.elem)
            self.write(place.form, tensor.elem, tensor.cell, value, operator)

    def data_index(self, size: int) -> Index:
        name = self.fresh("d")
        value = self.expression("int", (), 1) if self.chance(0.5) else self.load("i32", ())
        self.emit(f"let {name} = {{0}} % {size}", value)
        return Index(name, str(size), size)

    def computed_subscript(self) -> None:
        kind = self.pick({"data index": 5, "data length": 3, "halo": 2, "wild index": 1})
        spans = [axis for axis in self.axes if axis.is_span]
        if kind == "data length":
            most = self.length(40)
            name = self.data_index(most + 1).name
            self.axes.append(Axis(name, most, str(most), most, may_be_empty=True))
        elif kind == "halo" and spans:
            span, more = self.recent(spans), self.choice((1, 2, 2, 8))
            most = span.most + more
            self.axes.append(Axis(f"({span.length} + {more})", most, str(most), most))
        else:
            index = self.data_index(self.between(2, 8))
            if kind == "wild index":
                # It may step outside, and then every target must stop as the reference does.
                name = self.fresh(WILD)
                self.emit(f"let {name} = {index.name} {self.choice('+-')} 1")
                index = Index(name, index.extent, index.size)
            self.indices.append(index)

    def extent(self, size: int) -> tuple[str, int]:
        """A new one of about this size, or that of an earlier loop."""
        known = [pair for pair in self.program.dimensions.items() if size // 2 <= pair[1] <= size]
        if known and self.chance(0.5):
            return self.choice(known)
        if self.chance(0.25):
            return str(size), size
        size = 0 if self.chance(0.03) else size
        return self.dimension(size), size

    def loop_range(self, is_span: bool, nested: bool) -> tuple[str, Part, int]:
        """The clause, what it binds, and its most trips. `nested`: after a clause of this loop."""
        trips = self.choice(
            (1, 2, 2, 3, 3, 4, 5, 7, 12) if not self.trips else (1, 2, 2, 3, 3, 5, 7)
        )
        trips = min(trips, max(MAX_TRIPS // math.prod(self.trips), 1))
        outer = [axis for axis in self.axes if axis.is_span]
        beside = math.prod(axis.most for axis in outer) if nested else 1
        step = self.length(max(self.room() // (max(beside // 2, 3) * trips), 4)) if is_span else 1
        within = ""
        if (
            outer
            and self.wants("inner range", 0.15)
            and (span := self.recent(outer)).most <= 8 * step
        ):
            extent, size, within = span.extent, span.size, span.within
            low, high, trips = f"{span.name}.start", f"{span.name}.end", -(-span.most // step)
            reach = span.most
        else:
            extent, size = self.extent(trips * step - self.choice((0, self.between(0, step - 1))))
            low, high = self.loop_ends(extent, size, nested)
            reach = size
        if not is_span:
            name = self.fresh("j")
            return f"{name} in {low}..{high}", Index(name, extent, size, within), max(trips, 1)
        name = self.fresh("i")
        ends = high if low == "0" else f"{low}..{high}"
        if self.wants("open size", 0.12):
            axis = Axis(name, max(reach, 1), extent, size, is_span=True, within=within)
            return f"{name} in tiles({ends})", axis, max(reach, 1)
        axis = Axis(name, step, extent, size, is_span=True, within=within)
        return f"{name} in tiles({ends}, {step})", axis, max(trips, 1)

    def loop_ends(self, extent: str, size: int, nested: bool) -> tuple[str, str]:
        low, high = "0", extent
        if self.wants("late start", 0.12):
            low = self.small_index().name
        if self.indices and self.wants("dependent end", 0.12):
            high = f"minimum({self.recent(self.indices).name} + {self.between(0, size)}, {extent})"
        elif self.wants("data end", 0.08):
            high = f"{extent} - abs({self.load('i32', ())})" + " % 3" * (nested or size < 8)
        return low, high

    def bind(self, part: Part, trips: int) -> None:
        self.trips.append(trips)
        if isinstance(part, Index):
            self.indices.append(part)
        else:
            self.axes.append(part)
            self.indices.insert(0, Index(f"{part.name}.start", part.extent, part.size, part.within))

    @contextmanager
    def loop(self, spans: list[bool], is_parallel: bool = False) -> Iterator[list[Part]]:
        statement = self.emit("")
        with self.body(statement):
            clauses, parts = [], []
            for is_span in spans:
                clause, part, trips = self.loop_range(is_span, bool(clauses))
                if is_parallel:
                    part = type(part)(**{**vars(part), "within": part.name})
                clauses.append(clause)
                parts.append(part)
                self.bind(part, trips)
            hint = f"#[stages({self.between(1, 4)})] " if self.wants("stages", 0.1) else ""
            statement.form = f"{hint}{'parallel ' * is_parallel}for {', '.join(clauses)}"
            if is_parallel:
                self.parallel = parts
            yield parts

    @contextmanager
    def body(self, statement: Statement) -> Iterator[None]:
        """At its end, stores each of its values that nothing has read."""
        with self.inside(statement):
            first = len(self.named)
            yield
            self.flush(first)

    def flush(self, first: int) -> None:
        while first < len(self.named):
            if not self.named[first].is_used:
                self.store_new(self.read(self.named[first]))
            first += 1

    def random_spans(self, most: int) -> list[bool]:
        return [self.chance(0.6) for _ in range(self.choice((1, 1, 2, 2, most)))]

    def sequential_loop(self, budget: int) -> None:
        for _ in range(self.between(0, 2)):
            self.declare(self.value(), "var")
        with self.loop(self.random_spans(1)):
            self.statements(budget)
            self.assign()

    def branch(self, budget: int) -> None:
        if self.indices and self.chance(0.5):
            test = self.choice(("{} % 2 == 0", "{} > 0", "{} == 0", "{} % 3 != 1"))
            statement = self.emit("if " + test.format(self.recent(self.indices).name))
        else:
            statement = self.emit("if {0}", self.expression("bool", (), self.between(1, 2)))
        for _ in range(self.between(1, 2)):
            with self.body(statement):
                self.statements(budget // 2)
                if self.chance(0.6):
                    self.assign()

    def matrix_shape(self) -> Shape:
        shapes = [each.value.shape for each in self.named if len(each.value.shape) == 2]
        shape = self.recent(shapes) if shapes and self.chance(0.3) else self.shape(2)
        return (ONE, shape[1]) if self.chance(0.05) else shape

    def accumulator(self, elem: str, shape: Shape) -> Named:
        start = self.filled(elem, shape) if self.chance(0.7) else self.leaf(elem, shape)
        named = self.declare(start, "var")
        if named.cell and elem == "f32":
            named.cell = Cell(named.cell.base, EXACT[elem] // 2, len(self.trips), start.bound)
        return named

    def product_loop(self, budget: int) -> None:
        elem = "i32" if self.wants("i8 product", 0.2) else "f32"
        rows, columns = shape = self.matrix_shape()
        total = self.accumulator(elem, shape)
        spans = self.choice(([True], [True], [True], [False], [False, True]))
        with self.loop(spans) as parts:
            inner = (shape_of(parts) or (self.axis(40, shape),))[0]
            for _ in range(self.choice((1, 1, 1, 2))):
                if self.wants("busy product loop", 0.2):
                    self.statements(budget // 2)
                if self.wants("guarded product", 0.12):
                    test = self.emit("if {0}", self.expression("bool", (), 1))
                    with self.body(test):
                        self.set(total, self.product(rows, inner, columns, elem, 1), "+=")
                else:
                    self.set(total, self.product(rows, inner, columns, elem, 1), "+=")
        if self.chance(0.6):
            result = self.choice((elem, elem, "f16", "bf16", self.element_type()))
            self.store_new(self.epilogue(self.read(total), result))

    def attention_loop(self) -> None:
        """A product, row statistics that are carried along, and a product of the outcome."""
        rows, width = self.matrix_shape()
        elem = self.pick({"f16": 4, "bf16": 1, "f32": 1})
        queries = self.declare(self.load(elem, (rows, width)))
        peak = self.accumulator("f32", (rows, ONE))
        total = self.accumulator("f32", (rows, width))
        with self.loop([True]) as parts:
            keys = shape_of(parts)[0]
            left, right = self.fit(self.read(queries), 8), self.matrix(elem, (width, keys), 0)
            right = self.fit(right, 8)
            form = "({0} @ {1})"
            scores = self.declare(Expr(form, [left, right], "f32", (rows, keys), 64 * width.most))
            statistic = self.reduced(self.read(scores), 1)
            both = self.read(peak), statistic
            top = self.declare(node("maximum({0}, {1})", "f32", max(e.bound for e in both), *both))
            shifted = self.arithmetic("-", "f32", self.read(scores), self.read(top))
            weights = node("({0} % 5)", "f32", 5, shifted)
            left = as_type(self.maths(weights) if self.chance(0.3) else weights, elem)
            right = self.fit(self.matrix(elem, (keys, width), 0), 8)
            bound = left.bound * 8 * keys.most
            update = Expr(form, [left, right], "f32", (rows, width), bound)
            if self.chance(0.7):
                decay = node("({0} % 3 - 1)", "f32", 1, self.fit(self.read(peak), 2**20))
                kept = self.arithmetic("*", "f32", self.read(total), decay)
                self.set(total, self.arithmetic("+", "f32", kept, update))
            else:
                self.set(total, update, "+=")
            self.set(peak, self.read(top))

    def window_loop(self) -> None:
        shape = self.shape(self.between(1, 2))
        elem = self.element_type()
        total = self.accumulator(elem, shape)
        taps = [Index(self.fresh("j"), str(n), n) for n in (self.between(2, 3) for _ in shape)]
        with self.body(self.emit("for " + ", ".join(f"{t.name} in 0..{t.size}" for t in taps))):
            for tap in taps:
                self.bind(tap, tap.size)
            offsets = [f"{tap.name} - {self.between(0, 2)}" for tap in taps]
            window = self.padded(self.new_tensor("in", elem), list(shape), offsets)
            if self.chance(0.4):
                window = self.unpadded_window(elem, shape, taps)
            weight = self.load(elem, ()) if self.chance(0.7) else self.operand(elem, shape, 0)
            self.set(total, self.arithmetic("*", elem, window, weight), "+=")

    def unpadded_window(self, elem: str, shape: Shape, taps: list[Index]) -> Expr:
        tensor = self.new_tensor("in", elem)
        texts = []
        for axis, tap in zip(shape, taps, strict=True):
            step = 2 if axis.is_span and self.wants("step", 0.2) else 1
            tensor.extents.append(affine(axis.extent, step, tap.size - 1))
            tensor.sizes.append(axis.size * step + tap.size - 1)
            texts.append(subscript(axis, step, tap.name))
        return element(tensor, texts, shape, DATA_BOUND)

    def statements(self, budget: int) -> None:
        while budget > 0:
            nests = len(self.trips) < 5 and math.prod(self.trips) < MAX_TRIPS and budget > 1
            part = self.between(1, max(budget - 1, 1))
            simple: dict[str, tuple[float, Callable[[], object]]] = {
                "let": (4, lambda: self.declare(self.value())),
                "var": (1, lambda: self.declare(self.value(), "var")),
                "assign": (2, self.assign),
                "store": (3, lambda: self.store_new(self.value())),
                "use again": (3, self.use_again),
                "computed subscript": (0.7, self.computed_subscript),
                "print": (
                    0.1,
                    lambda: self.emit(f'print("{self.fresh("at")}", {{0}})', self.value()),
                ),
                "product loop": (1.2 * nests, lambda: self.product_loop(2)),
                "attention loop": (0.3 * nests, self.attention_loop),
                "window loop": (0.4 * nests, self.window_loop),
            }
            weights = {kind: weight for kind, (weight, _) in simple.items()}
            kind = self.pick(weights | {"loop": 3.0 * nests, "branch": 1.5 * (budget > 1)})
            if kind in simple:
                simple[kind][1]()
                budget -= 2 if kind.endswith("loop") else 1
            else:
                (self.sequential_loop if kind == "loop" else self.branch)(part)
                budget -= part + 1

    def parallel_loop(self, budget: int) -> None:
        self.first_private = len(self.named)
        with self.loop(self.random_spans(3), is_parallel=True):
            self.statements(budget)
        self.end_phase()

    def end_phase(self) -> None:
        self.parallel, self.first_private = [], 0
        for tensor in self.program.tensors:
            tensor.use = ""

    def define_tensor(self) -> None:
        """Writes all of an `out` tensor or a workspace, which later phases may then read."""
        tensor = self.new_tensor(
            self.choice(("out", "workspace", "workspace")), self.element_type()
        )
        statement = self.emit("")
        statement.initialises = tensor.name
        self.first_private = len(self.named)
        with self.body(statement):
            clauses = []
            for _ in range(self.between(1, 2)):
                step, trips, name = self.length(48), self.between(1, 4), self.fresh("i")
                extent, size = self.extent(step * trips - self.between(0, step - 1))
                self.parallel.append(Axis(name, step, extent, size, is_span=True, within=name))
                self.bind(self.parallel[-1], trips)
                clauses.append(f"{name} in tiles({extent}, {step})")
            statement.form = "parallel for " + ", ".join(clauses)
            texts = [self.add_axis(tensor, part, plain=True) for part in self.parallel]
            value = self.expression(tensor.elem, shape_of(self.parallel), self.depth())
            tensor.cell = self.new_cell(tensor.elem, value.bound, 0)
            self.write(element(tensor, texts, value.shape, 0).form, tensor.elem, tensor.cell, value)
            self.block[-1].initialises = tensor.name
        tensor.is_defined = True
        self.end_phase()

    def kernel(self) -> None:
        for _ in range(self.choice((1, 1, 1, 2, 2, 3))):
            if self.wants("defined tensor", 0.12):
                self.define_tensor()
            if self.wants("sequential code", 0.2):
                self.statements(self.between(1, 4))
            if self.chance(0.9):
                places = [each for each in self.named if "[" in each.value.form]
                self.named = [each for each in self.named if each not in places]
                self.parallel_loop(self.choice((1, 2, 2, 3, 3, 4, 5, 7)))
            else:
                self.statements(self.between(2, 6))
        self.flush(0)


def generate(seed: int) -> Program:
    generator = Generator(seed)
    generator.kernel()
    if not any(tensor.role in ("out", "inout") for tensor in generator.program.tensors):
        generator.store_new(generator.value())
    return generator.program
