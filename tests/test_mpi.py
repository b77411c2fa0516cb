"""The launch key `ranks`, under MPICH."""

import os
import signal
from pathlib import Path

import pytest

from harness.client import has_ended
from harness.debugger import Debugger
from harness.mpi import MPIEXEC, NO_NETWORK, open_ranks, require_mpich
from harness.paths import BUILT, FIXTURES, LANESCOPE
from harness.programs import TRANSFORM, Program, execute
from harness.sshd import NODE
from harness.sshd import sshd as sshd

SHARES = BUILT / "mpi/shares"


def job(*args: object, launcher: str | Path = MPIEXEC) -> Program:
    require_mpich()
    sources = (TRANSFORM.source, FIXTURES / "mpi/shares.c")
    return Program("mpi", Path(launcher), sources, env=NO_NETWORK).with_args(*args)


def sums(size: int) -> list[int]:
    return [sum((100 + item + 1000 * rank) * (-1 if item % 2 else 2) for item in range(64)) for rank in range(size)]


def start_job(parent: Debugger, program: Program, **keys: object) -> None:
    parent.client_arguments["supportsStartDebuggingRequest"] = True
    parent.launch(program, **keys)
    parent.break_at("store")
    parent.start()


def test_ranks_0_and_2_of_4_stop_in_their_kernels_and_one_is_reached_through_ssh(sshd, new_debugger):
    nodes = [
        "-launcher",
        "ssh",
        "-launcher-exec",
        sshd.ssh,
        "-localhost",
        "127.0.0.1",
        "-hosts",
        f"127.0.0.1:2,{NODE}:2",
    ]
    parent = new_debugger(sshd.env)
    start_job(parent, job(*nodes, "-n", 4, SHARES), ranks=[0, 2], simdWidth=32)
    ranks = open_ranks(parent, 2, lambda: new_debugger(sshd.env))
    for number in (0, 2):
        rank = ranks[f"rank {number}"]
        assert rank.where() == "store"
        assert rank.lane_values("bias") == [1000 * number] * 32
        assert (f"on {NODE}, through SSH" in rank.console()) == (number == 2)
        assert "launch key" not in rank.console()
    ranks["rank 2"].assign("result", "result + 5")
    for rank in ranks.values():
        rank.clear_breakpoints()
        rank.go("continue")
    assert [rank.wait("exited")["exitCode"] for rank in (*ranks.values(), parent)] == [0, 0, 0]
    assert parent.printed("sums") == [total + 5 * (rank == 2) for rank, total in enumerate(sums(4))]
    assert "waits for the debugger" not in parent.output()


@pytest.mark.parametrize(("keys", "rank"), [({}, 0), ({"ranks": "1"}, 1)])
def test_one_rank_needs_no_second_session(dap, keys, rank):
    dap.run_to(job("-n", 2, SHARES), "store", **keys)
    assert dap.value("bias") == 1000 * rank
    assert dap.finish() == 0
    assert dap.printed("sums") == sums(2) and not dap.reverse_requests


def test_a_script_starts_the_job_and_names_the_wrapper_itself(dap, tmp_path):
    script = tmp_path / "start"
    script.write_text(f'#!/bin/sh\n{MPIEXEC} -n 2 "{LANESCOPE}" rank -- "{SHARES}"\n')
    script.chmod(0o755)
    dap.run_to(job(launcher=script), "store", ranks=[1])
    assert dap.value("bias") == 1000


def test_a_job_on_another_machine_opens_its_ranks_there(sshd, new_debugger):
    parent = new_debugger(sshd.env)
    remote = {"host": "far", "server": str(LANESCOPE), "deploy": True, "directory": "job"}
    start_job(parent, job("-n", 2, SHARES), ranks=[0, 1], cwd=str(BUILT), remote=remote)
    ranks = open_ranks(parent, 2, lambda: new_debugger(sshd.env))
    assert {name: rank.value("bias") for name, rank in ranks.items()} == {"rank 0": 0, "rank 1": 1000}
    assert {rank.wait("process")["name"] for rank in ranks.values()} == {str(sshd.home / "job/mpi/shares")}
    parent.request("disconnect")
    for rank in ranks.values():
        rank.wait("terminated")
        assert has_ended(rank.debuggees[0])


def test_a_rank_that_dies_undebugged_is_reported(dap):
    dap.launch(job("-n", 2, SHARES, 1))
    assert dap.run_to_exit() != 0
    assert "rank 1 was ended by signal: 6 (SIGABRT)" in dap.output()
    assert "rank 0 was killed" in dap.console()


def test_a_rank_that_dies_while_debugged_is_reported(dap):
    dap.run_to(job("-n", 2, SHARES), "store")
    os.kill(dap.wait("process")["systemProcessId"], signal.SIGKILL)
    dap.wait("terminated")
    assert "SIGKILL" in dap.console() and "rank 0 ended with status 137" in dap.output()


@pytest.mark.parametrize(
    ("args", "keys", "message"),
    [
        (["-n", 1, "true"], {"ranks": [7]}, "before rank 7 started. Check that the job has that many"),
        (["-n", 1, "./not built"], {}, "is an executable; build the program first"),
        (["-n", 2, SHARES], {"ranks": [0, 1]}, "choose one rank"),
        (["-n", 2, SHARES], {"ranks": [-1]}, "`ranks` must be a list"),
    ],
)
def test_a_mistake_is_named(dap, args, keys, message):
    dap.initialize()
    assert message in dap.refusal("launch", **dap.configuration(job(*args), **keys))


def test_the_wrapper_says_when_no_debugger_started_it():
    result = execute([LANESCOPE, "rank", "--", "true"])
    assert result.returncode == 1 and "launch the job from your editor" in result.stderr
