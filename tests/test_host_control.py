"""Breakpoints, steps, stacks, threads, signals and processes on the host."""

import os
import re
import signal

import pytest

from harness.paths import BUILT, FIXTURES, markers
from harness.programs import host

CALLS = host("calls")
LATE = host("late", BUILT / "host" / "libgreet.so")
GREET = FIXTURES / "host" / "greet.c"


@pytest.mark.parametrize("name", ["calls", "calls-fixed"])
def test_a_line_breakpoint_stops_on_every_pass(dap, name):
    dap.launch(host(name))
    breakpoint = dap.break_at("body")
    stop = dap.run()
    assert (stop["reason"], stop["hitBreakpointIds"]) == ("breakpoint", [breakpoint["id"]])
    assert dap.latest(breakpoint)["verified"]
    for turn in range(9):
        dap.expect({"i": turn, "total": sum(range(turn))})
        dap.resume()
    assert dap.continue_to_exit() == 0
    assert dap.printed("results") == [120, 49, 45, 1]


def test_a_breakpoint_on_a_blank_line_moves_to_the_next_code_in_its_function(dap):
    dap.launch(host("values-gcc-5"))
    (breakpoint,) = dap.set_breakpoints(dap.program.source, [{"line": dap.program.line("ready") - 1}])
    dap.run()
    assert (dap.where(), dap.latest(breakpoint)["line"]) == ("ready", dap.program.line("ready"))


@pytest.mark.parametrize(
    ("options", "turns"),
    [
        ({"condition": "i % 4 == 3 && total > 0"}, [3, 7]),
        ({"hitCondition": "5"}, [4]),
        ({"hitCondition": ">= 9"}, [8, 9]),
        ({"condition": "i % 2 == 1", "hitCondition": "2"}, [3]),
    ],
)
def test_conditions_and_hit_counts(dap, options, turns):
    dap.launch(CALLS)
    dap.break_at("body", **options)
    dap.break_at("print")
    dap.run()
    for turn in turns:
        assert dap.value("i") == turn
        dap.resume()
    assert dap.where() == "print"


def test_a_log_point_prints_and_does_not_stop(dap):
    dap.launch(CALLS)
    dap.break_at("body", logMessage="turn {i} makes {total + i}")
    assert dap.run_to_exit() == 0
    assert re.findall(r"turn \d+ makes \d+", dap.output()) == [f"turn {i} makes {sum(range(i + 1))}" for i in range(10)]


def test_a_function_breakpoint_stops_after_the_prologue(dap):
    dap.launch(CALLS)
    wanted = [{"name": "factorial", "condition": "n == 3"}, {"name": "no_such_function"}]
    _, missing = dap.request("setFunctionBreakpoints", breakpoints=wanted)["breakpoints"]
    assert dap.run()["reason"] == "function breakpoint"
    assert (dap.where(), dap.value("n"), dap.latest(missing)["verified"]) == ("factorial", 3, False)


@pytest.mark.parametrize(("name", "marker"), [("shapes::Square::area", "method"), ("larger", "template")])
def test_function_breakpoints_take_cpp_names(dap, name, marker):
    dap.launch(host("objects-gcc-5"))
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": name}])
    dap.run()
    assert dap.where() == marker


def test_two_owners_share_one_trap(dap):
    dap.launch(CALLS)
    line = dap.break_at("factorial")
    (function,) = dap.request("setFunctionBreakpoints", breakpoints=[{"name": "factorial"}])["breakpoints"]
    assert sorted(dap.run()["hitBreakpointIds"]) == sorted([line["id"], function["id"]])
    dap.clear_breakpoints()
    assert dap.resume()["hitBreakpointIds"] == [function["id"]]
    assert dap.value("n") == 4


def test_a_breakpoint_is_set_while_the_program_runs(dap):
    dap.launch(host("spin"))
    dap.start()
    dap.wait_output("pid:")
    dap.break_at("spin")
    dap.wait_stop(0)
    assert dap.where() == "spin"


def test_pause_and_a_write_end_a_spin(dap):
    dap.run_to(host("spin"), "spin")
    dap.clear_breakpoints()
    dap.go("continue")
    assert dap.pause()["reason"] == "pause"
    assert dap.where() in {"spin", "test"}
    dap.assign("spins", 1)
    dap.assign("done", 1)
    assert dap.continue_to_exit() == 0


def test_breakpoint_locations_lists_only_lines_with_code(dap):
    dap.run_to(CALLS, "start")
    span = {"line": CALLS.line("area"), "endLine": CALLS.line("compare")}
    found = dap.request("breakpointLocations", source={"path": str(CALLS.source)}, **span)["breakpoints"]
    lines = {location["line"] for location in found}
    assert {CALLS.line("area-return"), CALLS.line("compare")} <= lines
    assert CALLS.line("no-code") not in lines


def test_next_walks_the_lines_of_a_function(dap):
    dap.run_to(CALLS, "start")
    assert dap.steps(6) == ["call-factorial", "call-area", "loop", "body", "loop", "body"]
    dap.expect({"product": 120, "surface": 49, "i": 1})


def test_step_in_and_out(dap):
    dap.run_to(CALLS, "call-factorial")
    assert dap.steps(3, "stepIn") == ["factorial", "recurse", "factorial"]
    assert (dap.step("stepOut"), dap.value("n")) == ("recurse", 5)
    assert dap.step("stepOut") == "call-factorial"


def test_next_over_a_recursive_call_stays_in_its_frame(dap):
    dap.run_to(CALLS, "recurse")
    dap.clear_breakpoints()
    assert dap.step() == "multiply"
    dap.expect({"n": 5, "below": 24})


def test_step_in_passes_over_code_without_source(dap):
    dap.run_to(CALLS, "print")
    assert dap.step("stepIn") == "return"


@pytest.mark.parametrize("command", ["next", "stepIn"])
def test_a_step_passes_a_linker_stub_that_has_no_unwind_rules(dap, command):
    """A static link makes such stubs, and so does every link by lld."""
    dap.run_to(host("signals-static"), "first-choice")
    assert dap.step(command) == "second-choice"


def test_stepping_off_the_end_of_main_lets_the_program_finish(dap):
    dap.run_to(CALLS, "return")
    dap.step()
    assert dap.continue_to_exit() == 0


def test_each_frame_of_a_recursion_has_its_own_values(dap):
    dap.run_to(CALLS, "base")
    assert dap.functions()[:6] == [*["factorial"] * 5, "main"]
    assert [dap.locals(depth)["n"] for depth in range(5)] == ["1", "2", "3", "4", "5"]
    page = dap.request("stackTrace", threadId=dap.thread, startFrame=4, levels=2)["stackFrames"]
    assert [frame["line"] for frame in page] == [CALLS.line("recurse"), CALLS.line("call-factorial")]


def test_an_inlined_call_is_a_frame(dap):
    dap.run_to(CALLS, "inlined")
    assert dap.functions()[:3] == ["squared", "area", "main"]
    assert [dap.where(depth) for depth in range(3)] == ["inlined", "area", "call-area"]
    assert (dap.locals()["base"], dap.locals(1)["side"]) == ("7", "7")
    assert "side" not in dap.locals()
    assert dap.step("stepOut") in {"area", "area-return"}


def test_next_passes_over_an_inlined_call(dap):
    dap.run_to(CALLS, "call-area")
    assert dap.step("stepIn") == "area"
    assert (dap.step(), dap.value("result")) == ("area-return", 49)


def test_the_stack_unwinds_through_libc(dap):
    dap.run_to(CALLS, "compare")
    assert dap.where(dap.functions().index("main")) == "sort"


def test_instructions_are_listed_stepped_and_broken_on(dap):
    dap.run_to(CALLS, "body")
    here = dap.frames()[0]["instructionPointerReference"]
    listing = dap.request("disassemble", memoryReference=here, instructionOffset=-3, instructionCount=7)["instructions"]
    addresses = [int(instruction["address"], 0) for instruction in listing]
    assert addresses == sorted(set(addresses)) and len(addresses) == 7 and addresses[3] == int(here, 0)
    assert listing[3]["instruction"].startswith("mov"), "the breakpoint's own byte must not show"

    dap.step("next", granularity="instruction")
    assert dap.value("$rip") == addresses[4]
    dap.request("setInstructionBreakpoints", breakpoints=[{"instructionReference": listing[6]["address"]}])
    assert dap.resume()["reason"] == "instruction breakpoint"
    assert dap.value("$rip") == addresses[6]


def test_threads_have_names_stacks_and_their_own_variables(dap):
    dap.launch(host("threads"))
    dap.break_at("work")
    dap.break_at("joined")
    dap.run()
    assert len(dap.threads()) == 5
    seen = []
    while dap.where() == "work":
        index = int(dap.value("index"))
        assert f"worker-{index}" in dap.thread_name()
        assert dap.value("own") == 100 + index
        seen.append(index)
        dap.resume()
    assert (sorted(seen), len(dap.threads())) == ([0, 1, 2, 3], 1)
    assert dap.continue_to_exit() == 0


def test_no_hit_is_lost_when_threads_race_through_a_breakpoint(dap):
    dap.launch(host("threads"))
    dap.break_at("round", logMessage="<{index}:{round}>")
    assert dap.run_to_exit() == 0
    expected = [f"<{index}:{turn}>" for index in range(4) for turn in range(25)]
    assert sorted(re.findall(r"<\d+:\d+>", dap.output())) == sorted(expected)
    assert dap.printed("results") == [400, 401, 402, 403]


def test_a_step_stays_in_its_thread(dap):
    dap.launch(host("threads"))
    dap.break_at("work", condition="index == 2")
    dap.run()
    dap.steps(10)
    assert dap.value("index") == 2


@pytest.mark.parametrize("mode", ["threads", "timer", "spawn"])
def test_each_pass_is_logged_once_among_threads_signals_and_children(dap, mode):
    dap.launch(host("races", mode))
    dap.break_at("visit", logMessage="<pass>")
    assert dap.run_to_exit() == 0
    assert [dap.output().count("<pass>")] == dap.printed("visits")


def test_the_main_thread_may_exit_first(dap):
    dap.run_to(host("races", "leader"), "visit")
    assert (dap.functions()[:2], len(dap.threads())) == (["visit", "outlive"], 1)
    assert dap.continue_to_exit() == 5


def test_a_kill_from_outside_ends_a_stopped_session(dap):
    dap.run_to(host("races", "churn"), "visit")
    since = len(dap.events)
    os.kill(dap.seen("process")[0]["systemProcessId"], signal.SIGKILL)
    assert dap.wait_exit(since) == 128 + signal.SIGKILL


def test_a_crash_stops_at_its_line_and_then_kills_the_program(dap):
    assert dap.run_to(host("signals", "crash"))["reason"] == "exception"
    assert (dap.where(), dap.value("target")) == ("crash", 0)
    assert "SIGSEGV" in str(dap.request("exceptionInfo", threadId=dap.thread))
    assert dap.continue_to_exit() == 128 + signal.SIGSEGV


def test_abort_unwinds_to_its_caller(dap):
    dap.run_to(host("signals", "abort"))
    assert dap.where(dap.functions().index("main")) == "abort"


@pytest.mark.parametrize("mode", ["usr1", "realtime"])
def test_a_signal_stops_and_is_then_delivered(dap, mode):
    assert dap.run_to(host("signals", mode), "handler")["reason"] == "exception"
    dap.resume()
    assert (dap.where(), dap.where(dap.functions().index("main"))) == ("handler", "raise")
    assert dap.continue_to_exit() == 0
    assert dap.printed("handled") == [1]


def test_a_timer_signal_passes_without_a_stop(dap):
    dap.launch(host("signals", "alarm"))
    assert dap.run_to_exit() == 0
    assert dap.printed("handled") == [1]


def test_a_breakpoint_waits_for_a_library_each_time_it_loads(dap):
    dap.launch(LATE)
    (breakpoint,) = dap.set_breakpoints(GREET, [{"line": markers(GREET)["greet"]}])
    assert not breakpoint["verified"]
    dap.break_at("done")
    dap.run()
    for turn in (1, 2):
        assert (dap.where(), dap.where(1), dap.value("answer")) == ("greet", "call", 40 + turn)
        assert dap.latest(breakpoint)["verified"]
        dap.resume()
    changes = [event["reason"] for event in dap.seen("module") if "libgreet" in event["module"]["name"]]
    assert changes == ["new", "removed", "new", "removed"]


def test_step_in_enters_a_library(dap):
    dap.run_to(LATE, "call")
    dap.step("stepIn")
    assert dap.functions()[:2] == ["greet", "main"]


def test_modules_and_loaded_sources(dap):
    dap.run_to(LATE, "call")
    names = [module["name"] for module in dap.request("modules")["modules"]]
    assert {"late", "libc.so.6", "libgreet.so"} <= set(names)
    assert {str(LATE.source), str(GREET)} <= {source.get("path") for source in dap.request("loadedSources")["sources"]}


@pytest.mark.parametrize("mode", ["fork", "vfork", "system"])
def test_a_child_runs_free_of_the_parents_breakpoints(dap, mode):
    dap.run_to(host("spawn", mode), "both")
    assert dap.value("value") == 1
    assert dap.continue_to_exit() == 0
    assert dap.printed("child") == [7]


def test_breakpoints_bind_in_the_program_that_exec_starts(dap):
    dap.launch(host("spawn", "exec", CALLS.path))
    dap.set_breakpoints(CALLS.source, [{"line": CALLS.line("print")}])
    dap.run()
    assert (dap.where(), dap.value("total")) == ("print", 45)
    assert dap.continue_to_exit() == 0


def test_a_source_map_leads_from_the_build_path_to_the_local_one(dap):
    dap.run_to(host("calls-moved"), "body", sourceMap={"/build/elsewhere": str(FIXTURES)})
    assert dap.frames()[0]["source"]["path"] == str(CALLS.source)


def test_lines_may_count_from_0(dap):
    dap.client_arguments |= {"linesStartAt1": False, "columnsStartAt1": False}
    dap.launch(CALLS)
    dap.set_breakpoints(CALLS.source, [{"line": CALLS.line("print") - 1}])
    dap.run()
    assert (dap.frames()[0]["line"], dap.value("items[0]")) == (CALLS.line("print") - 1, 1)
