"""Times unoptimised kernels on one core, on the built-in GPU and on Oclgrind, and checks every result.

Both check every memory access. The time runs from the launch to the end of clFinish, so it leaves out compiling.
"""

import collections
import dataclasses
import functools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

from .common import KERNELS, LAUNCH, ROOT, Session, in_turns, kernel_seconds, option_parser, print_conditions, ratio

HISTORY = ROOT / "fixtures/kernels/history.cl"
HIP_HISTORY = ROOT / "fixtures/hip/history.hip"
CHECKS = ["gpu/race", "gpu/uninitialized", "gpu/nan"]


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
    return kernel_seconds(output)


def compare(runners: dict[str, list[str]], pairs: list[tuple[str, str]], runs: int, kernel: str | None) -> None:
    print(f"{'kernel':10}", *(f"{name:>11}" for name in runners), *(f"{'/'.join(pair):>22}" for pair in pairs))
    for case in cases():
        if kernel in (None, case.kernel):
            sides = [functools.partial(seconds, runner, case) for runner in runners.values()]
            times = dict(zip(runners, in_turns(runs, sides), strict=True))
            medians = (f"{statistics.median(each):9.3f} s" for each in times.values())
            ratios = (f"{ratio(times[above], times[below]):>22}" for above, below in pairs)
            print(f"{case.kernel:10}", *medians, *ratios, flush=True)


@dataclasses.dataclass(frozen=True)
class Stop:
    """A program, and the line in its kernel to stop at."""

    name: str
    command: Sequence[object]
    source: Path
    text: str
    condition: str = ""

    def reach(self, lanescope: str, filters: Sequence[str] = (), **keys: object) -> tuple[Session, int]:
        session, (program, *arguments) = Session([lanescope, "dap"]), map(str, self.command)
        session.open("launch", program=program, args=arguments, gpu="builtin", **keys)
        session.request("setExceptionBreakpoints", filters=filters)
        session.break_at(self.source, self.text, condition=self.condition)
        thread = session.run_to_stop()
        session.request("setBreakpoints", source={"path": str(self.source)}, breakpoints=[])
        return session, thread


def ponder(name: str, items: int, turns: int, marker: str) -> Stop:
    return Stop(name, [LAUNCH, HISTORY, "ponder", items, items, f"int:{items}", f"int={turns}"], HISTORY, marker)


def churn(name: str, items: int, turns: int) -> Stop:
    command = [LAUNCH, HISTORY, "churn", items, 32, f"int:{items}", "int:8", f"int={turns}"]
    return Stop(name, command, HISTORY, "@churn-last", f"id == {items - 1}")


def seconds_with_checks_off(lanescope: str, were_on: bool) -> float:
    """From a stop in the kernel, where they are turned off, to its last line."""
    session, thread = ponder("", 64, 500_000, "@ponder-first").reach(lanescope, CHECKS if were_on else [])
    session.request("setExceptionBreakpoints", filters=[])
    session.break_at(HISTORY, "@ponder-last")
    start = time.perf_counter()
    session.move("continue", thread)
    elapsed = time.perf_counter() - start
    session.close()
    return elapsed


def time_steps_back(lanescope: str, stop: Stop) -> None:
    (session, thread), times = stop.reach(lanescope), []
    for _ in range(20):
        start = time.perf_counter()
        session.move("stepBack", thread)
        times.append(1000 * (time.perf_counter() - start))
    session.close()
    print(f"A step back, {stop.name}: {statistics.median(times):.1f} ms; the slowest of 20 took {max(times):.1f} ms")


def weigh_history(lanescope: str, stop: Stop, budget: int) -> None:
    bare, kept, whole = (stop.reach(lanescope, historyMiB=mib)[0].close() for mib in (0, budget, 1 << 16))
    print(f"History, {stop.name}: {kept - bare:.0f} MiB with historyMiB {budget}, and {whole - bare:.0f} with no limit")


def measure_history(lanescope: str, runs: int) -> None:
    sides = [functools.partial(seconds_with_checks_off, lanescope, were_on) for were_on in (True, False)]
    print(f"Checks that were turned off, in runs that never had any: {ratio(*in_turns(runs, sides))}")
    in_hip = Stop("in gfx12 code", [ROOT / "target/fixtures/hip/history", 3000], HIP_HISTORY, "@churn-last")
    for stop in (ponder("in one wave", 16, 1_000_000, "@ponder-last"), churn("among six waves", 96, 20_000), in_hip):
        time_steps_back(lanescope, stop)
    for stop in (ponder("of private memory", 256, 400_000, "@ponder-last"), churn("of writes", 96, 200_000)):
        weigh_history(lanescope, stop, 128)


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--kernel", help="time this kernel alone")
    parser.add_argument("--costs", action="store_true", help="measure what checks and history cost")
    parser.add_argument("--alone", action="store_true", help="with --costs, leave out Oclgrind, which takes minutes")
    options = parser.parse_args()

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print_conditions(options.runs)
    plain, peer = [options.lanescope, "run"], ["oclgrind", "--num-threads", "1"]
    if not options.costs:
        runners = {"lanescope": [*plain, "--"], "Oclgrind": peer}
        compare(runners, [("Oclgrind", "lanescope")], options.runs, options.kernel)
        return
    debug = [options.lanescope, "debug", "--batch", "--ex", "run", "--set", "gpu=builtin"]
    runners = {
        "plain": [*plain, "--"],
        "checks": [*plain, "--check", "all", "--"],
        "Oclgrind": [*peer, "--data-races", "--uninitialized"],
        "debug": [*debug, "--set", "historyMiB=0", "--"],
        "history": [*debug, "--"],
    }
    pairs = [("checks", "plain"), ("history", "debug"), ("Oclgrind", "checks")]
    if options.alone:
        del runners["Oclgrind"], pairs[-1]
    compare(runners, pairs, options.runs, options.kernel)
    if not options.kernel:
        measure_history(options.lanescope, options.runs)


if __name__ == "__main__":
    main()
