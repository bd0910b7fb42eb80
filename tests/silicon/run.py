"""Times each published schedule on the simulator and prints it beside the measurement."""

import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from attention import Attention
from rows import ROWS, SAMPLED

PIPES = ("V", "M", "S", "MTE1", "MTE2", "MTE3", "FIX")


@dataclass(frozen=True)
class Pair:
    published: float
    simulated: float

    @property
    def error(self) -> float:
        return self.simulated / self.published - 1


@dataclass(frozen=True)
class Result:
    row: str
    task: Pair | None
    pipes: dict[str, Pair]

    @property
    def apart(self) -> bool:
        """Whether its settings are not all published."""
        return isinstance(ROWS[self.row], Attention)


def published_rows() -> dict[str, dict[str, str]]:
    with Path(__file__).with_name("published.csv").open(newline="") as file:
        return {row["row"]: row for row in csv.DictReader(file)}


def simulate(npucc: Path, published: dict[str, str]) -> Result:
    name = published["row"]
    schedule, scale = ROWS[name], SAMPLED.get(name, 1)
    program = schedule.program()
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"{name}.npuasm"), Path(folder, "report.json")
        source.write_text(program.text(schedule.arch, published["part"]))
        options = ["--timing-only", f"--cores={schedule.cores}", f"--report={output}"]
        subprocess.run([npucc, "run", source, *options], check=True, stdout=subprocess.DEVNULL)
        report = json.loads(output.read_text())
    pipes = {}
    for pipe in PIPES:
        core = "aic" if program.aic.lines and pipe not in ("V", "MTE3") else "aiv"
        # A pipe that did no work is published with a few nanoseconds.
        if float(published[pipe] or 0) > 0.1:
            pipes[pipe] = Pair(
                float(published[pipe]), report["pipes"][core][pipe]["busy_us"] * scale
            )
    task = Pair(float(published["task"]), report["time_us"] * scale) if published["task"] else None
    return Result(name, task, pipes)


def simulate_rows(npucc: Path, names: list[str]) -> list[Result]:
    published = published_rows()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda name: simulate(npucc, published[name]), names))


def task_errors(results: list[Result]) -> list[float]:
    return sorted(abs(result.task.error) for result in results if result.task and not result.apart)


def pipe_errors(results: list[Result], pipes: tuple[str, ...] = PIPES) -> list[float]:
    pairs = [result.pipes.get(pipe) for result in results for pipe in pipes]
    return sorted(abs(pair.error) for pair in pairs if pair)


def print_table(results: list[Result]) -> None:
    print(f"{'row':20}{'published':>11}{'simulated':>11}{'error':>7}", *(f"{p:>5}" for p in PIPES))
    for result in results:
        task, pipes = result.task, result.pipes
        times = f"{task.published:11.1f}{task.simulated:11.1f}{task.error:+7.1%}" if task else ""
        errors = (f"{pipes[p].error:+5.0%}" if p in pipes else " " * 5 for p in PIPES)
        print(f"{result.row:20}{times:29} {' '.join(errors)}".rstrip())


def print_summary(results: list[Result]) -> None:
    if errors := task_errors(results):
        within = sum(error <= 0.12 for error in errors)
        print(
            f"\ntask time: {len(errors)} rows, median error {statistics.median(errors):.1%}, "
            f"{within} within 12%, worst {errors[-1]:.1%}"
        )
    for pipes in (PIPES, *((pipe,) for pipe in PIPES)):
        if errors := pipe_errors(results, pipes):
            name = "pipe times" if pipes == PIPES else f"  {pipes[0]}"
            print(f"{name}: {len(errors)} figures, median error {statistics.median(errors):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("words", nargs="*", help="only rows whose name holds one of these")
    parser.add_argument("--write", type=Path, metavar="DIR", help="save the assembly and stop")
    arguments = parser.parse_args()
    names = [name for name in ROWS if any(word in name for word in arguments.words or [""])]
    if arguments.write:
        published = published_rows()
        arguments.write.mkdir(parents=True, exist_ok=True)
        for name in names:
            text = ROWS[name].program().text(ROWS[name].arch, published[name]["part"])
            (arguments.write / f"{name}.npuasm").write_text(text)
        return
    results = simulate_rows(arguments.build / "bin" / "npucc", names)
    print("Task times in microseconds, then the error of each published pipe time.\n")
    print_table([result for result in results if not result.apart])
    print_summary(results)
    if apart := [result for result in results if result.apart]:
        print("\nNot scored, since their settings are not all published:\n")
        print_table(apart)


if __name__ == "__main__":
    main()
