"""What cutting promises beyond right values, in simulated time and traffic."""

import sys

import pytest
from conftest import EXAMPLES, PROGRAM, ROOT, SANITIZED

sys.path.insert(0, str(ROOT / "tests" / "bench"))
from bench_sizes import GOAL, ratio
from npu_cases import TARGETS, fixed, run

pytestmark = [
    pytest.mark.parametrize("target", TARGETS),
    pytest.mark.skipif(SANITIZED, reason="too slow, and the cycles are the same"),
]

LOOSE_BOUND = """
kernel k(in x: f32[M, N], out y: f32[M, N]) {
    require N <= 8192;
    parallel for r in tiles(M) {
        let e = exp(x[r, :] - max(x[r, :], axis = 1));
        y[r, :] = e / sum(e, axis = 1);
    }
}
"""


def plain(name):
    return (EXAMPLES / "plain" / f"plain_{name}.tile").read_text()


def timed(source, target, sizes):
    return run(PROGRAM, source, f"-march={target}", "--timing-only", "--no-steady", *fixed(sizes))


@pytest.mark.parametrize("length", [24, 64, 8192])
def test_a_loose_bound_costs_little(target, length):
    assert ratio(PROGRAM, LOOSE_BOUND, target, {"M": (1 << 21) // length, "N": length}) <= GOAL


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("softmax", {"M": 8192, "N": 200}),
        ("softmax", {"M": 64, "N": 131072}),
        ("argmax", {"B": 1, "V": 131072}),
        ("linear", {"M": 1024, "N": 1024, "K": 1024}),
        ("linear", {"M": 16, "N": 4096, "K": 4096}),
        ("linear", {"M": 65536, "N": 64, "K": 64}),
        ("linear", {"M": 64, "N": 64, "K": 32768}),
    ],
)
def test_one_kernel_is_good_at_every_size(target, name, sizes):
    assert ratio(PROGRAM, plain(name), target, sizes) <= GOAL


def test_attention_does_not_hold_its_scores(npucc, target):
    source = EXAMPLES / "plain" / "plain_attention.tile"
    cut = npucc(source, f"-march={target}", "-DH=8", "-DS=8192", "--passes=cut").stdout
    assert "matmul" in cut and "workspace" not in cut


def test_one_long_row_is_shared_among_the_cores(target):
    one, many = (timed(plain("softmax"), target, {"M": m, "N": 1 << 20}) for m in (1, 64))
    assert one["time_us"] < many["time_us"] / 8


def test_cores_that_share_a_sum_do_not_each_sort_its_row(target):
    source = """
    kernel k(in x: i32[M, N], out y: i32[M, N]) {{
        let sorted, _order = sort(x[:, :], axis = 1);
        {}
    }}
    test k(x = randint(0, 1000));
    """
    summed, stored = (
        timed(source.format(use), target, {"M": 2, "N": 20000})["bytes"]["GM->UB"]
        for use in ("y[:, 0:1] = sum(sorted, axis = 1);", "y[:, :] = sorted;")
    )
    assert summed < 1.1 * stored


def test_neighbouring_statements_read_their_input_once(target):
    source = """
    kernel k(in x: f32[M, N], out y: f32[M, N], out z: f32[M, N]) {
        y[:, :] = x[:, :] + 1;
        z[:, :] = x[:, :] * 2;
    }
    """
    assert timed(source, target, {"M": 512, "N": 4096})["bytes"]["GM->UB"] == 512 * 4096 * 4


def test_a_row_that_fits_alone_is_read_once(target):
    sizes = {"M": 128, "N": 16384 if target == "dav-2201" else 32768}
    row = 2 * sizes["N"]
    # x, gain and bias.
    assert timed(plain("layernorm"), target, sizes)["bytes"]["GM->UB"] <= 3 * sizes["M"] * row
