"""Whoever is killed, and whenever, nothing hangs and nothing is left behind.

A moment is a number of requests. The kill follows the last one at once, so it races with the work that it asks for.
"""

import contextlib
import json
import os
import random
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness.client import has_ended
from harness.debugger import Debugger
from harness.paths import LANESCOPE, PATIENCE_SECONDS
from harness.programs import REDUCE, host

SEED = int(os.environ.get("LANESCOPE_FUZZ_SEED", "1"))


class Killed(Exception):
    pass


class Doomed(Debugger):
    def __init__(self, folder, victim, moment):
        super().__init__({"TMPDIR": str(folder)})
        self.victim, self.moment = victim, moment

    def send_message(self, message, checked=True):
        seq = super().send_message(message, checked)
        if seq < self.moment or (self.victim == "program" and not self.debuggees) or not self.victim:
            return seq
        victim, self.victim = self.victim, None
        if victim == "editor":
            assert self.server.stdin
            self.server.stdin.close()
        elif victim == "debugger":
            self.server.kill()
        elif victim == "worker":
            os.kill(self.worker_pid(), signal.SIGKILL)
        else:
            # After the last request the program may end by itself first.
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self.debuggees[0], signal.SIGKILL)
        raise Killed


def processes_with(setting):
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if setting.encode() in (folder / "environ").read_bytes().split(b"\0"):
                yield os.pidfd_open(int(folder.name))


def assert_nothing_is_left(folder):
    while survivors := list(processes_with(f"TMPDIR={folder}")):
        assert all(map(has_ended, survivors)), "a process lives on"
        for pidfd in survivors:
            os.close(pidfd)
    assert list(folder.iterdir()) == []


def moments(first, last, count):
    return sorted(random.Random(SEED).sample(range(first, last), count))


def debug_a_kernel(dap):
    dap.launch(REDUCE, gpu="builtin")
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "reduce"}])
    dap.run()
    for _ in range(3):
        dap.step()
    dap.request("setFunctionBreakpoints", breakpoints=[])
    dap.go("continue")


@pytest.mark.parametrize("moment", moments(2, 14, 7))
@pytest.mark.parametrize("victim", ["editor", "debugger", "worker", "program"])
def test_a_launched_session(tmp_path, victim, moment):
    with contextlib.closing(Doomed(tmp_path, victim, moment)) as dap:
        with pytest.raises(Killed):
            debug_a_kernel(dap)
        if victim == "program":
            dap.response(dap.next_seq - 1)
            dap.until(lambda: dap.seen("terminated") or not dap.responses.get(2, {}).get("success", True), "the end")
    assert_nothing_is_left(tmp_path)


def code_of(pid):
    maps = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        spans = [[int(end, 16) for end in it[0].split("-")] for it in maps if "x" in it[1] and "/" in it[-1]]
        return [os.pread(memory.fileno(), end - start, start) for start, end in spans]


def debug_a_running_program(dap, pid):
    dap.initialize()
    attaching = dap.send("attach", pid=pid, gpu="none")
    dap.wait("initialized")
    dap.break_at("spin")
    dap.request("configurationDone")
    dap.body(attaching)
    dap.wait_stop(0)
    dap.step()
    dap.clear_breakpoints()
    dap.break_at("spin", condition="0")
    dap.go("continue")
    dap.threads()


@pytest.mark.parametrize("moment", moments(2, 11, 6))
@pytest.mark.parametrize("victim", ["editor", "debugger"])
def test_a_program_that_was_attached_to_runs_on_unpatched(tmp_path, victim, moment):
    spin = host("spin")
    with subprocess.Popen([spin.path], stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout and program.stdout.readline()
            before = code_of(program.pid)
            with contextlib.closing(Doomed(tmp_path, victim, moment)) as dap:
                dap.program = spin
                with pytest.raises(Killed):
                    debug_a_running_program(dap, program.pid)
                dap.debuggees.clear()
            assert_nothing_is_left(tmp_path)
            assert code_of(program.pid) == before
            program.terminate()
            assert program.wait(PATIENCE_SECONDS) == -signal.SIGTERM
        finally:
            program.kill()


def test_an_attached_program_is_freed_when_an_editor_that_reads_nothing_kills_the_server():
    def frame(seq, command, arguments):
        body = json.dumps({"seq": seq, "type": "request", "command": command, "arguments": arguments}).encode()
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    spin = host("spin")
    with contextlib.ExitStack() as stack:
        program = stack.enter_context(subprocess.Popen([spin.path], stdout=subprocess.PIPE))
        stack.callback(program.kill)
        assert program.stdout and program.stdout.readline()
        before = code_of(program.pid)
        server = stack.enter_context(
            subprocess.Popen([LANESCOPE, "dap"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        stack.callback(server.kill)
        assert server.stdin and server.stdout
        log_point = {"line": spin.line("spin"), "logMessage": "x" * (4 << 20)}
        requests = [
            ("initialize", {"adapterID": "lanescope"}),
            ("attach", {"pid": program.pid, "gpu": "none"}),
            ("setBreakpoints", {"source": {"path": str(spin.source)}, "breakpoints": [log_point]}),
            ("configurationDone", {}),
        ]
        server.stdin.write(b"".join(frame(seq, *request) for seq, request in enumerate(requests, 1)))
        server.stdin.flush()
        heard = b""
        while b"xxxx" not in heard:
            assert select.select([server.stdout], [], [], PATIENCE_SECONDS)[0]
            heard += os.read(server.stdout.fileno(), 4096) or pytest.fail(f"the server ended: {heard!r}")
        # Each of these needs an answer, for which the unread lines leave no room.
        server.stdin.write(b"".join(frame(seq, "setBreakpoints", requests[2][1]) for seq in range(5, 8)))
        server.stdin.flush()
        server.terminate()
        server.wait(PATIENCE_SECONDS)
        assert code_of(program.pid) == before
        program.terminate()
        assert program.wait(PATIENCE_SECONDS) == -signal.SIGTERM
