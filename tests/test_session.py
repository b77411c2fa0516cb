"""What the session adds above its back ends: sources, long work, the cost of a stop, and waves in non-stop mode."""

import re

from harness.paths import LANESCOPE
from harness.programs import ENDLESS, FILL, FLOW, PYOPENCL, TRANSFORM, execute, host, kernel, stdout_of


def test_a_breakpoint_in_a_scripts_string_literal_stops_in_the_kernel(dap):
    dap.run_to(PYOPENCL, "flip")
    assert (dap.frames()[0]["source"]["path"], dap.where()) == (str(PYOPENCL.source), "flip")
    assert dap.lane_values("old") == list(range(10, 26))


def test_a_breakpoint_in_a_text_binds_again_in_a_later_session(new_debugger):
    first, second = new_debugger(), new_debugger()
    first.run_to(FILL, "store")
    (source,) = (event["source"] for event in first.seen("loadedSource"))
    second.launch(FILL)
    second.request("setBreakpoints", source=source | {"sourceReference": 9}, breakpoints=[{"line": FILL.line("store")}])
    second.run()
    assert second.where() == "store"


def test_long_work_shows_progress_and_can_be_cancelled(dap):
    dap.launch(host("callees"))
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "main"}])
    dap.run()
    seq = dap.send("evaluate", expression="hang()", frameId=dap.frame_id(), context="repl")
    dap.until(lambda: [event for event in dap.seen("progressStart") if event.get("requestId") == seq], "progress")
    progress = dap.seen("progressStart")[-1]
    dap.request("cancel", progressId=progress["progressId"])
    assert (progress["cancellable"], dap.response(seq)["message"]) == (True, "cancelled")
    assert dap.seen("progressEnd")[-1] == {"progressId": progress["progressId"]}
    assert dap.functions()[0] == "main"


def test_a_stop_asks_the_device_no_more_when_there_are_more_waves(tmp_path):
    def reads(items):
        program, log = kernel("fill", "fill", f"{items} 64 int:{items}"), tmp_path / str(items)
        commands = [f"--ex={line}" for line in (f"b {program.source}:{program.line('store')}", "r", "bt", "threads")]
        stdout_of(execute([LANESCOPE, "debug", "--batch", "--log", log, *commands, "--", program.path, *program.args]))
        return len(re.findall(r": read (the wave table of the Gpu|.* of wave \d{1,4}$)", log.read_text(), re.MULTILINE))

    assert 0 < reads(64) == reads(65536)


def test_breakpoints_that_are_sent_again_keep_their_counts(dap):
    dap.launch(FLOW["loop"])
    counted = dap.break_at("loop-body", hitCondition="% 3")
    dap.run()
    dap.steps(3)
    assert dap.break_at("loop-end")["id"] != counted["id"]
    assert dap.resume()["hitBreakpointIds"] == [counted["id"]]
    assert dap.value("turn") == 5


def test_a_step_enters_the_chosen_call_of_a_kernel(dap):
    dap.run_to(TRANSFORM, "even")
    (target,) = dap.request("stepInTargets", frameId=dap.frame_id())["targets"]
    assert (target["label"], dap.step("stepIn", targetId=target["id"])) == ("doubled", "helper")


def test_in_non_stop_mode_the_other_waves_finish_while_one_is_stepped(dap):
    dap.launch(TRANSFORM, nonStop=True)
    dap.break_at("before", condition="id == 21")
    assert not dap.run()["allThreadsStopped"]
    assert "running" in dap.refusal("stackTrace", threadId=dap.host_threads()[0]["id"])
    assert dap.steps(2) == ["branch", "odd"]
    dap.expect({"id": 21, "out[63]": -170})
    assert dap.continue_to_exit() == 0


def test_in_non_stop_mode_a_host_thread_is_paused_while_a_kernel_runs(dap):
    dap.run_to(ENDLESS, "first", nonStop=True)
    dap.clear_breakpoints()
    main = dap.host_threads()[0]["id"]
    since = dap.go("continue")
    dap.request("pause", threadId=main)
    assert dap.wait_stop(since)["threadId"] == main
    assert "main" in dap.functions()
    assert "endless" in dap.command("/waves")
