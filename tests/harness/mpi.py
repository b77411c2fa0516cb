"""MPI jobs under Debian's MPICH."""

import shutil
from collections.abc import Callable

import pytest

from .debugger import Debugger

MPIEXEC = "mpiexec.mpich"
# Keeps the ranks' own traffic in shared memory.
NO_NETWORK = {"UCX_TLS": "self,sm", "HWLOC_COMPONENTS": "-opencl"}


def require_mpich() -> None:
    if not shutil.which(MPIEXEC):
        pytest.skip("MPICH is missing; tests/run installs it")


def open_ranks(parent: Debugger, count: int, new: Callable[[], Debugger]) -> dict[str, Debugger]:
    """Does as an editor does for `startDebugging`, with one breakpoint in the kernel."""
    parent.until(lambda: len(parent.reverse_requests) == count, "the ranks")
    ranks = {}
    for request in parent.reverse_requests:
        assert (request["command"], request["arguments"]["request"]) == ("startDebugging", "launch")
        keys = request["arguments"]["configuration"]
        rank = ranks[keys["name"]] = new()
        rank.launch(parent.program, **keys)
        rank.break_at("store")
        rank.start()
        answer = {"type": "response", "request_seq": request["seq"], "command": request["command"], "success": True}
        parent.send_message(answer)
    for rank in ranks.values():
        rank.wait_stop(0)
    return ranks
