"""AMD's debugger library under test: the stand-in of tests/amd, or a card. docs/amd.md says how to use one."""

import contextlib
import dataclasses
import functools
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest

from . import hip
from .debugger import Debugger
from .paths import LANESCOPE, PATIENCE_SECONDS, ROOT
from .profiles import NEED_BOUNDS, because, folder_for_this_run
from .programs import Program

ON_CARD = os.environ.get("LANESCOPE_AMD") == "card"
LIBRARY = LANESCOPE.with_name("liblanescope_amd_stand_in.so")


@dataclasses.dataclass(frozen=True)
class Settings:
    minor_version: int = 77
    # Whether the library can debug each GPU. The last one runs the kernels.
    agents: Sequence[bool] = (True,)
    # At how many places waves can step over a trap at once. With 0, it is an error to try.
    step_buffers: int = 2
    longest_transfer: int = 4096
    # How many instructions each wave runs between two looks of the debugger.
    slice: int = 20_000
    # Whether a third of the waves run to their ends as they are listed, and a third as they are asked to stop.
    is_restless: bool = False
    is_precise: bool = True
    watchpoints: int = 4
    # How many packets the queue's ring holds. A launch takes two.
    packets: int = 64
    loads_from_memory: bool = False
    is_restricted: bool = False
    knows_dispatches: bool = True
    # Whether the first step over a trap is a fatal error, after which only detaching works.
    fails_fatally: bool = False
    # Whether it fails to list a wave's registers, and to read memory as a wave sees it.
    refuses_reads: bool = False
    # Whether there is a second queue, whose packets cannot be listed.
    has_unreadable_queue: bool = False
    # The functions, without `amd_dbgapi_`, that `StandIn.stalling` and `StandIn.refusing` act on.
    troubled: Sequence[str] = ()
    # Whether a dump's waves are joined in pairs, to waves of 64.
    widens_dumps: bool = False
    # Whether the server's process stays until the program has ended, since the card is in it.
    outlives_debugger: bool = False


@functools.cache
def runtime() -> Path:
    library, source = folder_for_this_run("hsa") / "libhsa-runtime64.so.1", ROOT / "tests/amd/runtime.c"
    subprocess.run(
        ["gcc", "-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", "-o", library, source], check=True
    )
    return library


class StandIn:
    """A server with a card of its own. The test fails if the server breaks one of the library's rules."""

    def __init__(self, request: pytest.FixtureRequest, settings: Settings) -> None:
        assert LIBRARY.exists(), "build the stand-in: cargo build --workspace"
        # A socket's path has to be short.
        self.folder = Path(tempfile.mkdtemp(prefix="lanescope-amd-"))
        (self.folder / "settings.json").write_text(json.dumps(dataclasses.asdict(settings)))
        (self.folder / "librocm-dbgapi.so.0").symlink_to(LIBRARY)
        own = {"STAND_IN_FOLDER": str(self.folder)}
        self.program_env = own | {"LD_LIBRARY_PATH": str(self.folder / "hip"), "LD_PRELOAD": str(runtime())}
        self.server_env = own | {"LD_LIBRARY_PATH": str(self.folder)}
        self.dap: Debugger = request.getfixturevalue("new_debugger")(self.server_env)
        self.dap.launch_keys = {"gpu": "hardware", "env": self.program_env}
        request.addfinalizer(self._close)

    def _lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    @property
    def hardships(self) -> list[str]:
        return self._lines("hardships")

    def wait_for_waves(self) -> None:
        """For a program that runs with no debugger."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(PATIENCE_SECONDS)
            probe.connect(str(self.folder / "busy"))
            probe.recv(1)

    @contextlib.contextmanager
    def stalling(self) -> Iterator[Callable[[], object]]:
        """The troubled functions block meanwhile. Gives a function that waits until one does."""
        with contextlib.ExitStack() as stack:
            listener = stack.enter_context(socket.create_server(str(self.folder / "stall"), family=socket.AF_UNIX))
            listener.settimeout(PATIENCE_SECONDS)
            try:
                yield lambda: stack.enter_context(listener.accept()[0])
            finally:
                (self.folder / "stall").unlink()

    @contextlib.contextmanager
    def refusing(self, only: int | None = None) -> Iterator[Callable[[], bool]]:
        """The troubled functions fail meanwhile, or `only` that call and the next. Gives a test that one has."""
        (self.folder / "refuse").write_text("" if only is None else str(only))
        try:
            yield lambda: (self.folder / "refuse").read_text().startswith("-")
        finally:
            (self.folder / "refuse").unlink()

    def _close(self) -> None:
        assert self.dap.server.stdin
        self.dap.server.stdin.close()
        self.dap.server.wait(PATIENCE_SECONDS)
        complaints = self._lines("complaints")
        shutil.rmtree(self.folder)
        assert complaints == []


def start(request: pytest.FixtureRequest) -> Debugger:
    return StandIn(request, Settings()).dap


def roles(variant: str) -> dict[str, Sequence[Program]]:
    """A card knows no allocation's bounds, so only some of the faults are faults there."""
    programs = hip.roles(variant)
    return programs | {"fault": [fault for fault in programs["fault"] if fault.name in ("null_pointer", "trap")]}


_NOT_ON_A_CARD = {
    **NEED_BOUNDS,
    **because("amd-dbgapi cannot tell finished groups from waiting ones", "kernels_accounts_for_every_group"),
    **because(
        "amd-dbgapi has no host stack for a launch", "the_stop_names_the_kernel_and_the_host_line_that_launched_it"
    ),
}
LEFT_OUT = hip.LEFT_OUT | _NOT_ON_A_CARD
