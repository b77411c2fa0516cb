#!/usr/bin/env python3
"""Times host debugging through DAP, beside the DAP server of gdb 14 or later, and checks what both show."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SOURCE = Path(__file__).resolve().with_name("host.cpp")
HITS = 20_000
STEPS = 200
ROWS = [
    ("start to first stop", "ms"),
    ("a conditional hit", "us"),
    ("a step, stack and locals", "ms"),
    ("peak memory", "MiB"),
]

Json = dict[str, Any]


class Session:
    """A client that checks nothing, so that the server's time is what is measured."""

    def __init__(self, command: list[str]) -> None:
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.seq = 0
        self.backlog: list[Json] = []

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
            if message.get("event") in {None, "initialized", "stopped"}:
                self.backlog.append(message)
        self.backlog.remove(found[0])
        if found[0].get("success") is False:
            sys.exit(f"{self.server.args!r} refused: {found[0]}")
        body: Json = found[0].get("body", {})
        return body

    def request(self, command: str, **arguments: Any) -> Json:
        return self.receive("request_seq", self.send(command, **arguments))

    def break_at(self, marker: str, **options: str) -> None:
        line = next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if f"@{marker}" in text)
        self.request("setBreakpoints", source={"path": str(SOURCE)}, breakpoints=[{"line": line, **options}])

    def move(self, command: str, thread: int) -> None:
        self.request(command, threadId=thread)
        self.receive("event", "stopped")

    def locals(self, thread: int) -> dict[str, str]:
        frame = self.request("stackTrace", threadId=thread, levels=20)["stackFrames"][0]
        scope = next(s for s in self.request("scopes", frameId=frame["id"])["scopes"] if s["name"] == "Locals")
        variables = self.request("variables", variablesReference=scope["variablesReference"])["variables"]
        return {variable["name"]: variable["value"] for variable in variables}


def measure(command: list[str], program: Path) -> list[float]:
    """One figure for each of ROWS."""
    start = time.perf_counter()
    session = Session(command)
    session.request("initialize", adapterID="bench", linesStartAt1=True, columnsStartAt1=True)
    session.send("launch", program=str(program))
    session.receive("event", "initialized")
    session.break_at("start")
    session.request("configurationDone")
    thread = session.receive("event", "stopped")["threadId"]
    first_stop = time.perf_counter() - start

    session.break_at("hot", condition=f"turn == {HITS}")
    start = time.perf_counter()
    session.move("continue", thread)
    hit = (time.perf_counter() - start) / HITS
    session.request("setBreakpoints", source={"path": str(SOURCE)}, breakpoints=[])

    start = time.perf_counter()
    for _ in range(STEPS):
        session.move("next", thread)
        shown = session.locals(thread)
    step = (time.perf_counter() - start) / STEPS
    if int(shown["total"]) != sum(range(HITS + STEPS // 2)):
        sys.exit(f"{command[0]} showed wrong values: {shown}")

    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{session.server.pid}/status").read_text())[0])
    session.request("disconnect", terminateDebuggee=True)
    session.server.communicate()
    return [first_stop * 1e3, hit * 1e6, step * 1e3, peak / 1024]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanescope", default=str(ROOT / "target/release/lanescope"), help="a release build")
    parser.add_argument("--gdb", default="gdb")
    parser.add_argument("--runs", type=int, default=5, help="sessions on each side (default: 5)")
    options = parser.parse_args()
    version = subprocess.run([options.gdb, "--version"], check=True, capture_output=True, text=True).stdout.split("\n")[
        0
    ]
    if int(version.split()[-1].split(".")[0]) < 14:
        sys.exit(f"{version} has no DAP server. Get one with: micromamba create -p DIR -c conda-forge gdb=18.1")

    # Both sides then read the system's debug info, wherever this gdb was installed.
    same_files = ["-iex", "set debug-file-directory /usr/lib/debug"]
    servers = [options.lanescope, "dap"], [options.gdb, "-nx", "-q", *same_files, "-i", "dap"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "host"
        subprocess.run(["g++", "-g", SOURCE, "-o", program], check=True)
        # The two sides take turns, so that a change in the machine's load falls on both.
        rounds = [[measure(server, program) for server in servers] for _ in range(options.runs)]
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    print(f"{processor}, load {os.getloadavg()[0]:.1f}; {version}; medians of {options.runs} runs")
    print(f"{'':32}{'lanescope':>10}{'gdb':>10}{'ratio':>8}")
    for row, (task, unit) in enumerate(ROWS):
        ours, theirs = (statistics.median(sides[side][row] for sides in rounds) for side in (0, 1))
        print(f"{task + ', ' + unit:32}{ours:10.2f}{theirs:10.2f}{theirs / ours:8.1f}")


if __name__ == "__main__":
    main()
