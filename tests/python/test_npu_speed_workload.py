"""Simulated speed of the LLM workload. One simulation of each launch serves its guard, its goal and
the manual's table; NPUCC_REFRESH=1 records the guards and the table again."""

import json
import sys
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT, SANITIZED
from manual import REFRESH, check_table

sys.path.insert(0, str(ROOT / "tests" / "bench"))
from bench_npu import timed_launches, workload
from npu_cases import A2, TARGETS
from workload import LAUNCHES

GUARDS = Path(__file__).with_name("workload_cycles.json")
SLACK = 1.03
# docs/performance.md says why these are slow.
MISSES = {("rmsnorm_backward M=4096 H=16384", A2), ("plain_softmax M=512 N=131072", A2)}

pytestmark = pytest.mark.skipif(SANITIZED, reason="too slow, and the cycles are the same")


@pytest.fixture(scope="module")
def reports():
    return timed_launches(PROGRAM)


@pytest.fixture(scope="module")
def guards(reports):
    if REFRESH:
        cycles = {" ".join(key): report["cycles"] for key, report in reports.items()}
        GUARDS.write_text(json.dumps(cycles, indent=2) + "\n")
    return json.loads(GUARDS.read_text())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", [launch.name for launch in LAUNCHES])
def test_cycles_have_not_grown(reports, guards, name, target):
    assert reports[name, target]["cycles"] <= guards[f"{name} {target}"] * SLACK


def test_only_the_known_launches_miss_their_goals(reports):
    missed = {
        (launch.name, target)
        for launch in LAUNCHES
        for target in TARGETS
        if launch.ratio(reports[launch.name, target], target) > launch.goal(target)
    }
    assert missed == MISSES


def test_the_manual_has_the_current_table():
    check_table(ROOT / "docs" / "performance.md", *workload(PROGRAM))
