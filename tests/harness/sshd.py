"""A real sshd on loopback with throw-away keys, behind a link that a test can cut or freeze.

Neither end reads or writes anything in the user's own home folder.
"""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from .paths import PATIENCE_SECONDS

SSHD = Path("/usr/sbin/sshd")
# Every name leads to our sshd. MPI takes this one for another node, and needs no name server for it.
NODE = "127.0.0.2"


def _new_key(path: Path) -> str:
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


class Sshd:
    """Run `ssh` with `env`. The hosts `unknown`, `changed` and `stranger` fail as their names say."""

    def __init__(self, folder: Path) -> None:
        if not SSHD.exists():
            pytest.skip("sshd is missing; tests/run installs it")
        if os.geteuid() == 0:
            # Where sshd confines its unprivileged half. Its service would make it.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self.folder, self.home, self.tmp, self.bin = folder, folder / "home", folder / "tmp", folder / "far-bin"
        self.ssh = folder / "bin" / "ssh"
        for made in (self.home, self.tmp, self.bin, self.ssh.parent):
            made.mkdir()
        self.env = {"PATH": f"{self.ssh.parent}:{os.environ['PATH']}"}
        self.options: list[str] = []
        self.is_frozen = False
        self._ends: list[socket.socket] = []
        self._daemons: list[subprocess.Popen[bytes]] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._configure()
        threading.Thread(target=self._accept, daemon=True).start()

    def _configure(self) -> None:
        folder = self.folder
        (folder / "known").write_text(f"ours {_new_key(folder / 'host')}changed {_new_key(folder / 'other')}")
        _new_key(folder / "user")
        (folder / "sshd_config").write_text(f"""
            HostKey "{folder}/host"
            AuthorizedKeysFile "{folder}/user.pub"
            StrictModes no
            PermitUserRC no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            SetEnv "HOME={self.home}" "TMPDIR={self.tmp}" "PATH={self.bin}:/usr/bin:/bin" LANESCOPE_NODE={NODE}
        """)
        (folder / "ssh_config").write_text(f"""
            Host unknown
                HostKeyAlias unknown
            Host changed
                HostKeyAlias changed
            Host stranger
                IdentityFile "{folder}/other"
            Host * !stranger
                IdentityFile "{folder}/user"
            Host *
                HostName 127.0.0.1
                Port {self.port}
                HostKeyAlias ours
                IdentitiesOnly yes
                IdentityAgent none
                UserKnownHostsFile "{folder}/known"
                GlobalKnownHostsFile /dev/null
                UpdateHostKeys no
        """)
        command = shlex.join([shutil.which("ssh") or "ssh", "-F", str(folder / "ssh_config")])
        self.ssh.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.ssh.chmod(0o755)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                far, theirs = socket.socketpair()
                command: list[str | Path] = [
                    SSHD,
                    "-i",
                    "-f",
                    self.folder / "sshd_config",
                    "-E",
                    self.folder / "log",
                    *self.options,
                ]
                with theirs:
                    self._daemons.append(subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno()))
                self._ends += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not self.is_frozen:
                    sink.sendall(data)
        if not self.is_frozen:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_WR)

    def cut(self) -> None:
        for end in self._ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def freeze(self) -> None:
        """Loses all traffic and tells neither end, as a network that has gone away does."""
        self.is_frozen = True

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for daemon in self._daemons:
            daemon.wait(PATIENCE_SECONDS)
        for end in (self._listener, *self._ends):
            end.close()


@pytest.fixture
def sshd(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sshd]:
    daemon = Sshd(tmp_path_factory.mktemp("sshd"))
    yield daemon
    daemon.close()
