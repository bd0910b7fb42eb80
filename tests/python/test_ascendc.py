"""Hand-written Ascend C on the simulator: values, faults, and `npucc cc` itself."""

import copy
import json
import os
import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, ROOT, SANITIZED

ARCHS = ["dav-2201", "dav-3510"]
SAMPLES = EXAMPLES / "ascendc"
KERNELS = ROOT / "tests" / "ascendc"
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((2, 1024), np.float32)

# A program must be linked with the sanitizers that the library has, and Python cannot load that.
in_python = pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library")
LINK, ENVIRONMENT = [], {}
if SANITIZED:
    compiler = re.search(r"CMAKE_C_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    LINK = [f"-fsanitize={os.environ['NPUCC_SANITIZE']}"]
    ENVIRONMENT = {
        "NPUCC_CXX": re.sub(r"g?cc(?=[^/]*$)", "g++", compiler.replace("clang", "clang++"))
    }
else:
    os.environ["NPUCC_LIBRARY"] = str(BUILD / "lib" / "libnpucc.so")
    sys.path.insert(0, str(ROOT / "runtime" / "python"))
    import npucc as package


@cache
def built(path, kernel, arch, *options):
    return package.compile(path, march=arch, kernel=kernel, options=options)


def number(name):
    return (ord(name[0]) + 31 * number(name[1:])) % 1000003 if name else 0


def run_case(name, arch="dav-2201", *options, **launch):
    z = np.zeros(1024, np.float32)
    kernel = built(KERNELS / "cases.cpp", "cases", arch, "--max-instructions=100000", *options)
    kernel(X, Y, z, number(name), **launch)
    return z


def line_of(path, text):
    return next(i for i, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def to_bf16(values):
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def taken_until_one_ends(*lists):
    last = max(each.min() for each in lists)
    return [(each >= last).sum() for each in lists]


VALUES = {
    "chain": (np.sqrt(abs(X - Y)) + 2 * X)[:1000],
    "operators": X - Y,
    "strides": (X.reshape(-1, 2, 8)[:32, 0].reshape(4, 64) + Y[:64]).ravel(),
    "bits": 3 * X * (np.arange(1024) % 2),
    "counter": np.maximum(X, Y)[:77],
    "casts": X.astype(np.float16),
    "scalar_half": (X * np.float32(1e-4)).astype(np.float16) + to_bf16(Y),
    "select": np.where(X > Y, X, 7),
    "sum": [X[:1000].sum(dtype=np.float64)],
    "argmax": [X[:1000].max(), X[:1000].argmax()],
    "block_sums": X.reshape(-1, 8).sum(1),
    "pairs": X[::2] + X[1::2],
    "odd": [*X[1::2], *[0] * 511, 512],
    "reverse": X[::-1],
    "brcb": X[:128].repeat(8),
    "sin": np.sin(50 * X),
    "cos": np.cos(X),
    "atan": np.arctan(X),
    "swiglu": X * Y / (1 + np.exp(-1.5 * Y)),
    "floor": np.floor(X),
    "broadcast": X[:10].repeat(100),
    "cumsum": X.reshape(4, 256).cumsum(1, np.float64).ravel(),
    "sort": -np.sort(-X[:160]),
    "topk": np.sort(X.reshape(2, 512)[:, :500])[:, :8].ravel(),
    "tan": np.tan(X).clip(-3, 3),
    "logistic": np.tanh(X) + 1 / (1 + np.exp(-Y)),
    "sign_log": np.log2(abs(X)) + 1 - np.sign(Y),
    "same_bits": np.where(np.tile(X[:64] < 0, 16), X, Y)[:200],
    "unequal": np.where(np.floor(X) != 0, np.floor(X), Y),
    "positive": X[:1000][X[:1000] > 0],
    "row_maxima": X.reshape(16, 64)[:, :60].max(1),
    "masked_min": [X[1::2].min()],
    "row_sums": X.reshape(4, 256)[:, :250].sum(1, np.float64),
    "some_pairs": [
        v for r in X.reshape(16, 64)[:3] for v in (r[0] + r[1], r[2] + r[3], r[4], *[0] * 61)
    ],
    "transpose": X[:256].astype(np.float16).reshape(16, 16).T.ravel(),
    "to_5hd": X.reshape(16, 64)[:, :8].T.ravel(),
    "rows": np.tile(X[:100], 10),
    "sum_down": X.reshape(4, 256).cumsum(0).ravel(),
    "dequant": np.arange(-5, 123) * np.tile(X[:64], 2),
    "merge": -np.sort(-X[:64]),
    "stopped": taken_until_one_ends(X[:32], X[32:64]),
    "kept_mask": np.maximum(X, Y)[:128] * (np.arange(128) % 64 < 60),
    "even_blocks": X.reshape(-1, 8)[:16:2].ravel(),
    "raw_ub": [0, 0, 0, 0, 0, X[6]],
    "store_then_vector": [2],
}
ROWS, FIRSTS = X.reshape(16, 64), Y[:16, None]
REGISTERS = {
    "registers": np.where(ROWS < FIRSTS, np.exp(ROWS), np.arange(1, 65) + ROWS * FIRSTS).flat[
        :1000
    ],
    "unaligned": [X[3:67].max(), *[0] * 8, *X[3:53]],
}


@in_python
@pytest.mark.parametrize(
    ("name", "arch"),
    [(name, arch) for arch in ARCHS for name in VALUES] + [(name, ARCHS[1]) for name in REGISTERS],
)
def test_values(name, arch):
    wanted = np.array({**VALUES, **REGISTERS}[name], np.float64)
    wanted = np.pad(wanted, (0, 1024 - wanted.size))
    sums = name in ("sum", "cumsum", "row_sums")
    np.testing.assert_allclose(run_case(name, arch), wanted, 1e-6, 1e-5 if sums else 1e-6)


FAULTS = {
    "no_queue": "read-after-write race on UB.*buffer 'queue'(?s:.*)EnQue and DeQue on 'queue'",
    "empty_queue": "DeQue finds 'queue' empty",
    "full_queue": "EnQue finds 'queue' full",
    "no_buffer": "none of the 2 buffers of 'queue' free",
    "freed_twice": "already free",
    "left_queued": "flag left set: EnQue",
    "past_ub": "out of UB: 'huge' needs 262144 bytes",
    "long_copy": "DataCopy writes UB bytes 0..95, but buffer 'queue' ends at byte 63",
    "write_past_end": "address out of range: DataCopy.* of 'z', which has 4096 bytes",
    "raw_past_end": "address out of range: a raw store",
    "raw_race": "race on GM bytes.* of 'z'",
    "double_set": "double set",
    "deadlock": "deadlock: WaitFlag",
    "no_partner": "deadlock: IBWait of block 0",
    "endless": "may never end",
    "divides": "integer division by zero",
}


@in_python
@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_in_the_users_terms(name):
    with pytest.raises(package.Fault, match=FAULTS[name]) as raised:
        run_case(name, tiling_key=1, blocks=2)
    if not name.startswith(("raw", "endless")):
        line = line_of(KERNELS / "cases.cpp", f"CASE({name})")
        places = [(each.file, each.line) for each in raised.value.diagnostics]
        assert (str(KERNELS / "cases.cpp"), line) in places


@in_python
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("never_written", (), "never-written data reaches an output"),
        ("misaligned", (), "misaligned address: Adds"),
        ("wide_mask", (), "a mask of 65 elements"),
        ("not_stopped", (), "GetMrgSortResult must follow a MrgSort with ifExhausted"),
        ("long_merge", (), "past the end of a buffer: MrgSort"),
        ("no_rounding", (), "a Cast between these types needs a rounding"),
        ("idle_rounding", (), "takes only CAST_NONE"),
        ("scalar_mode", (), "Select takes a scalar in VSEL_TENSOR_SCALAR_MODE"),
        ("no_stride", (), "Brcb takes no dstBlkStride of 0"),
        ("saturates", (), "a float that saturates is not simulated"),
        ("chain", ("--cce-auto-sync=off",), r"PipeBarrier<PIPE_V>\(\) would order"),
        ("store_then_vector", ("--cce-auto-sync=off",), "HardEvent::S_V would order"),
        ("argmax", ("--cce-auto-sync=off",), "HardEvent::V_S would order"),
    ],
)
def test_faults_of_vector_calls(name, options, message):
    with pytest.raises(package.Fault, match=message):
        run_case(name, "dav-2201", *options)


@in_python
def test_a_scalar_store_is_seen_through_another_pipe():
    options = "dav-2201", "--cce-auto-sync=off"
    assert run_case("store_seen", *options, tiling_key=1, blocks=1)[0] == 7
    with pytest.raises(package.Fault, match="HardEvent::S_MTE3 would order"):
        run_case("store_unseen", *options, tiling_key=1, blocks=1)


@in_python
def test_only_a_copy_of_something_needs_a_good_pointer():
    assert not run_case("stray_nothing", tiling_key=1).any()
    with pytest.raises(package.Fault, match="not into device memory"):
        run_case("stray", tiling_key=1)


@in_python
def test_a_list_of_tensors():
    assert run_case("list", tiling_key=1)[:7].tolist() == [2, 2, 1, 5, 15, X[1], X[17]]
    with pytest.raises(package.Fault, match="a ListTensorDesc of 2 has no tensor 2"):
        run_case("past_list", tiling_key=1)


@in_python
def test_cores_together(capsys):
    assert run_case("atomics", tiling_key=1, blocks=100)[:9].tolist() == [100] * 8 + [0]
    assert run_case("sync_all", tiling_key=1, blocks=3)[512:560:16].tolist() == [2, 3, 1]
    assert run_case("relay", tiling_key=1, blocks=4)[0] == 3210
    with pytest.raises(package.Fault, match="race on GM"):
        run_case("late_relay", tiling_key=1, blocks=4)
    padded = [9, *X[:3], 9, 9, 9, 9, 9, *X[5:8], 9, 9, 9, 9]
    assert run_case("padded", tiling_key=1)[:16].tolist() == padded
    with pytest.warns(package.KernelWarning, match="reads 24 bytes past the end of 'x'"):
        run_case("read_past_end", tiling_key=1)
    with pytest.warns(package.KernelWarning, match="reduces in place"):
        assert np.array_equal(run_case("in_place"), run_case("block_sums"))
    with pytest.warns(package.KernelWarning, match="a maskHigh that is not 0"):
        run_case("high_mask")
    run_case("prints")
    assert re.fullmatch(
        r"block 0 has 1.5!\nDumpTensor: desc=7.*\n\[0, 0\]\n", capsys.readouterr().out
    )


def sibling(kernel, name):
    """Another kernel of the same file, without building it again."""
    other = copy.copy(kernel)
    other._kernel = next(k for k in package._ascendc._kernels(kernel._module) if k.name == name)
    other.parameters = other._kernel.params.decode().split(",")[:-1]
    return other


@in_python
def test_two_buffers_are_faster_than_one():
    one = built(SAMPLES / "add.cpp", "add_one_buffer", "dav-2201")
    two = sibling(one, b"add_two_buffers")
    x, y = RANDOM.standard_normal((2, 1 << 18), np.float32)
    for kernel in (one, two):
        z = np.zeros_like(x)
        kernel(x, y, z, x.size, blocks=4)
        assert np.array_equal(z, x + y)
    assert two.report.time_us < 0.8 * one.report.time_us
    assert "vadd" in two.report.trace() and "inputs.EnQue" in two.report.html()
    assert two.report["estimated"] == ["scalar code"]
    with pytest.raises(package.InputError, match="'length'"):
        one(x, y, z, 1.5)


@in_python
def test_layer_norm():
    x = RANDOM.standard_normal((9, 1001), np.float32)
    y, tiling = np.zeros_like(x), np.array([(9, 1001, 1e-5)], "u4,u4,f4").tobytes()
    built(SAMPLES / "layer_norm.cpp", None, "dav-2201")(x, X[:1001], Y[:1001], y, tiling, blocks=4)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(y, normal * X[:1001] + Y[:1001], atol=1e-5)


def cube_tiling(m, n, k, rows, base_m, base_n):
    return np.array([1, m, n, k, k, rows, n, k, base_m, base_n, 64] + [0] * 39, np.int32)


def whole_numbers(*shape):
    return RANDOM.integers(-3, 4, shape).astype(np.float16)


@in_python
@pytest.mark.parametrize(
    ("arch", "direct"), [(ARCHS[0], False), (ARCHS[1], False), (ARCHS[1], True)]
)
def test_fused_matmul(arch, direct):
    option = f"-DENABLE_CV_COMM_VIA_SSBUF={str(direct).lower()}"
    kernel = built(SAMPLES / "matmul_leaky_relu.cpp", None, arch, option)
    a, b, c = whole_numbers(256, 600), whole_numbers(600, 96), np.zeros((256, 96), np.float32)
    bias = whole_numbers(96).astype(np.float32)
    kernel(a, b, bias, c, cube_tiling(256, 96, 600, 64, 32, 48), 0.25, blocks=2)
    product = a.astype(np.float32) @ b + bias
    assert np.array_equal(c, np.maximum(product, product / 4))
    assert ("L0C->UB" in kernel.report["bytes"]) == direct
    assert any("Matmul" in what for what in kernel.report["estimated"])


@in_python
@pytest.mark.parametrize("arch", ARCHS)
def test_cube_calls(arch):
    by_hand = built(KERNELS / "cube.cpp", "by_hand", arch)
    a, b, c = whole_numbers(32, 32), whole_numbers(32, 32), np.zeros((32, 32), np.float32)
    by_hand(a, b, c)
    assert np.array_equal(c, -(a @ b.T))
    for m, n, k, turned in [(1, 16, 20, True), (129, 272, 300, False), (129, 48, 70, True)]:
        a, b, c = whole_numbers(m, k), whole_numbers(k, n), np.zeros((m, n), np.float32)
        given = [each.T.copy() if turned else each for each in (a, b)]
        sibling(by_hand, b"all_at_once")(*given, c, cube_tiling(m, n, k, m, 128, 256), turned)
        assert np.array_equal(c, a.astype(np.float32) @ b)


@in_python
@pytest.mark.parametrize("arch", ARCHS)
def test_windows_of_a_feature_map(arch):
    windows = sibling(built(KERNELS / "cube.cpp", "by_hand", arch), b"windows")
    a, b, c = whole_numbers(16, 16), whole_numbers(16, 48), np.zeros((16, 16), np.float32)
    windows(a, b, c, 0)
    padded = np.pad(a, ((1, 1), (0, 0)), constant_values=2)
    assert np.array_equal(c, np.hstack([padded[i : i + 16] for i in range(3)]) @ b.T)
    flaws = [
        "dstNzMatrixStride that is not whole blocks",
        "needs SetFmatrix first",
        "needs SetLoadDataPaddingValue first",
        "enSmallK",
        "LoadDataWithTranspose that counts down",
        "isToUB",
    ]
    for flaw, message in enumerate(flaws, 1):
        with pytest.raises(package.Fault, match=message):
            windows(a, b, c, flaw)


@in_python
@pytest.mark.parametrize("arch", ARCHS)
def test_fixpipe_quantises(arch):
    quantised = sibling(built(KERNELS / "cube.cpp", "by_hand", arch), b"quantised")
    a, b = (whole_numbers(16, 32).astype(np.int8) for _ in "ab")
    c, scales = np.zeros((2, 16, 16), np.int8), np.float32(np.arange(16) - 4) / 8
    words = scales.view(np.uint32).astype(np.uint64) | np.uint64(1 << 46 | 5 << 37)
    shift_by_2, offset = 1 << 36 | 1 << 32, (-7 & 0x1FF) << 37
    word = int(np.float32(1.5003).view(np.uint32)) | shift_by_2 | offset
    quantised(a, b, words, c, word | 1 << 46)
    total = a.astype(np.int32) @ b.T.astype(np.int32)
    shifted = total >> 2 if arch == "dav-2201" else total
    assert np.array_equal(c[0], np.clip(np.rint(shifted * 1.5) - 7, -128, 127))
    assert np.array_equal(c[1], np.clip(np.rint(total * scales) + 5, -128, 127))
    with pytest.raises(package.Fault, match="bit 46 of deqScalar"):
        quantised(a, b, words, c, word)


def run_program(path, **settings):
    environment = {**os.environ, **settings}
    return subprocess.run([path], env=environment, capture_output=True, text=True, timeout=300)


def test_a_program_reports_its_launch(npucc, tmp_path):
    folder = SAMPLES / "relu_scale"
    npucc("cc", "--npu-arch=dav-3510", "-c", folder / "relu_scale.cpp", env=ENVIRONMENT)
    npucc("cc", "relu_scale.o", folder / "main.cpp", "-o", "demo", *LINK, env=ENVIRONMENT)
    files = {f"NPUCC_{name}": str(tmp_path / name) for name in ("REPORT", "TRACE", "HTML")}
    result = run_program(tmp_path / "demo", **files)
    assert (result.returncode, result.stdout) == (0, "0 of 50001 elements are wrong\n")
    assert "relu_scale on dav-3510 (950PR, 8 vector cores)" in result.stderr
    assert json.loads((tmp_path / "REPORT").read_text())["bytes"]["UB->GM"] == 4 * 50001
    assert json.loads((tmp_path / "TRACE").read_text())["traceEvents"]
    assert "Relu(output" in (tmp_path / "HTML").read_text()


def test_a_race_ends_the_program(npucc, tmp_path):
    source = SAMPLES / "race.cpp"
    npucc("cc", "-march=dav-2201", source, "-o", "demo", *LINK, env=ENVIRONMENT)
    result = run_program(tmp_path / "demo")
    assert result.returncode == 3
    assert f"DataCopy (race.cpp:{line_of(source, 'DataCopy(input')}, AIV 0" in result.stderr
    assert f"Muls (race.cpp:{line_of(source, 'Muls(')}, AIV 0" in result.stderr
    assert "HardEvent::V_MTE2 would order them" in result.stderr


def test_other_ways_to_launch(npucc, tmp_path):
    arguments = ["-mcpu=910B4", "-O1", KERNELS / "launches.cpp", "-o", "demo", *LINK]
    npucc("cc", *arguments, env=ENVIRONMENT)
    result = run_program(tmp_path / "demo")
    assert (result.returncode, result.stdout) == (0, "7 42 5 3\n"), result.stderr
    assert "(910B4, 2 core groups)" in result.stderr


def test_bad_input(npucc, tmp_path):
    source = tmp_path / "k.asc"
    source.write_text('#include "kernel_operator.h"\n__global__ void k() { AscendC::Conv2D(); }\n')
    assert re.search("k.asc:2.*Conv2D", npucc("cc", "-c", "k.asc", status=1).stderr)
    assert "would overwrite" in npucc("cc", "k.asc", "-o", "./k.asc", status=2).stderr
    assert "unknown option" in npucc("cc", "k.asc", "--fast", status=2).stderr
    assert "NPUCC_CXX" in npucc("cc", "k.asc", env={"NPUCC_CXX": "./none"}, status=1).stderr
    source.write_text("int main() {\n k<<<1>>>; }\n")
    assert "k.asc:2:1: error: a launch is written" in npucc("cc", "k.asc", status=1).stderr
