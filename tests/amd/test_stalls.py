"""`pause`, `cancel` and `disconnect` are heard while a call to amd-dbgapi blocks, and during `/dump`."""

import pytest

from harness.hip import program, roles
from harness.long_work import attach, cancel, cancel_unanswered, leave, slow_to_open, type_in, wait_progress
from harness.paths import PATIENCE_SECONDS
from harness.programs import TRANSFORMED, printed

TRANSFORM = program("transform")
WAITING = "waiting for AMD's driver"


@pytest.mark.parametrize("text", ["result", "result = 5"])
def test_a_request_is_cancelled_and_changes_nothing_once_the_call_returns(card, text):
    stand_in = card(troubled=["read_memory"])
    dap = stand_in.dap
    dap.run_to(TRANSFORM, "store")
    frame = dap.frame_id()
    with stand_in.stalling() as wait_for_call:
        seq = dap.send("evaluate", expression=f"{text} + in[0]", frameId=frame, context="repl")
        wait_for_call()
        cancel(dap, seq)
        assert WAITING in dap.console()
    assert (dap.finish(), dap.printed("output")) == (0, TRANSFORMED)


def test_a_move_that_has_begun_is_not_said_to_be_cancelled(card):
    stand_in = card(troubled=["wave_resume"])
    dap = stand_in.dap
    dap.run_to(TRANSFORM, "before", "host-after")
    since = len(dap.events)
    with stand_in.stalling() as wait_for_call:
        seq = dap.send("continue", threadId=dap.thread)
        wait_for_call()
        dap.request("cancel", requestId=seq)
        assert WAITING in dap.console() and seq not in dap.responses
    dap.body(seq)
    dap.wait_stop(since)


def test_a_pause_is_answered_and_made_once_the_call_returns(card):
    stand_in = card(troubled=["wave_stop"])
    dap = stand_in.dap
    dap.run_to(roles("")["endless"][0], "first")
    dap.clear_breakpoints()
    since = dap.go("continue")
    with stand_in.stalling():
        dap.request("pause", threadId=dap.thread)
        assert WAITING in dap.console()
    assert dap.wait_stop(since)["reason"] == "pause"


@pytest.mark.parametrize("way", ["disconnect", "end of input"])
@pytest.mark.parametrize("function", ["process_freeze", "process_unfreeze"])
def test_the_session_ends_while_a_dump_blocks_and_leaves_no_file(card, tmp_path, function, way):
    stand_in = card(troubled=[function])
    dap = stand_in.dap
    dap.run_to(TRANSFORM, "store")
    with stand_in.stalling() as wait_for_call:
        dumping = type_in(dap, f"/dump {tmp_path / 'core'}")
        wait_for_call()
        leave(dap, way)
    assert dap.response(dumping)["message"] == "cancelled"
    assert list(tmp_path.iterdir()) == []


def test_a_dump_is_cancelled_as_it_is_written_and_the_traps_come_back(card, tmp_path):
    dap, path = card().dap, tmp_path / "core"
    dap.run_to(TRANSFORM, "before", "store")
    path.touch()
    with slow_to_open(path):
        dumping = type_in(dap, f"/dump {path}")
        wait_progress(dap, dumping)
        cancel_unanswered(dap, dumping)
    assert dap.response(dumping)["message"] == "cancelled"
    dap.resume()
    assert (dap.where(), path.exists()) == ("store", False)


def test_disconnect_is_answered_and_an_attached_program_is_freed_once_the_call_returns(spinning):
    stand_in, process = spinning(troubled=["read_memory"])
    dap = stand_in.dap
    attach(dap, process.pid, "spin")
    dap.assign("out[0]", 1)
    frame = dap.frame_id()
    with stand_in.stalling() as wait_for_call:
        dap.send("evaluate", expression="out[1]", frameId=frame, context="watch")
        wait_for_call()
        dap.request("disconnect")
        assert WAITING in dap.console()
    assert printed(process.communicate(timeout=PATIENCE_SECONDS)[0], "arg0") == [1] * 64
