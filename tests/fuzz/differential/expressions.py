"""Expressions of a given type and shape, whose results are the same on every target."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable

from accesses import Accesses, scalar_type
from program import EXACT, FLOATS, FP8, ONE, WRAPPING, Axis, Expr, Shape, broadcast, constant_axis

MATHS: dict[str, Callable[[float], float]] = {
    "exp": math.exp,
    "tanh": math.tanh,
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "erf": math.erf,
    "sin": math.sin,
    "cos": math.cos,
    "log": math.log,
    "sqrt": math.sqrt,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "exp2": lambda x: 2**x,
    "expm1": math.expm1,
    "log2": math.log2,
    "log1p": math.log1p,
    "pow": lambda x: x**0.75,
}
NEED_POSITIVE = ("log", "sqrt", "rsqrt", "log2", "log1p", "pow")
Kinds = dict[str, tuple[float, Callable[[], Expr]]]  # how likely each is, and what makes it
MATHS_REACH = 8
MATHS_ERROR = {"f32": 1e-4, "f16": 2**-9, "bf16": 2**-6}


@functools.cache
def safe_gains(function: str, elem: str) -> list[int]:
    """Those for which no permitted error can change round(function(x) * gain)."""
    steps = range(-MATHS_REACH, MATHS_REACH + 1)
    points = [abs(x) + 1 if function in NEED_POSITIVE else x / 4 for x in steps]

    def is_safe(value: float) -> bool:
        return abs(value % 1 - 0.5) > (abs(value) + 1) * MATHS_ERROR[elem]

    values = [MATHS[function](x) for x in points]
    return [gain for gain in range(1, 30) if all(is_safe(value * gain) for value in values)]


def node(form: str, elem: str, bound: float, *operands: Expr) -> Expr:
    shape = broadcast(*(operand.shape for operand in operands))
    if elem in WRAPPING:
        bound = min(bound, EXACT[elem])
    return Expr(form, list(operands), elem, shape, bound)


def literal(value: int, elem: str) -> Expr:
    text = f"{value}.0" if elem in FLOATS else str(value)
    return Expr(f"({text})" if value < 0 else text, [], scalar_type(elem), (), abs(value))


def transposed(tile: Expr) -> Expr:
    shape = (*tile.shape[:-2], tile.shape[-1], tile.shape[-2])
    return Expr("transpose({0})", [tile], tile.elem, shape, tile.bound)


def converted(value: Expr, elem: str) -> Expr:
    """To an element type; a scalar stays a scalar."""
    if elem == "bool":
        value = converted(value, "f32") if value.elem in FP8 else value
        return value if value.elem == elem else node("({0} > 0)", elem, 1, value)
    name = "i32" if elem == "int" else elem
    bound = min(value.bound, EXACT[name]) if name in WRAPPING else value.bound
    if bound > EXACT[name]:
        bound = math.inf if name == "f16" and bound > 60000 else bound * 1.01
        bound = min(bound * 1.25, 448 if name == "f8e4m3" else 57344) if name in FP8 else bound
    return node(name + "({0})", elem if value.shape else scalar_type(name), bound, value)


def as_type(value: Expr, elem: str) -> Expr:
    return value if value.elem == elem else converted(value, elem)


class Expressions(Accesses):
    @abstractmethod
    def more_kinds(self, elem: str, shape: Shape, depth: int) -> Kinds:
        """Further ways to make an expression."""

    def fit(self, value: Expr, limit: float) -> Expr:
        if value.bound <= limit:
            return value
        limit = int(limit)
        if value.elem in FP8:
            wide = self.fit(converted(value, "f32"), limit // 2)
            return converted(wide, value.elem)
        if limit > 2 and value.bound <= EXACT[value.elem] and self.wants("remainder", 0.15):
            modulus = min(limit, self.choice((5, 7, 16, 61)))
            return node(f"({{0}} % {modulus})", value.elem, modulus, value)
        return node(f"clamp({{0}}, {min(limit, EXACT[value.elem] - 1)})", value.elem, limit, value)

    def fit_for(self, elem: str, value: Expr, fraction: float) -> Expr:
        return value if elem in WRAPPING else self.fit(value, EXACT[elem] * fraction)

    def arithmetic(self, operator: str, elem: str, left: Expr, right: Expr) -> Expr:
        if operator == "*":
            if left.bound * right.bound > EXACT[elem] or math.inf in (left.bound, right.bound):
                right = self.fit_for(elem, right, EXACT[elem] ** -0.5)
            left = self.fit_for(elem, left, 1 / max(right.bound, 1))
            right = self.fit_for(elem, right, 1)
            bound = left.bound * right.bound
        else:
            left, right = self.fit_for(elem, left, 0.5), self.fit_for(elem, right, 0.5)
            bound = left.bound + right.bound
        return node(f"({{0}} {operator} {{1}})", elem, bound, left, right)

    def division(self, elem: str, left: Expr, right: Expr) -> Expr:
        left = self.fit_for(elem, left, 0.25)
        if self.chance(0.5):
            right = literal(self.choice((2, 3, 4, 7, -3, 16)), elem)
            if broadcast(left.shape, right.shape) != left.shape:
                return left
        elif right.elem not in WRAPPING:
            right = self.fit(right, 30)
            right = node("({0} * 2 + 1)", right.elem, 2 * right.bound + 1, right)
        if self.chance(0.4):
            return node("({0} % {1})", elem, right.bound, left, right)
        forms = ("floor({0} / {1})", "ceil({0} / {1})")
        form = self.choice(forms if elem in FLOATS else ("({0} / {1})", "cdiv({0}, {1})"))
        return node(form, elem, left.bound, left, right)

    def maths(self, value: Expr) -> Expr:
        function = self.choice(list(MATHS))
        gains = safe_gains(function, value.elem)
        if not gains:
            return value
        gain = self.choice(gains)
        argument = "abs({0}) + 1" if function in NEED_POSITIVE else "{0} * 0.25"
        if function == "pow":
            argument += self.choice((", 0.75", ", 0.75 + 0 * {0}"))
        form = f"round({function}({argument}) * {gain})"
        return node(form, value.elem, 8 * gain, self.fit(value, MATHS_REACH))

    def unary(self, value: Expr) -> Expr:
        forms = ["(-{0})", "abs({0})", "maximum({0}, 0)", "clip({0}, 0, 5)"]
        if value.elem in FLOATS:
            forms += [f"{name}({{0}} * 0.25)" for name in ("floor", "ceil", "round")]
            forms.append("where(isnan({0}), 0, {0})")
            forms.append("floor(where({0} >= 0, {0}, {0} * 0.125))")
            if value.bound < EXACT["i32"]:
                forms.append(value.elem + "(i32({0} * 0.5))")
        return node(self.choice(forms), value.elem, value.bound, value)

    def reduced(self, tile: Expr, axis: int) -> Expr:
        along = tile.shape[axis]
        shape = (*tile.shape[:axis], ONE, *tile.shape[axis + 1 :])
        kind = self.pick({"sum": 3, "max": 2, "min": 1, "mean": 0.5})
        elem, number = tile.elem, self.axis_number(tile.shape, axis)
        if kind in ("max", "min"):
            lowest = math.inf if elem in FLOATS else EXACT[elem]
            bound = lowest if along.may_be_empty else tile.bound
            return Expr(f"{kind}({{0}}, axis = {number})", [tile], elem, shape, bound)
        if kind == "mean" and elem == "f32" and not along.may_be_empty:
            tile = self.fit(tile, 2**17 // along.most)
            form = f"round(mean({{0}}, axis = {axis}) * {along.length})"
            return Expr(form, [tile], elem, shape, tile.bound * along.most)
        return self.summed("sum", tile, axis, shape)

    def summed(self, function: str, tile: Expr, axis: int, shape: Shape) -> Expr:
        elem, along = tile.elem, tile.shape[axis]
        form = f"{function}({{0}}, axis = {self.axis_number(shape, axis)})"
        if elem in WRAPPING:
            wide = elem if elem in ("u32", "i64") else "i32"
            return Expr(form, [tile], wide, shape, min(tile.bound * along.most, EXACT[wide]))
        tile = self.fit(tile, EXACT["f32"] // along.most)
        total = Expr(form, [tile], "f32", shape, tile.bound * along.most)
        if total.bound > EXACT[elem]:
            return converted(total, elem)
        total.elem = elem
        return total

    def product_types(self, elem: str) -> tuple[str, str]:
        """Of two operands whose product is `elem`, which is f32 or i32."""
        if elem == "f32" and self.wants("fp8", 0.1):
            return self.choice(FP8), self.choice(FP8)
        source = "i8" if elem == "i32" else self.pick({"f16": 4, "bf16": 1, "f32": 1.5})
        return source, source

    def product(self, rows: Axis, inner: Axis, columns: Axis, elem: str, depth: int) -> Expr:
        types = self.product_types(elem)
        left = self.matrix(types[0], (rows, inner), depth)
        return self.multiplied(left, self.matrix(types[1], (inner, columns), depth))

    def multiplied(self, left: Expr, right: Expr) -> Expr:
        inner = left.shape[-1]
        shape = (*broadcast(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
        elem = "i32" if left.elem == "i8" else "f32"
        if elem == "f32":
            # Without a clamp, an operand that is a load goes straight to the Cube.
            room = 2**22 // inner.most
            if not left.bound * right.bound <= room:
                right = self.fit(right, 60)
                left = self.fit(left, room // 60)
        bound = left.bound * right.bound * inner.most
        return Expr("({0} @ {1})", [left, right], elem, shape, bound)

    def matrix(self, elem: str, shape: Shape, depth: int) -> Expr:
        kind = self.pick({"loaded operand": 4, "transposed operand": 1.5, "computed operand": 2})
        if kind == "loaded operand":
            return self.load(elem, shape)
        if kind == "transposed operand":
            return transposed(self.load(elem, (*shape[:-2], shape[-1], shape[-2])))
        return self.expression(elem, shape, depth)

    def whole_product(self, elem: str, shape: Shape, depth: int) -> Expr:
        wide = "i32" if elem in WRAPPING and self.chance(0.8) else "f32"
        inner = self.axis(max(self.room_beside((max(shape, key=lambda a: a.most),)), 33), shape)
        result = self.product(shape[0], inner, shape[1], wide, depth)
        return self.epilogue(result, elem)

    def epilogue(self, result: Expr, elem: str) -> Expr:
        if self.wants("bias", 0.2):
            bias = self.load(result.elem, result.shape[1:])
            result = self.arithmetic("+", result.elem, result, bias)
        if self.wants("relu", 0.2):
            result = node("maximum({0}, 0)", result.elem, result.bound, result)
        return as_type(self.scaled(result, elem), elem)

    def scaled(self, total: Expr, elem: str) -> Expr:
        """Perhaps times a factor that FixPipe can hold, on its way to `elem`."""
        if total.bound > 2**20 or not self.wants("scale", 0.5 if elem in ("i8", "u8") else 0.2):
            return total
        forms = ("({0} * 3)", "(-2 * {0})", "({0} / 0.25)")
        if elem in WRAPPING:
            forms = ("round({0} * 0.375)", "round({0} / -2)", "clip(round({0} / 4), -128, 255)")
        return node(self.choice(forms), "f32", total.bound * 4, as_type(total, "f32"))

    def window(self, elem: str, shape: Shape, depth: int) -> Expr:
        """Subscripts of a larger tile."""
        texts: list[str] = []
        larger: list[Axis] = []
        for axis in shape:
            if axis == ONE and len(shape) > 1 and larger and self.chance(0.5):
                texts.append("newaxis")
            elif axis.is_constant:
                start = self.choice((0, 1, 2, 3, 8, 16) if axis.most > 4 else (0, 1, 2))
                texts.append(f"{start}:{start + axis.most}")
                larger.append(constant_axis(start + axis.most + self.choice((0, 0, 1, 5))))
            else:
                texts.append(":")
                larger.append(axis)
        if len(shape) < 3 and "newaxis" not in texts and self.chance(0.6):
            index, at = self.small_index(), self.between(0, len(shape))
            texts.insert(at, index.name)
            larger.insert(at, constant_axis(index.size + self.between(0, 2)))
        if math.prod(axis.most for axis in larger) > 4 * self.room():
            return self.leaf(elem, shape)
        tile = self.expression(elem, tuple(larger), depth)
        return Expr(f"{{0}}[{', '.join(texts)}]", [tile], elem, shape, tile.bound)

    def adapted(self, tile: Expr, shape: Shape) -> Expr:
        """Cuts the tile down until it broadcasts to `shape`, perhaps to a scalar."""
        if len(tile.shape) > 1 and len(shape) > 1 and tile.shape[-2:] == shape[:-3:-1]:
            tile = tile if shape[-1] == shape[-2] and self.chance(0.5) else transposed(tile)
        texts: list[str] = []
        kept: list[Axis] = []
        wanted = list(shape)
        for at in reversed(range(len(tile.shape))):
            axis = tile.shape[at]
            if axis != ONE and axis in wanted:
                while wanted[-1] != axis:
                    texts.append("newaxis")
                    kept.append(ONE)
                    wanted.pop()
                texts.append(":")
                kept.append(wanted.pop())
            elif (
                wanted
                and axis.is_constant
                and wanted[-1].is_constant
                and wanted[-1].most <= axis.most
            ):
                start = self.between(0, axis.most - wanted[-1].most)
                texts.append(f"{start}:{start + wanted[-1].most}")
                kept.append(wanted.pop())
            elif axis != ONE and (axis.may_be_empty or self.chance(0.6)):
                tile = self.reduced(
                    as_type(tile, "i32") if tile.elem in ("bool", *FP8) else tile, at
                )
                texts.append("0")
            else:
                texts.append(self.position(axis))
        result = tuple(reversed(kept))
        if result == tile.shape or (result + (ONE,) == tile.shape and shape[-1:] == (ONE,)):
            return tile
        elem = tile.elem if kept or tile.elem == "bool" else scalar_type(tile.elem)
        return Expr(f"{{0}}[{', '.join(reversed(texts))}]", [tile], elem, result, tile.bound)

    def position(self, axis: Axis) -> str:
        if axis.is_constant:
            return self.index_below(axis.most).name
        return self.choice(("0", f"{axis.length} - 1", f"{axis.length} / 2"))

    def reuse(self, elem: str, shape: Shape) -> Expr | None:
        """A named value, made to broadcast to `shape`."""
        known = [each for each in self.named if each.value.shape == shape]
        if not known or self.chance(0.25):
            known = [each for each in self.named if each.value.shape]
        if not known:
            return None
        value = self.read(self.recent(known))
        if value.shape != shape:
            value = self.adapted(value, shape)
        if value.shape and broadcast(value.shape, shape) != shape:
            return None
        return value if not value.shape and value.elem == elem else as_type(value, elem)

    def filled(self, elem: str, shape: Shape) -> Expr:
        kind = f"{elem}[{', '.join(axis.name for axis in shape)}]"
        if self.chance(0.5):
            return Expr(f"zeros({kind})", [], elem, shape, 0)
        value = self.scalar_beside(elem, 1)
        return Expr(f"full({kind}, {{0}})", [value], elem, shape, min(value.bound, EXACT[elem]))

    def leaf(self, elem: str, shape: Shape) -> Expr:
        value = self.reuse(elem, shape) if self.chance(0.6) else None
        if value and value.shape == shape:
            return value
        if elem == "bool" and not shape and self.wants("parameter", 0.3):
            return self.parameter(elem, self.between(0, 1))
        if elem in FP8 or (elem == "bool" and self.wants("bool tensor", 0.25)):
            return self.load(elem, shape)
        if elem == "bool":
            return converted(self.load(self.element_type(), shape), elem)
        if not shape:
            return self.scalar_leaf(elem)
        if value:
            return self.arithmetic(self.choice("+-*"), elem, self.load(elem, shape), value)
        spans = [axis for axis in shape if axis != ONE]
        if len(spans) == 1 and self.wants("iota", 0.3 if spans[0].is_span else 0.1):
            texts = ", ".join(":" if axis != ONE else "newaxis" for axis in shape)
            form = f"iota({spans[0].name})" + (f"[{texts}]" if len(shape) > 1 else "")
            return as_type(Expr(form, [], "i32", shape, max(spans[0].size, spans[0].most)), elem)
        return self.filled(elem, shape) if self.chance(0.05) else self.load(elem, shape)

    def parameter(self, elem: str, value: int) -> Expr:
        name = self.fresh("p")
        self.program.scalars[name] = elem, value
        return Expr(name, [], scalar_type(elem), (), 5)

    def scalar_leaf(self, elem: str) -> Expr:
        kind = self.pick({"literal": 2, "index": 3, "parameter": 1, "scalar load": 2})
        if kind == "index" and self.indices:
            index = self.recent(self.indices)
            return as_type(Expr(index.name, [], "int", (), index.size), elem)
        if kind == "index" and self.axes:
            axis = self.recent(self.axes)
            return as_type(Expr(axis.length, [], "int", (), axis.most), elem)
        if kind == "parameter":
            declared = self.choice(("i32", "i32", "i64")) if elem == "int" else elem
            return self.parameter(declared, self.between(-3, 5))
        if kind == "scalar load":
            return self.load(self.choice(WRAPPING if elem == "int" else FLOATS + FP8), ())
        return literal(self.between(-3, 5), elem)

    def scalar_beside(self, elem: str, depth: int) -> Expr:
        if self.wants("large literal", 0.1):
            # Results that round, wrap or saturate when they are converted.
            most = min(EXACT[elem] * 2, EXACT["int"]) if elem in WRAPPING else EXACT[elem] // 8
            return literal(self.between(-most, most) >> self.choice((0, 0, 4, 8)), "int")
        if self.chance(0.5):
            return literal(self.between(-3, 5), self.choice((elem, "int")))
        kind = scalar_type(elem) if self.chance(0.8) else "int"
        return self.fit_for(elem, self.expression(kind, (), min(depth, 1)), 1)

    def operand(self, elem: str, shape: Shape, depth: int) -> Expr:
        """Something that broadcasts to `shape`."""
        if not shape:
            return self.expression(elem, shape, depth)
        kind = self.pick({"whole": 5, "narrow": 2, "scalar": 2})
        if kind == "scalar":
            return self.expression(elem, (), 1) if elem == "bool" else self.scalar_beside(elem, 1)
        return self.expression(elem, self.narrowed(shape) if kind == "narrow" else shape, depth)

    def pair(self, elem: str, shape: Shape, depth: int) -> tuple[Expr, Expr]:
        if len(shape) == 2 and ONE not in shape and self.wants("outer", 0.05):
            column = self.expression(elem, (shape[0], ONE), depth)
            return column, self.expression(elem, shape[1:], depth)
        first = self.expression(elem, shape, depth)
        second = self.operand(elem, shape, self.between(0, depth))
        return (first, second) if self.chance(0.7) else (second, first)

    def condition(self, shape: Shape, depth: int) -> Expr:
        weights = {
            "compare": 6,
            "nonzero": 0.4,
            "logic": 1.5 * bool(depth),
            "not": 0.5 * bool(depth),
        }
        kind = self.pick(weights)
        if kind == "nonzero":
            return node("bool({0})", "bool", 1, self.expression(self.any_type(shape), shape, depth))
        if kind == "not":
            return node(
                self.choice(("(!{0})", "(~{0})")), "bool", 1, self.expression("bool", shape, depth)
            )
        if kind == "logic":
            operator, elem = (
                self.choice(("&&", "||", "&&", "||", "==", "!=", "&", "|", "^")),
                "bool",
            )
        else:
            operator, elem = self.choice(("<", "<=", ">", ">=", "==", "!=")), self.any_type(shape)
        return node(f"({{0}} {operator} {{1}})", "bool", 1, *self.pair(elem, shape, depth))

    def any_type(self, shape: Shape) -> str:
        return self.element_type() if shape else self.choice(("int", "int", "f32"))

    def expression(self, elem: str, shape: Shape, depth: int) -> Expr:
        if depth == 0:
            return self.leaf(elem, shape)
        depth -= 1
        more = self.more_kinds(elem, shape, depth)
        weights = {kind: weight for kind, (weight, _) in more.items()}
        kind = self.pick(weights | {"": 12 if elem == "bool" else 4 if elem in FP8 else 18})
        if kind:
            return more[kind][1]()
        if elem == "bool":
            return self.condition(shape, depth)
        if elem in FP8:
            return converted(self.expression(self.element_type(), shape, depth), elem)
        weights = {"arithmetic": 8, "extreme": 1.5, "where": 1.2, "unary": 1.5, "convert": 1.5}
        weights |= {"division": 0.5, "maths": 0.7 * (elem in FLOATS), "window": 1.0 * bool(shape)}
        weights |= {"transpose": 1.0 * (len(shape) > 1), "reduce": 8.0 * (ONE in shape)}
        weights |= {"product": 2.0 * (len(shape) == 2)}
        kind = self.pick(weights)
        if kind == "arithmetic":
            return self.arithmetic(self.choice("++-*"), elem, *self.pair(elem, shape, depth))
        if kind in ("extreme", "where"):
            return self.selection(kind, elem, shape, depth)
        if kind == "division":
            left = self.expression(elem, shape, depth)
            return self.division(elem, left, self.operand(elem, shape, 0))
        if kind in ("unary", "maths"):
            value = self.expression(elem, shape, depth)
            return self.unary(value) if kind == "unary" else self.maths(value)
        if kind == "convert":
            source = "bool" if self.chance(0.15) else self.any_type(shape)
            value = self.expression(source, shape, depth)
            return as_type(converted(value, elem if shape else self.element_type()), elem)
        if kind == "window":
            return self.window(elem, shape, depth)
        if kind == "transpose":
            return transposed(self.expression(elem, (*shape[:-2], shape[-1], shape[-2]), depth))
        if kind == "product":
            return self.whole_product(elem, shape, depth)
        at = self.choice([at for at, axis in enumerate(shape) if axis == ONE])
        wider = (*shape[:at], self.axis(self.room_beside(shape), shape), *shape[at + 1 :])
        return as_type(self.reduced(self.expression(elem, wider, depth), at), elem)

    def selection(self, kind: str, elem: str, shape: Shape, depth: int) -> Expr:
        left, right = self.pair(elem, shape, depth)
        bound = max(left.bound, right.bound)
        if kind == "extreme" and left.shape == shape and self.wants("clip", 0.15):
            high = self.expression(elem, shape, 0)
            return node("clip({0}, {1}, {2})", elem, max(bound, high.bound), left, right, high)
        if kind == "extreme":
            return node(
                self.choice(("maximum", "minimum")) + "({0}, {1})", elem, bound, left, right
            )
        if elem in FLOATS and left.shape == shape and self.chance(0.1):
            right, bound = Expr("-inf", [], "f32", (), math.inf), math.inf
        test = self.operand("bool", shape, max(depth, 1))
        return node("where({0}, {1}, {2})", elem, bound, test, left, right)
