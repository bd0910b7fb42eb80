"""The generator's state: its random choices, and what is visible where it is writing."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from program import EXACT, ONE, WRAPPING, Axis, Cell, Expr, Index, Program, Shape, Statement
from program import constant_axis as constant

T = TypeVar("T")

# Around the sizes of a block, a fractal, a repeat and a register, for each element type.
SMALL_LENGTHS = (1, 2, 2, 3, 3, 4, 5, 7, 8, 8, 9)
LENGTHS = (*SMALL_LENGTHS, 12, 15, 16, 16, 16, 17, 24, 31, 32, 32, 33, 40, 48, 63, 64, 64, 65)
LONG_LENGTHS = (72, 96, 100, 127, 128, 128, 129, 200, 255, 256, 257, 300, 520, 1030, 2100, 4200)
# Around the lengths at which the cores share a reduction, and at which no axis stays whole.
VAST_LENGTHS = (8200, 16384, 16385, 16400, 20011, 32769, 35000)
VAST_TRIPS = 4  # more trips over a vast tile would make a long run
TYPE_WEIGHTS = {"f32": 4, "f16": 3, "bf16": 1, "i32": 2, "i8": 0.8}
TYPE_WEIGHTS |= {"i16": 0.5, "u8": 0.5, "u32": 0.5, "i64": 0.5}


@dataclass(eq=False)
class Named:
    """A `let`, a `var`, or a place in a tensor that has been written."""

    value: Expr
    cell: Cell | None = None
    is_assignable: bool = False
    is_used: bool = False


class Scope:
    def __init__(self, seed: int, without: Sequence[str] = ()) -> None:
        self.random = random.Random(seed)
        self.program = Program(imports=self.chance(0.1))
        self.block = self.program.body
        self.named: list[Named] = []
        self.axes: list[Axis] = []
        self.indices: list[Index] = []
        self.trips: list[int] = []  # the most that each enclosing loop makes
        self.parallel: list[Axis | Index] = []
        self.first_private = 0  # in `named`: a parallel body cannot assign those before it
        self.work = self.choice((2000, 4000, 4000, 8000, 8000, 16000, 16000, 40000))
        if self.chance(0.04):
            self.work = self.choice((100000, 300000))
        self.leaves_sizes = False  # few axes get a bound, and few loops a tile size
        self.vast = 0  # the length of one axis beside which all others are short
        self._counts: Counter[str] = Counter()
        self._tastes: dict[str, float] = dict.fromkeys(without, 0)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def between(self, low: int, high: int) -> int:
        return low + int(self.random.random() * (high - low + 1))

    def choice(self, items: Sequence[T]) -> T:
        return items[int(self.random.random() * len(items))]

    def recent(self, items: Sequence[T]) -> T:
        return items[-1 - int(self.random.random() ** 2 * len(items))]

    def taste(self, feature: str) -> float:
        """Each program shuns some features and favours others, which makes rare mixes common."""
        if feature and feature not in self._tastes:
            self._tastes[feature] = self.choice((0.01, 0.3, 1, 1, 3))
        return self._tastes.get(feature, 1)

    def favour(self, features: Sequence[str]) -> None:
        self._tastes = {feature: self.choice((1, 4, 8)) for feature in features} | self._tastes

    def wants(self, feature: str, probability: float) -> bool:
        return self.chance(probability * self.taste(feature))

    def pick(self, weights: Mapping[str, float]) -> str:
        tasted = [weight * self.taste(feature) for feature, weight in weights.items()]
        return self.random.choices(list(weights), tasted)[0]

    def element_type(self) -> str:
        return self.pick(TYPE_WEIGHTS)

    def axis_number(self, shape: Shape, at: int) -> int:
        return at - len(shape) if self.chance(0.3) else at

    def fresh(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix]}"

    def emit(self, form: str, *operands: Expr) -> Statement:
        self.block.append(Statement(form, list(operands)))
        return self.block[-1]

    @contextmanager
    def inside(self, statement: Statement) -> Iterator[None]:
        """Writes into a new block of the statement."""
        saved = self.block, self.named, self.axes, self.indices, self.trips
        self.block = []
        statement.blocks.append(self.block)
        self.named, self.axes = self.named.copy(), self.axes.copy()
        self.indices, self.trips = self.indices.copy(), self.trips.copy()
        yield
        self.block, self.named, self.axes, self.indices, self.trips = saved

    def dimension(self, size: int) -> str:
        name = self.fresh("N")
        self.program.dimensions[name] = size
        for multiple in (16, 8, 2):
            if size % multiple == 0 and self.chance(0.3):
                self.program.requirements.append(f"{name} % {multiple} == 0")
                break
        return name

    def room(self) -> int:
        """The elements of a tile that keep the run short."""
        trips = math.prod(min(trips, 6) for trips in self.trips)
        if self.vast and math.prod(self.trips) <= VAST_TRIPS:
            return 3 * self.vast
        return min(max(self.work // trips, 40), max(self.work // 16, 4000))

    def length(self, room: int) -> int:
        lengths = LONG_LENGTHS if self.wants("long", 0.2 + self.work / 1e6) else LENGTHS
        lengths = SMALL_LENGTHS if self.vast else lengths
        return self.choice([length for length in lengths if length <= room] or SMALL_LENGTHS[:5])

    def new_axis(self, room: int) -> Axis:
        most = self.length(room)
        if self.leaves_sizes and self.chance(0.7):
            return self.unbounded_axis(0 if self.chance(0.03) else most)
        return self.bounded_axis(most) if self.wants("bounded dimension", 0.3) else constant(most)

    def unbounded_axis(self, size: int) -> Axis:
        name = self.dimension(size)
        return Axis(name, max(size, 1), name, size, may_be_empty=size == 0)

    def axis_of(self, size: int) -> Axis:
        is_unbounded = self.leaves_sizes and self.chance(0.7)
        return self.unbounded_axis(size) if is_unbounded else constant(size)

    def long_enough(self, least: int, room: int) -> Axis | None:
        """Perhaps a known axis whose length is fixed."""
        known = [each for each in self.axes if each.is_fixed and least <= each.size <= room]
        return self.choice(known) if known and self.chance(0.5) else None

    def bounded_axis(self, most: int) -> Axis:
        """Its length is bound at launch, and a `require` is all that the compiler knows of it."""
        size = self.choice((most, most, self.between(1, most), self.between(0, most)))
        parts = self.choice((2, 4, 8)) if self.wants("exact division", 0.1) else 1
        name = self.dimension(size * parts)
        self.program.requirements.append(f"{name} <= {most * parts}")
        if parts > 1:
            self.program.requirements.append(f"{name} % {parts} == 0")
            name = f"({name} / {parts})"
        return Axis(name, most, name, size, may_be_empty=size == 0)

    def axis(self, room: int, taken: Shape = ()) -> Axis:
        known = [axis for axis in self.axes if axis.most <= room]
        known = [axis for axis in known if axis not in taken or self.chance(0.1)]
        if known and self.chance(0.8):
            return self.recent(known)
        axis = self.new_axis(room)
        self.axes.insert(0, axis)
        return axis

    def shape(self, rank: int = 0) -> Shape:
        weights = {"rank 1": 3, "rank 2": 8, "rank 3": 1.2, "rank 4": 0.3, "rank 5": 0.1}
        rank = rank or int(self.pick(weights)[-1])
        if rank == 2 and len(self.trips) < 2 and self.wants("tall", 0.005):
            return constant(self.choice((260, 2050, 4100))), constant(self.between(1, 3))
        room, axes = self.room(), []
        spans = [axis for axis in self.axes if axis.is_span and self.chance(0.8)]
        for left in reversed(range(rank)):
            if spans and spans[-1].most <= 3 * room and len(spans) > left - self.between(0, 1):
                axes.append(spans.pop())
            else:
                axes.append(self.axis(max(room // 3**left, 2), tuple(axes)))
            room = max(room // axes[-1].most, 1)
        if self.chance(0.3):
            self.random.shuffle(axes)
        return tuple(reversed(axes))

    def room_beside(self, shape: Shape) -> int:
        return max(2 * self.room() // math.prod(max(axis.most, 1) for axis in shape), 2)

    def narrowed(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        shape = tuple(ONE if self.chance(0.5) else axis for axis in shape)
        while len(shape) > 1 and shape[0] == ONE and self.chance(0.7):
            shape = shape[1:]
        return shape

    def new_cell(self, elem: str, first: float, depth: int) -> Cell:
        exact = EXACT.get(elem, 1)
        if elem in WRAPPING or elem == "bool":
            return Cell(exact, 0, depth, first)
        if exact // 2 < first < math.inf and self.chance(0.5):
            return Cell(first, 0, depth, first)  # a conversion has rounded it: nothing can be added
        base = min(max(first, self.choice((16, 100, 1000))), exact // 2)
        return Cell(base, min(exact - base, self.choice((2**12, 2**22))), depth, first)

    def bound_of(self, cell: Cell) -> float:
        """Inside a loop, a write that is not generated yet may come before this read."""
        return cell.limit if len(self.trips) > cell.depth else min(cell.so_far, cell.limit)

    def read(self, named: Named) -> Expr:
        named.is_used = True
        value = named.value
        bound = self.bound_of(named.cell) if named.cell else value.bound
        return Expr(value.form, [], value.elem, value.shape, bound)
