"""The simulator's quick ways through clean, whole operands give the bits of its general ones."""

import numpy as np
import pytest
from ub_programs import AREA, A, B, D, run_in_ub

RESULT = AREA // 2
SPARE = 3 * AREA
rng = np.random.default_rng(0)
ARRAYS = [rng.standard_normal(AREA // 4, np.float32) for _ in range(2)]

BODIES = [
    f"vf_load.f32 v1, {B + 4}, mode=element, step0=4; vf_mla.f32 v1, v0, v0",
    f"vf_load.i16 v1, {B + 2}, mode=element, step0=2",
    f"vf_load.i8 v1, {B + 1}, mode=element, step0=1",
    f"vf_load.i8 v1, {B}, mode=spread4, step0=64",
    f"vf_load.f16 v1, {B}, mode=spread2, step0=128; vf_conv.f32.f16 v1, v1",
    "vf_conv.bf16.f32 v1, v0",
    "vf_highest.f32 v1, v0, mask=p0",
    "vf_sum.f32 v1, v0, mask=p0; vf_splat.f32 v1, v1",
    "vf_dup.f32 v2, 3.0; vf_sel.f32 v1, p0, v0, v2",
    "vf_exp.f32 v1, v0, mask=p0",
]
STORES = ["f32 {}, v1, mask=p0", "i16 {}, v1, mode=spread2, mask=p0", "i16 {}, v1, mode=element"]


@pytest.mark.parametrize("lanes", [64, 63])
@pytest.mark.parametrize(
    ("body", "store"), [(body, STORES[0]) for body in BODIES] + [(BODIES[0], s) for s in STORES[1:]]
)
def test_a_function_gives_the_same_when_it_runs_again(npucc, tmp_path, body, store, lanes):
    """Only the first run checks each access. Later ones may take all of a loop at once."""
    lines = (
        f"mov r4, {D}; again:; copy_ub_ub {SPARE}, {B}, blocks={RESULT // 32}; pipe_barrier ALL; "
        f"vf_begin; vf_mask.i32 p0, count={lanes}; vf_loop count=4; "
        f"vf_load.f32 v0, {A}, step0=256; {body}; vf_store.{store.format(SPARE)}, step0=256; "
        f"vf_next; vf_end; pipe_barrier ALL; copy_ub_ub r4, {SPARE}, blocks={RESULT // 32}; "
        f"pipe_barrier ALL; add r4, r4, {RESULT}; blt r4, {D + AREA}, again"
    )
    first, second = run_in_ub(npucc, tmp_path, "351x", lines.split("; "), ARRAYS).reshape(2, -1)
    assert first.tobytes() != ARRAYS[1].tobytes()[:RESULT]
    np.testing.assert_array_equal(second, first)


@pytest.mark.parametrize(
    "line",
    [
        f"vsub.f32 {D}, {A}, {B}, src0_repeat=16, src1_block=0, src1_repeat=1",
        f"vmadd.f32 {D}, {A}, {B}, src0_block=0, src0_repeat=2, src1_repeat=12",
        f"vadd.i16 {D}, {A}, {B}, src0_block=0, src1_block=0",
        f"vmuls.f32 {D}, {A}, 0.3, src_repeat=9",
        f"vabs.f32 {D}, {A}",
    ],
)
def test_whole_repeats_give_what_their_halves_do(npucc, tmp_path, line):
    line += ", repeat=4, dst_repeat=16"
    halves = []
    for mask in (0x5555555555555555, ~0x5555555555555555):
        halves += [f"set_mask {mask}, high={mask if '.i16' in line else 0}", line, "pipe_barrier V"]
    whole, parts = (run_in_ub(npucc, tmp_path, "220x", code, ARRAYS) for code in ([line], halves))
    assert whole.any()
    np.testing.assert_array_equal(whole, parts)
