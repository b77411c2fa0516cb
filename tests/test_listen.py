"""`dap --listen`."""

import concurrent.futures
import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import stat
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import pytest

from harness.client import has_ended
from harness.paths import LANESCOPE, PATIENCE_SECONDS
from harness.programs import execute, host

NOBODY = 65534


@contextlib.contextmanager
def listening(address: str) -> Iterator[tuple[subprocess.Popen[str], str]]:
    command = [str(LANESCOPE), "dap", "--listen", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server, server.stdout.readline().removeprefix("Listening on ").strip()
        finally:
            server.terminate()


class Connection:
    def __init__(self, address: str) -> None:
        kind, _, rest = address.partition(":")
        with socket.socket(socket.AF_UNIX if kind == "unix" else socket.AF_INET) as connection:
            connection.settimeout(PATIENCE_SECONDS)
            connection.connect(rest if kind == "unix" else (kind, int(rest)))
            self.stream = connection.makefile("rwb")

    def send(self, command: str, **arguments: object) -> None:
        body = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments}).encode()
        self.stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.stream.flush()

    def event(self, name: str) -> Any:
        while True:
            length = int(self.stream.readline().split(b":")[1])
            message = json.loads(self.stream.read(length + 2))
            if message.get("event") == name:
                return message["body"]

    def launch(self) -> int:
        """Returns a pidfd of the program."""
        self.send("initialize", adapterID="lanescope")
        self.send("launch", program=str(host("spin").path), gpu="none")
        return os.pidfd_open(self.event("process")["systemProcessId"])


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_each_connection_is_a_session_that_ends_with_it_or_with_the_server(kind, tmp_path):
    with listening("127.0.0.1:0" if kind == "tcp" else f"unix:{tmp_path}/s") as (server, address):
        first, second = Connection(address), Connection(address)
        programs = first.launch(), second.launch()
        first.stream.close()
        assert has_ended(programs[0])
        second.send("configurationDone")
        assert second.event("output")["output"].startswith("pid:")
        server.terminate()
        assert server.wait(PATIENCE_SECONDS) == 0
        assert has_ended(programs[1])
        assert not list(tmp_path.iterdir())


def test_a_socket_file_is_private_and_replaces_only_an_abandoned_socket(tmp_path):
    path = tmp_path / "s"
    with listening(f"unix:{path}") as (server, _):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert "is in use" in execute([LANESCOPE, "dap", "--listen", f"unix:{path}"]).stderr
        server.send_signal(signal.SIGKILL)
    with listening(f"unix:{path}") as (_, address):
        assert address == f"unix:{path}"
    path.write_text("mine")
    assert "is in use" in execute([LANESCOPE, "dap", "--listen", f"unix:{path}"]).stderr
    assert path.read_text() == "mine"


def test_a_connection_waits_until_the_server_has_descriptors_again_and_it_does_not_spin(dap, tmp_path):
    with listening(f"unix:{tmp_path}/s") as (server, address):
        limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        connection = Connection(address)
        assert server.stderr and "Too many open files" in server.stderr.readline()
        # During a whole session elsewhere, a server that spins tries until its complaints fill their pipe.
        dap.run_to(host("spin"), "spin")
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
        with concurrent.futures.ThreadPoolExecutor() as reader:
            attempts = reader.submit(lambda: sum("Too many open files" in line for line in server.stderr or ()))
            try:
                program = connection.launch()
            finally:
                server.terminate()
        assert attempts.result() < 300
    assert has_ended(program)


@pytest.mark.parametrize(("address", "message"), [("0.0.0.0:0", "only loopback"), ("4711", "127.0.0.1:PORT")])
def test_other_addresses_are_refused(address, message):
    result = execute([LANESCOPE, "dap", "--listen", address])
    assert result.returncode == 2 and message in result.stderr


def test_another_user_is_hung_up_on():
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if as_root and not (shutil.which("sudo") and execute([*as_root, "true"]).returncode == 0):
        pytest.skip("it takes root, or sudo with no password, to connect as another user")
    with listening("127.0.0.1:0") as (server, address):
        client = (
            "import os, socket, encodings.idna\n"
            f"os.setuid({NOBODY})\n"
            f"print(socket.create_connection(('127.0.0.1', {address.split(':')[1]})).recv(1))"
        )
        assert execute([*as_root, sys.executable, "-c", client]).stdout == "b''\n"
        assert server.stderr and f"another user, {NOBODY}" in server.stderr.readline()
