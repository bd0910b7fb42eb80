"""Times the compiler beside `cc`, and shows how its time and memory grow with the source.

    bench_compiler.py [BUILD_DIR]

Each time is the fastest of several runs of the whole process. Linear growth gives at most 10x.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SIZES = (500, 5000)
SECONDS_A_FIGURE = 3
TARGETS = {
    "dav-2201": ["-march=dav-2201"],
    "dav-3510": ["-march=dav-3510"],
    "host": ["-march=host", "--emit=obj"],
}
VECTOR_HEAD = "kernel k(in x: f32[N], inout y: f32[N]) {\n"
EACH_TILE = "parallel for i in tiles(N, 256) {\n"


def chain(statements: int) -> str:
    steps = ("{} * 0.5 + x[i]", "maximum({}, -1)", "{} - t0", "abs({}) * 3")
    body = "".join(
        f"let t{n} = {steps[n % len(steps)].format(f't{n - 1}')};\n" for n in range(1, statements)
    )
    return f"{VECTOR_HEAD}{EACH_TILE}let t0 = x[i];\n{body}y[i] = t{statements - 1};\n}}\n}}\n"


def stores(statements: int) -> str:
    body = "".join(f"y[i] = y[i] + x[i] * {n}.5;\n" for n in range(statements))
    return f"{VECTOR_HEAD}{EACH_TILE}{body}}}\n}}\n"


def loops(statements: int) -> str:
    body = "".join(f"{EACH_TILE}y[i] = y[i] + x[i] * {n}.5;\n}}\n" for n in range(statements // 2))
    return f"{VECTOR_HEAD}{body}}}\n"


def branches(statements: int) -> str:
    body = "".join(f"if N > {n} {{ t = t * 0.5 + {n}; }}\n" for n in range(statements // 2))
    return f"{VECTOR_HEAD}{EACH_TILE}var t = x[i];\n{body}y[i] = t;\n}}\n}}\n"


def products(statements: int) -> str:
    spans = (f"{32 * n} : {32 * n + 32}" for n in range(statements))
    body = "".join(f"s += a[:, {span}] @ b[{span}, :];\n" for span in spans)
    return (
        "kernel k(in a: f16[64, K], in b: f16[K, 64], out c: f32[64, 64]) {\n"
        f"require K >= {32 * statements};\nvar s = zeros(f32[64, 64]);\n{body}c[:, :] = s;\n}}\n"
    )


def fastest(*commands: list[str]) -> list[float]:
    """Seconds of each. They take turns."""
    best = [float("inf")] * len(commands)
    deadline = time.perf_counter() + SECONDS_A_FIGURE
    while time.perf_counter() < deadline:
        for i, command in enumerate(commands):
            start = time.perf_counter()
            _, status = os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)
            if status:
                raise subprocess.CalledProcessError(status, command)
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def peak_kilobytes(command: list[str]) -> int:
    """Through a small launcher, since a child of this process inherits its peak."""
    subprocess.run(["/usr/bin/time", "-f", "%M", "-o", "peak", *command], check=True)
    return int(Path("peak").read_text())


def print_start_up(program: str) -> None:
    Path("line.c").write_text("int one(void) { return 1; }\n")
    attention = str(ROOT / "examples" / "flash_attention.tile")
    smallest = ["--no-check", "--quiet", "--set=H=1", "--set=S=1"]
    commands = {
        "`cc -O2 -c` on a one-line file": ["cc", "-O2", "-c", "line.c"],
        "flash_attention for dav-3510": [program, attention, "-march=dav-3510"],
        "flash_attention for dav-2201": [program, attention, "-march=dav-2201"],
        "flash_attention by the host JIT": [program, "run", attention, "-march=host", *smallest],
    }
    times = fastest(*commands.values())
    print("| Whole process | ms | Ratio |\n| --- | --- | --- |")
    for name, seconds in zip(commands, times, strict=True):
        print(f"| {name} | {seconds * 1e3:.1f} | {seconds / times[0]:.2f}x |")


def print_growth(program: str, shape: Callable[[int], str]) -> None:
    for size in SIZES:
        Path(f"{size}.tile").write_text(shape(size))
    cells = [shape.__name__]
    for options in TARGETS.values():
        commands = [[program, f"{size}.tile", *options] for size in SIZES]
        short, long = fastest(*commands)
        small, large = map(peak_kilobytes, commands)
        cells.append(f"{long:.2f} s, {long / short:.1f}x, {large / small:.1f}x")
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    default = os.environ.get("NPUCC_BUILD_DIR", str(ROOT / "build"))
    program = str(Path(sys.argv[1] if len(sys.argv) > 1 else default).resolve() / "bin" / "npucc")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("## Compiler\n")
        print_start_up(program)
        print(f"\n{SIZES[1]} statements: the time, then time and memory against {SIZES[0]}.\n")
        print("| Made of |", " | ".join(TARGETS), "|\n" + "| --- " * (1 + len(TARGETS)) + "|")
        for shape in (chain, stores, loops, branches, products):
            print_growth(program, shape)


if __name__ == "__main__":
    main()
