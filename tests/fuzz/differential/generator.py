"""Whole programs: phases, nested statements, and the loops that real kernels are made of."""

import math
from collections.abc import Callable, Sequence

from accesses import affine, element, shape_of, subscript
from expressions import as_type, node, transposed
from idioms import Idioms
from program import (
    DATA_BOUND,
    EXACT,
    FP8,
    ONE,
    WRAPPING,
    Axis,
    Cell,
    Expr,
    Index,
    Program,
    Shape,
    Statement,
    constant_axis,
)
from scope import VAST_LENGTHS, Named
from statements import MAX_TRIPS

LAYOUT_FEATURES = ["padded", "step", "offset", "column", "window", "transpose", "narrow", "atomic"]
LAYOUT_FEATURES += ["reduce", "reduced shape", "rank 3", "rank 4", "rank 5", "i8", "bf16"]
LAYOUT_FEATURES += ["gather", "clipped", "strided", "u8", "i64", "taken", "permuted", "regrouped"]
MOVING_FEATURES = ["flipped", "permuted", "regrouped", "joined", "sliced", "taken", "reinterpreted"]
MOVING_FEATURES += ["scanned", "ordered", "searched", "batched_product", "through_narrow_type"]
MOVING_FEATURES += ["part of a var", "gather", "rank 3", "long", "i8", "u8", "i16", "i64", "fp8"]


class Generator(Idioms):
    def sequential_loop(self, budget: int) -> None:
        for _ in range(self.between(0, 2)):
            self.declare(self.value(), "var")
        if self.wants("while", 0.2):
            self.while_loop(budget)
            return
        with self.loop(self.random_spans(1)):
            self.loop_body(budget)

    def recurrence(self) -> None:
        """Two values that are declared together, and assigned together in a loop."""
        elem, shape = self.choice(WRAPPING), self.likely_shape()
        values = [self.expression(elem, shape, self.between(0, 1)) for _ in range(2)]
        one, other = (self.declare(value, "var") for value in values)
        del self.block[-2:]
        self.emit(f"var {one.value}, {other.value} = {{0}}, {{1}}", *values)
        with self.loop([False]):
            self.swap(one, other)

    def loop_body(self, budget: int) -> None:
        before = self.between(0, budget)
        self.statements(before)
        if self.wants("break", 0.2):
            test = self.emit("if {0}", self.expression("bool", (), 1))
            with self.body(test):
                self.statements(self.between(0, 1))
            test.blocks[0].append(Statement(self.choice(("break", "continue"))))
        self.statements(budget - before)
        self.assign()

    def while_loop(self, budget: int) -> None:
        counter, trips = self.fresh("c"), self.between(1, 5)
        self.emit(f"var {counter} = -1")
        statement = self.emit(f"while {counter} < {trips - 1}")
        statement.opening = f"{counter} += 1"
        with self.body(statement):
            self.trips.append(trips)
            if self.chance(0.6):
                # It runs once more than the body does, and ahead of every statement there.
                self.in_loop_header = True
                statement.form += f" && ({counter} < 0 || {{0}})"
                statement.operands.append(self.expression("bool", (), 1))
                self.in_loop_header = False
            self.indices.append(Index(counter, str(trips), trips))
            self.loop_body(budget)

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
        if named.cell and named.cell.budget and elem == "f32":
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
            result = self.choice((elem, elem, "f16", "bf16", "i8", self.element_type()))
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
            scores = self.declare(
                self.multiplied(self.read(queries), self.matrix(elem, (width, keys), 0))
            )
            statistic = self.reduced(self.read(scores), 1)
            both = self.read(peak), statistic
            top = self.declare(node("maximum({0}, {1})", "f32", max(e.bound for e in both), *both))
            shifted = self.arithmetic("-", "f32", self.read(scores), self.read(top))
            weights = node("({0} % 5)", "f32", 5, shifted)
            left = as_type(self.maths(weights) if self.chance(0.3) else weights, elem)
            update = self.multiplied(left, self.matrix(elem, (keys, width), 0))
            if self.chance(0.7):
                decay = node("({0} % 3 - 1)", "f32", 1, self.fit(self.read(peak), 2**20))
                kept = self.arithmetic("*", "f32", self.read(total), decay)
                self.set(total, self.arithmetic("+", "f32", kept, update))
            else:
                self.set(total, update, "+=")
            self.set(peak, self.read(top))

    def chain_loop(self) -> None:
        """Products that feed each other, around a state that goes through the Cube each trip."""
        rows, width = self.matrix_shape()
        width = width if width.most <= 72 else self.axis(48)
        elem = self.pick({"f16": 4, "bf16": 1, "f32": 0.5})
        state = self.accumulator("f32", (rows, width))
        with self.loop(self.random_spans(1)[:1]):
            column = self.load("f32", (rows, ONE))
            if self.chance(0.6):
                column = self.summed("cumsum", column, 0, column.shape)
            scale = self.declare(self.fit(column, 9))
            link = self.declare(self.chain_link(self.load(elem, (rows, width))), "var")
            if self.chance(0.6):
                steps = Index(self.fresh("j"), str(count := self.between(2, 3)), count)
                with self.body(self.emit(f"for {steps.name} in 0..{count}")):
                    self.bind(steps, count)
                    self.set(link, self.chain_link(self.read(link)))
            fresh = self.arithmetic("*", "f32", as_type(self.read(link), "f32"), self.read(scale))
            if rows.is_constant and self.chance(0.4):
                last = Expr(f"{{0}}[{rows.most - 1}, 0]", [self.read(scale)], "f32", (), 9)
                fresh = self.arithmetic("+", "f32", fresh, last)
            kept = node("({0} % 7)", "f32", 7, self.fit(self.read(state), 2**20))
            if self.chance(0.7):
                kept = as_type(self.chain_link(as_type(kept, elem)), "f32")
            self.set(state, self.arithmetic("+", "f32", kept, fresh))

    def chain_link(self, tile: Expr) -> Expr:
        """Of the same shape, by way of a result that is only narrowed for the next product."""
        width, middle = tile.shape[1], self.axis(33)
        first = self.multiplied(self.fit(tile, 8), self.load(tile.elem, (width, middle)))
        if self.wants("relu", 0.3):
            first = node("maximum({0}, 0)", "f32", first.bound, first)
        narrow = as_type(self.fit(self.scaled(first, tile.elem), 2**15), tile.elem)
        other = self.load(tile.elem, (middle, width))
        if self.chance(0.3):
            second = transposed(self.multiplied(transposed(other), transposed(narrow)))
        else:
            second = self.multiplied(narrow, other)
        return as_type(node("({0} % 5)", "f32", 5, second), tile.elem)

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

    def convolution_loop(self) -> None:
        """Products of windows that slide down the rows, with a loop over channels inside."""
        rows, columns = shape = self.matrix_shape()
        elem = self.pick({"f16": 4, "bf16": 1, "f32": 1, "i8": 1})
        total = self.accumulator("i32" if elem == "i8" else "f32", shape)
        taps = self.choice((3, 3, 3, 2, 7))
        tap = Index(self.fresh("j"), str(taps), taps)
        with self.body(self.emit(f"for {tap.name} in 0..{taps}")):
            self.bind(tap, taps)
            if rows.is_span and self.wants("strided convolution", 0.5):
                inner = constant_axis(self.choice((2, 3, 4, 8, 16, 17, 32, 40)))
                window = self.strided_window(elem, rows, inner, tap)
                self.set(total, self.multiplied(window, self.load(elem, (inner, columns))), "+=")
                return
            with self.loop([True]) as parts:
                inner = shape_of(parts)[0]
                offsets = f"{tap.name} - {self.between(0, 1)}", self.choice((0, 0, 0, -1))
                window = self.padded(self.new_tensor("in", elem), [rows, inner], offsets)
                self.set(total, self.multiplied(window, self.load(elem, (inner, columns))), "+=")

    def image_loop(self) -> None:
        """A convolution whose tile spans several rows of the image."""
        height = self.choice((constant_axis, self.bounded_axis))(self.between(2, 5))
        width = self.choice((constant_axis, self.bounded_axis))(self.choice((4, 7, 14, 16, 19)))
        columns = self.axis(24, (height, width))
        elem = self.pick({"f16": 4, "bf16": 1, "f32": 1, "i8": 1})
        total = self.accumulator("i32" if elem == "i8" else "f32", (height, width, columns))
        taps = self.choice((2, 3, 3))
        tap = Index(self.fresh("j"), str(taps), taps)
        with self.body(self.emit(f"for {tap.name} in 0..{taps}")):
            self.bind(tap, taps)
            inner = self.axis(40, (height, width, columns))
            offsets = self.choice((0, -1)), f"{tap.name} - {self.between(0, 1)}", 0
            window = self.padded(self.new_tensor("in", elem), [height, width, inner], offsets)
            self.set(total, self.multiplied(window, self.load(elem, (inner, columns))), "+=")

    def reread_product(self) -> None:
        """Many tiles of one fp8 operand, each of which meets all of the other."""
        self.first_private = len(self.named)
        statement = self.emit("")
        with self.body(statement):
            step, name = self.choice((3, 16)), self.fresh("r")
            size = step * self.between(8, 10) - self.between(0, 2)
            statement.form = f"parallel for {name} in tiles({size}, {step})"
            rows = Axis(name, step, str(size), size, is_span=True, within=name)
            self.parallel.append(rows)
            self.bind(rows, 10)
            inner, columns = (constant_axis(self.length(48)) for _ in range(2))
            left, right = self.choice(FP8), self.choice(FP8)
            operands = self.matrix(left, (rows, inner), 0), self.matrix(right, (inner, columns), 0)
            self.store_new(self.multiplied(*operands))
        self.end_phase()

    def strided_window(self, elem: str, rows: Axis, inner: Axis, tap: Index) -> Expr:
        """Every few rows of a tensor, whole, as load3d takes them."""
        tensor = self.new_tensor("in", elem)
        step, before = self.choice((2, 2, 3, 4, 7)), self.choice((0, 0, 1, 2))
        margin = self.choice((0, 1)) if before else tap.size - 1
        tensor.extents += [affine(rows.extent, step, margin), inner.extent]
        tensor.sizes += [rows.size * step + margin, inner.size]
        texts = [subscript(rows, step, f"{tap.name} - {before}"), ":"]
        window = element(tensor, texts, (rows, inner), DATA_BOUND)
        if before:
            window.form = f"padded({window.form}, {self.choice((0, 0, 3))})"
        return window

    def relay(self) -> None:
        """Products and vector work that hand a tile on, mostly through tensors."""
        elem = self.pick({"f16": 4, "bf16": 1, "f32": 2, "i8": 1})
        shape = self.matrix_shape()
        latest = self.declare(self.expression(elem, shape, 1), self.choice(("let", "var")))
        for _ in range(self.between(2, 4)):
            if latest.cell and self.chance(0.3):
                with self.loop(self.random_spans(1)[:1]):
                    self.write_back(latest)
                continue
            value = self.next_in_relay(self.read(latest), self.chance(0.5))
            count = len(self.named)
            if self.chance(0.75):
                self.store_new(value, self.choice(("inout", "workspace")))
            if len(self.named) == count or len(self.named[-1].value.shape) != 2:
                self.declare(value)
            latest = self.named[-1]
        latest.is_used = False

    def next_in_relay(self, tile: Expr, keeps_shape: bool) -> Expr:
        (rows, columns), elem = tile.shape, tile.elem
        kind = self.choice(("left", "right", "vector"))
        if kind == "vector":
            return self.arithmetic(
                self.choice("+-*"), elem, tile, self.operand(elem, tile.shape, 0)
            )
        if kind == "left":
            other = columns if keeps_shape and columns.most <= 72 else self.axis(48)
            result = self.multiplied(tile, self.matrix(elem, (columns, other), 0))
        else:
            other = rows if keeps_shape and rows.most <= 72 else self.axis(48)
            result = self.multiplied(self.matrix(elem, (other, rows), 0), tile)
        return self.epilogue(result, elem)

    def write_back(self, target: Named) -> None:
        value = self.next_in_relay(self.read(target), keeps_shape=True)
        if value.shape == target.value.shape:
            self.set(target, value, self.choice(("=", "+=")))
        else:
            self.declare(value)

    def large_product(self) -> None:
        """Tiles near the capacities of L0A, L0B and L0C."""
        self.first_private = len(self.named)
        statement = self.emit("")
        with self.body(statement):
            steps = self.choice(((128, 256), (256, 128), (144, 128), (16, 512), (200, 40)))
            statement.form = "parallel for " + ", ".join(self.parallel_span(at, 2) for at in steps)
            rows, columns = shape = shape_of(self.parallel)
            elem = self.choice(("f32", "f32", "i32"))
            total = self.accumulator(elem, shape)
            step, name = self.choice((16, 32, 64, 128, 272)), self.fresh("r")
            extent, size = self.extent(step * self.between(1, 3) - self.choice((0, 0, 5)))
            inner = Axis(name, step, extent, size, is_span=True)
            with self.body(self.emit(f"for {name} in tiles({extent}, {step})")):
                self.bind(inner, 3)
                self.set(total, self.product(rows, inner, columns, elem, 0), "+=")
            self.store_new(self.epilogue(self.read(total), self.choice((elem, elem, "f16"))))
        self.end_phase()

    def cube_chain(self) -> None:
        """Two products in a row, which may leave the vector cores nothing to do."""
        self.first_private = len(self.named)
        statement = self.emit("")
        with self.body(statement):
            statement.form = "parallel for " + self.parallel_span(self.choice((5, 16, 48)), 6)
            rows = self.parallel[0]
            elem = self.choice(("f16", "f16", "bf16", "i8", "i8"))
            inner, columns = self.axis(32), constant_axis(self.choice((16, 32, 48, 21)))

            def chain(middle: Axis) -> Expr:
                first = self.multiplied(
                    *(self.load(elem, shape) for shape in ((rows, inner), (inner, middle)))
                )
                return self.multiplied(
                    self.epilogue(first, elem), self.load(elem, (middle, columns))
                )

            if self.chance(0.5):
                result = chain(constant_axis(self.choice((32, 32, 64, 40))))
            else:
                total = self.accumulator("i32" if elem == "i8" else "f32", (rows, columns))
                step, name = self.choice((16, 32, 32)), self.fresh("r")
                extent, size = self.extent(step * self.between(1, 5) - self.choice((0, 0, 5)))
                middle = Axis(name, step, extent, size, is_span=True)
                with self.body(self.emit(f"for {name} in tiles({extent}, {step})")):
                    self.bind(middle, 5)
                    self.set(total, chain(middle), "+=")
                result = self.read(total)
            self.store_new(self.epilogue(result, self.choice((result.elem, "f16", "i8", "u8"))))
        self.end_phase()

    def parallel_span(self, step: int, most_trips: int) -> str:
        trips, name = self.between(1, most_trips), self.fresh("r")
        extent, size = self.extent(step * trips - self.choice((0, self.between(0, step - 1))))
        self.parallel.append(Axis(name, step, extent, size, is_span=True, within=name))
        self.bind(self.parallel[-1], trips)
        return f"{name} in tiles({extent}, {step})"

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
                "print": (0.1, self.print_value),
                "overwrite": (0.3 + self.leaves_sizes, self.overwrite),
                "product loop": (1.2 * nests, lambda: self.product_loop(2)),
                "attention loop": (0.3 * nests, self.attention_loop),
                "chain loop": (0.4 * nests, self.chain_loop),
                "convolution loop": (0.3 * nests, self.convolution_loop),
                "image loop": (0.5 * nests, self.image_loop),
                "relay": (0.8 * nests, self.relay),
                "recurrence": (0.3 * nests, self.recurrence),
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

    def hide_places(self) -> None:
        """Other iterations may write a tensor's elements, so only names reach a parallel loop."""
        self.named = [each for each in self.named if "[" not in each.value.form]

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
            clauses = [self.parallel_span(self.length(48), 4) for _ in range(self.between(1, 2))]
            statement.form = "parallel for " + ", ".join(clauses)
            texts = [self.add_axis(tensor, part, plain=True) for part in self.parallel]
            value = self.expression(tensor.elem, shape_of(self.parallel), self.depth())
            tensor.cell = self.new_cell(tensor.elem, value.bound, 0)
            self.write(element(tensor, texts, value.shape, 0).form, tensor.elem, tensor.cell, value)
            self.block[-1].initialises = tensor.name
        tensor.is_defined = True
        self.end_phase()

    def one_statement(self) -> None:
        """With awkward accesses and layouts, which longer programs seldom combine."""
        self.favour(LAYOUT_FEATURES)
        self.work = min(self.work, 16000)
        if self.chance(0.5):
            self.parallel_loop(1)
        else:
            self.statements(1)
            self.flush(0)

    def whole_tensors(self) -> None:
        """Leaves it to the compiler to cut the tiles, and to spread them over the cores."""
        self.leaves_sizes, self.work = True, min(self.work, 16000)
        self.favour(("reduce", "reduced shape", "searched", "product", "long"))
        if self.wants("vast", 0.08):
            self.vast = self.choice(VAST_LENGTHS)
            self.axes.append(self.axis_of(self.vast))
        if self.chance(0.25) and not self.vast:
            self.statements(self.between(0, 1))
            self.hide_places()
            self.parallel_loop(self.between(1, 3))
        else:
            self.statements(self.choice((1, 1, 1, 2, 2, 3, 3, 4)))
        self.flush(0)

    def phases(self) -> None:
        for _ in range(self.choice((1, 1, 1, 2, 2, 3))):
            if self.wants("defined tensor", 0.12):
                self.define_tensor()
            if self.wants("sequential code", 0.2):
                self.statements(self.between(1, 4))
            self.hide_places()
            if self.wants("idiom", 0.09):
                self.idiom()
            elif self.chance(0.012):
                self.large_product()
            elif self.wants("cube chain", 0.04):
                self.cube_chain()
            elif self.wants("reread product", 0.015):
                self.reread_product()
            elif self.chance(0.9):
                self.parallel_loop(self.choice((1, 2, 2, 3, 3, 4, 5, 7)))
            else:
                self.statements(self.between(2, 6))
        self.flush(0)


def generate(seed: int, without: Sequence[str] = ()) -> Program:
    """`without` names features to leave out, as `wants` and `pick` know them."""
    generator = Generator(seed, without)
    if generator.chance(0.3):
        generator.favour(MOVING_FEATURES)
    if "whole tensors" not in without and generator.chance(0.4):
        generator.whole_tensors()
    elif generator.chance(0.2):
        generator.one_statement()
    else:
        generator.phases()
    if not any(tensor.role in ("out", "inout") for tensor in generator.program.tensors):
        generator.store_new(generator.value())
    return generator.program
