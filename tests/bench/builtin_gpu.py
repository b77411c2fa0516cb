#!/usr/bin/env python3
"""Times unoptimised kernels on one core, on the built-in GPU and on Oclgrind, and checks every result.

Both check every memory access. The time runs from the launch to the end of clFinish, so it leaves out compiling.
"""

import argparse
import collections
import dataclasses
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAUNCH = ROOT / "target/fixtures/opencl/launch"
KERNELS = Path(__file__).resolve().with_name("kernels.cl")


@dataclasses.dataclass(frozen=True)
class Case:
    kernel: str
    global_size: str
    local_size: str
    inputs: Sequence[str]
    expected: "array[int] | array[float]"


def collatz_steps(value: int) -> int:
    steps = 0
    while value != 1:
        value, steps = (3 * value + 1 if value % 2 else value // 2), steps + 1
    return steps


def median_bin(seed: int) -> int:
    return sorted([seed := (seed * 1664525 + 1013904223) % 2**32 for _ in range(9)])[4] >> 24


def cases() -> Iterator[Case]:
    count = 1 << 20
    sums = array("f", (2 * item + item + 1 for item in range(count)))
    yield Case("stream", str(count), "64", [f"float:{count}=0", f"float:{count}=1"], sums)

    size = 96
    span, start = range(size), -size * size // 2
    products = (sum((start + i * size + k) * (start + k * size + j) for k in span) for i in span for j in span)
    matrix = f"int:{size * size}={start}"
    yield Case("multiply", f"{size},{size}", "16,4", [matrix, matrix, f"int={size}"], array("i", products))

    count = 1 << 14
    yield Case("collatz", str(count), "64", [], array("i", map(collatz_steps, range(1, count + 1))))

    count = 1 << 17
    sums_of_groups = array("i", (sum(range(first, first + 64)) for first in range(0, count, 64)))
    yield Case("reduce", str(count), "64", [f"int:{count}=0"], sums_of_groups)

    count = 384
    points = [(index % 37, index % 101, index // 64) for index in range(count)]
    totals = (sum(math.isqrt(round(math.dist(point, other) ** 2)) for other in points) for point in points)
    yield Case("distances", str(count), "64", [f"int={count}"], array("i", totals))

    count = 1 << 15
    bins = collections.Counter(map(median_bin, range(count)))
    yield Case("medians", str(count), "64", [], array("i", (bins[index] for index in range(256))))


def seconds(runner: Sequence[str], case: Case) -> float:
    expected = case.expected.tobytes()
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result"
        result.write_bytes(bytes(len(expected)))
        launch = [str(LAUNCH), str(KERNELS), case.kernel, case.global_size, case.local_size]
        command = [*runner, *launch, "--options=-cl-opt-disable", "--time", f"file:{result}", *case.inputs]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        if result.read_bytes() != expected:
            sys.exit(f"{runner[0]} gave a wrong result for {case.kernel}")
    return float(re.findall(r"seconds: (\S+)", output)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanescope", default=str(ROOT / "target/release/lanescope"), help="a release build")
    parser.add_argument("--runs", type=int, default=3, help="runs of each kernel on each side (default: 3)")
    parser.add_argument("--kernel", help="time this kernel alone")
    parser.add_argument(
        "--costs", action="store_true", help="time all checks, and a debug run with and without history"
    )
    options = parser.parse_args()
    if not Path(options.lanescope).exists() or not LAUNCH.exists():
        sys.exit("First run: cargo build --release && make -C fixtures opencl")

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    plain, peer = [options.lanescope, "run"], ["oclgrind", "--num-threads", "1"]
    debug = [options.lanescope, "debug", "--batch", "--ex", "run", "--set", "gpu=builtin"]
    runners = {"lanescope": [*plain, "--"], "Oclgrind": peer}
    ratios = [("Oclgrind", "lanescope")]
    if options.costs:
        runners = {
            "plain": [*plain, "--"],
            "checks": [*plain, "--check", "all", "--"],
            "Oclgrind": [*peer, "--data-races", "--uninitialized"],
            "debug": [*debug, "--set", "historyMiB=0", "--"],
            "history": [*debug, "--"],
        }
        ratios = [("checks", "plain"), ("Oclgrind", "checks"), ("history", "debug")]
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    print(f"One core of {processor}, load {os.getloadavg()[0]:.1f}; medians of {options.runs} runs")
    print(f"{'kernel':10}", *(f"{name:>11}" for name in runners), *(f"{'/'.join(pair):>19}" for pair in ratios))
    for case in cases():
        if options.kernel in (None, case.kernel):
            # The sides take turns, so that a change in the machine's load falls on all of them.
            rounds = [[seconds(runner, case) for runner in runners.values()] for _ in range(options.runs)]
            times = dict(zip(runners, map(statistics.median, zip(*rounds, strict=True)), strict=True))
            quotients = (f"{times[above] / times[below]:19.2f}" for above, below in ratios)
            print(f"{case.kernel:10}", *(f"{time:9.3f} s" for time in times.values()), *quotients, flush=True)


if __name__ == "__main__":
    main()
