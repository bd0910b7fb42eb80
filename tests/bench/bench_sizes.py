"""One compiled kernel against the same kernel compiled for each size, in simulated time."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from npu_cases import ROOT, TARGETS, Sizes, fixed, run

PROGRAM = Path(os.environ.get("NPUCC_BUILD_DIR", ROOT / "build")) / "bin" / "npucc"
GOAL = 1.3
ELEMENTS = 1 << 23
# Lengths just past a power of two are the hardest, as their variant's tiles are half empty.
LENGTHS = (24, 33, 64, 100, 200, 300, 512, 768, 1000, 1100, 2048, 3000, 4096, 5120, 8192, 12288)
LONG_LENGTHS = (16384, 32768, 50000, 131072)
FEW_ROWS = ((1, 131072), (8, 32768), (32, 4096), (32, 131072))
PRODUCTS = (
    *((side, side, side) for side in (64, 256, 1024, 4096)),
    *((rows, 4096, 4096) for rows in (1, 16, 128)),
    *((65536, 64, 64), (65536, 128, 1024), (32768, 16, 512), (4096, 4096, 64)),
    *((64, 64, 65536), (128, 128, 32768), (16, 16, 131072), (1000, 777, 3000)),
)


def rows(count: str, length: str) -> list[Sizes]:
    shapes = [*((ELEMENTS // n, n) for n in (*LENGTHS, *LONG_LENGTHS)), *FEW_ROWS]
    return [{count: m, length: n} for m, n in shapes]


SHAPES: dict[str, Sequence[Sizes]] = {
    "plain_softmax": rows("M", "N"),
    "plain_layernorm": rows("M", "N"),
    "plain_argmax": rows("B", "V"),
    "plain_linear": [{"M": m, "N": n, "K": k} for m, n, k in PRODUCTS],
}


def ratio(program: Path, source: str, target: str, sizes: Sizes) -> float:
    options = f"-march={target}", "--timing-only", "--no-steady"
    at_launch = run(program, source, *options, *(f"--set={n}={v}" for n, v in sizes.items()))
    return float(at_launch["time_us"] / run(program, source, *options, *fixed(sizes))["time_us"])


def row(name: str, target: str) -> str:
    source = (ROOT / "examples" / "plain" / f"{name}.tile").read_text()
    ratios = [ratio(PROGRAM, source, target, sizes) for sizes in SHAPES[name]]
    worst = " by ".join(map(str, SHAPES[name][ratios.index(max(ratios))].values()))
    within = f"{sum(r <= GOAL for r in ratios)} of {len(ratios)}"
    return (
        f"| {name} | {target} | {median(ratios):.2f} | {within} | {max(ratios):.2f}, at {worst} |"
    )


def main() -> None:
    print(f"| Kernel | Target | Median | Sizes within {GOAL} | Worst |")
    print("| --- | --- | --- | --- | --- |")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for line in [pool.submit(row, name, target) for name in SHAPES for target in TARGETS]:
            print(line.result())


if __name__ == "__main__":
    main()
