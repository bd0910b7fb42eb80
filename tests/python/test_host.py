"""Host code as its users call it: from C, in each emitted form, at the edges of memory."""

import ctypes
import math
import mmap
import os
import platform
import re
import subprocess

import numpy as np
import pytest
from conftest import EXAMPLES

STRICT = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]

CALLER = r"""
#define N 1001 /* must not upset the header */
#include "kernel.h"
#include <pthread.h>
#include <stdio.h>

enum { ROWS = 37, THREADS = 4 };
static float x[ROWS * N + 1], y[THREADS][ROWS * N + 1];

static void *call(void *out) {
    for (int i = 0; i < 20; i++) {
        if (tile_softmax(x + 1, (float *)out + 1, ROWS, N) != 0) {
            return out;
        }
    }
    return NULL;
}

int main(void) {
    for (int i = 0; i < ROWS * N; i++) {
        x[i + 1] = (float)(i % 23) / 4;
    }
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        pthread_create(&threads[t], NULL, call, y[t]);
    }
    for (int t = 0; t < THREADS; t++) {
        void *failed = NULL;
        pthread_join(threads[t], &failed);
        if (failed || y[t][0] != 0) {
            return 1;
        }
        fwrite(y[t] + 1, sizeof(float), ROWS * N, stdout);
    }
    int too_wide = tile_softmax(x, y[0], 1, 1025);
    int negative = tile_softmax(x, y[0], -1, 8);
    return too_wide && negative && tile_softmax(NULL, NULL, 0, 0) == 0 ? 0 : 2;
}
"""


def cc(folder, *arguments):
    subprocess.run(["cc", *map(str, arguments)], cwd=folder, check=True)


@pytest.mark.parametrize(
    ("emit", "file", "flags"),
    [
        ("obj", "kernel.o", ["-fopenmp"]),
        ("so", "kernel.so", []),
        ("c", "kernel.c", ["-O2", "-fopenmp"]),
        ("c", "kernel.c", ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]),
    ],
)
def test_a_c_program_calls_the_kernel_from_several_threads(npucc, tmp_path, emit, file, flags):
    folder = tmp_path / "a b;$(c)"
    folder.mkdir()
    source = EXAMPLES / "softmax.tile"
    npucc(source, "-march=host", f"--emit={emit}", "-o", folder / file, env={"TMPDIR": str(folder)})
    assert sorted(os.listdir(folder)) == sorted([file, "kernel.h"])
    (folder / "main.c").write_text(CALLER)
    cc(folder, *STRICT, *flags, "-pthread", "main.c", f"./{file}", "-lm", "-o", "main")
    output = subprocess.run(["./main"], cwd=folder, capture_output=True, check=True).stdout
    e = np.exp((np.arange(37 * 1001) % 23 / 4).reshape(37, 1001))
    for y in np.frombuffer(output, np.float32).reshape(4, 37, 1001):
        np.testing.assert_allclose(y, e / e.sum(axis=1, keepdims=True), rtol=1e-5)


def test_names_and_labels_stay_text(npucc, tmp_path):
    (tmp_path / "k.tile").write_text(r"""
        kernel main(in int: f32[NULL], out errno: f32[NULL], M_PI: f32, free: i32) {
            require NULL <= 4 /* ??/ */ && free > 0;
            let run = int[:] * M_PI;
            print("*/ %s%n ??/ \"\\ 你好", run);
            errno[:] = run;
        }""")
    (tmp_path / "main.c").write_text("""
        #include "k.h"
        int main(void) {
            float x[] = {1, 2}, y[2];
            return tile_main(x, y, 1.5f, 1, 2);
        }""")
    for emit, file in [("c", "k.c"), ("obj", "k.o")]:
        npucc("k.tile", "-march=host", f"--emit={emit}", "-o", file)
        cc(tmp_path, *STRICT, "-fopenmp", "main.c", file, "-lm", "-o", "main")
        output = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
        assert output.decode() == '*/ %s%n ??/ "\\ 你好 = [1.5, 3]\n'


def runnable_forms():
    with open("/proc/cpuinfo") as info:
        has_avx2 = platform.machine() == "x86_64" and " avx2" in info.read()
    return ["native", "c", *(["x86-64", "x86-64-v3"] if has_avx2 else [])]


@pytest.fixture(params=runnable_forms())
def load(request, npucc, tmp_path):
    """Compiles a source to a library, for one CPU or through C, and gives a way to call it."""

    def build(source, name):
        (tmp_path / "k.tile").write_text(source)
        library = tmp_path / f"{name}.so"
        if request.param == "c":
            npucc("k.tile", "--emit=c", "-o", "k.c")
            cc(tmp_path, *STRICT, "-O1", "-shared", "-fPIC", "k.c", "-lm", "-o", library)
        else:
            npucc("k.tile", "-march=host", f"-mcpu={request.param}", "-o", library)
        function = ctypes.CDLL(str(library))[f"tile_{name}"]

        def call(*arguments):
            words = [a if isinstance(a, int) else a.ctypes.data for a in arguments]
            assert function(*map(ctypes.c_int64, words)) == 0

        return call

    return build


MATHS = {
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log1p": np.log1p,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.round,
}


def test_maths_is_accurate_over_all_floats(load):
    rows = "".join(f"y[{row}, i] = {name}(x[i]);" for row, name in enumerate(MATHS))
    head = f"kernel maths(in x: f32[N], out y: f32[{len(MATHS)}, N])"
    call = load(f"{head} {{ parallel for i in tiles(N) {{ {rows} }} }}", "maths")
    every = np.arange(0, 1 << 32, 65521, dtype=np.uint32).view(np.float32)
    edges = [np.inf, -np.inf, -0.0, 88.72283, 88.72284, -87.33654, 0.5, 1.5, 2.5, 8388607.5]
    edges += [127.99999, 128, -126, -1, 0.7, -0.7]
    spans = [np.linspace(-limit, limit, 20001) for limit in (5, 100, 1e4)]
    x = np.concatenate([every, edges, *spans], dtype=np.float32)
    y = np.zeros((len(MATHS), len(x)), np.float32)
    call(x, y, len(x))
    for (name, function), got in zip(MATHS.items(), y, strict=True):
        periodic = name in ("sin", "cos")
        kept = ~(np.isfinite(x) & (np.abs(x) > 1e4)) if periodic else slice(None)
        with np.errstate(all="ignore"):
            wanted = function(x[kept].astype(np.float64)).astype(np.float32)
        rtol = 0 if name in ("floor", "ceil", "round") else 1e-6
        atol = 3e-7 if periodic else np.finfo(np.float32).tiny
        np.testing.assert_allclose(got[kept], wanted, rtol=rtol, atol=atol, err_msg=name)


def test_pow_is_accurate_over_all_floats(load):
    call = load(
        "kernel p(in x: f32[N], in y: f32[N], out z: f32[N]) { z[:] = pow(x[:], y[:]); }", "p"
    )
    rng = np.random.default_rng(0)
    edges = [
        0,
        -0.0,
        1,
        -1,
        2,
        -2,
        3,
        -3,
        0.5,
        -0.5,
        1e-40,
        3e38,
        2**22 + 1,
        np.inf,
        -np.inf,
        np.nan,
    ]
    every = np.arange(0, 1 << 31, 65521, dtype=np.uint32).view(np.float32)
    bases = np.concatenate([every, rng.uniform(0.6, 1.5, 50000)], dtype=np.float32)
    with np.errstate(all="ignore"):
        reaching = rng.uniform(-140, 140, len(bases)) / np.log2(bases)
        small = np.mgrid[-12:13, 0:7].reshape(2, -1)
        x = np.concatenate([small[0], bases, np.repeat(edges, len(edges))], dtype=np.float32)
        y = np.concatenate([small[1], reaching, np.tile(edges, len(edges))], dtype=np.float32)
        wanted = (x.astype(np.float64) ** y).astype(np.float32)
    z = np.zeros_like(x)
    call(x, y, z, len(x))
    np.testing.assert_allclose(z, wanted, rtol=1e-6, atol=np.finfo(np.float32).tiny)
    np.testing.assert_array_equal(z[: small.shape[1]], small[0] ** small[1])


def test_every_f16_and_every_tie_converts_exactly(load):
    call = load(
        """kernel convert(in h: f16[N], in x: f32[N], out wide: f32[N], out narrow: f16[N]) {
            parallel for i in tiles(N) { wide[i] = f32(h[i]); narrow[i] = f16(x[i]); }
        }""",
        "convert",
    )
    h = np.tile(np.arange(1 << 16, dtype=np.uint16), 3).view(np.float16)
    nudges = np.repeat(np.array([0xFFF, 0x1000, 0x1001], np.uint32), 1 << 16)
    with np.errstate(all="ignore"):
        x = (h.astype(np.float32).view(np.uint32) + nudges).view(np.float32)
        wide, narrow = np.zeros_like(x), np.zeros_like(h)
        call(h, x, wide, narrow, len(h))
        np.testing.assert_array_equal(wide, h.astype(np.float32))
        np.testing.assert_array_equal(narrow, x.astype(np.float16))


def fenced(values, at_end):
    """A copy with an unreadable page directly after it, or directly before it."""
    page = mmap.PAGESIZE
    size = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, size + page):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
        )
    start = page + (size - values.nbytes if at_end else 0)
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def test_nothing_outside_a_tensor_is_touched(load):
    call = load(
        """kernel edges(in a: f32[M, K], in b: f32[K, N], in t: f16[N, M], out c: f32[M, N]) {
            parallel for m in tiles(M), n in tiles(N) {
                var acc = f32(transpose(t[n, m])) + padded(b[m - 1, n - 1], 2);
                for k in tiles(K) { acc += a[m, k] @ b[k, n]; }
                c[m, n] = acc;
            }
        }""",
        "edges",
    )
    rng = np.random.default_rng(0)
    # The last output is large enough to be streamed, and its rows start at every alignment.
    for m, k, n in [(1, 1, 1), (7, 5, 19), (13, 70, 64), (33, 3, 131), (1100, 2, 1501)]:
        a, b, t = (rng.integers(-4, 5, s).astype(np.float32) for s in [(m, k), (k, n), (n, m)])
        wanted = a @ b + t.T + np.pad(b, [(1, m), (1, 0)], constant_values=2)[:m, :n]
        for at_end in (False, True):
            tensors = [fenced(v, at_end) for v in (a, b, t.astype(np.float16), wanted * np.nan)]
            call(*tensors, m, k, n)
            np.testing.assert_array_equal(tensors[3], wanted)


@pytest.mark.parametrize(
    ("elem", "dtype", "step"), [("f32", "f4", 2), ("f16", "f2", 3), ("i8", "i1", 4)]
)
def test_strided_accesses_end_at_their_last_element(load, elem, dtype, step):
    call = load(
        f"""kernel strided(in x: {elem}[N], inout y: {elem}[N]) {{
            for i in tiles(cdiv(N, {step}), 64) {{ y[i * {step}] = x[i * {step}] * 3; }}
        }}""",
        "strided",
    )
    for count in (1, 16, 101):
        x = (np.arange((count - 1) * step + 1) % 17).astype(dtype)
        wanted = np.ones_like(x)
        wanted[::step] = x[::step] * 3
        y = fenced(np.ones_like(x), at_end=True)
        call(fenced(x, at_end=True), y, len(x))
        np.testing.assert_array_equal(y, wanted)


def test_a_streamed_output_is_whole_at_any_alignment(load):
    call = load(
        """kernel ramp(in x: i8[N], out y: i32[N]) {
            parallel for i in tiles(N, 4001) { y[i] = iota(i) + i32(x[i]); }
        }""",
        "ramp",
    )
    x = np.arange(2_000_003).astype(np.int8)
    y = fenced(np.zeros(len(x), np.int32), at_end=True)
    call(fenced(x, at_end=True), y, len(x))
    np.testing.assert_array_equal(y, np.arange(len(x)) + x)


def test_a_tile_larger_than_any_stack(npucc, tmp_path):
    (tmp_path / "k.tile").write_text("""
        kernel big(inout x: i32[2, 1500, 1500]) {
            parallel for i in 0..2 { x[i, :, :] = transpose(x[i, :, :]); }
        }
        test big();""")
    npucc("test", "k.tile", "-march=host", env={"OMP_STACKSIZE": "64K"})


WIDER = """
kernel wider(in x: T[M, N] strided, in ix: i64[N], out y: T[2, M, N], out bins: u32[4],
             shift: i64, wanted: bool) {
    require N <= 64;
    bins[:] = 0;
    parallel for m in tiles(M, 3) {
        y[0, m, :] = flip(padded(x[m, ix[:] + shift], 1), axis = 1);
        let sorted, _at = sort(x[m, :], axis = 1);
        y[1, m, :] = 0;
        clipped(y[1, m, ix[:]]) = sorted;
        let totals = sum(cumsum(bitcast(u8, x[m, :]), axis = 1), axis = 0);
        if wanted { atomic bins[ix[:] & 3] += u32(totals[0, 0]); }
    }
}"""


@pytest.mark.parametrize(("elem", "dtype"), [("u8", "u1"), ("i64", "i8")])
def test_gathers_and_scatters_stay_inside_a_strided_tensor(load, elem, dtype):
    call = load(f"const T = {elem};" + WIDER, "wider")
    rng = np.random.default_rng(1)
    for m, n, stride in [(1, 1, 0), (7, 19, 23), (4, 64, 70)]:
        memory = rng.integers(0, 200, (m - 1) * stride + n).astype(dtype)
        x = memory[np.arange(m)[:, None] * stride + np.arange(n)]
        ix = rng.integers(-2, n + 2, n)
        wanted = np.zeros((2, m, n), dtype)
        wanted[0] = np.pad(x, [(0, 0), (3, 3)], constant_values=1)[:, ix + 2][:, ::-1]
        inside = (ix >= 0) & (ix < n)
        wanted[1][:, ix[inside]] = np.sort(x)[:, inside]
        for at_end in (False, True):
            tensors = [fenced(v, at_end) for v in (memory, ix, wanted + 1, np.ones(4, "u4"))]
            call(*tensors, -1, 1, m, n, stride)
            np.testing.assert_array_equal(tensors[2], wanted)
            assert (
                tensors[3].tolist()
                == (np.bincount(ix & 3, minlength=4) * int(x[:, 0].sum())).tolist()
            )


def test_the_header_has_each_type_and_the_strides_last(npucc, tmp_path):
    (tmp_path / "k.tile").write_text("const T = i16;" + WIDER)
    npucc("k.tile", "--emit=c", "-o", "k.c")
    declaration = (tmp_path / "k.h").read_text().partition("int tile_wider(")[2].partition(");")[0]
    assert re.findall(r"(?m)^ +(.*?) /\*", declaration) == [
        *("const int16_t *", "const int64_t *", "int16_t *", "uint32_t *", "int64_t", "uint8_t"),
        *["int64_t"] * 3,
    ]


def test_rows_may_lie_four_gibibytes_apart(load):
    call = load("kernel column(in x: f32[2, N], out y: f32[2]) { y[:] = x[:, 0]; }", "column")
    n = 2**30 + 1
    # Only the two pages that are touched take memory.
    x = np.frombuffer(mmap.mmap(-1, 4 * (n + 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS), "f4")
    x[0], x[n] = 3, 5
    y = np.zeros(2, np.float32)
    call(x, y, n)
    assert y.tolist() == [3, 5]


def test_every_index_is_checked_though_only_one_element_is_used(npucc, tmp_path):
    (tmp_path / "k.tile").write_text(
        "kernel k(in x: f32[4], in ix: i32[3], out y: f32[1]) { y[0] = x[ix[:]][0]; }\n"
        "test k(ix = [0, 7, -1]);"
    )
    errors = npucc("run", "k.tile", "-march=host", "--no-check", status=3).stderr
    assert "load from 'x': index 7 is out of bounds for axis 0, which has size 4" in errors


def test_work_inside_an_endless_loop_counts_against_its_budget(npucc, tmp_path):
    """It takes 50 trips, each over 4,096 elements."""
    (tmp_path / "k.tile").write_text(
        """kernel k(inout y: f32[4096]) {
            var n = 0;
            while n != 50 { for _ in 0..2 { y[:] += 1; } n += 1; }
        }"""
    )
    run = "run", "k.tile", "-march=host", "--no-check"
    errors = npucc(*run, "--max-instructions=10000", status=3).stderr
    assert "k.tile:3:13: error: instruction budget spent" in errors and "10000 steps" in errors
    npucc(*run, "--max-instructions=100000")


def test_topk_of_long_lines_in_any_order(load):
    call = load(
        """kernel top(in x: i32[4, N], out at: i32[4, 20]) {
            require N <= 1000;
            let _best, where_from = topk(x[:, :], 20, axis = 1);
            at[:, :] = where_from;
        }""",
        "top",
    )
    for n in (20, 56, 57, 1000):
        ties = np.random.default_rng(n).integers(0, 30, n)
        x = np.array([ties, np.arange(n), -np.arange(n), np.zeros(n)], np.int32)
        at = np.zeros((4, 20), np.int32)
        call(x, at, n)
        np.testing.assert_array_equal(at, np.argsort(-x, kind="stable")[:, :20])


def stored_as(elem, values):
    """Small integers, as a tensor of `elem` holds them."""
    bits = values.astype(np.float32).view(np.uint32)
    plain = {"f16": np.float16, "i8": np.int8}
    return values.astype(plain[elem]) if elem in plain else (bits >> 16).astype(np.uint16)


@pytest.mark.parametrize("elem", ["f16", "bf16", "i8"])
def test_products_of_few_rows_and_of_ragged_words(load, elem):
    """Each way to read a right operand: packed or where it lies, as it is or transposed."""
    total = "i32" if elem == "i8" else "f32"
    loops = "".join(
        f"""parallel for m in tiles(M), n in tiles(N) {{
            var acc = zeros({total}[m, n]);
            for k in tiles(K) {{ acc += a[m, k] @ {right}; }}
            c[{side}, m, n] = acc;
        }}"""
        for side, right in enumerate(["b[k, n]", "transpose(t[n, k])"])
    )
    tensors = f"in a: {elem}[M, K], in b: {elem}[K, N], in t: {elem}[N, K], out c: {total}[2, M, N]"
    call = load(f"kernel both({tensors}) {{ {loops} }}", "both")
    rng = np.random.default_rng(0)
    low, high = (-128, 128) if elem == "i8" else (-4, 5)
    sizes = [(1, 4131, 1100), (2, 33, 65), (5, 1, 1), (7, 1027, 19), (17, 70, 131)]
    for m, k, n in [*sizes, (20, 2051, 67), (1027, 6, 129)]:
        a, b = rng.integers(low, high, (m, k)), rng.integers(low, high, (k, n))
        left, right, wanted = stored_as(elem, a), stored_as(elem, b), a.astype(float) @ b
        for at_end in (False, True):
            c = np.full((2, m, n), 7, np.int32 if elem == "i8" else np.float32)
            call(*(fenced(x, at_end) for x in (left, right, right.T)), c, m, k, n)
            np.testing.assert_array_equal(c, [wanted] * 2, err_msg=f"{m, k, n}")


def test_padded_windows_and_sums_down_columns(load):
    """The window's strips lie inside, across each edge and far off. The sums have every rest."""
    call = load(
        """kernel windows(in x: f32[H, K], in w: f32[C, 9], out y: f32[M, 9], out z: f32[3, 9],
                          dy: i64, dx: i64) {
            for m in tiles(M, 45), c in tiles(C, 500) {
                y[m, :] = padded(x[m + dy, c + dx], 2) @ w[c, :];
                z[0:1, :] = sum(w[c, :] * w[c, :], axis = 0);
                z[1:2, :] = f32(sum(i32(w[c, :] > 0), axis = 0));
                z[2:3, :] = max(w[c, :], axis = 0);
            }
        }""",
        "windows",
    )
    rng = np.random.default_rng(0)
    x = rng.integers(-4, 5, (70, 40)).astype(np.float32)
    places = [(0, 0, 40), (-1, 0, 39), (1, 2, 38), (-30, 3, 37), (0, 4, 37), (0, -1, 1)]
    for dy, dx, depth in [*places, (2**62, 0, 21), (0, -(2**62), 3)]:
        w = rng.integers(-4, 5, (depth, 9)).astype(np.float32)
        rows, columns = np.ogrid[dy : dy + 70, dx : dx + depth]
        window = np.pad(x, 1, constant_values=2)[rows.clip(-1, 70) + 1, columns.clip(-1, 40) + 1]
        for at_end in (False, True):
            y, z = np.zeros((70, 9), np.float32), np.zeros((3, 9), np.float32)
            call(fenced(x, at_end), fenced(w, at_end), y, z, dy, dx, *x.shape, depth, len(y))
            np.testing.assert_array_equal(y, window @ w)
            np.testing.assert_array_equal(z, [(w * w).sum(0), (w > 0).sum(0), w.max(0)])


def test_sorting_lines_of_every_length(load):
    call = load(
        """kernel order(in x: i32[2, N], out at: i32[2, N]) {
            require N <= 300;
            let _sorted, where_from = sort(x[:, :], axis = 1);
            at[:, :] = where_from;
        }""",
        "order",
    )
    rng = np.random.default_rng(0)
    for n in range(1, 301):
        x = np.array([rng.integers(0, 9, n), rng.choice([-(2**31), 2**31 - 1], n)], np.int32)
        at = np.zeros((2, n), np.int32)
        call(x, at, n)
        np.testing.assert_array_equal(at, np.argsort(x, kind="stable"))


def test_a_ragged_loop_runs_each_iteration_once(load):
    call = load(
        """kernel ragged(in ends: i32[B], inout hits: i32[N], inout sums: f32[2, 37]) {
            parallel for b in 0..B - 1, i in ends[b]..ends[b + 1] {
                hits[i] += b + 1;
                atomic sums[i % 2, i % 3 : i % 3 + 35] += f32(iota(35));
            }
        }""",
        "ragged",
    )
    for ends in ([0, 5000], [0, 0, 3, 4990, 4990, 5000], range(0, 5001, 4)):
        hits, sums = np.zeros(5000, np.int32), np.zeros((2, 37), np.float32)
        call(np.array(ends, np.int32), hits, sums, len(ends), len(hits))
        np.testing.assert_array_equal(hits, np.repeat(np.arange(1, len(ends)), np.diff(ends)))
        wanted = np.zeros((2, 37))
        for i in range(len(hits)):
            wanted[i % 2, i % 3 : i % 3 + 35] += np.arange(35)
        np.testing.assert_array_equal(sums, wanted)
