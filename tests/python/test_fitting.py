"""What a statement gives up to fit on chip, and that the others give up nothing."""

import json
import re

import pytest
from conftest import EXAMPLES

PRODUCT_THEN_FORMULA = """
const C = 15000;
kernel two(in a: f16[M, K], in w: f16[K, N], out z: f16[M, N],
           in x: f32[15000], out y: f32[15000]) {
    parallel for m in tiles(M), n in tiles(N) {
        var acc = zeros(f32[m, n]);
        for k in tiles(K) { acc += a[m, k] @ w[k, n]; }
        z[m, n] = f16(acc);
    }
    parallel for j in tiles(15000, C) {
        let t = x[j];
        y[j] = sin(t) * tanh(t * 2) + erf(t);
    }
}
test two(M = 40, N = 24, K = 50);
"""

TALL_COLUMNS = """
kernel k(in a: f16[M, K], in b: f16[K, N], out y: f32[M, N]) {
    require M <= 4096;
    parallel for n in tiles(N) {
        var s = zeros(f32[M, n]);
        for k in tiles(K) { s += a[:, k] @ b[k, n]; }
        y[:, n] = s - max(s, axis = 0);
    }
}
test k(M = 100, N = 20, K = 30);
"""

# One fn serves both loops, so the places of its ops do not tell them apart.
SHARED_FORMULA = """
fn formula(t) { return sin(t) * tanh(t * 2) + erf(t); }
kernel k(in x: f32[15000], out y: f32[15000], out z: f32[15000]) {
    parallel for i in tiles(15000, 2000) { y[i] = formula(x[i]); }
    parallel for j in tiles(15000, 15000) { z[j] = formula(x[j]); }
}
test k();
"""

# The second loop's small operand is made before the first loop, and so is live when that overflows.
BYSTANDER = """
kernel k(in x: u32[N, N, N, 48, 2], out y: u32[N, N, N, 48],
         in a: f16[M, 4], in w: f16[4, 65, 3], in v: f16[4], out b: f32[M, 65]) {
    parallel for i in tiles(N, 5), j in tiles(N, 12) {
        y[j, i, i, :] = max(x[j, i, i, :, :], axis = 4);
    }
    parallel for m in tiles(M) {
        b[m, :] = exp(a[m, :] @ (w[:, :, 1] + v[:][:, newaxis]));
    }
}
"""


@pytest.fixture
def remarks(npucc, tmp_path):
    def compile_source(source, *options):
        (tmp_path / "k.tile").write_text(source)
        return npucc("k.tile", "--remarks", "-o", "k.npubc", *options).stderr

    return compile_source


def remedies(text):
    return re.findall(r"k\.tile:(\d+):\d+: remark: to fit in (\w+), (.*)", text)


def test_an_overflow_costs_an_unrelated_product_little(npucc, remarks, tmp_path):
    options = ["-march=dav-2201", "-DM=4096", "-DN=4096", "-DK=4096"]
    cycles, sizes = [], []
    for size in (4000, 15000):
        said = remarks(PRODUCT_THEN_FORMULA, *options, f"-DC={size}")
        sizes.append(re.findall(r"tile size of .*", said))
        timing = "--timing-only", "--no-steady", "--report=r.json"
        npucc("run", "k.tile", *options, f"-DC={size}", *timing)
        cycles.append(json.loads((tmp_path / "r.json").read_text())["cycles"])
    assert remedies(said) == [("10", "UB", "element-wise chains run in strips")]
    assert sizes[0] == sizes[1]
    assert cycles[1] < 1.15 * cycles[0]


def test_a_loop_that_was_blamed_in_vain_gets_its_tiles_back(remarks):
    said = remarks(BYSTANDER, "-march=dav-2201", "-DM=4096", "-fno-variants")
    assert remedies(said) == [("4", "UB", "its longest axes are cut into pieces")]


def test_strips_need_no_fusion(npucc, remarks):
    assert "run in strips" in remarks(PRODUCT_THEN_FORMULA, "-march=dav-2201", "-fno-fusion")
    npucc("test", "k.tile", "-march=dav-2201", "-fno-fusion")


def test_a_kernel_that_fits_only_without_direct_paths_compiles(npucc, remarks):
    remarks(TALL_COLUMNS, "-march=dav-3510")
    npucc("test", "k.tile", "-march=dav-3510")


def test_only_the_loop_that_overflows_runs_a_shared_fn_in_strips(npucc, remarks):
    said = remarks(SHARED_FORMULA, "-march=dav-2201")
    assert [line for line, _, _ in remedies(said)] == ["5"]
    assert said.count("ops run in strips") == 1
    npucc("test", "k.tile", "-march=dav-2201")


@pytest.mark.parametrize("target", ["dav-2201", "dav-3510"])
def test_compiling_resumes_from_every_dump(npucc, tmp_path, target):
    source = EXAMPLES / "matmul_gelu.tile"
    npucc(source, f"-march={target}", "--dump-dir=dumps", "--emit=asm", "-o", "whole.npuasm")

    def instructions(name):
        lines = (tmp_path / name).read_text().splitlines()
        return [line.split()[0] for line in lines if re.match(r"\s+[a-z]", line)]

    dumps = sorted((tmp_path / "dumps").glob("*.npuir"))
    assert len(dumps) > 15
    for dump in dumps:
        npucc(dump, f"-march={target}", "--emit=asm", "-o", "resumed.npuasm")
        assert sorted(instructions("resumed.npuasm")) == sorted(instructions("whole.npuasm")), dump


def test_transfers_names_its_three_passes(npucc):
    before = "--passes=pick-tiles,bounds,spread,simplify,"
    source = EXAMPLES / "layernorm.tile"
    singly = "merge-windows,hoist-tiles,merge-strides,cache-scalars,bypass-l2"
    grouped = npucc(source, before + "transfers").stdout
    assert " stream" in grouped
    assert grouped == npucc(source, before + singly).stdout
