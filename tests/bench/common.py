"""What the benchmarks share: a bare DAP client, and ratios with their spread."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
LAUNCH = ROOT / "target/fixtures/opencl/launch"
KERNELS = ROOT / "tests/bench/kernels.cl"

Json = dict[str, Any]
T = TypeVar("T")


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--lanescope", default=str(ROOT / "target/release/lanescope"), help="a release build")
    parser.add_argument("--runs", type=int, default=5, help="runs on each side (default: 5)")
    return parser


def print_conditions(runs: int) -> None:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} of the cores of {processor}, load {os.getloadavg()[0]:.1f}; medians of {runs} runs")


def in_turns(runs: int, sides: Sequence[Callable[[], T]]) -> list[Sequence[T]]:
    """The results of each side. They take turns, so that a change in the machine's load falls on all of them."""
    return list(zip(*([side() for side in sides] for _ in range(runs)), strict=True))


def ratio(above: Sequence[float], below: Sequence[float]) -> str:
    """The median of each turn's ratio, with the least and the greatest."""
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    return f"{statistics.median(ratios):.3g} ({min(ratios):.3g} to {max(ratios):.3g})"


def kernel_seconds(output: str) -> float:
    return float(re.findall(r"seconds: (\S+)", output)[0])


def line_of(source: Path, text: str) -> int:
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if text in line)


class Session:
    """A client that checks nothing, so that the server's time is what is measured."""

    def __init__(self, command: list[str]) -> None:
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.seq = 0
        self.backlog: list[Json] = []
        self.output = ""

    def send(self, command: str, **arguments: Any) -> int:
        assert self.server.stdin
        self.seq += 1
        body = json.dumps({"seq": self.seq, "type": "request", "command": command, "arguments": arguments}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()
        return self.seq

    def receive(self, key: str, value: object) -> Json:
        assert self.server.stdout
        while not (found := [message for message in self.backlog if message.get(key) == value]):
            size = int(self.server.stdout.readline().split()[1])
            message = json.loads(self.server.stdout.read(size + 2))
            if message.get("event") in {None, "initialized", "stopped", "exited"}:
                self.backlog.append(message)
            elif message["event"] == "output":
                self.output += message["body"]["output"]
        self.backlog.remove(found[0])
        if found[0].get("success") is False:
            sys.exit(f"{self.server.args!r} refused: {found[0]}")
        body: Json = found[0].get("body", {})
        return body

    def request(self, command: str, **arguments: Any) -> Json:
        return self.receive("request_seq", self.send(command, **arguments))

    def open(self, command: str, **keys: Any) -> None:
        self.request("initialize", adapterID="bench", linesStartAt1=True, columnsStartAt1=True)
        self.send(command, **keys)
        self.receive("event", "initialized")

    def break_at(self, source: Path, text: str, **options: str) -> None:
        breakpoints = [{"line": line_of(source, text), **options}]
        self.request("setBreakpoints", source={"path": str(source)}, breakpoints=breakpoints)

    def run_to_stop(self) -> int:
        self.request("configurationDone")
        return int(self.receive("event", "stopped")["threadId"])

    def move(self, command: str, thread: int) -> None:
        self.request(command, threadId=thread)
        self.receive("event", "stopped")

    def locals(self, thread: int) -> dict[str, str]:
        frame = self.request("stackTrace", threadId=thread, levels=20)["stackFrames"][0]
        scope = next(s for s in self.request("scopes", frameId=frame["id"])["scopes"] if s["name"] == "Locals")
        variables = self.request("variables", variablesReference=scope["variablesReference"])["variables"]
        return {variable["name"]: variable["value"] for variable in variables}

    def close(self) -> float:
        """Returns the peak memory in MiB of the server, with the copy of itself that it may have forked."""
        parent = Path(f"/proc/{self.server.pid}")
        children = (Path("/proc", pid) for pid in (parent / "task" / parent.name / "children").read_text().split())
        processes = [parent, *(child for child in children if (child / "exe").resolve() == (parent / "exe").resolve())]
        peak = sum(int(re.findall(r"VmHWM:\s*(\d+)", (it / "status").read_text())[0]) for it in processes)
        self.request("disconnect", terminateDebuggee=True)
        self.server.communicate()
        return peak / 1024
