"""Shows how compile time grows from a kernel of 500 statements to one of 5,000.

    bench_source_size.py [BUILD_DIR]

Each time is the fastest of a few runs of the whole process. Linear growth gives at most 10x.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SIZES = (500, 5000)
ROUNDS = 3
STAGES = {
    "front end": ["--emit=ir"],
    "dav-2201": ["-march=dav-2201"],
    "dav-3510": ["-march=dav-3510"],
    "host": ["-march=host", "--emit=obj"],
}


def kernel(statements: int) -> str:
    steps = ("{} * 0.5 + x[i]", "maximum({}, -1)", "{} - t0", "abs({}) * gain")
    body = "".join(
        f"let t{n} = {steps[n % len(steps)].format(f't{n - 1}')};\n" for n in range(1, statements)
    )
    return (
        "kernel chain(in x: f32[N], out y: f32[N], gain: f32) {\n"
        f"parallel for i in tiles(N, 256) {{\n"
        f"let t0 = x[i];\n{body}y[i] = t{statements - 1};\n}}\n}}\n"
    )


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def main() -> None:
    default = os.environ.get("NPUCC_BUILD_DIR", str(ROOT / "build"))
    program = Path(sys.argv[1] if len(sys.argv) > 1 else default) / "bin" / "npucc"
    print(f"| Compiled for | {SIZES[0]} statements | {SIZES[1]} statements | Ratio |")
    print("| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "chain.tile"
        for stage, options in STAGES.items():
            command = [str(program), str(source), *options, "-o", f"{folder}/chain.out"]
            times = []
            for size in SIZES:
                source.write_text(kernel(size))
                times.append(min(seconds(command) for _ in range(ROUNDS)))
            small, large = times
            row = (
                f"| {stage} | {small * 1e3:.1f} ms | {large * 1e3:.1f} ms | {large / small:.1f}x |"
            )
            print(row, flush=True)


if __name__ == "__main__":
    main()
