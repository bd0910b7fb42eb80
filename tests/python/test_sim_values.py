"""Each instruction's values, from hand-written assembly, against NumPy."""

import numpy as np
import pytest
from conftest import EXAMPLES

TYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i16": np.int16, "i8": np.int8}
AREA = 8192
A, B, D = 0, AREA, 2 * AREA
DRAIN = "pipe_barrier ALL"
rng = np.random.default_rng(0)


def sample(kind, count=256):
    if kind[0] == "i":
        limits = np.iinfo(TYPES[kind])
        return rng.integers(limits.min, limits.max, count, endpoint=True).astype(TYPES[kind])
    values = (rng.standard_normal(count) * 4).astype(TYPES[kind])
    values[rng.choice(count, 4, replace=False)] = [np.inf, -np.inf, np.nan, 0]
    return values


@pytest.fixture
def run(npucc, tmp_path):
    """Runs lines over the byte tensors a, b and d (in r1, r2 and r3); returns d's bytes."""

    def run_lines(target, lines, arrays, size=AREA, cores=1, env=None):
        text = [".npuasm 1", f".target {target}", ".kernel k"]
        options = []
        for name, array in zip("abd", [*arrays, [], [], []], strict=False):
            text.append(f".param inout {name} i8[{size}]")
            (tmp_path / f"{name}.bin").write_bytes(np.asarray(array).tobytes().ljust(size, b"\0"))
            options += ["--in", f"{name}={name}.bin"]
        for line in lines:
            text += [line, "arg r1, a", "arg r2, b", "arg r3, d"] if line[0] == "." else [line]
        (tmp_path / "k.npuasm").write_text("\n".join(text) + "\n")
        npucc("run", "k.npuasm", "--cores", cores, *options, "--out", "d=out.bin", env=env)
        return np.fromfile(tmp_path / "out.bin", np.uint8)

    return run_lines


@pytest.fixture
def in_ub(run):
    """Runs lines with the arrays in UB at A, B and D; returns what D holds."""

    def run_lines(target, lines, *arrays):
        loads = [f"copy_gm_ub.i8 {i * AREA}, r{i + 1}, length={AREA}" for i in range(3)]
        store = f"copy_ub_gm.i8 r3, {D}, length={AREA}"
        return run(target, [".aiv", *loads, DRAIN, *lines, DRAIN, store], arrays)

    return run_lines


def check(raw, expected, ulps=0):
    expected = np.asarray(expected).ravel()
    found = raw.view(expected.dtype)[: expected.size]
    if ulps:
        finite = np.isfinite(expected)
        np.testing.assert_array_max_ulp(found[finite], expected[finite], ulps)
        found, expected = found[~finite], expected[~finite]
    np.testing.assert_array_equal(found, expected)


def wide(x):
    return x.astype(np.float64)


def tree(values):
    while values.shape[-1] > 1:
        values = values[..., 0::2] + values[..., 1::2]
    return values


def function(*lines):
    return ["vf_begin", *lines, "vf_end"]


FLOATS, INTEGERS = ["f32", "f16"], ["i32", "i16", "i8"]
# Name, operands, types over UB, types in registers, formula. A scalar operand is 3.
OPS = [
    ("add", "ab", [*FLOATS, "i32", "i16"], FLOATS + INTEGERS, lambda a, b, d: a + b),
    ("sub", "ab", [*FLOATS, "i16"], FLOATS + INTEGERS, lambda a, b, d: a - b),
    ("mul", "ab", [*FLOATS, "i32"], [*FLOATS, "i16"], lambda a, b, d: a * b),
    ("div", "ab", FLOATS, FLOATS, lambda a, b, d: a / b),
    ("max", "ab", [*FLOATS, "i32"], ["f32", "i8"], lambda a, b, d: np.maximum(a, b)),
    ("min", "ab", ["f32", "i16"], ["f16", "i32"], lambda a, b, d: np.minimum(a, b)),
    ("and", "ab", ["i16"], ["i32"], lambda a, b, d: a & b),
    ("or", "ab", ["i16"], ["i8"], lambda a, b, d: a | b),
    ("xor", "ab", [], ["i16"], lambda a, b, d: a ^ b),
    ("not", "a", ["i16"], ["i32"], lambda a, b, d: ~a),
    ("mla", "ab", FLOATS, [], lambda a, b, d: d + a * b),
    ("mla", "ab", [], FLOATS, lambda a, b, d: wide(d) + wide(a) * b),
    ("madd", "ab", FLOATS, [], lambda a, b, d: d * a + b),
    ("madd", "ab", [], FLOATS, lambda a, b, d: wide(d) * a + b),
    ("axpy", "as", FLOATS, [], lambda a, b, d: d + a * 3),
    ("axpy", "as", [], FLOATS, lambda a, b, d: d + wide(a) * 3),
    ("exp", "a", FLOATS, ["f32"], lambda a, b, d: np.exp(wide(a))),
    ("ln", "a", FLOATS, FLOATS, lambda a, b, d: np.log(wide(a))),
    ("sqrt", "a", FLOATS, FLOATS, lambda a, b, d: np.sqrt(a)),
    ("abs", "a", FLOATS, ["f32", "i8"], lambda a, b, d: np.abs(a)),
    ("relu", "a", ["f32", "i32"], ["f16"], lambda a, b, d: np.maximum(a, 0)),
    ("copy", "a", ["f16"], [], lambda a, b, d: a),
    ("mov", "a", [], ["f32"], lambda a, b, d: a),
    ("adds", "as", ["f32", "i16"], ["f16", "i8"], lambda a, b, d: a + 3),
    ("muls", "as", ["f16", "i32"], ["f32"], lambda a, b, d: a * 3),
    ("maxs", "as", ["f32"], ["i16"], lambda a, b, d: np.maximum(a, 3)),
    ("mins", "as", ["i32"], ["f32"], lambda a, b, d: np.minimum(a, 3)),
    ("lrelu", "as", FLOATS, [], lambda a, b, d: np.where(a < 0, a * 3, a)),
    ("shl", "as", ["i32"], ["i8"], lambda a, b, d: a << 3),
    ("shr", "as", ["i16"], ["i32"], lambda a, b, d: a >> 3),
    ("dup", "s", ["f16", "i32"], ["f32", "i8"], lambda a, b, d: np.full_like(a, 3)),
]


def cases(column):
    return [
        pytest.param(op[0], op[1], kind, op[4], id=f"{op[0]}.{kind}")
        for op in OPS
        for kind in op[column]
    ]


def expect(formula, a, b, d, count):
    with np.errstate(all="ignore"):
        return np.concatenate([formula(a, b, d).astype(a.dtype)[:count], d[count:]])


@pytest.mark.parametrize(("name", "operands", "kind", "formula"), cases(2))
def test_element_wise_over_ub(in_ub, name, operands, kind, formula):
    a, b, d = (sample(kind) for _ in range(3))
    sources = ", ".join({"a": str(A), "b": str(B), "s": "3"}[letter] for letter in operands)
    found = in_ub("220x", ["set_mask_counter 201", f"v{name}.{kind} {D}, {sources}"], a, b, d)
    check(found, expect(formula, a, b, d, 201), ulps=name in ("exp", "ln"))


@pytest.mark.parametrize(("name", "operands", "kind", "formula"), cases(3))
def test_element_wise_in_registers(in_ub, name, operands, kind, formula):
    a, b, d = (sample(kind, 512) for _ in range(3))
    sources = ", ".join({"a": "v0", "b": "v1", "s": "3"}[letter] for letter in operands)
    lines = function(
        f"vf_loop {a.nbytes // 256}",
        f"vf_mask.{kind} p0, 301, step0={-256 // a.itemsize}",
        *(f"vf_load.{kind} v{i}, {i * AREA}, step0=256" for i in range(3)),
        f"vf_{name}.{kind} v2, {sources}, mask=p0, merge=1",
        f"vf_store.{kind} {D}, v2, step0=256",
        "vf_next",
    )
    found = in_ub("351x", lines, a, b, d)
    check(found, expect(formula, a, b, d, 301), ulps=name in ("exp", "ln"))


@pytest.mark.parametrize("target", ["220x", "351x"])
def test_a_repeated_instruction_sees_each_new_scalar(in_ub, target):
    a = rng.integers(-8, 8, 128).astype(np.float32)
    add = [f"vaxpy.f32 {D}, {A}, r5, repeat=2"]
    if target == "351x":
        add = function(
            "vf_loop 2",
            f"vf_load.f32 v0, {A}, step0=256",
            f"vf_load.f32 v1, {D}, step0=256",
            "vf_axpy.f32 v1, v0, r5",
            f"vf_store.f32 {D}, v1, step0=256",
            "vf_next",
        )
    lines = ["again:", "shr r6, r4, 1", "itof r5, r6", *add, DRAIN, "add r4, r4, 1"]
    check(in_ub(target, [*lines, "blt r4, 8, again"], a), a * (0 + 0 + 1 + 1 + 2 + 2 + 3 + 3))


def in_one_register(kind, *lines):
    loads = [f"vf_load.{kind} v0, {A}", f"vf_load.{kind} v1, {B}"]
    return function(*loads, *lines, f"vf_store.{kind} {D}, v2")


def test_subnormals_are_flushed_in_registers_only(in_ub):
    a, b = np.float32([1e-30, 1e-40]), np.float32([1e10, 1])
    check(in_ub("220x", [f"vdiv.f32 {D}, {A}, {B}"], a, b), a / b)
    check(in_ub("351x", in_one_register("f32", "vf_div.f32 v2, v0, v1"), a, b), np.float32([0, 0]))
    check(in_ub("351x", in_one_register("f32", "vf_mul.f32 v2, v0, v1"), a, b), a * b)


def test_bf16_rounds_to_even(in_ub):
    a, b = np.uint16([0x4380, 0x4381, 0x4380]), np.uint16([0x3F80, 0x3F80, 0x3F81])
    found = in_ub("351x", in_one_register("bf16", "vf_add.bf16 v2, v0, v1"), a, b)
    check(found, np.uint16([0x4380, 0x4382, 0x4381]))


@pytest.mark.parametrize(("name", "power"), [("vrec", -1), ("vrsqrt", -0.5)])
def test_reciprocals_are_coarse(in_ub, name, power):
    a = rng.uniform(0.1, 100, 64).astype(np.float32)
    error = abs(in_ub("220x", [f"{name}.f32 {D}, {A}"], a).view(np.float32)[:64] / a**power - 1)
    assert 1e-3 < error.max() < 2**-8


ROUNDINGS = [np.rint, lambda x: np.trunc(x + np.copysign(0.5, x)), np.floor, np.ceil, np.trunc]


@pytest.mark.parametrize("rounding", range(5))
def test_rounding_to_whole_numbers(in_ub, rounding):
    a = np.float32([0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, -7.25, 8388609, 3e9, -3e9, np.nan])
    whole = ROUNDINGS[rounding](wide(a))
    for kind in ("f32", "i32", "i16"):
        found = in_ub("220x", [f"vconv.{kind}.f32 {D}, {A}, rounding={rounding}"], a)
        if kind != "f32":
            whole = np.nan_to_num(whole).clip(np.iinfo(TYPES[kind]).min, np.iinfo(TYPES[kind]).max)
        check(found, whole.astype(TYPES[kind]))


@pytest.mark.parametrize(
    ("rounding", "expected"),
    enumerate(
        [
            [2048, 2052, -2048, np.inf],
            [2050, 2052, -2050, np.inf],
            [2048, 2050, -2050, 65504],
            [2050, 2052, -2048, np.inf],
            [2048, 2050, -2048, 65504],
            [2050, 2050, -2050, 65504],
        ]
    ),
)
def test_rounding_to_f16(in_ub, rounding, expected):
    a = np.float32([2049, 2051, -2049, 1e6])
    check(in_ub("220x", [f"vconv.f16.f32 {D}, {A}, rounding={rounding}"], a), np.float16(expected))


@pytest.mark.parametrize(
    "pair", ["f16.f32", "f32.f16", "f16.i8", "i8.f16", "f32.i32", "i16.i32", "i32.i8", "f32.i16"]
)
def test_conversions(in_ub, pair):
    to, source = pair.split(".")
    a = sample(source)
    expected = wide(a)
    if to[0] == "i":
        limits = np.iinfo(TYPES[to])
        expected = np.nan_to_num(np.rint(expected)).clip(limits.min, limits.max)
    expected = expected.astype(TYPES[to])
    width = max(a.itemsize, expected.itemsize)
    modes = {1: 0, 2: 2, 4: 3}
    lines = function(
        f"vf_load.{source} v0, {A}, mode={modes[width // a.itemsize]}",
        f"vf_conv.{pair} v1, v0",
        f"vf_store.{to} {D}, v1, mode={modes[width // expected.itemsize]}",
    )
    check(in_ub("351x", lines, a), expected[: 256 // width])
    if pair != "i32.i8":
        pitches = (
            f"dst_repeat={8 * expected.itemsize // width}, src_repeat={8 * a.itemsize // width}"
        )
        check(in_ub("220x", [f"vconv.{pair} {D}, {A}, repeat={width}, {pitches}"], a), expected)


def test_strides_masks_and_accumulation(in_ub):
    a, b = sample("i32", 2048), sample("i32", 2048)
    lanes = np.arange(64)
    on = (0xF0F0_0000_FF00_0105 >> lanes.astype(object) & 1).astype(bool)
    expected = np.zeros(2048, np.int32)
    for r in range(3):
        total = a[r * 8 + lanes // 8 * 24 + lanes % 8] + b[r * 8 + lanes % 8]
        expected[(r * 160 + lanes // 8 * 16 + lanes % 8)[on]] = total[on]
    strides = "dst_block=2, dst_repeat=20, src0_block=3, src0_repeat=1, src1_block=0, src1_repeat=1"
    lines = [
        f"set_mask {0xF0F0_0000_FF00_0105 - 2**64}",
        f"vadd.i32 {D}, {A}, {B}, repeat=3, {strides}",
    ]
    check(in_ub("220x", lines, a, b), expected)
    lines = [f"vadd.i32 {D}, {A}, {D}, repeat=32, dst_repeat=0, src1_repeat=0"]
    check(in_ub("220x", lines, a), a.reshape(32, 64).sum(0, dtype=np.int32))


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_compare_and_select(in_ub, kind, name):
    a, b = np.rint(sample(kind)), np.rint(sample(kind))
    truth = getattr(a, f"__{name}__")(b)
    repeats, lanes = a.nbytes // 256, 256 // a.itemsize
    lines = [
        f"vcmp.{kind} {D + 4096}, {A}, {B}, {name}, repeat={repeats}",
        f"vcmps.{kind} {D + 6144}, {A}, 1, {name}, repeat={repeats}",
        "pipe_barrier V",
        f"vsel.{kind} {D}, {D + 4096}, {A}, {B}, repeat={repeats}",
    ]
    found = in_ub("220x", lines, a, b)
    check(found, np.where(truth, a, b))
    check(found[6144:], np.packbits(getattr(a, f"__{name}__")(1), bitorder="little"))
    lines = in_one_register(
        kind,
        f"vf_cmp.{kind} p0, v0, v1, {name}",
        f"vf_cmps.{kind} p1, v0, 0, lt, mask=p0",
        f"vf_sel.{kind} v2, p0, v0, v1",
        f"vf_store.{kind} {D + 256}, v0, mask=p1",
    )
    expected = [np.where(truth, a, b)[:lanes], np.where(truth & (a < 0), a, 0)[:lanes]]
    check(in_ub("351x", lines, a, b), np.concatenate(expected))


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize(
    ("name", "in_registers", "identity", "fold"),
    [
        ("add", "sum", 0, tree),
        ("max", "highest", -np.inf, lambda x: x.max(-1)),
        ("min", "lowest", np.inf, lambda x: x.min(-1)),
    ],
)
def test_reductions(in_ub, kind, name, in_registers, identity, fold):
    a = (rng.standard_normal((3, 256 // TYPES[kind]().itemsize)) * 100).astype(TYPES[kind])
    masked = a.copy()
    masked[:, 59:] = identity
    lines = [f"vcg{name}.{kind} {D + 512}, {A}, repeat=3", "set_mask_lanes 59"]
    found = in_ub("220x", [*lines, f"vc{name}.{kind} {D}, {A}, repeat=3"], a)
    check(found, fold(masked))
    check(found[512:], fold(a.reshape(24, -1)))
    lines = [f"vf_mask.{kind} p0, 59", f"vf_{in_registers}.{kind} v2, v0, mask=p0"]
    check(in_ub("351x", in_one_register(kind, *lines), a), np.append(fold(masked[0]), a[0, 1:] * 0))


def test_integer_reductions(in_ub):
    a = sample("i16", 128)
    for name, value in [("sum", a.sum(dtype=np.int16)), ("highest", a.max()), ("lowest", a.min())]:
        lines = in_one_register("i16", f"vf_{name}.i16 v2, v0", "vf_splat.i16 v2, v2")
        check(in_ub("351x", lines, a), np.full_like(a, value))


@pytest.mark.parametrize("kind", ["f32", "f16"])
def test_brcb_and_gathers(in_ub, kind):
    a, order = sample(kind), rng.permutation(256).astype(np.int32)
    check(in_ub("220x", [f"vbrcb.{kind} {D}, {A}, repeat=3"], a), a[:24].repeat(32 // a.itemsize))
    lines = ["set_mask_counter 200", f"vgather.{kind} {D}, {A}, {B}"]
    check(in_ub("220x", lines, a, order * a.itemsize), a[order[:200]])
    lines = function(
        f"vf_load.i32 v0, {B}",
        f"vf_gather.{kind} v1, {A}, v0",
        "vf_ramp.i32 v2, 5",
        f"vf_scatter.{kind} {D}, v1, v2",
    )
    check(in_ub("351x", lines, a, order)[5 * a.itemsize :], a[order[:64]])


def test_ramp_and_element_accesses(in_ub):
    check(in_ub("220x", [f"vramp.i32 {D}, -3, repeat=2"]), np.arange(-3, 125, dtype=np.int32))
    a = sample("i16")
    lines = function(
        "vf_loop 3",
        "vf_loop 2",
        f"vf_load.i16 v0, {A + 2}, mode=1, step0=2, step1=20",
        f"vf_store.i16 {D}, v0, mode=1, step0=4, step1=2",
        "vf_next",
        "vf_next",
        f"vf_load.i16 v1, {A + 6}, mode=4",
        f"vf_store.i16 {D + 32}, v1",
    )
    found = in_ub("351x", lines, a)
    check(found, a[[1, 11, 2, 12, 3, 13]])
    check(found[32:], a[3:131])


def test_transposes(in_ub):
    a = sample("i16", 512).reshape(16, 32)
    lines = [f"vtranspose.f16 {D}, {A}, repeat=2, src_row=2, src_repeat=1, dst_repeat=16"]
    check(in_ub("351x", lines, a), a.T)
    a = sample("i32", 128).reshape(16, 8)
    check(in_ub("220x", [f"vtranspose.i32 {D}, {A}, dst_row=2"], a), a.T)
    a = sample("i8", 512).reshape(16, 32)
    expected = np.hstack([np.zeros((16, 16), np.int8), a[:, :16].T])
    check(in_ub("220x", [f"vtranspose.i8 {D}, {A}, dst_half=1"], a), expected)


def test_padded_and_gapped_copies(in_ub):
    a = np.arange(1, 100, dtype=np.int32)
    lines = [
        "set_pad.i32 -1",
        f"copy_gm_ub.i32 {D}, r1, length=12, bursts=2, src_gap=8, dst_gap=1, left=2, right=1",
        f"copy_gm_ub.i32 {D + 96}, r1, length=8",
        f"copy_ub_ub {D + 128}, {A}, blocks=1, bursts=2, src_gap=1",
    ]
    rows = [[-1, -1, 1, 2, 3, -1, -1, -1], [0] * 8, [-1, -1, 6, 7, 8, -1, -1, -1]]
    check(in_ub("220x", lines, a), np.int32([*rows, [1, 2, *[1] * 6], a[:8], a[16:24]]))


def test_atomics_land_in_block_order_whatever_the_threads(run):
    a = rng.standard_normal((32, 1024)).astype(np.float32) * 1000
    for mode, combine in [(1, np.add), (2, np.maximum), (3, np.minimum)]:
        lines = [".aiv", "block_index r4", "madd r1, r4, 4096, r1"]
        lines += ["copy_gm_ub.f32 0, r1, length=4096", DRAIN, f"set_atomic.f32 {mode}"]
        lines += ["copy_ub_gm.f32 r3, 0, length=4096"]
        for threads in "15":
            found = run("220x", lines, [a], a.nbytes, 32, {"OMP_NUM_THREADS": threads})
            check(found, combine.accumulate(np.vstack([a[0] * 0, a]))[-1])


def product_lines(target, kind, m, k, n):
    """Leaves a (m x k) in L0A and b (k x n) in L0B, both from row-major GM."""
    c0 = 32 // TYPES[kind]().itemsize
    bands, steps = -(-m // 16), -(-k // c0)
    side = max(16, c0)
    squares, rows = -(-k // side), -(-k // side) * side
    lines = [
        ".aic",
        f"nd2nz.{kind} 0, r1, rows={m}, columns={k}, src_pitch={k}, group_pitch={bands * 16}",
        f"nd2nz.{kind} 65536, r2, rows={k}, columns={n}, src_pitch={n}, group_pitch={rows}",
        DRAIN,
    ]
    if target == "351x":
        outer = f"outer={steps}, src_outer={bands}, dst_outer={bands}"
        lines.append(f"load_l0a.{kind} 0, 0, count={bands}, {outer}")
    for band in range(bands if target == "220x" else 0):
        lines.append(
            f"load_l0a.{kind} {band * steps * 512}, {band * 512}, count={steps}, src_stride={bands}"
        )
    pairs = {8: (rows // 16, n // 16), 16: (1, 1), 32: (1, 1)}[c0]
    for column in range(0, n, side):
        lines.append(
            f"load_l0b.{kind} {column * 32}, {65536 + column // c0 * rows * 32}, count={squares}, "
            f"src_stride={side // 16}, dst_stride={side // c0 * n // 16}, transpose=1, "
            f"src_pair={pairs[0]}, dst_pair={pairs[1]}"
        )
    return [*lines, DRAIN]


def small_integers(kind, *shape):
    return rng.integers(-128 if kind == "i8" else -8, 8, shape).astype(TYPES[kind])


@pytest.mark.parametrize("target", ["220x", "351x"])
@pytest.mark.parametrize(
    ("kind", "m", "k", "n"),
    [("f16", 16, 16, 16), ("f16", 37, 50, 48), ("f32", 21, 27, 32), ("i8", 19, 700, 64)],
)
def test_matrix_product(run, target, kind, m, k, n):
    a, b = small_integers(kind, m, k), small_integers(kind, k, n)
    result = "i32" if kind == "i8" else "f32"
    lines = [
        *product_lines(target, kind, m, k, n),
        f"mmad.{kind} 1024, 0, 0, m={m}, k={k}, n={n}",
        DRAIN,
        f"mmad.{kind} 1024, 0, 0, m={m}, k={k}, n={n}, start=1",
        DRAIN,
        f"fix_gm.{result}.{result} r3, 1024, m={m}, n={n}, src_rows={m + -m % 16}, dst_pitch={n}",
    ]
    check(run(target, lines, [a, b], 65536), (2 * wide(a) @ b).astype(TYPES[result]))


@pytest.mark.parametrize("target", ["220x", "351x"])
@pytest.mark.parametrize("kind", ["f16", "f32", "i8"])
def test_convolution_by_load3d(run, target, kind):
    c0 = 32 // TYPES[kind]().itemsize
    height, width, groups, n, pad = 7, 9, 2, 32, 3
    image = small_integers(kind, groups, height, width, c0)
    padded = np.pad(image, [(0, 0), (1, 0), (2, 1), (0, 0)], constant_values=pad)
    # A 2 x 3 filter, with strides of 2 and 3 and its columns 2 apart.
    windows = np.array(
        [padded[:, y : y + 2, x : x + 5 : 2].ravel() for y in range(0, 7, 2) for x in (0, 3, 6)]
    )
    a = windows[1:11, c0:]
    (m, k), result = a.shape, "i32" if kind == "i8" else "f32"
    b = small_integers(kind, k, n)
    lines = [
        *product_lines(target, kind, m, k, n),
        f"copy_gm_l1 32768, r1, blocks={groups * height * width}",
        DRAIN,
        f"set_image.{kind} {pad}, width={width}, height={height}, left=2, right=1, top=1",
        f"load3d.{kind} 0, 32768, m={m}, k={k}, m_start=1, k_start={c0}, stride_h=2, stride_w=3, "
        "filter_h=2, filter_w=3, dilation_w=2",
        DRAIN,
        f"mmad.{kind} 0, 0, 0, m={m}, k={k}, n={n}",
        DRAIN,
        f"fix_gm.{result}.{result} r3, 0, m={m}, n={n}, src_rows=16, dst_pitch={n}",
    ]
    check(run(target, lines, [image, b], 65536), (wide(a) @ b).astype(TYPES[result]))


def test_gemv_with_bias_relu_and_cast(run):
    a, b = small_integers("f16", 48), small_integers("f16", 48, 32)
    bias = small_integers("f32", 32)
    lines = [
        *product_lines("220x", "f16", 1, 48, 32),
        "copy_gm_l1 0, r1, blocks=3",
        "copy_gm_l1 4096, r3, blocks=4",
        DRAIN,
        "load_l0a.f16 0, 0, count=1",
        "copy_l1_bt 64, 4096, blocks=4",
        DRAIN,
        "mmad.f16 0, 0, 0, m=1, k=48, n=32, start=2, bias=64",
        DRAIN,
        "fix_l1.f16.f32 8192, 0, m=1, n=32, src_rows=16, dst_pitch=16, relu=1",
        DRAIN,
        "copy_l1_gm r3, 8192, blocks=1, bursts=2, src_gap=15",
    ]
    check(run("220x", lines, [a, b, bias]), np.float16(np.maximum(wide(a) @ b + bias, 0)))


def test_result_split_between_the_aivs(run):
    a, b = small_integers("f16", 20, 16), small_integers("f16", 16, 32)
    lines = [
        *product_lines("351x", "f16", 20, 16, 32),
        "mmad.f16 0, 0, 0, m=20, k=16, n=32",
        DRAIN,
        "fix_ub.f32.f32 64, 0, m=20, n=32, src_rows=32, dst_pitch=40, receiver=2",
        "set_cross FIX, 2, 0",
        ".aiv",
        "sub_block r4",
        "madd r3, r4, 1280, r3",
        "wait_cross MTE3, 2, 0",
        "copy_ub_gm.f32 r3, 64, length=128, bursts=10, src_gap=1",
    ]
    check(run("351x", lines, [a, b]), np.float32(wide(a) @ b))


def test_through_l1_and_back(run):
    a = sample("i32", 16)
    lines = [".aic", "wait_cross MTE1, 4, 16", "copy_l1_ub 0, 32, blocks=2", "set_cross MTE1, 4, 0"]
    lines += [".aiv", "sub_block r4", "beq r4, 0, first", "copy_gm_ub.i32 0, r1, length=64", DRAIN]
    lines += ["copy_ub_l1 32, 0, blocks=2", "set_cross MTE3, 4, 0", "halt", "first:"]
    lines += ["wait_cross MTE3, 4, 0", "copy_ub_gm.i32 r3, 0, length=64"]
    check(run("351x", lines, [a]), a)


@pytest.mark.parametrize("target", ["220x", "351x"])
def test_results_and_cycles_do_not_depend_on_threads(npucc, tmp_path, target):
    seen = set()
    for threads in "13":
        options = ["--set", "M=70", "--set", "N=90", "--set", "K=3000", "--out", "c=c.bin"]
        source = EXAMPLES / "matmul_splitk.tile"
        ran = npucc("run", source, f"-march={target}", *options, env={"OMP_NUM_THREADS": threads})
        seen.add((ran.stdout, (tmp_path / "c.bin").read_bytes()))
    assert len(seen) == 1
