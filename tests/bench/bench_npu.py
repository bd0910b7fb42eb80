"""Times the examples on the simulator, and prints Markdown tables.

    bench_npu.py [BUILD_DIR] [--only TABLE...]

Each kernel is an example with its dimensions fixed by -D, and but for the workload with its tile
sizes taken out. All times are simulated, so they are the same on every machine.
tests/python/test_npu_speed*.py guard their cycles, and the tables that the manual shows.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from npu_cases import A2, A5, CASES, ROOT, TARGETS, Report, Sizes, cube, fixed, time_large
from workload import LAUNCHES

sys.path.insert(0, str(ROOT / "tests" / "silicon"))
from run import published_rows, report_of

Row = Sequence[str]

# An example, a part, and the rows of tests/silicon that are its fastest published schedules.
CONTESTS = (
    ("add", "910B1", ["add-2201-c6"]),
    ("add", "950PR", ["add-3510-capi4"]),
    ("gelu", "950PR", ["gelu-3510-c2"]),
    ("matmul", "910B1", ["mm-hl-2201-c8"]),
    ("matmul", "950PR", ["mm-hl-3510-c8", "mm-basic-3510-s1"]),
    ("matmul_gelu", "910B1", ["mmgelu-2201-gm"]),
    ("matmul_gelu", "950PR", ["mmgelu-3510-ub"]),
    ("flash_attention", "910B2", ["fa-pto-2201-8192"]),
)
# About twice its median error on rows that a fit has not seen; see docs/timing-model.md.
MODEL_ERROR = 0.1
PARTS = {A2: "910B1", A5: "950PR"}
STREAMS = ("gelu", "softmax", "layernorm", "transpose")
STREAMED_BYTES = 512 << 20  # each of these, like the copy, reads 256 MiB and writes as much
# The steady time takes a second launch, so it is simulated only for a table.
SHOWN_STEADY = {"copy", *STREAMS, *(name for name, _, _ in CONTESTS)}
ELEMENTS = {"N": 1 << 22}
ROWS = {"M": 4096, "N": 1024}
TUNED: dict[str, Sizes] = {
    **dict.fromkeys(("add", "relu_scale", "gelu", "sum"), ELEMENTS),
    **dict.fromkeys(("softmax", "layernorm", "rmsnorm_residual", "quant_rows"), ROWS),
    "softmax_long": {"M": 64, "N": 65536},
    "rope": {"S": 1024, "H": 32, "P": 1024},
    "embedding": {"V": 1024, "D": 4096, "S": 1024},
    "transpose": {"M": 2048, "N": 2048},
    "nc1hwc0": {"N": 8, "C": 256, "P": 3136},
    "depthwise_conv": {"C": 256, "H": 112, "W": 112},
    **dict.fromkeys(("matmul", "matmul_gelu", "matmul_leakyrelu", "matmul_int8"), cube(1024)),
    "matmul_splitk": {"M": 256, "N": 256, "K": 16384},
    "conv2d": {"N": 2, "H": 56, "W": 56, "CI": 128, "CO": 128},
    "flash_attention": {"H": 4, "S": 1024},
    "gqa_decode": {"B": 16, "HK": 4, "S": 512, "D": 128},
}


@cache
def timed(program: Path, name: str, part: str) -> Report:
    target = A5 if part == PARTS[A5] else A2
    options = [] if name in SHOWN_STEADY else ["--no-steady"]
    return time_large(program, CASES[name], f"-march={target}", f"-mcpu={part}", *options)


@cache
def timed_launches(program: Path) -> dict[tuple[str, str], Report]:
    """The workload's reports, by a launch's name and a target."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = {
            (launch.name, target): pool.submit(launch.time, program, target)
            for launch in LAUNCHES
            for target in TARGETS
        }
    return {key: run.result() for key, run in runs.items()}


def describe(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {value}" for name, value in sizes.items())


def verdict(ratios: Sequence[float]) -> str:
    if max(ratios) < 1 - MODEL_ERROR:
        return "faster"
    return "slower" if max(ratios) > 1 + MODEL_ERROR else "level"


def hand_tuned(program: Path) -> Iterator[Row]:
    """Against the best published schedules, in microseconds."""
    columns = ("By hand", "Ratio")
    yield "Kernel", "Part", "One launch", *columns, "Steady", *columns, "On a device", "Verdict"
    for name, part, rows in CONTESTS:
        ours, rivals = timed(program, name, part), [report_of(program, row) for row in rows]
        cells, ratios = [name, part], []
        for time in ("time_us", "steady_us"):
            rival = min(report[time] for report in rivals)
            ratios.append(ours[time] / rival)
            cells += f"{ours[time]:.1f}", f"{rival:.1f}", f"{ratios[-1]:.2f}"
        device = min(float(published_rows()[row]["task"]) for row in rows)
        # The model may be too slow for the hand schedule, so a win must hold on the device's time.
        against_device = min(ours["time_us"] / device, 1)
        yield *cells, f"{device:.1f}", verdict([*ratios, against_device])


def bandwidth(program: Path) -> Iterator[Row]:
    """Tensor bytes read and written per second of steady time, as a share of a plain copy's."""
    yield "Kernel", *TARGETS
    rates = {
        (name, part): STREAMED_BYTES / timed(program, name, part)["steady_us"]
        for name in ("copy", *STREAMS)
        for part in PARTS.values()
    }
    yield "copy", *(f"{rates['copy', part] / 1e3:.0f} GB/s" for part in PARTS.values())
    for name in STREAMS:
        yield name, *(f"{rates[name, part] / rates['copy', part]:.0%}" for part in PARTS.values())


def workload(program: Path) -> Iterator[Row]:
    """The LLM kernels in microseconds, and as multiples of their bounds."""
    columns = ("Ratio", "Bound by", "Steady")
    yield "Kernel", "Size", *(cell for target in TARGETS for cell in (target, *columns))
    for launch in LAUNCHES:
        cells = [launch.kernel, describe(launch.sizes)]
        for target in TARGETS:
            report = timed_launches(program)[launch.name, target]
            cells += f"{report['time_us']:.1f}", f"{launch.ratio(report, target):.2f}"
            cells += report["bound"]["by"], f"{report['steady_us']:.1f}"
        yield cells


def goals(program: Path) -> Iterator[Row]:
    """The workload's ratios beside their goals. A miss is in bold."""
    yield "Kernel", "Size", *(cell for target in TARGETS for cell in (target, "Goal"))
    for launch in LAUNCHES:
        cells = [launch.kernel, describe(launch.sizes)]
        for target in TARGETS:
            ratio = launch.ratio(timed_launches(program)[launch.name, target], target)
            goal = launch.goal(target)
            cells += f"{ratio:.2f}" if ratio <= goal else f"**{ratio:.2f}**", f"{goal:g}"
        yield cells


def default_and_best(program: Path, name: str, target: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, f"{name}.tile")
        source.write_text(CASES[name].source(TUNED[name]))
        options = [f"-march={target}", *fixed(TUNED[name]), "--no-check", "--trials=60"]
        table = subprocess.check_output([program, "tune", source, *options], text=True)
    ranks = re.findall(r"(?m)^ *\d+ +([\d.]+) .*?(\(default\))?$", table)
    return next(float(time) for time, default in ranks if default), float(ranks[0][0])


def tuned(program: Path) -> Iterator[Row]:
    """The compiler's tile sizes against the best that `npucc tune` finds, in microseconds."""
    yield "Kernel", "Size", *(cell for target in TARGETS for cell in (target, "Tuned", "Ratio"))
    for name, sizes in TUNED.items():
        cells = [name, describe(sizes)]
        for target in TARGETS:
            default, best = default_and_best(program, name, target)
            cells += f"{default:.1f}", f"{best:.1f}", f"{default / best:.2f}"
        yield cells


TABLES = {table.__name__: table for table in (hand_tuned, bandwidth, workload, goals, tuned)}


def print_table(rows: Iterator[Row]) -> None:
    header = next(rows)
    print("|", " | ".join(header), "|")
    print("|", " | ".join("---" for _ in header), "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times the examples on the simulator.")
    build = os.environ.get("NPUCC_BUILD_DIR", ROOT / "build")
    parser.add_argument("build", nargs="?", type=Path, default=build)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n{TABLES[name].__doc__}\n")
        print_table(TABLES[name](arguments.build / "bin" / "npucc"))


if __name__ == "__main__":
    main()
