"""Streaming kernels on the vector cores: add and gelu."""

from dataclasses import dataclass, replace

import numpy as np
from assembly import A2, Array, Arrays, Code, Operand, Program, Schedule, Tensor, Value

# A step is an operation, its first operand, and a second one or a constant, if any.
Step = tuple[str, str, str | float | None]
GELU: tuple[Step, ...] = (
    ("mul", "x", "x"),
    ("mul", "y", "x"),
    ("muls", "y", 0.044715),
    ("add", "y", "x"),
    ("muls", "y", -1.595769),
    ("exp", "y", None),
    ("adds", "y", 1.0),
    ("div", "x", "y"),
)
BELL: tuple[Step, ...] = (
    ("adds", "x", 1.0),
    ("mul", "y", "y"),
    ("muls", "y", -0.5),
    ("adds", "y", 2.0),
    ("exp", "y", None),
)


def operands(step: Step, x: Operand, y: Operand) -> list[Operand]:
    return [x if each == "x" else y if each == "y" else each for each in step[1:] if each]


def gelu(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(x / (1 + np.exp(-1.595769 * (x + 0.044715 * x**3))))


def register_loop(
    code: Code,
    chains: tuple[tuple[Step, ...], ...],
    source: Value,
    result: Value,
    elements: int,
    lanes: int = 64,
    unroll: int = 1,
) -> None:
    """Inside a vector function: loads f32 values, applies each chain in turn, and stores."""
    step = lanes * 4
    mask = {"mask": "p0"} if lanes < 64 else {}
    trips, rest = divmod(elements // lanes, unroll)

    def body(index: int, stride: int) -> None:
        code.emit("vf_load.f32", "v0", source + index * step, step0=stride, **mask)
        for number, chain in enumerate(chains):
            for link in chain:
                sources = operands(link, "v1" if number else "v0", "v1")
                code.emit(f"vf_{link[0]}.f32", "v1", *sources, **mask)
        code.emit("vf_store.f32", result + index * step, "v1", step0=stride, **mask)

    if mask:
        code.emit("vf_mask.f32", "p0", lanes)
    with code.hardware_loop(trips):
        for index in range(unroll):
            body(index, step * unroll)
    for index in range(rest):
        body(trips * unroll + index, 0)


@dataclass(frozen=True)
class Add(Schedule):
    """z = x + y in f16. Each core walks a band of rows as a flat array."""

    arch: str
    cores: int
    tile: int
    buffers: tuple[tuple[int, int, int], ...]  # the UB addresses of x, y and z, by slot
    bypass: bool = False
    scalar: bool = False
    rows: int = 8192
    columns: int = 8192

    def program(self) -> Program:
        shape = (self.rows, self.columns)
        program = Program({n: Tensor("out" if n == "z" else "in", "f16", shape) for n in "xyz"})
        code = program.aiv
        first, rows = code.share(self.rows, self.cores, code.compute("block_index"))
        x, y, z = (code.compute("arg", name) + first * (self.columns * 2) for name in "xyz")
        size, slots, adder = (
            rows * (self.columns * 2),
            len(self.buffers),
            "S" if self.scalar else "V",
        )
        with (
            code.free_slots(adder, "MTE2", slots),
            code.free_slots("MTE3", adder, slots),
            code.loop(0, size, self.tile * 2) as at,
        ):
            slot = at // (self.tile * 2) % slots
            length = code.compute("min", size - at, self.tile * 2)
            a, b, c = (
                p + slot * (q - p) for p, q in zip(self.buffers[0], self.buffers[-1], strict=True)
            )
            code.wait(adder, "MTE2", slot)
            code.emit("copy_gm_ub.f16", a, x + at, length, stream=int(self.bypass))
            code.emit("copy_gm_ub.f16", b, y + at, length, stream=int(self.bypass))
            code.hand_over("MTE2", adder, slot)
            code.wait("MTE3", adder, slot)
            self._add(code, a, b, c, length)
            code.set(adder, "MTE2", slot)
            code.hand_over(adder, "MTE3", slot)
            code.emit("copy_ub_gm.f16", z + at, c, length)
            code.set("MTE3", adder, slot)
        return program

    def _add(self, code: Code, a: Value, b: Value, c: Value, length: Value) -> None:
        if self.scalar:
            with code.loop(0, length, 2) as i:
                left, right = (code.compute("load_ub.f16", i + base) for base in (a, b))
                code.emit("store_ub.f16", i + c, code.compute("fadd", left, right))
            return
        repeats = length // 256
        if self.arch == A2:
            code.emit("vadd.f16", c, a, b, repeat=repeats)
            return
        with code.function(), code.hardware_loop(repeats):
            code.emit("vf_load.f16", "v0", a, step0=256)
            code.emit("vf_load.f16", "v1", b, step0=256)
            code.emit("vf_add.f16", "v2", "v0", "v1")
            code.emit("vf_store.f16", c, "v2", step0=256)

    def small(self) -> Schedule:
        cores = min(self.cores, 2)
        return replace(self, cores=cores, rows=3 if self.scalar else 8 * cores + 1)

    def expected(self, inputs: Arrays) -> Arrays:
        return {"z": inputs["x"] + inputs["y"]}


@dataclass(frozen=True)
class Gelu(Schedule):
    """f32 in tiles of 2 x 4096 with two buffers; a core takes half of the columns of a band."""

    arch: str
    cores: int
    loops: tuple[tuple[tuple[Step, ...], ...], ...]  # the chains in each register loop
    lanes: int = 64
    unroll: int = 1
    rows: int = 8192

    def program(self) -> Program:
        shape = (self.rows, 8192)
        program = Program({"x": Tensor("in", "f32", shape), "y": Tensor("out", "f32", shape)})
        code = program.aiv
        half_row, tile, band = 16384, 32768, self.rows * 2 // self.cores
        block = code.compute("block_index")
        corner = block // 2 * (band * 2 * half_row) + block % 2 * half_row
        x, y = (code.compute("arg", name) + corner for name in "xy")
        with (
            code.free_slots("V", "MTE2", 2),
            code.free_slots("MTE3", "V", 2),
            code.loop(0, band, 4) as row,
        ):
            for slot in range(2):
                at = (row + 2 * slot) * (2 * half_row)
                source, result = slot * tile, (2 + slot) * tile
                code.wait("V", "MTE2", slot)
                code.emit("copy_gm_ub.f32", source, x + at, half_row, bursts=2, src_gap=half_row)
                code.hand_over("MTE2", "V", slot)
                code.wait("MTE3", "V", slot)
                with code.function():
                    for index, chains in enumerate(self.loops):
                        if index:
                            code.emit("vf_barrier")
                        origin = result if index else source
                        register_loop(code, chains, origin, result, 8192, self.lanes, self.unroll)
                code.set("V", "MTE2", slot)
                code.hand_over("V", "MTE3", slot)
                code.emit("copy_ub_gm.f32", y + at, result, half_row, bursts=2, dst_gap=half_row)
                code.set("MTE3", "V", slot)
        return program

    def small(self) -> Schedule:
        return replace(self, cores=2, rows=8)

    def expected(self, inputs: Arrays) -> Arrays:
        y = gelu(inputs["x"])
        return {"y": np.exp(2 - 0.5 * (y + 1) ** 2) if BELL in self.loops[-1] else y}
