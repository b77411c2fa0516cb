"""A child of `vfork` that blocks before its `exec`."""

import contextlib
import os
import signal
import subprocess

import pytest

from harness.long_work import attach, leave, type_in
from harness.paths import PATIENCE_SECONDS
from harness.programs import host


@pytest.mark.parametrize("non_stop", [False, True])
def test_the_other_threads_run_and_miss_no_breakpoint_while_the_child_passes_them(dap, non_stop):
    dap.run_to(host("handover", "early"), "helping", "both", nonStop=non_stop)
    assert dap.where() == "helping"
    if not non_stop:
        assert "main" in dap.functions(dap.threads()[0]["id"])
    dap.resume()
    assert (dap.where(), dap.value("value")) == ("both", 1)
    assert (dap.continue_to_exit(), dap.printed("child")) == (0, [7])


def test_a_step_over_vfork_ends_in_the_parent(dap):
    dap.run_to(host("handover", "early"), "vfork")
    dap.step()
    assert dap.value("child") > 0
    assert (dap.finish(), dap.printed("child")) == (0, [7])


@pytest.mark.parametrize("threads", [(), ("with a second thread",)])
def test_a_child_that_is_waited_for_and_has_its_own_memory_runs_without_traps(dap, threads):
    dap.launch(host("waited", *threads))
    dap.break_at("both")
    assert (dap.run_to_exit(), dap.printed("child")) == (0, [7])


def test_a_call_is_abandoned_only_once_its_thread_has_left_vfork(dap, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    dap.run_to(host("waited"), "start", env={"GATE": str(gate)})
    seq = type_in(dap, "linger()")
    with gate.open("w"):
        dap.request("cancel", requestId=seq)
        assert "waiting for a child of vfork" in dap.console()
    assert not dap.response(seq)["success"]
    assert dap.where() == "start"
    assert (dap.finish(), dap.printed("child")) == (0, [7])


def test_a_pause_says_what_holds_the_threads_after_a_failed_exec(dap):
    dap.launch(host("handover", "late"))
    dap.start()
    dap.wait_output("waiting")
    assert dap.pause()["reason"] == "pause"
    dap.wait_output("the other threads are held")
    leave(dap, "disconnect")


@pytest.mark.parametrize("when", ["early", "late"])
def test_a_detach_frees_the_thread_that_the_child_waits_for(dap, when):
    dap.program, pipe = host("handover", when, "gated"), subprocess.PIPE
    command = [dap.program.path, *dap.program.args]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True) as process:
        try:
            assert process.stdin and process.stdout and process.stdout.readline() == b"ready\n"
            attach(dap, process.pid, "both", gpu="none", stopOnEntry=True)
            dap.go("continue")
            process.stdin.write(b"1")
            assert process.stdout.readline() == b"waiting\n"
            dap.request("disconnect")
            assert "waiting for a child of vfork" in dap.console()
            assert process.communicate(b"2", PATIENCE_SECONDS)[0] == b"child: 7\n"
            assert process.returncode == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
