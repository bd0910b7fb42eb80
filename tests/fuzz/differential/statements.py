"""Simple statements, and the ranges and scopes of loops."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from accesses import MAX_ELEMENTS, MAX_RANK, Part, scalar_type
from expressions import as_type
from program import (
    DATA_BOUND,
    FLOATS,
    FP8,
    ONE,
    WILD,
    WRAPPING,
    Axis,
    Cell,
    Expr,
    Index,
    Shape,
    Statement,
    constant_axis,
)
from scope import VAST_TRIPS, Named
from tile_ops import TileOps, plus

MAX_TRIPS = 100


class Statements(TileOps):
    def depth(self) -> int:
        return (
            self.between(4, 7) if self.wants("deep", 0.02) else self.choice((0, 1, 1, 1, 2, 2, 3))
        )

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
        elem = self.choice(FP8) if shape and self.wants("fp8", 0.03) else elem
        return self.expression("bool" if self.wants("bool", 0.04) else elem, shape, self.depth())

    def declare(self, value: Expr, keyword: str = "let") -> Named:
        if keyword == "var" and value.elem in FP8:
            value = as_type(value, "f16")
        name = self.fresh("t" if value.shape else "s")
        named = Named(Expr(name, [], value.elem, value.shape, value.bound))
        if keyword == "var":
            named.is_assignable = True
            named.cell = self.new_cell(value.elem, value.bound, len(self.trips))
            value = self.fit(value, named.cell.base)
        self.emit(f"{keyword} {name} = {{0}}", value)
        self.named.append(named)
        return named

    def write(
        self, place: str, elem: str, cell: Cell, value: Expr, operator: str = "=", repeats: int = 1
    ) -> None:
        """Stays within the cell's limit, however often it runs."""
        if elem in WRAPPING or elem == "bool":
            cell.so_far = cell.limit
        elif operator not in ("+=", "-="):
            value = self.fit(value, cell.base)
            added = cell.limit - cell.base - cell.budget
            cell.so_far = max(cell.so_far, value.bound + added)
        else:
            trips = math.prod(self.trips[cell.depth :]) * repeats
            if cell.budget < 2 * trips:
                return
            value = self.fit(value, cell.budget // (2 * trips))
            cell.budget -= value.bound * trips
            cell.so_far += value.bound * trips
        if operator in ("maximum", "minimum"):
            old = place.removeprefix("clipped")
            self.emit(f"atomic {place} = {operator}({old}, {{0}})", value)
        else:
            self.emit(f"{place} {operator} {{0}}", value)

    def update_operator(self, elem: str, shape: Shape) -> str:
        of_tiles = bool(shape)  # a scalar cannot be divided by zero
        if elem == "bool":
            return self.choice(("=", "=", "&=", "|=", "^="))
        if elem in WRAPPING and self.wants("bitwise", 0.15):
            return self.choice(("&=", "|=", "^=", "<<=", ">>=") + ("/=", "%=") * of_tiles)
        return self.choice(("=", "=", "=", "+=", "+=", "-=", "*=" if elem in WRAPPING else "+="))

    def assign_part(self, target: Named) -> None:
        texts: list[str] = []
        kept: list[Axis] = []
        clipped = self.wants("clipped", 0.1)
        for axis in target.value.shape:
            kind = self.choice(("whole", "one", "slice", "slice", "indices"))
            if kind == "one" and not axis.may_be_empty:
                texts.append(self.position(axis))
            elif kind == "slice" and axis.is_fixed and not axis.is_constant and self.chance(0.6):
                kept.append(plus(axis, -1))
                texts.append(self.choice(("1:", f":{axis.name} - 1")))
            elif kind == "slice" and axis.is_fixed:
                start, step = self.between(0, axis.size - 1), self.choice((1, 1, 1, 2, 3))
                end = self.between(start + 1, axis.size)
                shift = self.choice((0, 1, 3, -1, -2)) * clipped
                texts.append(f"{start + shift}:{end + shift}:{step}")
                kept.append(constant_axis(len(range(start, end, step))))
            elif kind == "indices" and axis.is_fixed and all(text == ":" for text in texts):
                kept.append(self.axis(max(axis.most, 4)))
                texts.append(self.index_tile((kept[-1],), axis.size, clipped))
            else:
                texts.append(":")
                kept.append(axis)
        elem = target.value.elem
        value = self.beside(elem, tuple(kept))
        assert target.cell
        place = f"{target.value.form}[{', '.join(texts)}]"
        place = f"clipped({place})" if clipped else place
        self.write(place, elem, target.cell, value, self.update_operator(elem, tuple(kept)))
        target.is_used = False

    def beside(self, elem: str, shape: Shape) -> Expr:
        """Something to store to elements of this type and shape."""
        if shape:
            return self.operand(elem, shape, self.depth())
        return self.expression(scalar_type(elem), (), self.depth())

    def swap(self, one: Named, other: Named) -> None:
        assert one.cell and other.cell
        names = f"{one.value.form}, {other.value.form}"
        if one.value.elem in WRAPPING and self.chance(0.7):
            one.cell.so_far, other.cell.so_far = one.cell.limit, other.cell.limit
            form = self.choice(("{1}, {0}", "swapped({0}, {1})", "{1}, {0} + {1}"))
            self.emit(f"{names} = {form}", self.read(one), self.read(other))
            one.is_used = other.is_used = False
        else:
            saved = self.declare(self.read(one))
            self.set(one, self.read(other))
            self.set(other, self.read(saved))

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
            self.swap(target, self.choice(twins))
        elif shape and self.wants("part of a var", 0.25):
            self.assign_part(target)
        elif elem != "bool" and self.chance(0.4):
            step = self.operand(elem, shape, self.depth())
            self.set(target, self.arithmetic(self.choice("+-*"), elem, self.read(target), step))
        else:
            self.set(
                target, self.operand(elem, shape, self.depth()), self.update_operator(elem, shape)
            )

    def set(self, target: Named, value: Expr, operator: str = "=") -> None:
        assert target.cell
        self.write(target.value.form, target.value.elem, target.cell, value, operator)
        target.is_used = False

    def store_new(self, value: Expr, kind: str = "") -> None:
        if value.elem == "bool" and self.chance(0.5):
            value = as_type(value, self.any_type(value.shape))
        elem = value.elem
        if not value.shape and elem != "bool":
            elem = self.choice(FLOATS + FP8[:1] if elem == "f32" else WRAPPING)
        weights = {"out": 6, "inout": 2, "workspace": 1, "atomic": 1, "extreme": 0.5}
        if elem in (*FP8, "bool"):
            weights = {"out": 6, "inout": 2 * (elem == "bool"), "workspace": 1}
        kind = kind or self.pick(weights)
        is_atomic = kind in ("atomic", "extreme")
        tensor = self.new_tensor("inout" if is_atomic else kind, elem)
        if self.parallel:
            tensor.use = kind if is_atomic else "owned"
        clipped = kind != "workspace" and self.wants("clipped", 0.08)
        place = self.new_place(tensor, value.shape, clipped)
        if len(tensor.sizes) > MAX_RANK or math.prod(tensor.sizes) > 8 * MAX_ELEMENTS:
            self.program.tensors.remove(tensor)
            return
        text = f"clipped({place})" if clipped else place.form
        if kind == "out" and (clipped or elem in FP8 or self.chance(0.8)):
            at = re.fullmatch(r"\w+\[([^:,]*)\]", text)
            by_fn = at and self.wants("fn of a tensor", 0.1)
            self.emit(
                f"deposit({tensor.name}, {at[1]}, {{0}})" if at and by_fn else f"{text} = {{0}}",
                value,
            )
            return
        if elem != value.elem and elem in FLOATS:
            value = self.fit_for(elem, value, 1)  # it may be read back
        first = max(value.bound, DATA_BOUND)
        tensor.cell = self.new_cell(elem, first, 0)
        if kind == "atomic":
            self.write(f"atomic {text}", elem, tensor.cell, value, "+=", place.repeats)
            return
        if kind == "extreme":
            self.write(text, elem, tensor.cell, value, self.choice(("maximum", "minimum")))
            return
        operator = self.update_operator(elem, place.shape) if kind == "inout" else "="
        self.write(text, elem, tensor.cell, value, operator)
        if clipped:
            return
        if kind != "inout":
            self.block[-1].initialises = tensor.name
        self.named.append(
            Named(place, tensor.cell, is_used=kind != "workspace" or self.chance(0.3))
        )

    def use_again(self) -> None:
        tensors = [each for each in self.program.tensors if each.is_defined and each.cell]
        tensors = [each for each in tensors if each.is_complete]
        if not tensors:
            self.store_new(self.value())
            return
        tensor = self.recent(tensors)
        use = self.pick({"read": 3, "owned": 3, "atomic": 0.7 * (tensor.elem != "bool")})
        place = self.revisit(tensor, use)
        if not place or not tensor.cell:
            return
        if use == "read":
            self.declare(place)
            return
        value = self.beside(tensor.elem, place.shape)
        if use == "atomic":
            self.write(f"atomic {place}", tensor.elem, tensor.cell, value, "+=", place.repeats)
        else:
            operator = self.update_operator(tensor.elem, place.shape)
            self.write(place.form, tensor.elem, tensor.cell, value, operator)

    def overwrite(self) -> None:
        """A store whose value comes from the very elements that it replaces."""
        count = len(self.named)
        shape = self.likely_shape()
        self.store_new(self.expression(self.element_type(), shape, 0), "inout")
        if len(self.named) == count or not self.named[-1].value.shape:
            return
        target = self.named[-1]
        old, other = self.read(target), self.beside(target.value.elem, target.value.shape)
        kind = self.choice(("same", "flip", "reduce", "scan"))
        if kind == "flip":
            old = self.flip(old)
        elif kind != "same":
            at = self.some_axis(old.shape)
            new = (
                self.reduced(old, at)
                if kind == "reduce"
                else self.summed("cumsum", old, at, old.shape)
            )
            old = self.arithmetic("-", old.elem, old, as_type(new, old.elem))
        self.set(target, self.arithmetic(self.choice("+-*"), old.elem, old, other))
        target.is_used = True

    def print_value(self) -> None:
        """Only a tile that fits on chip can be printed."""
        value = self.value()
        is_large = math.prod(axis.most for axis in value.shape[:-1]) > 128
        if value.shape and (self.leaves_sizes or self.chance(0.3) or is_large):
            value = self.adapted(value, (constant_axis(2),))
        if (
            not value.shape
            or all(axis.is_constant for axis in value.shape)
            or not self.leaves_sizes
        ):
            self.emit(f'print("{self.fresh("at")}", {{0}})', value)

    def data_index(self, size: int, loaded: bool = False) -> Index:
        name = self.fresh("d")
        computed = not loaded and self.chance(0.5)
        value = self.expression("int", (), 1) if computed else self.load("i32", ())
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
            # A constant that is outside a tile would be refused at compile time.
            index = self.data_index(self.between(2, 8), loaded=kind == "wild index")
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

    def most_trips(self) -> int:
        """Of a nest of loops. Any variable in scope may be assigned on every trip."""
        axes = [axis for each in self.named if each.cell for axis in each.value.shape]
        return VAST_TRIPS if any(0 < self.vast <= axis.most for axis in axes) else MAX_TRIPS

    def loop_range(self, is_span: bool, nested: bool) -> tuple[str, Part, int]:
        """The clause, what it binds, and its most trips. `nested`: after a clause of this loop."""
        trips = self.choice(
            (1, 2, 2, 3, 3, 4, 5, 7, 12) if not self.trips else (1, 2, 2, 3, 3, 5, 7)
        )
        most = self.most_trips()
        trips = min(trips, max(most // math.prod(self.trips), 1))
        outer = [axis for axis in self.axes if axis.is_span]
        beside = math.prod(axis.most for axis in outer) if nested else 1
        step = self.length(max(self.room() // (max(beside // 2, 3) * trips), 4)) if is_span else 1
        is_open = self.chance(0.9) if self.leaves_sizes else self.wants("open size", 0.12)
        if is_open and self.leaves_sizes:
            # Beside large tiles the compiler may well choose a size of 1.
            step = min(step, max(most // (trips * math.prod(self.trips)), 1))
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
        name = self.fresh("r")
        ends = high if low == "0" else f"{low}..{high}"
        if is_open:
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
            clauses: list[str] = []
            parts = []
            for is_span in spans:
                self.in_later_parallel_range = is_parallel and bool(clauses)
                clause, part, trips = self.loop_range(is_span, bool(clauses))
                self.in_later_parallel_range = False
                if is_parallel:
                    part = replace(part, within=part.name)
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
