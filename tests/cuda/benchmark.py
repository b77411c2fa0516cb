#!/usr/bin/env python3
"""Times Lanescope, through DAP, beside cuda-gdb, through its machine interface. It needs a card.

usage: benchmark.py [--runs N] [--audit N] [--alone] [TASKS...]
Every answer is checked. A time runs from the first byte of a request to the last byte of its answer.
"""

import argparse
import collections
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import cuda
from harness.debugger import Debugger
from harness.programs import Program
from harness.schema import Json

CROWD = cuda.program("crowd")
AUDITED = [
    (CROWD, "stop"),
    (cuda.program("crowd-ragged"), "stop"),
    (cuda.program("chain", "4096", "256", "10"), "count"),
]
TORCH = cuda.script("torch_add")
TORCH_KERNEL = "at::native::vectorized_elementwise_kernel"
LOCALS = ["id", "lane", "value", "triple", "sum", "half", "table", "pair"]
Times = dict[str, float]

START, WAVES, LANES, SPREAD, STEPS = (
    "Start to first kernel stop",
    "All resident waves, with lines",
    "8 locals over 32 lanes",
    "One variable over 256 waves",
    "20 steps",
)
BY_IDS, BY_VALUE, PYTORCH = (
    "A condition on ids over 1M work-items",
    "A condition on a value over 65,536 work-items",
    "PyTorch, start to first kernel stop",
)
# The blocks, the condition and the thread that it picks.
CONDITIONS = {
    BY_IDS: (4096, "blockIdx.x == 3906 && threadIdx.x == 64", 1_000_000),
    BY_VALUE: (256, "value == 120001", 60_000),
}


class Lanescope(Debugger):
    """Checks no schema, and notes when each message has arrived."""

    def __init__(self) -> None:
        self.began = self.arrived = time.perf_counter()
        super().__init__()
        self.launch_keys = {"gpu": "hardware"}

    def send_message(self, message: Json, checked: bool = True) -> int:
        return super().send_message(message, checked=False)

    def _receive(self, frame: bytes) -> None:
        self.arrived = time.perf_counter()
        message = json.loads(frame)
        if message["type"] == "response":
            self.responses[message["request_seq"]] = message
        else:
            self.events.append(message)

    def lap(self) -> float:
        """The time from the last lap to the last message."""
        took, self.began = self.arrived - self.began, time.perf_counter()
        return took


class CudaGdb:
    def __init__(self, program: Program) -> None:
        self.began = time.perf_counter()
        command = ["cuda-gdb", "-q", "-nx", "-i", "mi", "--args", str(program.path), *program.args]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        self.do("set breakpoint pending on")

    def ask(self, line: str, until: bytes) -> str:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()
        lines = []
        for answer in self.process.stdout:
            lines.append(answer)
            assert not answer.startswith(b"^error"), answer
            if answer.startswith(until):
                return b"".join(lines).decode(errors="replace")
        raise EOFError(f"cuda-gdb ended during {line}")

    def do(self, *commands: str) -> str:
        """Many commands go as one script, so that they cost one round trip."""
        with tempfile.NamedTemporaryFile("w", suffix=".gdb") as script:
            print(*commands, sep="\n", file=script, flush=True)
            return self.ask(f'-interpreter-exec console "source {script.name}"', b"^done")

    def go(self, command: str) -> str:
        return self.ask(f"-exec-{command}", b"*stopped")

    def lap(self) -> float:
        before, self.began = self.began, time.perf_counter()
        return self.began - before

    def close(self) -> None:
        with contextlib.suppress(EOFError, AssertionError, BrokenPipeError):
            self.do("kill")
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def our_stop() -> Times:
    with contextlib.closing(Lanescope()) as dap:
        dap.run_to(CROWD, "stop")
        times = {START: dap.lap()}
        thread, frame = dap.thread, dap.frames()[0]["id"]

        dap.lap()
        waves = dap.request("lanescope/waves", count=16384)
        times[WAVES] = dap.lap()
        assert len(waves["waves"]) == waves["resident"] and all("line" in wave for wave in waves["waves"])

        dap.lap()
        rows = dap.request("lanescope/laneWatch", expressions=LOCALS, frameId=frame)["rows"]
        times[LANES] = dap.lap()
        assert [row["cells"][2]["number"] for row in rows] == [2 * row["global"][0] + 1 for row in rows]
        assert len(rows) == 32 and not any("<" in cell["value"] for row in rows for cell in row["cells"])

        dap.lap()
        rows = dap.request("lanescope/laneWatch", expressions=["id"], scope="resident", start=32, count=8192)["rows"]
        times[SPREAD] = dap.lap()
        known = [row for row in rows if "number" in row["cells"][0]]
        assert len(rows) == 8192 and len(known) > 4096
        assert all(row["cells"][0]["number"] == row["global"][0] for row in known)

        dap.clear_breakpoints()
        dap.lap()
        for _ in range(20):
            dap.wait_stop(dap.go("next", threadId=thread))
            line = dap.frames(thread)[0]["line"]
        times[STEPS] = dap.lap()
        assert line == CROWD.line("twentieth")
    return times


def their_stop() -> Times:
    with contextlib.closing(CudaGdb(CROWD)) as gdb:
        gdb.do(f"break crowd.cu:{CROWD.line('stop')}")
        assert "breakpoint-hit" in gdb.go("run")
        times = {START: gdb.lap()}

        rows = gdb.do("set cuda coalescing off", "info cuda threads lane 0").count("crowd.cu")
        times[WAVES] = gdb.lap()
        assert rows > 4096

        gdb.do(*(line for lane in range(32) for line in (f"cuda lane {lane}", *(f"print {name}" for name in LOCALS))))
        times[LANES] = gdb.lap()

        places = (f"cuda sm {1 + warp // 64} warp {warp % 64} lane {lane}" for warp in range(256) for lane in range(32))
        home = re.findall(r"block \(\d+,0,0\), thread \(\d+,0,0\)", gdb.do("cuda block thread"))[0]
        gdb.lap()
        gdb.do(*(line for place in places for line in (place, "print id")))
        times[SPREAD] = gdb.lap()

        gdb.do(f"cuda {home.replace(', ', ' ')}", "delete")
        gdb.lap()
        stops = [gdb.go("next") for _ in range(20)]
        times[STEPS] = gdb.lap()
        assert f'line="{CROWD.line("twentieth")}"' in stops[-1]
    return times


def our_condition(task: str) -> Times:
    blocks, condition, thread = CONDITIONS[task]
    with contextlib.closing(Lanescope()) as dap:
        dap.launch(CROWD.with_args(blocks))
        dap.break_at("stop", condition=condition)
        dap.start()
        dap.until(lambda: dap.seen("stopped") or dap.seen("terminated"), "a stop")
        if not dap.seen("stopped"):
            print(f"Lanescope lost the hit: {task}", flush=True)
            return {}
        times = {task: dap.lap()}
        assert dap.value("id") == thread
    return times


def their_condition(task: str) -> Times:
    blocks, condition, thread = CONDITIONS[task]
    with contextlib.closing(CudaGdb(CROWD.with_args(blocks))) as gdb:
        # It rejects a condition on device variables until their module is loaded.
        gdb.do("set cuda break_on_launch application")
        gdb.go("run")
        gdb.do("set cuda break_on_launch none", f"break crowd.cu:{CROWD.line('stop')} if {condition}")
        answer = ""
        with contextlib.suppress(EOFError):
            answer = gdb.go("continue")
        if "breakpoint-hit" not in answer:
            print(f"cuda-gdb lost the hit, or died: {task}", flush=True)
            return {}
        times = {task: gdb.lap()}
        assert f"= {thread}" in gdb.do("print id")
    return times


def our_torch() -> Times:
    with contextlib.closing(Lanescope()) as dap:
        dap.launch(TORCH)
        dap.request("setFunctionBreakpoints", breakpoints=[{"name": TORCH_KERNEL}])
        dap.run()
        times = {PYTORCH: dap.lap()}
        assert "GPU" in dap.thread_name()
    return times


def their_torch() -> Times:
    with contextlib.closing(CudaGdb(TORCH)) as gdb:
        gdb.do("set cuda break_on_launch application")
        assert "vectorized_elementwise_kernel" in gdb.go("run")
        return {PYTORCH: gdb.lap()}


def audit(program: Program, marker: str) -> str:
    with contextlib.closing(Lanescope()) as dap:
        dap.launch(program)
        dap.break_at(marker, condition="$lane == 0", logMessage="passed")
        assert dap.run_to_exit() == 0
        assert not re.search(r"wrong: [1-9]", dap.output("stdout")), "an instruction ran twice"
        return f"{cuda.logged(dap, 'passed')}{' and a warning' * ('may be lost' in dap.console())}"


TASKS: Mapping[str, tuple[Callable[[], Times], Callable[[], Times]]] = {
    "stop": (our_stop, their_stop),
    "ids": (lambda: our_condition(BY_IDS), lambda: their_condition(BY_IDS)),
    "value": (lambda: our_condition(BY_VALUE), lambda: their_condition(BY_VALUE)),
    "torch": (our_torch, their_torch),
}


def table(ours: Mapping[str, list[float]], theirs: Mapping[str, list[float]]) -> Iterator[str]:
    for task, times in ours.items():
        our, their = statistics.median(times), statistics.median(theirs.get(task) or [float("nan")])
        runs = f"{len(times)} and {len(theirs.get(task, []))} runs"
        yield f"| {task} | {our * 1e3:,.1f} ms | {their * 1e3:,.1f} ms | {their / our:.1f}x | {runs} |"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", help=f"some of {', '.join(TASKS)}; all by default")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--audit", type=int, default=10, help="runs of the audit for lost hits")
    parser.add_argument("--alone", action="store_true", help="leave out cuda-gdb")
    options = parser.parse_args()
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    for program, marker in AUDITED if options.audit else ():
        counts = (audit(program, marker) for _ in range(options.audit))
        print(f"Seen of 32768 warps in {program.path.name}:", *counts, flush=True)
    for name in options.tasks or TASKS:
        sides: list[dict[str, list[float]]] = [collections.defaultdict(list) for _ in range(2)]
        for _ in range(options.runs):
            for side, run in zip(sides, TASKS[name][: 1 if options.alone else 2], strict=False):
                for task, took in run().items():
                    side[task].append(took)
        print(*table(*sides), sep="\n", flush=True)


if __name__ == "__main__":
    main()
