"""`pause`, `cancel` and `disconnect` are heard while a call to Level Zero blocks."""

from pathlib import Path

import pytest
from level_zero.stand_in import Model

from harness.level_zero import program, transform
from harness.long_work import attach, cancel, leave, type_in
from harness.paths import PATIENCE_SECONDS
from harness.programs import TRANSFORMED

ENDLESS = program("endless-hpc endless 64 32 int:64")
WAITING = "waiting for Intel's driver"
# What the console says once a call has run out of time, which no test here may have waited for.
GIVEN_UP = "does not answer"


@pytest.mark.parametrize("command", ["cancel", "pause"])
def test_a_read_gives_way_and_the_host_can_be_read_meanwhile(machine, command):
    dap, card = machine(Model("hpc"))
    dap.run_to(transform("hpc"), "store")
    frame = dap.frame_id()
    with card.stalling("zetDebugReadMemory") as wait_for_call:
        seq = dap.send("evaluate", expression="result", frameId=frame, context="watch")
        wait_for_call()
        dap.request(command, **({"requestId": seq} if command == "cancel" else {"threadId": dap.thread}))
        assert dap.response(seq)["message"] == "cancelled"
        dap.wait_output(WAITING)
        assert "main" in dap.functions(dap.host_threads()[0]["id"])
    assert dap.lane_values("result") == TRANSFORMED[:16]
    assert dap.finish() == 0
    assert GIVEN_UP not in dap.console()


def test_a_list_of_waves_that_was_cancelled_is_whole_the_next_time(machine):
    dap, card = machine(Model("hpc"))
    dap.run_to(program("fill-hpc fill 160 16 int:160"), "store", maxGpuThreads=4)
    with card.stalling("zetDebugReadRegisters") as wait_for_call:
        seq = dap.send("lanescope/waves")
        wait_for_call()
        cancel(dap, seq)
    assert dap.request("lanescope/waves")["total"] == 160 // 16


def test_a_pause_is_answered_and_made_once_the_call_returns(machine):
    dap, card = machine(Model("hpc"))
    dap.run_to(ENDLESS, "first")
    dap.clear_breakpoints()
    since = dap.go("continue")
    with card.stalling("zetDebugInterrupt"):
        dap.request("pause", threadId=dap.thread)
        assert WAITING in dap.console()
    assert dap.wait_stop(since)["reason"] == "pause"
    assert GIVEN_UP not in dap.console()


def test_a_launch_is_cancelled_while_the_driver_starts(machine):
    dap, card = machine(Model("hpc"))
    dap.initialize()
    with card.stalling("zeInit") as wait_for_call:
        launch = dap.send("launch", **dap.configuration(transform("hpc")))
        wait_for_call()
        cancel(dap, launch)
        assert WAITING in dap.console()
    dap.run_to(transform("hpc"), "store")
    assert len(dap.debuggees) == 1


@pytest.mark.parametrize("way", ["disconnect", "end of input"])
def test_the_session_ends_while_a_call_blocks(machine, way):
    dap, card = machine(Model("hpc"))
    dap.run_to(transform("hpc"), "store")
    with card.stalling("zetDebugWriteMemory") as wait_for_call:
        type_in(dap, "result = 5")
        wait_for_call()
        leave(dap, way)
    dap.wait_output(WAITING)
    assert GIVEN_UP not in dap.console()


def test_an_attached_host_is_freed_at_once_and_its_gpu_when_the_call_returns(machine, started):
    dap, card = machine(Model("hpc"))
    process = started(card, ENDLESS, ZET_ENABLE_PROGRAM_DEBUGGING="1")
    card.wait_until(lambda: card.gpus[0].tiles[0].occupants)
    dap.program = ENDLESS
    attach(dap, process.pid, "spin", gpu="hardware")
    dap.assign("out[0]", 1)
    dap.clear_breakpoints()
    dap.break_at("first")
    with card.stalling("zetDebugReadEvent") as wait_for_call:
        dap.send("continue", threadId=dap.thread)
        wait_for_call()
        dap.request("disconnect")
        assert WAITING in dap.console()
        card.wait_until(lambda: "TracerPid:\t0\n" in Path(f"/proc/{process.pid}/status").read_text())
    assert process.communicate(timeout=PATIENCE_SECONDS)[0].split()[1:] == [b"1"] * 64
