"""A product's values do not depend on how many threads share its tiles."""

import os
import subprocess
import sys

import numpy as np
import pytest

SOURCE = """
kernel product(in a: T[M, K], in b: T[K, N], out c: f32[M, N]) {
    parallel for m in tiles(M, 200), n in tiles(N, 64) {
        var acc = zeros(f32[m, n]);
        for k in tiles(K, 256) { acc += a[m, k] @ b[k, n]; }
        c[m, n] = acc;
    }
}"""

# Sums of no, one and several trips; tiles that are few, short, or shared out evenly.
SIZES = [(199, 256, 64), (64, 0, 5), (63, 30, 70), (205, 257, 130), (470, 600, 65), (400, 9, 128)]

CALLER = """
import ctypes
import numpy as np
data, results = list(np.load("data.npz").values()), []
for a, b in zip(data[::2], data[1::2]):
    results.append(np.full((len(a), b.shape[1]), np.nan, "f4"))
    words = [*(x.ctypes.data for x in (a, b, results[-1])), len(a), *b.shape]
    assert ctypes.CDLL("./k.so").tile_product(*map(ctypes.c_int64, words)) == 0
np.savez("results.npz", *results)
"""


@pytest.mark.parametrize(
    ("elem", "c_options"), [("f32", None), ("f16", None), ("f32", ["-fopenmp"]), ("f32", [])]
)
def test_any_number_of_threads_gives_the_same_bits(npucc, tmp_path, elem, c_options):
    (tmp_path / "k.tile").write_text(f"const T = {elem};{SOURCE}")
    if c_options is None:
        npucc("k.tile", "-march=host", "-o", "k.so")
    else:
        npucc("k.tile", "--emit=c", "-o", "k.c")
        build = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]
        subprocess.run([*build, *c_options, "k.c", "-lm", "-o", "k.so"], cwd=tmp_path, check=True)
    rng = np.random.default_rng(0)
    dtype = {"f32": "f4", "f16": "f2"}[elem]
    pairs = [
        [rng.standard_normal(shape).astype(dtype) for shape in ((m, k), (k, n))]
        for m, k, n in SIZES
    ]
    np.savez(tmp_path / "data.npz", *(operand for pair in pairs for operand in pair))

    def results_on(threads):
        env = os.environ | {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
        subprocess.run([sys.executable, "-c", CALLER], cwd=tmp_path, env=env, check=True)
        return list(np.load(tmp_path / "results.npz").values())

    alone = results_on(1)
    for (a, b), c in zip(pairs, alone, strict=True):
        np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), rtol=0, atol=1e-3)
    for threads in (2, 3, 7):
        for c, wanted in zip(results_on(threads), alone, strict=True):
            np.testing.assert_array_equal(c, wanted, err_msg=f"{threads} threads")
