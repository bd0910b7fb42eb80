"""Flash attention for one head of width 128 on 220x.

A core group takes 128 queries and walks the keys 256 at a time, in four stages: S = Q K' on the
Cube, P = softmax on the vector cores, P V on the Cube, and the update of the output on the vector
cores. Rings in GM join them, and the last two run two steps behind the first two. That lag keeps a
slot's reader ahead of its next writer, so no flag goes back."""

from dataclasses import dataclass, replace

from assembly import A2, Arrays, Code, Program, Register, Schedule, Tensor, Value
from softmax import softmax

D, KEYS, LAG, SLOTS = 128, 256, 2, 4
SCALE = D**-0.5
SQUARE = D * D * 2  # the bytes of an f16 operand
S_READY, P_READY, PV_READY = range(3)
# Within a slot of the ring.
RING_S, RING_P, RING_PV, RING_SLOT = 0, 4 * SQUARE, 6 * SQUARE, 8 * SQUARE
# L1 holds Q, two halves of P, and two halves each of K and V.
L1_Q, L1_P, L1_B = 0, SQUARE, 3 * SQUARE
# A vector core works on its 64 rows in two strips.
STRIP = 32
UB_S, UB_PV, UB_P, UB_OUT = 0, 65536 + 256, 98560, 132096
UB_FOLDED, UB_SPREAD, UB_ROWS = 164864 + 256, 173568, 175616
MAXIMUM, TOTAL, NEXT, FACTORS = (UB_ROWS + 256 * i for i in range(4))


@dataclass(frozen=True)
class Attention(Schedule):
    length: int
    cores: int
    arch: str = A2

    def program(self) -> Program:
        shape = (self.length, D)
        tensors = {name: Tensor("in", "f16", shape) for name in "qkv"}
        program = Program({**tensors, "o": Tensor("out", "f32", shape)}, SLOTS * RING_SLOT)
        write_cube_side(program.aic, self.length)
        write_vector_side(program.aiv, self.length)
        return program

    def small(self) -> Schedule:
        return replace(self, length=1536, cores=8)

    def expected(self, inputs: Arrays) -> Arrays:
        return {"o": softmax(inputs["q"] @ inputs["k"].T * SCALE) @ inputs["v"]}


def ring_slot(code: Code, step: Register) -> Register:
    return code.compute("scratch") + step % SLOTS * RING_SLOT


def multiply(code: Code, half: int, a: int, source: Value, by_values: bool) -> None:
    """Fetches 128 keys or values, and multiplies the operand at `a` in L1 by them."""
    event, l0 = 2 * by_values + half, half * SQUARE
    b = L1_B + event * SQUARE
    code.emit("nd2nz.f16", b, source + half * SQUARE, D, D, D, D)
    code.hand_over("MTE2", "MTE1", event)
    code.wait("M", "MTE1", half)
    for group in range(8):
        code.emit("load_l0a.f16", l0 + group * 512, a + group * 4096, 8, dst_stride=8)
        if by_values:
            code.emit("load_l0b.f16", l0 + group * 4096, b + group * 512, 8, 8, transpose=1)
    if not by_values:
        code.emit("load_l0b.f16", l0, b, 64)
    code.set("MTE1", "MTE2", event)
    code.hand_over("MTE1", "M", half)
    accumulates = by_values and half == 1
    if not accumulates:
        code.wait("FIX", "M", half)
    code.emit("mmad.f16", 0 if by_values else 2 * l0, l0, l0, D, D, D, int(accumulates))
    code.set("M", "MTE1", half)


def drain(code: Code, half: int, target: Value, pitch: int) -> None:
    code.hand_over("M", "FIX", half)
    code.emit("fix_gm.f32.f32", target, half * 2 * SQUARE, D, D, D, pitch)
    code.set("FIX", "M", half)


def write_cube_side(code: Code, length: int) -> None:
    q, k, v = (code.compute("arg", name) for name in "qkv")
    first, stride = code.compute("block_index"), code.compute("block_count")
    with (
        code.free_slots("MTE1", "MTE2", 4),
        code.free_slots("M", "MTE1", 2),
        code.free_slots("FIX", "M", 2),
        code.loop(first, length // D, stride) as block,
    ):
        code.emit("nd2nz.f16", L1_Q, q + block * SQUARE, D, D, D, D)
        with code.loop(0, length // KEYS + LAG) as step:
            with code.if_less(step, length // KEYS):
                slot, keys = ring_slot(code, step), k + step * (2 * SQUARE)
                for half in range(2):
                    code.wait("MTE1", "MTE2", half)
                    multiply(code, half, L1_Q, keys, by_values=False)
                    drain(code, half, slot + (RING_S + half * D * 4), KEYS)
                code.emit("set_cross", "FIX", 2, S_READY)
            with code.if_less(LAG - 1, step):
                late = step - LAG
                slot, values = ring_slot(code, late), v + late * (2 * SQUARE)
                code.emit("wait_cross", "MTE2", 2, P_READY)
                for half in range(2):
                    p = L1_P + half * SQUARE
                    code.wait("MTE1", "MTE2", 2 + half)
                    code.emit("nd2nz.f16", p, slot + (RING_P + half * D * 2), D, D, KEYS, D)
                    multiply(code, half, p, values, by_values=True)
                drain(code, 0, slot + RING_PV, D)
                code.emit("set_cross", "FIX", 2, PV_READY)


def reduce_rows(code: Code, operation: str, scores: int, result: int) -> None:
    """Folds each row's four vectors into one, and that into a number."""
    code.ordered(
        f"v{operation}.f32", UB_FOLDED, scores, scores + 256, STRIP, src0_repeat=32, src1_repeat=32
    )
    for part in (2, 3):
        code.ordered(
            f"v{operation}.f32", UB_FOLDED, UB_FOLDED, scores + part * 256, STRIP, src1_repeat=32
        )
    code.ordered(f"vc{operation}.f32", result, UB_FOLDED, STRIP)


def apply_to_rows(
    code: Code, operation: str, tile: int, rows: int, width: int, numbers: Value
) -> None:
    code.ordered("vbrcb.f32", UB_SPREAD, numbers, rows // 8)
    strides = {
        "dst_repeat": width // 8,
        "src0_repeat": width // 8,
        "src1_block": 0,
        "src1_repeat": 1,
    }
    for at in range(tile, tile + width * 4, 256):
        code.emit(f"v{operation}.f32", at, at, UB_SPREAD, rows, **strides)
    code.emit("pipe_barrier", "V")


def soften_strip(code: Code, strip: int, step: Register, row: Value) -> None:
    scores, weights = UB_S + strip * STRIP * KEYS * 4, UB_P + strip * STRIP * KEYS * 2
    own, slot, repeats = strip * STRIP * 4, ring_slot(code, step), STRIP * KEYS // 64
    factor = step % SLOTS * 256 + (FACTORS + own)
    code.wait("V", "MTE2", strip)
    code.emit("copy_gm_ub.f32", scores, slot + RING_S + row * (KEYS * 4), STRIP * KEYS * 4)
    code.hand_over("MTE2", "V", strip)
    code.ordered("vmuls.f32", scores, scores, SCALE, repeats)
    reduce_rows(code, "max", scores, NEXT)
    code.emit("set_mask_lanes", STRIP)
    code.ordered("vmax.f32", NEXT, NEXT, MAXIMUM + own)
    code.ordered("vsub.f32", factor, MAXIMUM + own, NEXT)
    code.emit("vcopy.f32", MAXIMUM + own, NEXT)
    code.ordered("vexp.f32", factor, factor)
    code.emit("vmul.f32", TOTAL + own, TOTAL + own, factor)
    code.emit("set_mask_lanes", 64)
    apply_to_rows(code, "sub", scores, STRIP, KEYS, NEXT)
    code.ordered("vexp.f32", scores, scores, repeats)
    code.wait("MTE3", "V", strip)
    code.emit("vconv.f16.f32", weights, scores, repeats, dst_repeat=4)
    code.hand_over("V", "MTE3", strip)
    code.emit("copy_ub_gm.f16", slot + RING_P + row * (KEYS * 2), weights, STRIP * KEYS * 2)
    code.set("MTE3", "V", strip)
    reduce_rows(code, "add", scores, NEXT)
    code.set("V", "MTE2", strip)
    code.emit("set_mask_lanes", STRIP)
    code.ordered("vadd.f32", TOTAL + own, TOTAL + own, NEXT)
    code.emit("set_mask_lanes", 64)


def write_vector_side(code: Code, length: int) -> None:
    rows = 2 * STRIP
    first, stride = code.compute("block_index"), code.compute("block_count")
    top = code.compute("sub_block") * rows
    with (
        code.free_slots("V", "MTE2", 3),
        code.free_slots("MTE3", "V", 2),
        code.loop(first, length // D, stride) as block,
    ):
        code.emit("vdup.f32", MAXIMUM, "-inf")
        code.emit("vdup.f32", TOTAL, 0)
        code.ordered("vdup.f32", UB_OUT, 0, rows * D // 64)
        with code.loop(0, length // KEYS + LAG) as step:
            with code.if_less(step, length // KEYS):
                code.emit("wait_cross", "MTE2", 2, S_READY)
                for strip in range(2):
                    soften_strip(code, strip, step, top + strip * STRIP)
                code.emit("set_cross", "MTE3", 2, P_READY)
            with code.if_less(LAG - 1, step):
                late = step - LAG
                code.emit("wait_cross", "MTE2", 2, PV_READY)
                code.wait("V", "MTE2", 2)
                source = ring_slot(code, late) + RING_PV + top * (D * 4)
                code.emit("copy_gm_ub.f32", UB_PV, source, rows * D * 4)
                apply_to_rows(code, "mul", UB_OUT, rows, D, late % SLOTS * 256 + FACTORS)
                code.hand_over("MTE2", "V", 2)
                code.ordered("vadd.f32", UB_OUT, UB_OUT, UB_PV, rows * D // 64)
                code.set("V", "MTE2", 2)
        apply_to_rows(code, "div", UB_OUT, rows, D, TOTAL)
        code.hand_over("V", "MTE3", 2)
        target = code.compute("arg", "o") + (block * D + top) * (D * 4)
        code.emit("copy_ub_gm.f32", target, UB_OUT, rows * D * 4)
        code.hand_over("MTE3", "V", 2)
