"""`pause`, `cancel` and `disconnect` are heard during long work, and what is given up leaves nothing half done."""

import os
import re
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest

from harness.client import has_ended
from harness.long_work import cancel_unanswered, slow_to_open, type_in, wait_progress
from harness.paths import LANESCOPE, PATIENCE_SECONDS
from harness.programs import ENDLESS, FILL, host, kernel

SPIN = host("spin")
LOOP = host("runaway", "loop")
MANY_WAVES = kernel("fill", "fill", "262144 64 int:262144")


@pytest.mark.parametrize("command", ["pause", "terminate", "restart", "disconnect"])
def test_a_call_that_never_returns_gives_way_to_a_request_right_behind_it(dap, command):
    dap.run_to(host("callees"), "ready")
    hanging = type_in(dap, "hang()")
    dap.request(command, **({"threadId": dap.thread} if command == "pause" else {}))
    assert dap.response(hanging)["message"] == "cancelled"
    if command == "pause":
        assert (dap.where(), dap.value("twice(4)"), dap.continue_to_exit()) == ("ready", 8, 0)
    else:
        assert has_ended(dap.debuggees[0])


def test_queued_calls_give_way_when_the_editor_vanishes(dap):
    dap.run_to(host("callees"), "ready")
    frame = dap.frame_id()
    watches = [dap.send("evaluate", expression="hang()", frameId=frame, context="watch") for _ in range(3)]
    dap.server.stdin.close()
    assert [dap.response(seq)["message"] for seq in watches] == ["cancelled"] * 3


def test_work_is_not_cut_short_by_a_pause_that_has_been_answered(dap):
    dap.run_to(host("callees"), "ready")
    dap.request("pause", threadId=dap.thread)
    assert "did not return" in dap.response(type_in(dap, "hang()"))["message"]


def test_a_launch_is_cancelled_while_the_program_loads(dap, tmp_path):
    copy = tmp_path / "spin"
    shutil.copy(SPIN.path, copy)
    dap.initialize()
    with slow_to_open(copy):
        launch = dap.send("launch", program=str(copy), gpu="none")
        wait_progress(dap, launch)
        cancel_unanswered(dap, launch)
    assert dap.response(launch)["message"] == "cancelled"
    assert (dap.threads(), dap.seen("process"), dap.seen("initialized")) == ([], [], [])
    dap.run_to(replace(SPIN, path=copy), "spin")


@pytest.mark.parametrize("command", ["/save out@64 {}", "/save $resident(id) {}", "/table csv={} id"])
def test_a_file_that_is_cancelled_is_removed(dap, tmp_path, command):
    dap.run_to(FILL, "store")
    path = tmp_path / "saved"
    path.touch()
    with slow_to_open(path):
        saving = type_in(dap, command.format(path))
        wait_progress(dap, saving)
        cancel_unanswered(dap, saving)
    assert dap.response(saving)["message"] == "cancelled"
    assert not path.exists()


@pytest.mark.parametrize("command", ["/save out@64 {}", "/table csv={} id", "/dump {}"])
def test_no_command_writes_to_a_pipe(dap, tmp_path, command):
    dap.run_to(FILL, "store")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", "/dev/stdout"):
        assert "not a plain file" in dap.response(type_in(dap, command.format(path)))["message"]


def test_a_picture_of_a_huge_array_is_cancelled(dap):
    dap.run_to(LOOP, "first")
    drawing = type_in(dap, "/picture huge")
    wait_progress(dap, drawing)
    dap.request("cancel", requestId=drawing)
    assert dap.response(drawing)["message"] == "cancelled"
    assert dap.value("huge[1000000000]") == 0


def test_a_table_of_many_waves_gives_way_to_disconnect(dap, tmp_path):
    dap.run_to(MANY_WAVES, "store", maxResidentWaves=16384, simdWidth=16)
    saving = type_in(dap, f"/table scope=resident sort=-1 csv={tmp_path / 'lanes.csv'} id")
    dap.request("disconnect")
    assert dap.response(saving)["message"] == "cancelled"
    assert list(tmp_path.iterdir()) == []


def test_the_doctor_is_cancelled(dap, tmp_path):
    copy = tmp_path / "text"
    dap.initialize()
    copy.write_text("not a program")
    copy.chmod(0o700)
    dap.refusal("launch", program=str(copy))
    with slow_to_open(copy):
        examining = dap.send("evaluate", expression="/doctor", context="repl")
        wait_progress(dap, examining)
        dap.request("cancel", requestId=examining)
        assert dap.response(examining)["message"] == "cancelled"


def test_a_runaway_recursion_is_paged_and_its_whole_stack_is_cancelled(dap):
    dap.launch(host("runaway", "recurse"))
    assert "stack overflow" in dap.run()["description"]
    page = dap.request("stackTrace", threadId=dap.thread, startFrame=1000, levels=20)
    depths = [dap.request("evaluate", expression="depth", frameId=it["id"])["result"] for it in page["stackFrames"]]
    assert [int(depths[0]) - int(depth) for depth in depths] == list(range(20))
    assert "totalFrames" not in page
    whole = dap.send("stackTrace", threadId=dap.thread)
    dap.request("cancel", requestId=whole)
    assert dap.response(whole)["message"] == "cancelled"
    assert len(dap.request("stackTrace", threadId=dap.thread, startFrame=5000, levels=20)["stackFrames"]) == 20


@pytest.mark.parametrize("command", ["next", "stepIn", "stepOut"])
def test_a_step_over_an_endless_line_is_paused(dap, command):
    dap.run_to(LOOP, "loop")
    dap.clear_breakpoints()
    dap.go(command)
    assert (dap.pause()["reason"], dap.where()) == ("pause", "loop")
    dap.assign("done", 1)
    assert dap.continue_to_exit() == 0


@pytest.mark.parametrize("program", [SPIN, ENDLESS], ids=["host", "kernel"])
@pytest.mark.parametrize("rule", [{"condition": "spins == -2"}, {"logMessage": "{spins}"}], ids=["condition", "log"])
def test_a_breakpoint_that_is_always_hit_and_never_stops_is_paused(dap, program, rule):
    dap.run_to(program, "spin")
    dap.clear_breakpoints()
    dap.break_at("spin", **rule)
    dap.go("continue")
    assert dap.pause()["reason"] == "pause"
    dap.go("continue")
    dap.request("disconnect")


def test_a_search_backwards_is_paused(dap):
    dap.launch(ENDLESS)
    dap.break_at("spin", condition="spins == 200000")
    dap.run()
    dap.clear_breakpoints()
    dap.break_at("spin", condition="spins == -2")
    since = len(dap.events)
    searching = dap.send("reverseContinue", threadId=dap.thread)
    dap.request("pause", threadId=dap.thread)
    assert (dap.response(searching)["success"], dap.wait_stop(since)["reason"]) == (True, "pause")
    assert dap.value("spins") <= 200000


def test_a_program_and_its_child_that_print_without_end_are_paused(dap):
    dap.launch(host("runaway", "chatter"))
    dap.start()
    dap.until(lambda: dap.seen("output")[10:], "output")
    assert dap.pause()["reason"] == "pause"
    dap.request("disconnect")


def test_the_most_breakpoints_are_replaced_by_as_many_others(dap):
    dap.launch(SPIN)
    for first in (100, 20_000):
        answers = dap.set_breakpoints(SPIN.source, [{"line": line} for line in range(first, first + 10_000)])
    again = dap.set_breakpoints(SPIN.source, [{"line": answer["line"]} for answer in reversed(answers)])
    assert [answer["id"] for answer in again] == [answer["id"] for answer in reversed(answers)]


def test_one_ctrl_c_ends_a_series_of_steps():
    commands = [f"break {SPIN.source}:{SPIN.line('spin')}", "run", "delete", "next 1000000000", "print spins > 0"]
    options = ["--batch", *(f"--ex={command}" for command in commands)]
    arguments = [str(LANESCOPE), "debug", *options, "--", str(SPIN.path)]
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout
            turns = (line for line in client.stdout if "@test" in line)
            assert all(next(turns) for _ in range(3))
            client.send_signal(signal.SIGINT)
            assert re.search("spins > 0 = (1|true)", client.communicate(timeout=PATIENCE_SECONDS)[0])
        finally:
            client.kill()
