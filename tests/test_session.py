"""What the session adds above its back ends: sources, long work, the cost of a stop, and waves in non-stop mode."""

import re

from harness.paths import LANESCOPE
from harness.programs import (
    ENDLESS,
    FILL,
    FLOW,
    OPENMP_TRANSFORM,
    PYOPENCL,
    SYCL_TRANSFORM,
    TRANSFORM,
    execute,
    host,
    kernel,
    stdout_of,
)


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


def test_the_line_after_a_loop_stops_the_lanes_that_left_by_break_too(dap):
    dap.run_to(kernel("leave", "leave", "16 16 int:16"), "after-loop")
    assert (dap.value("$active_mask"), dap.lane_values("turn")) == (0xFFFF, [0, 1, 2, 3, *[4] * 12])


def test_a_step_says_so_when_another_lane_hits_a_breakpoint(dap):
    dap.run_to(TRANSFORM, "even")
    dap.break_at("helper", condition="value == 111")
    assert dap.step() == "store"
    assert re.search(rf"\(4,0,0\) hit the breakpoint at transform.cl:{TRANSFORM.line('helper')}", dap.console())


def test_a_locked_continue_stops_for_any_lane_of_the_wave(dap):
    dap.run_to(TRANSFORM, "before", "odd", schedulerLocking={"continue": True})
    dap.resume()
    assert (dap.where(), dap.value("id")) == ("odd", 1)


def test_a_run_to_a_work_item_that_never_comes_says_so_and_spares_later_dispatches(dap):
    program = kernel("flow", "calls", "32 32 --repeat=2 int:32")
    dap.run_to(program, "calls-even")
    since = len(dap.events)
    dap.request("evaluate", expression="/runto 3", frameId=dap.frame_id(), context="repl")
    assert (dap.wait_stop(since)["reason"], dap.value("$dispatch")) == ("breakpoint", 2)
    assert "(3,0,0) has not reached" in dap.console(since)


def test_only_outlasts_another_run_in_the_terminal():
    commands = [f"b {FILL.source}:{FILL.line('store')}", "r", "/only 21", "r", "p id"]
    options = [f"--ex={line}" for line in commands]
    assert "id = 21" in stdout_of(execute([LANESCOPE, "debug", "--batch", *options, "--", FILL.path, *FILL.args]))


def test_an_openmp_launch_is_traced_to_the_users_line(dap):
    dap.run_to(OPENMP_TRANSFORM, "store")
    assert re.search(r"transform\.cpp:\d+$", dap.command("/kernels"))


def test_a_stop_names_another_breakpoint_that_another_wave_hit(dap):
    dap.launch(TRANSFORM)
    dap.break_at("before", condition="id == 1")
    dap.break_at("store", condition="id == 40")
    dap.run()
    assert f"(40,0,0) has also stopped, at transform.cl:{TRANSFORM.line('store')}" in dap.console()


def test_a_condition_on_an_accessor_is_no_mistake_before_the_kernel_loads(dap):
    dap.launch(SYCL_TRANSFORM)
    assert dap.break_at("before", condition="in[id] == 105")["verified"]
    dap.run()
    assert dap.value("id") == 5
