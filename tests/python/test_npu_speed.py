"""Simulated speed of compiled kernels. One simulation of each launch serves both its guard and the
manual's tables; NPUCC_REFRESH=1 records both again."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from conftest import EXAMPLES, PROGRAM, ROOT, SANITIZED
from manual import REFRESH, check_table

sys.path.insert(0, str(ROOT / "tests" / "bench"))
from bench_npu import PARTS, bandwidth, hand_tuned, timed, tuned
from npu_cases import A2, A5, CASES, TARGETS, fixed, run

GUARDS = Path(__file__).with_name("npu_cycles.json")
SLACK = 1.03
GUARDED = [name for name, case in CASES.items() if not case.steered]
VECTOR_EXAMPLES = ["add", "relu_scale", "gelu", "sum", "softmax", "layernorm"]

each_target = pytest.mark.parametrize("target", TARGETS)
large = pytest.mark.skipif(SANITIZED, reason="too slow, and the cycles are the same")


def large_cycles(name, target):
    return timed(PROGRAM, name, PARTS[target])["cycles"]


def example_report(name, target, *options):
    source = (EXAMPLES / f"{name}.tile").read_text()
    return run(PROGRAM, source, f"-march={target}", "--timing-only", "--no-steady", *options)


@pytest.fixture(scope="module")
def guards():
    if REFRESH:
        cycles = {f"{n} {target}": large_cycles(n, target) for n in GUARDED for target in TARGETS}
        GUARDS.write_text(json.dumps(cycles, indent=2) + "\n")
    return json.loads(GUARDS.read_text())


@large
@each_target
@pytest.mark.parametrize("name", GUARDED)
def test_cycles_have_not_grown(guards, name, target):
    assert large_cycles(name, target) <= guards[f"{name} {target}"] * SLACK


@large
@pytest.mark.parametrize("table", [hand_tuned, bandwidth, tuned])
def test_the_manual_has_the_current_table(table):
    check_table(ROOT / "docs" / "performance.md", *table(PROGRAM))


@large
@each_target
def test_causal_attention_skips_nearly_half_of_the_work(target):
    full, causal = (
        example_report("flash_attention", target, "-DH=8", "-DS=4096", f"-DCAUSAL={flag}")["cycles"]
        for flag in ("false", "true")
    )
    assert causal <= 0.62 * full


@large
@each_target
@pytest.mark.parametrize("name", ["gelu", "softmax", "layernorm", "transpose"])
def test_streaming_kernels_keep_up_with_a_copy_of_as_many_bytes(name, target):
    assert large_cycles("copy", target) >= 0.85 * large_cycles(name, target)


def chosen_tile_options(remarks):
    seen, options = Counter(), []
    for loop, size in re.findall(r"tile size of '([\w.]+)' is (\d+)", remarks):
        seen[loop] += 1
        options.append(f"--tile={loop}{'' if seen[loop] == 1 else f'.{seen[loop]}'}={size}")
    return options


@each_target
@pytest.mark.parametrize("name", CASES)
def test_a_benchmarked_kernel_is_right_with_the_tile_sizes_that_were_timed(
    npucc, tmp_path, name, target
):
    case = CASES[name]
    (tmp_path / "k.tile").write_text(case.source(case.small))
    remarks = npucc("k.tile", f"-march={target}", *fixed(case.large), "--remarks").stderr
    tiles = chosen_tile_options(remarks)
    assert tiles
    checks = run(PROGRAM, case.source(case.small), f"-march={target}", *fixed(case.small), *tiles)[
        "checks"
    ]
    assert checks
    assert all(check["passed"] for check in checks.values())


def test_a_second_buffer_speeds_up_one_core():
    one, two = (example_report("gelu", A2, "--cores=1", f"--stages={n}") for n in (1, 2))
    assert one["cycles"] >= 1.2 * two["cycles"]


@each_target
@pytest.mark.parametrize("name", VECTOR_EXAMPLES)
def test_no_loop_holds_an_all_pipe_barrier(npucc, name, target):
    assembly = npucc(EXAMPLES / f"{name}.tile", f"-march={target}", "--emit=asm").stdout
    loops = []
    for branch in re.finditer(r"(?m)^ *(?:jump|beq|bne|blt|bge) .*?(\w+)$", assembly):
        if (label := assembly.index(f"\n{branch[1]}:")) < branch.start():
            loops.append(assembly[label : branch.end()])
    assert any("copy_gm_ub" in loop for loop in loops)
    assert not any("pipe_barrier ALL" in loop for loop in loops)


@pytest.mark.parametrize("name", ["add", "relu_scale", "gelu"])
def test_element_wise_kernels_have_no_bank_conflicts(name):
    assert example_report(name, A2)["bank_conflict_cycles"] == 0


@pytest.mark.parametrize("name", ["add", "gelu"])
def test_two_operands_conflict_without_bank_padding(name):
    assert example_report(name, A2, "-fno-bank-padding")["bank_conflict_cycles"] > 1000


@each_target
def test_a_3x3_window_reads_its_input_about_once_for_each_column(target):
    report = example_report("depthwise_conv", target)
    assert report["bytes"]["GM->UB"] <= 3.3 * report["bytes"]["UB->GM"]


def test_a_product_reaches_the_vector_unit_directly_where_there_is_a_path():
    result = 1024 * 640 * 4
    direct = example_report("matmul_leakyrelu", A5)["bytes"]
    assert direct["L0C->UB"] == result
    assert not {"L0C->GM", "GM->UB"} & direct.keys()
    for target, *options in ([A2], [A5, "-fno-direct-paths"]):
        detour = example_report("matmul_leakyrelu", target, *options)["bytes"]
        assert detour["L0C->GM"] == detour["GM->UB"] == result
        assert "L0C->UB" not in detour


def test_a_vector_result_reaches_the_cube_directly_where_there_is_a_path():
    probabilities = 4 * 512 * 512 * 2
    direct = example_report("flash_attention", A5)["bytes"]
    detour = example_report("flash_attention", A5, "-fno-direct-paths")["bytes"]
    assert direct["UB->L1"] == probabilities
    assert "UB->L1" not in detour
    for path in ("UB->GM", "GM->L1"):
        assert detour[path] == direct[path] + probabilities
