"""Row softmax of a 128 x 128 f32 matrix in one 351x core's UB."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from assembly import A5, Array, Arrays, Code, Program, Schedule, Tensor, Value

ROWS, ROW_BYTES, VECTORS = 128, 512, 2
X, Y, SPREAD, REDUCED = 0, 65536, 131072, 131072 + ROW_BYTES


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def row_steps(code: Code, x: Value, y: Value, in_row_loop: bool) -> list[Callable[[], None]]:
    """The seven steps of one row, each from UB to UB."""

    def steps(address: Value) -> dict[str, int]:
        row = 0 if address == SPREAD else ROW_BYTES
        return {"step0": row, "step1": 256} if in_row_loop else {"step0": 256}

    def reduce(source: Value, start: str, combine: str, finish: str) -> None:
        code.emit("vf_dup.f32", "v0", start)
        with code.hardware_loop(VECTORS):
            code.emit("vf_load.f32", "v1", source, **steps(source))
            code.emit(f"vf_{combine}.f32", "v0", "v0", "v1")
        code.emit(f"vf_{finish}.f32", "v0", "v0")
        code.emit("vf_store.f32", REDUCED, "v0", "element")

    def spread() -> None:
        code.emit("vf_load.f32", "v0", REDUCED, "element")
        with code.hardware_loop(VECTORS):
            code.emit("vf_store.f32", SPREAD, "v0", **steps(SPREAD))

    def apply(operation: str, *sources: Value) -> None:
        with code.hardware_loop(VECTORS):
            for i, source in enumerate(sources):
                code.emit("vf_load.f32", f"v{i}", source, **steps(source))
            code.emit(f"vf_{operation}.f32", "v2", *(f"v{i}" for i in range(len(sources))))
            code.emit("vf_store.f32", y, "v2", **steps(y))

    return [
        lambda: reduce(x, "-inf", "max", "highest"),
        spread,
        lambda: apply("sub", x, SPREAD),
        lambda: apply("exp", y),
        lambda: reduce(y, "0", "add", "sum"),
        spread,
        lambda: apply("div", y, SPREAD),
    ]


@dataclass(frozen=True)
class Softmax(Schedule):
    style: str  # "calls": a function a step; "steps": a loop a step; "merged": two passes
    together: int = 1  # rows interleaved
    refresh_mask: bool = False
    arch: str = A5
    cores: int = 1

    def program(self) -> Program:
        shape = (ROWS, ROW_BYTES // 4)
        program = Program({"x": Tensor("in", "f32", shape), "y": Tensor("out", "f32", shape)})
        code = program.aiv
        code.emit("copy_gm_ub.f32", X, code.compute("arg", "x"), ROWS * ROW_BYTES)
        code.hand_over("MTE2", "V")
        if self.style == "calls":
            with code.loop(0, ROWS * ROW_BYTES, ROW_BYTES) as at:
                for step in row_steps(code, at + X, at + Y, in_row_loop=False):
                    with code.function():
                        step()
        elif self.style == "steps":
            with code.function(), code.hardware_loop(ROWS):
                for step in row_steps(code, X, Y, in_row_loop=True):
                    step()
                    code.emit("vf_barrier")
        else:
            with code.function():
                self._pass(code, X, "-inf", "max", "highest", "sub")
                code.emit("vf_barrier")
                self._pass(code, Y, "0", "add", "sum", "div")
        code.hand_over("V", "MTE3")
        code.emit("copy_ub_gm.f32", code.compute("arg", "y"), Y, ROWS * ROW_BYTES)
        return program

    def _pass(
        self, code: Code, source: int, start: str, combine: str, finish: str, apply: str
    ) -> None:
        """Reduces each row, then applies the result to it."""
        rows = range(self.together)
        steps = {"step0": self.together * ROW_BYTES, "step1": 256}
        mask = {"mask": "p0"} if self.refresh_mask else {}

        def load_rows() -> None:
            if mask:
                code.emit("vf_mask.f32", "p0", ROW_BYTES // 4, step1=-64)
            for r in rows:
                code.emit("vf_load.f32", f"v{8 + r}", source + r * ROW_BYTES, **steps)

        with code.hardware_loop(ROWS // self.together):
            for r in rows:
                code.emit("vf_dup.f32", f"v{r}", start)
            with code.hardware_loop(VECTORS):
                load_rows()
                for r in rows:
                    code.emit(f"vf_{combine}.f32", f"v{r}", f"v{r}", f"v{8 + r}", **mask)
            for r in rows:
                code.emit(f"vf_{finish}.f32", f"v{r}", f"v{r}")
                code.emit("vf_splat.f32", f"v{r}", f"v{r}")
            with code.hardware_loop(VECTORS):
                load_rows()
                for r in rows:
                    value = f"v{8 + r}"
                    code.emit(f"vf_{apply}.f32", value, value, f"v{r}", **mask)
                    if apply == "sub":
                        code.emit("vf_exp.f32", value, value, **mask)
                    code.emit("vf_store.f32", Y + r * ROW_BYTES, value, **steps, **mask)

    def small(self) -> Schedule:
        return self

    def expected(self, inputs: Arrays) -> Arrays:
        return {"y": softmax(inputs["x"])}
