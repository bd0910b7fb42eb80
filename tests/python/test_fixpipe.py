"""FixPipe's scaling from hand-written assembly, and the compiler's drains and chains."""

import re

import numpy as np
import pytest
import test_cube
from test_cube import DRAIN, one_fractal_each, output

ARCHS = ["dav-2201", "dav-3510"]
TYPES = {"f32": np.float32, "f16": np.float16, "i8": np.int8, "u8": np.uint8}
FIELDS = "m=16, n=16, src_rows=16, dst_pitch=16"
rng = np.random.default_rng(0)
run = test_cube.run


def saturated(values, kind):
    limits = np.iinfo(TYPES[kind])
    return np.clip(np.nan_to_num(values), limits.min, limits.max).astype(TYPES[kind])


def product(kind):
    """Two operands, their product, and the lines that leave it in L0C."""
    depth = 32 if kind == "i8" else 16
    a, b = rng.integers(-9, 10, (2, 16, depth)).astype(TYPES[kind])
    lines = [*one_fractal_each(kind, depth), f"mmad.{kind} 0, 0, 0, m=16, k={depth}, n=16", DRAIN]
    return [a, b], np.float32(a) @ np.float32(b).T, lines


@pytest.mark.parametrize(
    ("target", "types", "fields", "formula"),
    [
        ("220x", "f16.i32", "scale=0.1", lambda x: x * np.float32(0.0999755859375)),
        ("220x", "f16.i32", "scale=3, shift=2", lambda x: x // 4 * 3),
        ("220x", "i8.i32", "scale=0.5, offset=-20", lambda x: np.rint(x / 2) - 20),
        (
            "220x",
            "u8.f32",
            "scale=-1.5, relu=1, offset=200",
            lambda x: np.rint(x.clip(0) * -1.5) + 200,
        ),
        ("351x", "f32.f32", "scale=0.75", lambda x: x * 0.75),
        ("351x", "f16.f32", "scale=0", lambda x: x * 0),
    ],
)
def test_one_scale(run, tmp_path, target, types, fields, formula):
    to, total = types.split(".")
    arrays, sums, lines = product("i8" if total == "i32" else "f16")
    run(target, [*lines, f"fix_gm.{types} r3, 0, {FIELDS}, scaling=tile, {fields}"], arrays)
    expected = saturated(formula(sums), to) if "8" in to else formula(sums).astype(TYPES[to])
    np.testing.assert_array_equal(output(tmp_path, TYPES[to], 16, 16), expected)


def test_bytes_in_l1_pair_their_column_groups(run, tmp_path):
    arrays, sums, lines = product("i8")
    lines += [f"mmad.i8 {at}, 0, 0, m=16, k=32, n=16" for at in (1024, 2048)]
    lines += [DRAIN, "fix_l1.i8.i32 4096, 0, 16, 48, 16, 16, scaling=tile, scale=0.25", DRAIN]
    run("220x", [*lines, "copy_l1_gm r3, 4096, blocks=24"], arrays)
    tile = saturated(np.rint(sums / 4), "i8")
    expected = np.concatenate([np.hstack([tile, tile]).ravel(), tile.ravel()])
    np.testing.assert_array_equal(output(tmp_path, np.int8, 768), expected)


BY_COLUMNS = f"fix_gm.f16.i32 r3, 0, {FIELDS}, scaling=columns, scales=2048"
LOAD_WORDS = "copy_gm_l1 2048, r3, blocks=4"


def test_a_scale_for_each_column(run, tmp_path):
    arrays, sums, lines = product("i8")
    scales = np.float32(np.arange(16) - 3) / 16
    words = scales.view(np.uint32).astype(np.uint64) | np.uint64(0x1FFF)
    run("351x", [LOAD_WORDS, *lines, BY_COLUMNS], [*arrays, words])
    np.testing.assert_array_equal(output(tmp_path, np.float16, 16, 16), np.float16(sums * scales))


@pytest.mark.parametrize(
    ("target", "lines", "message"),
    [
        ("220x", [f"fix_gm.f16.i32 r3, 0, {FIELDS}"], "needs scaling on dav-2201"),
        ("220x", [f"fix_gm.f16.f32 r3, 0, {FIELDS}, scaling=tile, scale=2"], "takes no scaling"),
        ("351x", [f"fix_gm.f16.f32 r3, 0, {FIELDS}, scale=2"], "without scaling=tile"),
        ("351x", [f"fix_gm.f16.i32 r3, 0, {FIELDS}, scaling=tile, scale=inf"], "not finite"),
        ("351x", [f"fix_gm.f16.i32 r3, 0, {FIELDS}, scaling=tile, scale=1e-39"], "subnormal"),
        ("351x", [f"fix_gm.f16.i32 r3, 0, {FIELDS}, scaling=tile, offset=1"], "has an offset"),
        ("351x", [f"fix_gm.f16.i32 r3, 0, {FIELDS}, scaling=tile, shift=1"], "dav-3510 lacks"),
        ("351x", [f"fix_ub.f32.f32 0, 0, {FIELDS}, scaling=tile, receiver=2"], "both AIVs"),
        ("351x", [LOAD_WORDS, DRAIN, BY_COLUMNS.replace("f16", "i8")], "bit 46"),
        ("351x", [LOAD_WORDS, BY_COLUMNS], "race"),
        ("351x", [BY_COLUMNS], "never"),
    ],
)
def test_misuse(run, target, lines, message):
    arrays, _, start = product("i8")
    assert message in run(target, [*start, *lines], arrays, status=3).stderr


def compile_and_run(npucc, folder, source, arch, operands, *options):
    """The output `c`, and what the compiler printed and remarked."""
    (folder / "k.tile").write_text(source)
    arguments = ["k.tile", f"-march={arch}", *options]
    built = npucc(*arguments, "--emit=asm", "--remarks")
    for name, array in operands.items():
        np.save(folder / f"{name}.npy", array)
        arguments += ["--in", f"{name}={name}.npy"]
    npucc("run", *arguments, "--out", "c=c.npy")
    return np.load(folder / "c.npy"), built.stdout, built.stderr


BOTH, NEWER, NONE = ARCHS, ["dav-3510"], []
# Operands, result, what is stored of the sum x, its value, and where FixPipe does it all.
EPILOGUES = [
    ("i8", "f16", "f16(x)", lambda x: x, BOTH),
    ("i8", "f16", "f16(f32(x) * 0.375)", lambda x: x * 0.375, BOTH),
    ("i8", "f16", "maximum(f16(f32(x) / 8), 0)", lambda x: x.clip(0) / 8, BOTH),
    ("i8", "i8", "i8(x)", lambda x: x, BOTH),
    ("i8", "u8", "u8(clip(round(0.5 * f32(x)), 0, 255))", lambda x: np.rint(x / 2), BOTH),
    ("f16", "i8", "i8(round(x * -0.25))", lambda x: np.rint(x / -4), BOTH),
    ("f16", "f16", "f16(x * 1000)", lambda x: x * 1000, NEWER),
    ("i8", "f16", "f16(f32(x) * 0.1)", lambda x: x * np.float32(0.1), NONE),
    ("i8", "f16", "f16(f32(x) / 3)", lambda x: x / 3, NONE),
    ("i8", "f16", "f16(f32(x) * 2 * 3)", lambda x: x * 6, NONE),
    ("i8", "f16", "f16(maximum(f32(x) * -2, 0))", lambda x: (x * -2).clip(0), NONE),
    ("i8", "f16", "f16(round(f32(x) / 8))", lambda x: np.rint(x / 8), NONE),
    ("i8", "f16", "f16(minimum(x, 100))", lambda x: x.clip(None, 100), NONE),
    ("i8", "i8", "i8(f32(x) / 8)", lambda x: np.trunc(x / 8), NONE),
    ("f16", "i8", "i8(clip(round(x), -127, 127))", lambda x: x.clip(-127, 127), NONE),
    (
        "f16",
        "i8",
        "i8(round(minimum(x, 200) * 0.5))",
        lambda x: np.rint(x.clip(None, 200) / 2),
        NONE,
    ),
    ("f16", "f32", "x * 0.5", lambda x: x / 2, NONE),
]


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize(("kind", "to", "stored", "formula", "direct"), EPILOGUES)
def test_epilogues(npucc, tmp_path, arch, kind, to, stored, formula, direct):
    source = f"""kernel k(in a: {kind}[40, 64], in b: {kind}[64, 48], out c: {to}[40, 48]) {{
        let x = a[:, :] @ b[:, :];
        c[:, :] = {stored};
    }}"""
    a, b = (rng.integers(-9, 10, shape).astype(TYPES[kind]) for shape in [(40, 64), (64, 48)])
    c, assembly, _ = compile_and_run(npucc, tmp_path, source, arch, {"a": a, "b": b})
    expected = formula(np.float32(a) @ np.float32(b))
    with np.errstate(over="ignore"):
        expected = saturated(expected, to) if "8" in to else expected.astype(TYPES[to])
    np.testing.assert_array_equal(c, expected)
    assert ("scaling=tile" in assembly) == (arch in direct)
    assert ("copy_ub_gm" in assembly) != (arch in direct)


CHAIN = """const F = 0.03125;
kernel k(in a: i8[40, 64], in b: i8[64, H], in w: i8[H, 32], out c: i32[40, 32]) {
    c[:, :] = i8(round(f32(a[:, :] @ b[:, :]) * F)) @ w[:, :];
}"""


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize(("width", "factor"), [(64, 0.03125), (48, 0.03125), (64, 0.03)])
def test_a_requantised_sum_stays_in_the_cube(npucc, tmp_path, arch, width, factor):
    shapes = {"a": (40, 64), "b": (64, width), "w": (width, 32)}
    operands = {name: rng.integers(-20, 21, shape, np.int8) for name, shape in shapes.items()}
    options = [f"-DH={width}", f"-DF={factor}"]
    c, assembly, remarks = compile_and_run(npucc, tmp_path, CHAIN, arch, operands, *options)
    a, b, w = map(np.float32, operands.values())
    np.testing.assert_array_equal(c, saturated(np.rint(a @ b * np.float32(factor)), "i8") @ w)
    stays = (width, factor) == (64, 0.03125)
    assert ("fix_l1.i8.i32" in assembly) == stays
    assert ("FixPipe scales the sum" in remarks) == stays
    assert ("->UB" in remarks) != stays
    assert ("11 significant bits" in remarks) == (factor == 0.03)


FEED_FORWARD = """
kernel k(in a: f16[M, 128], in b: f16[128, H], in w: f16[H, 128], out c: f32[M, 128]) {
    parallel for m in tiles(M) {
        var acc = zeros(f32[m, 128]);
        for h in tiles(H) {
            acc += f16(maximum(a[m, :] @ b[:, h], 0)) @ w[h, :];
        }
        c[m, :] = acc;
    }
}"""


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("hidden", [0, 64, 200, 1024])
def test_chained_products_are_interleaved(npucc, tmp_path, arch, hidden):
    shapes = {"a": (70, 128), "b": (128, hidden), "w": (hidden, 128)}
    operands = {name: np.float16(rng.integers(-2, 3, shape)) for name, shape in shapes.items()}
    options = ["--tile", "m=64", "--tile", "h=64"]
    c, _, remarks = compile_and_run(npucc, tmp_path, FEED_FORWARD, arch, operands, *options)
    a, b, w = map(np.float32, operands.values())
    np.testing.assert_array_equal(c, (a @ b).clip(0) @ w)
    assert "chained products are interleaved" in remarks


@pytest.mark.parametrize(("arch", "least"), [("dav-2201", 75), ("dav-3510", 85)])
def test_a_chain_keeps_the_cube_busy(npucc, tmp_path, arch, least):
    (tmp_path / "k.tile").write_text(FEED_FORWARD)
    ran = npucc("run", "k.tile", f"-march={arch}", "-DM=65536", "-DH=2048", "--timing-only")
    assert int(re.search(r"aic busy .* M (\d+)%", ran.stdout)[1]) >= least
