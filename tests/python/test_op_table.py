"""Every op, in every type, on every target, against NumPy: infinities, NaN, ties and extremes."""

import ctypes
import itertools
import math
import os
import subprocess

import numpy as np
import pytest
from conftest import TARGETS

FLOATS = ["f32", "f16", "bf16"]
INTEGERS = ["i32", "i8"]
STORAGE = {"f32": np.float32, "f16": np.float16, "bf16": np.float32, "i32": np.int32, "i8": np.int8}
ULP = {"f32": 1e-5, "f16": 2.0**-10, "bf16": 2.0**-7}
SMALLEST_NORMAL = {"f32": 2.0**-126, "f16": 2.0**-14, "bf16": 2.0**-126}

pytestmark = [
    pytest.mark.parametrize("target", [*TARGETS, "c", "reference"]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def convert(values, elem):
    """The language's conversion, from and to float64, which holds every type exactly."""
    values = np.asarray(values, np.float64)
    if elem in INTEGERS:
        limits = np.iinfo(STORAGE[elem])
        return np.clip(np.trunc(np.nan_to_num(values, nan=0)), limits.min, limits.max) + 0.0
    if elem == "bf16":
        ulp = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -125) - 8)
        values = np.rint(values / ulp) * ulp
    return values.astype(STORAGE[elem]).astype(np.float64)


def run_c(npucc, folder, inputs, outputs):
    """Builds the kernel from --emit=c and calls it. Its only dimension is the inputs' length."""
    npucc("k.tile", "--emit=c", "-o", "k.c")
    compiler = os.environ.get("CC", "cc")
    command = [compiler, "-std=c11", "-shared", "-fPIC", "k.c", "-o", "k.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    arrays = {name: (elem, np.array(data, STORAGE[elem])) for name, (elem, data) in inputs.items()}
    for name, (elem, shape) in outputs.items():
        arrays[name] = (elem, np.zeros(shape, STORAGE[elem]))
    raw = {
        name: (data.view(np.uint32) >> 16).astype(np.uint16) if elem == "bf16" else data
        for name, (elem, data) in arrays.items()
    }
    pointers = [ctypes.c_void_p(data.ctypes.data) for data in raw.values()]
    length = ctypes.c_int64(len(next(iter(raw.values()))))
    assert ctypes.CDLL(str(folder / "k.so")).tile_k(*pointers, length) == 0
    return {
        name: (raw[name].astype(np.uint32) << 16).view(np.float32) if elem == "bf16" else raw[name]
        for name, (elem, _) in outputs.items()
    }


@pytest.fixture
def run(npucc, tmp_path, target):
    """Runs kernel `k`, given (type, data) for each input and (type, shape) for each output."""

    def run_kernel(source, inputs, outputs):
        (tmp_path / "k.tile").write_text(source)
        if target == "c":
            results = run_c(npucc, tmp_path, inputs, outputs)
        else:
            options = [f"--out={name}={name}.npy" for name in outputs]
            for name, (elem, data) in inputs.items():
                np.save(tmp_path / f"{name}.npy", np.array(data, STORAGE[elem]))
                options.append(f"--in={name}={name}.npy")
            npucc("run", "k.tile", f"-march={target}", "--no-check", *options)
            results = {name: np.load(tmp_path / f"{name}.npy") for name in outputs}
        return {name: data.astype(np.float64) for name, data in results.items()}

    return run_kernel


def operand_pairs(elem):
    """Every pair of awkward values, then random ones of all sizes."""
    random = np.random.default_rng(1)
    if elem in INTEGERS:
        limits = np.iinfo(STORAGE[elem])
        awkward = [0, 1, 2, 3, 7, 100, 127, 128, 2049, 65520, 2**24 + 1, 2**30 + 1, limits.max]
        awkward += [2**24 + 2**16 + 1, 2**25 + 3 * 2**17 - 1, -limits.min]
        spread = random.integers(limits.min, limits.max, (2, 600), endpoint=True)
        spread >>= random.integers(0, limits.bits, spread.shape)
    else:
        awkward = [0, 1e-3, 0.1, 0.5, 1, 1.5, 2.5, 3, 10, 100, 126.99, 127.5, 257, 259, 2049, 2051]
        awkward += [9999, 65504, 65520, 2**31, 1e-20, 3e38, math.inf, math.nan]
        spread = random.standard_normal((2, 600)) * 10 ** random.uniform(-3, 3.3, (2, 600))
    signed = awkward + [-float(value) for value in awkward]
    pairs = convert(np.hstack([np.array([*itertools.product(signed, signed)]).T, spread]), elem)
    if elem in FLOATS:
        pairs[np.abs(pairs) < SMALLEST_NORMAL[elem]] *= 0
    return pairs


def mismatches(label, got, expected, wrong, operands):
    return [
        f"{label} of {[float(o[i]) for o in operands]}: {got[i]!r}, expected {expected[i]!r}"
        for i in np.flatnonzero(wrong)[:3]
    ]


def differs(got, expected, elem, rtol=0.0, atol=0.0):
    """A subnormal result may be flushed."""
    wrong = ~np.isclose(got, expected, rtol, atol, equal_nan=True)
    if elem in FLOATS:
        wrong &= ~((got == 0) & (np.abs(expected) < SMALLEST_NORMAL[elem]))
    return wrong


def choices(a, b):
    return {
        "maximum(a, b)": np.maximum(a, b),
        "minimum(a, b)": np.minimum(a, b),
        "maximum(a, 3)": np.maximum(a, 3),
        "T(a == b)": a == b,
        "T(a != b)": a != b,
        "T(a < b)": a < b,
        "T(a <= b)": a <= b,
        "T(a > 1)": a > 1,
        "T(1 >= b)": b <= 1,
        "where(a >= b, a, b)": np.where(a >= b, a, b),
        "where(!(a < b), 7, b)": np.where(a < b, b, 7),
        "where(a > 0 && b != 0 || a == b, a, 2)": np.where((a > 0) & (b != 0) | (a == b), a, 2),
        "T((a < 0) == (b < 0))": (a < 0) == (b < 0),
        "where(f32(a) < f32(b), b, a)": np.where(convert(a, "f32") < convert(b, "f32"), b, a),
        "where(i8(a) < 2, a, b)": np.where(convert(a, "i8") < 2, a, b),
    }


def float_arithmetic(a, b, elem):
    """Correctly rounded, zeros' signs included."""
    return {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a - 3": a - 3,
        "3 - a": 3 - a,
        "a / 4": a / 4,
        "-a": -a,
        "abs(a)": np.abs(a),
        "floor(a)": np.floor(a),
        "ceil(a)": np.ceil(a),
        "round(a)": np.rint(a),
        "T(i8(round(a)))": convert(np.rint(a), "i8"),
        "T(i32(floor(a)))": convert(np.floor(a), "i32"),
        "T(a * b) - a": convert(a * b, elem) - a,
        "a % b": np.mod(a, b),
        "a % 3": np.mod(a, 3),
        "where(a >= 0, a, a * 0.25)": np.where(a >= 0, a, a * 0.25),
    }


def float_functions(a, b):
    """Each with its absolute tolerance."""
    angle = np.where(np.isfinite(a), np.clip(a, -8192, 8192), a)
    clipped = "where(abs(a) == inf, a, minimum(maximum(a, -8192), 8192))"
    return {
        "a / b": (a / b, 0),
        "a / 3": (a / 3, 0),
        "3 / a": (3 / a, 0),
        "exp(a)": (np.exp(a), 0),
        "log(a)": (np.log(a), 1e-6),
        "sqrt(a)": (np.sqrt(a), 0),
        "rsqrt(a)": (1 / np.sqrt(a), 0),
        "sigmoid(a)": (1 / (1 + np.exp(-a)), 0),
        "tanh(a)": (np.tanh(a), 1e-7),
        "erf(a)": (np.vectorize(math.erf)(a), 1e-7),
        f"sin({clipped})": (np.sin(angle), 1e-6),
        f"cos({clipped})": (np.cos(angle), 1e-6),
    }


def integer_arithmetic(a, b, elem):
    a, b = a.astype(np.int64), b.astype(np.int64)

    def wrap(values):
        return values.astype(STORAGE[elem]).astype(np.int64)

    table = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a * b + a - 100": a * b + a - 100,
        "5 - a": 5 - a,
        "-a": -a,
        "abs(a)": np.abs(a),
        "maximum(a + b, a)": np.maximum(wrap(a + b), a),
        "T(a * 3 < b)": wrap(a * 3) < b,
        "a / b": a // b,
        "a % b": a % b,
        "cdiv(a, b)": -(-a // b),
        "(a + b) / 7": wrap(a + b) // 7,
        "a / 8": a // 8,
        "a % 8": a % 8,
        "a % -3": a % -3,
        "cdiv(a, 4)": -(-a // 4),
        "100 / b": 100 // b,
    }
    return {text: wrap(values) for text, values in table.items()}


def evaluate(run, elem, expressions, a, b, loop="parallel for i in tiles(N, 200)"):
    """Each expression's values, by its text."""
    lines = "\n".join(f"y[{row}, i] = {text};" for row, text in enumerate(expressions))
    source = f"""const T = {elem};
        kernel k(in p: T[N], in q: T[N], out y: T[{len(expressions)}, N]) {{
            {loop} {{ let a = p[i]; let b = q[i]; {lines} }}
        }}"""
    inputs = {"p": (elem, a), "q": (elem, b)}
    rows = run(source, inputs, {"y": (elem, (len(expressions), len(a)))})["y"]
    return dict(zip(expressions, rows, strict=True))


def check_floats(run, elem, **options):
    a, b = operand_pairs(elem)
    signed, functions = float_arithmetic(a, b, elem), float_functions(a, b)
    exact = signed | choices(a, b)
    results = evaluate(run, elem, [*exact, *functions], a, b, **options)
    problems = []
    for text, got in results.items():
        values, atol = functions.get(text, (exact.get(text), 0))
        expected = convert(values, elem)
        if text in functions:
            atol = max(atol, SMALLEST_NORMAL[elem] * ULP[elem])
        wrong = differs(got, expected, elem, ULP[elem] if text in functions else 0, atol)
        if text in signed or text.startswith(("tanh", "erf", "sin")):
            wrong |= (got == 0) & (values == 0) & (np.signbit(got) != np.signbit(expected))
        problems += mismatches(text, got, expected, wrong, (a, b))
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("elem", FLOATS)
def test_float_tiles(run, elem):
    check_floats(run, elem)


def test_float_scalars(run):
    check_floats(run, "f32", loop="for i in 0..N")


@pytest.mark.parametrize("elem", INTEGERS)
def test_integer_tiles(run, elem):
    a, b = operand_pairs(elem)
    table = integer_arithmetic(a, b, elem) | choices(a, b)
    problems = []
    for text, got in evaluate(run, elem, [*table], a, b).items():
        problems += mismatches(text, got, table[text], got != table[text], (a, b))
    assert not problems, "\n".join(problems)


def test_conversions(run):
    types = FLOATS + INTEGERS
    inputs = {f"from_{elem}": (elem, operand_pairs(elem)[1, -900:]) for elem in types}
    outputs = {f"to_{elem}": (elem, (len(types), 900)) for elem in types}
    params = [f"in from_{elem}: {elem}[N]" for elem in types]
    params += [f"out to_{elem}: {elem}[{len(types)}, N]" for elem in types]
    pairs = [*itertools.product(enumerate(types), types)]
    lines = "\n".join(f"to_{to}[{row}, i] = {to}(from_{of}[i]);" for (row, of), to in pairs)
    source = f"kernel k({', '.join(params)}) {{ for i in tiles(N, 200) {{ {lines} }} }}"
    results = run(source, inputs, outputs)
    problems = []
    for (row, of), to in pairs:
        values = inputs[f"from_{of}"][1]
        got, expected = results[f"to_{to}"][row], convert(values, to)
        problems += mismatches(f"{of} to {to}", got, expected, differs(got, expected, to), [values])
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("elem", FLOATS + INTEGERS)
def test_reductions(run, elem):
    """Of the first n rows and columns of a square, for each n given. Sums of these are exact."""
    side, sizes = 70, [0, 1, 9, 64, 70]
    x = np.random.default_rng(2).integers(-100, 100, (side, side)).astype(np.float64)
    lowest, highest = convert([-math.inf, math.inf], elem)
    x[3, 5], x[10, 2], x[20, 30], x[20, 31] = convert([math.nan, highest, lowest, highest], elem)
    reducers = {
        "sum": np.sum,
        "max": lambda t, axis: np.max(t, axis, initial=lowest),
        "min": lambda t, axis: np.min(t, axis, initial=highest),
    } | ({"mean": np.mean} if elem in FLOATS else {})
    wide = elem if elem in FLOATS else "i32"
    lines = "\n".join(
        f"y[s, {k}, 0, :] = {wide}({name}(x[0:n, :], axis = 0));"
        f"y[s, {k}, 1, :] = {wide}({name}(x[:, 0:n], axis = 1));"
        for k, name in enumerate(reducers)
    )
    shape = (len(sizes), len(reducers), 2, side)
    source = f"""kernel k(in sizes: i32[S], in x: {elem}[{side}, {side}],
                          out y: {wide}[S, {len(reducers)}, 2, {side}]) {{
        for s in 0..S {{ let n = minimum(sizes[s], {side}); {lines} }}
    }}"""
    y = run(source, {"sizes": ("i32", sizes), "x": (elem, x)}, {"y": (wide, shape)})["y"]
    for (s, n), (k, name), axis in itertools.product(enumerate(sizes), enumerate(reducers), [0, 1]):
        values = reducers[name](x[:, :n] if axis else x[:n], axis)
        if wide == "i32":
            values = values.astype(np.int64).astype(np.int32)
        rtol = ULP[elem] if name == "mean" else 0
        np.testing.assert_allclose(
            y[s, k, axis], convert(values, wide), rtol, err_msg=f"{name} of {n}, axis {axis}"
        )
