"""Holding a server up, and talking to it meanwhile."""

import contextlib
import fcntl
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

from .client import has_ended
from .debugger import Debugger
from .paths import PATIENCE_SECONDS


def type_in(dap: Debugger, text: str) -> int:
    return dap.send("evaluate", expression=text, frameId=dap.frame_id(), context="repl")


def wait_progress(dap: Debugger, seq: int) -> None:
    def is_shown() -> bool:
        return any(event.get("requestId") == seq for event in dap.seen("progressStart"))

    dap.until(lambda: is_shown() or seq in dap.responses, "progress")
    assert seq not in dap.responses


def wait_until_read(dap: Debugger) -> None:
    """Returns when the server has read all that was sent: a malformed request is refused ahead of the queue."""
    malformed = dap.send_message({"type": "request", "command": "threads", "arguments": 0}, checked=False)
    assert not dap.response(malformed)["success"]


def cancel_unanswered(dap: Debugger, seq: int) -> None:
    dap.send("cancel", requestId=seq)
    wait_until_read(dap)


def cancel(dap: Debugger, seq: int) -> None:
    dap.request("cancel", requestId=seq)
    assert dap.response(seq)["message"] == "cancelled"


def leave(dap: Debugger, way: str) -> None:
    """By `disconnect`, or by the `end of input`. The server and its program must end."""
    assert dap.server.stdin
    if way == "disconnect":
        dap.request("disconnect")
    else:
        dap.server.stdin.close()
    assert dap.server.wait(PATIENCE_SECONDS) == 0
    assert all(map(has_ended, dap.debuggees))


@contextlib.contextmanager
def slow_to_open(path: Path) -> Iterator[Callable[[], bool]]:
    """A lease holds up whoever else opens the file, as a slow disk would. Gives a test that nobody has tried."""
    with path.open() as file:
        # The notice that somebody waits would otherwise be SIGIO, which kills.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_WRLCK


def attach(dap: Debugger, pid: int, marker: str, **keys: object) -> None:
    """Returns when `dap.program`, which runs as that process, has stopped at the marker."""
    dap.initialize()
    attaching = dap.send("attach", pid=pid, **keys)
    dap.wait("initialized")
    dap.break_at(marker)
    dap.request("configurationDone")
    dap.body(attaching)
    dap.wait_stop(0)
