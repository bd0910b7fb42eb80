"""Times host kernels beside NumPy, OpenBLAS and PyTorch, and prints a Markdown table.

    bench_host.py [BUILD_DIR] [-k TEXT] [--threads 1 2] [--seconds S]

Each kernel is an example with its tile sizes taken out and f16 replaced by the type in the table,
compiled once for all sizes. It takes turns with a peer in one process, on the same preallocated
buffers, and each keeps its fastest call. Every result is compared with NumPy's in f32. PyTorch may
belong to another interpreter: name that in NPUCC_TORCH_PYTHON.
"""

import argparse
import ctypes
import importlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from host_cases import CASES, Array, Case, Run
from npu_cases import without_tile_sizes

ROOT = Path(__file__).resolve().parents[2]
TURNS = {True: 7, False: 2}  # for a headline case, and for the others
TOLERANCES = {"f32": 1e-4, "f16": 4e-3, "bf16": 3e-2}  # of the largest element
# Freed memory stays with the process, so that a peer's temporaries cause no page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 33)}

Times = dict[str, dict[str, float]]  # case -> "npucc" or a peer -> seconds


def library_path(folder: Path, case: Case) -> Path:
    return folder / f"{case.example}-{case.elem}.so"


def build(npucc: Path, folder: Path, case: Case) -> None:
    source = without_tile_sizes((ROOT / "examples" / f"{case.example}.tile").read_text())
    library = library_path(folder, case)
    library.with_suffix(".tile").write_text(re.sub(r"\bf16\b", case.elem, source))
    command = [npucc, library.with_suffix(".tile"), "-march=host", "-o", library, *case.defines]
    subprocess.run(list(map(str, command)), check=True)


def allocate(shape: tuple[int, ...], elem: str) -> Array:
    """On a cache line, as PyTorch's own tensors are. bf16 is held as its bits."""
    dtype = np.dtype({"f32": "float32", "f16": "float16", "bf16": "int16"}[elem])
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.ones(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def random_tensor(rng: Any, shape: tuple[int, ...], elem: str) -> Array:
    values = rng.standard_normal(shape, np.float32)
    tensor = allocate(shape, elem)
    tensor[...] = values.view(np.int32) >> 16 if elem == "bf16" else values
    return tensor


def as_f32(tensor: Array) -> Array:
    if not isinstance(tensor, np.ndarray):
        return tensor.float().numpy()
    if tensor.dtype == np.int16:
        return (tensor.astype(np.int32) << 16).view(np.float32)
    return tensor.astype(np.float32, copy=False)


def kernel_call(folder: Path, case: Case, tensors: list[Array]) -> Run:
    library = ctypes.CDLL(str(library_path(folder, case)))
    function = library[f"tile_{case.kernel or case.example}"]
    arguments: list[Any] = [ctypes.c_void_p(tensor.ctypes.data) for tensor in tensors]
    arguments += [*map(ctypes.c_float, case.scalars), *map(ctypes.c_int64, case.dims)]

    def run() -> Array:
        if function(*arguments) != 0:
            sys.exit(f"{case.key}: the kernel failed")
        return tensors[-1]

    return run


def openblas_call(a: Array, b: Array, c: Array) -> Run | None:
    try:
        sgemm = ctypes.CDLL("libopenblas.so.0").cblas_sgemm
    except OSError:
        return None
    row_major, as_is = 101, 111
    (m, k), n = a.shape, b.shape[1]
    pa, pb, pc = (ctypes.c_void_p(tensor.ctypes.data) for tensor in (a, b, c))
    one, zero = ctypes.c_float(1), ctypes.c_float(0)

    def run() -> Array:
        sgemm(row_major, as_is, as_is, m, n, k, one, pa, k, pb, n, zero, pc, n)
        return c

    return run


def peer_call(case: Case, tensors: list[Array], torch: Any) -> tuple[str, Run | None]:
    if torch:
        views = [torch.from_numpy(tensor) for tensor in tensors]
        if case.elem == "bf16":
            views = [view.view(torch.bfloat16) for view in views]
        return "PyTorch", case.torch(torch, *views)
    if case.example == "matmul":
        return "OpenBLAS", openblas_call(*tensors) if case.elem == "f32" else None
    has_type = case.elem == "f32" or (case.elem == "f16" and not case.flops)
    return "NumPy", case.numpy(*tensors) if has_type else None


def fastest(run: Run, seconds: float) -> tuple[float, Any]:
    """The shortest call, and the last result."""
    best = float("inf")
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = run()
        end = time.perf_counter()
        best = min(best, end - start)
        if end > deadline:
            return best, result


def measure(folder: Path, case: Case, torch: Any, seconds: float) -> dict[str, float]:
    rng = np.random.default_rng(0)
    inputs = [random_tensor(rng, shape, case.elem) for shape in case.inputs]
    tensors = [*inputs, allocate(case.output, case.elem)]
    expected = case.numpy(*map(as_f32, inputs), allocate(case.output, "f32"))()
    peer, peer_run = peer_call(case, tensors, torch)
    runs = {"npucc": kernel_call(folder, case, tensors), **({peer: peer_run} if peer_run else {})}
    times = dict.fromkeys(runs, float("inf"))
    for turn in range(TURNS[case.headline]):
        for name, run in runs.items():
            if turn and times[name] > 10 * seconds:
                continue
            if os.environ["OMP_NUM_THREADS"] != "1":
                time.sleep(0.04)  # until the other side's threads have stopped spinning
            tensors[-1].fill(0)
            best, result = fastest(run, seconds)
            times[name] = min(times[name], best)
            if turn == 0:
                error = np.abs(as_f32(result) - expected).max() / np.abs(expected).max()
                if not error <= TOLERANCES[case.elem]:
                    sys.exit(f"{case.key}: the result of {name} is off by {error:.2g}")
    return times


def run_worker(options: argparse.Namespace, cases: list[Case]) -> None:
    torch = importlib.import_module("torch") if options.torch else None
    if torch:
        torch.set_grad_enabled(False)
    folder = Path(options.worker)
    print(json.dumps({case.key: measure(folder, case, torch, options.seconds) for case in cases}))


def start_worker(python: str, folder: Path, threads: int, *flags: str) -> Times:
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
    environment = {**os.environ, **KEEP_MEMORY, **dict.fromkeys(names, str(threads))}
    command = [python, "-B", __file__, *sys.argv[1:], "--worker", str(folder), *flags]
    worker = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    if worker.returncode:
        sys.exit(worker.returncode)
    times: Times = json.loads(worker.stdout)
    return times


def find_torch_python() -> str | None:
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
    for name in [os.environ.get("NPUCC_TORCH_PYTHON"), sys.executable, "python3", "python"]:
        python = shutil.which(name) if name else None
        if python and subprocess.run([python, "-c", probe], check=False).returncode == 0:
            return python
    return None


def speedup(workers: list[Times], case: Case, peer: str) -> float | None:
    pairs = [times[case.key] for times in workers if peer in times[case.key]]
    return pairs[0][peer] / pairs[0]["npucc"] if pairs else None


def print_table(cases: list[Case], results: dict[int, list[Times]]) -> None:
    peers = ["NumPy", "OpenBLAS", "PyTorch"]
    columns = ["kernel", "type", "size", "threads", "ms", "GFLOP/s", "vs 1 thread"]
    columns += [f"vs {peer}" for peer in peers]
    print("|", " | ".join(columns), "|\n|", " | ".join(["---"] * len(columns)), "|")
    for case in cases:
        best = {n: min(times[case.key]["npucc"] for times in results[n]) for n in results}
        for threads, workers in results.items():
            ratios = [best[1] / best[threads] if threads > 1 and 1 in best else None]
            ratios += [speedup(workers, case, peer) for peer in peers]
            cells = [
                case.example,
                case.elem,
                case.sizes,
                str(threads),
                f"{best[threads] * 1e3:.2f}",
            ]
            cells.append(f"{case.flops / best[threads] / 1e9:.0f}" if case.flops else "")
            cells += [f"{ratio:.2f}x" if ratio else "" for ratio in ratios]
            print("|", " | ".join(cells), "|")
    print()
    for threads, workers in results.items():
        headline = [x for c in cases if c.headline and (x := speedup(workers, c, "PyTorch"))]
        if headline:
            print(
                f"Against PyTorch on {threads} thread(s), over the first {len(headline)} kernels: "
                f"geometric mean {statistics.geometric_mean(headline):.2f}x, "
                f"lowest {min(headline):.2f}x."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", nargs="?", default=os.getenv("NPUCC_BUILD_DIR", ROOT / "build"))
    parser.add_argument("-k", default="", help="only rows that match this regular expression")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.05, help="for each turn")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--torch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    cases = [case for case in CASES if re.search(options.k, case.key)]
    if options.worker:
        run_worker(options, cases)
        return

    npucc = Path(options.build).resolve() / "bin" / "npucc"
    torch_python = find_torch_python()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case in cases:
            build(npucc, folder, case)
        results = {n: [start_worker(sys.executable, folder, n)] for n in options.threads}
        for threads in options.threads if torch_python else []:
            results[threads].append(start_worker(str(torch_python), folder, threads, "--torch"))
        print("## Host kernels\n")
        print_table(cases, results)
        if not torch_python:
            print("PyTorch is absent: run `make peers`, or name its Python in NPUCC_TORCH_PYTHON.")


if __name__ == "__main__":
    main()
