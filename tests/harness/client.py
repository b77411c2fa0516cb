"""A DAP client over stdio. It checks all traffic, waits only on messages, and leaves no process behind."""

import contextlib
import json
import os
import queue
import re
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import schema
from .paths import LANESCOPE, PATIENCE_SECONDS
from .schema import Json


class RequestFailed(Exception):
    """The server answered with `success: false`."""


def has_ended(pidfd: int) -> bool:
    """Waits for a process, which need not be our child."""
    return bool(select.select([pidfd], [], [], PATIENCE_SECONDS)[0])


class Client:
    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self.events: list[Json] = []
        self.reverse_requests: list[Json] = []
        self.responses: dict[int, Json] = {}
        self.next_seq = 1
        self.debuggees: list[int] = []
        self._last_server_seq = 0
        self._transcript: list[str] = []
        self._inbox: queue.SimpleQueue[bytes | AssertionError] = queue.SimpleQueue()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.server = subprocess.Popen(
            [LANESCOPE, "dap"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        )
        threading.Thread(target=self._read_frames, daemon=True).start()

    def _read_frames(self) -> None:
        stream = self.server.stdout
        assert stream
        with stream:
            while header := stream.readline():
                match = re.fullmatch(rb"Content-Length: (\d+)\r\n", header)
                if not match or stream.readline() != b"\r\n":
                    self._inbox.put(AssertionError(f"bytes outside a message: {header!r}"))
                    return
                self._inbox.put(stream.read(int(match[1])))
        self._inbox.put(AssertionError("the server closed its output"))

    def write(self, data: bytes) -> None:
        assert self.server.stdin
        self._transcript.append(f"-> {data.decode(errors='replace').split(chr(10))[-1]}")
        self.server.stdin.write(data)
        self.server.stdin.flush()

    def write_frame(self, body: bytes) -> None:
        self.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def send_message(self, message: Json, checked: bool = True) -> int:
        seq = self.next_seq
        self.next_seq += 1
        message = {"seq": seq, **message}
        if checked:
            schema.check(message)
        self.write_frame(json.dumps(message).encode())
        return seq

    def send(self, command: str, /, **arguments: Any) -> int:
        """Sends a request without waiting, and returns its `seq`."""
        return self.send_message({"type": "request", "command": command, "arguments": arguments})

    def response(self, seq: int) -> Json:
        self.until(lambda: seq in self.responses, f"the response to request {seq}")
        return self.responses[seq]

    def body(self, seq: int) -> Json:
        response = self.response(seq)
        if not response["success"]:
            raise RequestFailed(response["message"])
        body: Json = response.get("body", {})
        return body

    def request(self, command: str, /, **arguments: Any) -> Json:
        return self.body(self.send(command, **arguments))

    def refusal(self, command: str, /, **arguments: Any) -> str:
        """Sends a request that must fail, and returns the reason."""
        response = self.response(self.send(command, **arguments))
        assert not response["success"], f"{command} succeeded: {response.get('body')}"
        return str(response["message"])

    def until(self, done: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            try:
                frame = self._inbox.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise AssertionError(f"gave up waiting for {what}") from None
            if isinstance(frame, AssertionError):
                self._inbox.put(frame)
                raise AssertionError(f"{frame}, while waiting for {what}")
            self._receive(frame)

    def _receive(self, frame: bytes) -> None:
        self._transcript.append(f"<- {frame.decode()}")
        message = json.loads(frame)
        schema.check(message)
        assert message["seq"] == self._last_server_seq + 1, "sequence numbers must count up from 1"
        self._last_server_seq = message["seq"]
        if message["type"] == "response":
            assert message["request_seq"] not in self.responses, "a request was answered twice"
            self.responses[message["request_seq"]] = message
        elif message["type"] == "request":
            self.reverse_requests.append(message)
        else:
            self.events.append(message)
            if message["event"] == "process":
                with contextlib.suppress(ProcessLookupError):
                    self.debuggees.append(os.pidfd_open(message["body"]["systemProcessId"]))

    def seen(self, name: str, since: int = 0) -> list[Json]:
        """The bodies of the events of this name, from position `since` in `events`."""
        return [event.get("body", {}) for event in self.events[since:] if event["event"] == name]

    def wait(self, name: str, since: int = 0) -> Json:
        self.until(lambda: self.seen(name, since), f"the event {name}")
        return self.seen(name, since)[0]

    def worker_pid(self) -> int:
        """The process that does the work, once it has answered. `server` only stands in for it."""
        return int(Path(f"/proc/{self.server.pid}/task/{self.server.pid}/children").read_text())

    def errors(self) -> str:
        size = os.fstat(self._stderr.fileno()).st_size
        return os.pread(self._stderr.fileno(), size, 0).decode(errors="replace")

    def transcript_tail(self) -> str:
        lines = [line if len(line) <= 700 else f"{line[:700]}..." for line in self._transcript[-30:]]
        return "\n".join([*lines, self.errors()[-3000:]])

    def close(self) -> None:
        """Hangs up, as an editor that quits does. The server and its program must then end by themselves."""
        assert self.server.stdin
        try:
            with contextlib.suppress(BrokenPipeError):
                self.server.stdin.close()
            self.server.wait(PATIENCE_SECONDS)
            assert all(map(has_ended, self.debuggees)), "the program outlived the server"
            assert "panicked" not in self.errors(), self.errors()
        finally:
            if self.server.poll() is None:
                with contextlib.suppress(ValueError, OSError):
                    os.kill(self.worker_pid(), signal.SIGKILL)
                os.killpg(self.server.pid, signal.SIGKILL)
                self.server.wait()
            for pidfd in self.debuggees:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                os.close(pidfd)
            self._stderr.close()
