"""Waves as threads, and what stops them."""

import re

import pytest

from harness.debugger import numbers
from harness.programs import TRANSFORMED

role = pytest.mark.role


def alternate(width, first):
    return sum(1 << lane for lane in range(first, width, 2))


@role("transform", every=True)
@pytest.mark.parametrize(("marker", "parity"), [("even", 0), ("odd", 1)])
def test_each_branch_has_its_half_of_the_lanes(gpu, program, width, marker, parity):
    assert gpu.run_to(program, marker)["reason"] == "breakpoint"
    assert gpu.where() == marker
    gpu.expect({"$active_mask": alternate(width, parity), "$lane": parity, "id": parity, "result": 107 + parity})
    assert gpu.lane_values("element") == [100 + lane for lane in range(width)]
    assert [text.endswith(" (inactive)") for text in gpu.lanes("id")] == [lane % 2 != parity for lane in range(width)]


@role("transform", every=True)
def test_every_lane_of_every_wave_holds_what_the_program_computed(gpu, program, width):
    gpu.run_to(program, "store")
    results: dict[float, float] = {}
    for wave in gpu.waves():
        assert gpu.where(thread=wave["id"]) == "store"
        assert gpu.value("$active_mask", thread=wave["id"]) == 2**width - 1
        ids, values = (gpu.lane_values(name, thread=wave["id"]) for name in ("id", "result"))
        results.update(zip(ids, values, strict=True))
    assert results == dict(enumerate(TRANSFORMED))
    assert gpu.finish() == 0
    assert gpu.printed("output") == TRANSFORMED


@role("transform", every=True)
def test_writing_one_lane_changes_one_output_and_the_host_then_stops(gpu, program):
    gpu.run_to(program, "store", "host-after")
    assert gpu.set_variable(gpu.scope("Lanes")["[5]"], "result", 4242) == "4242"

    assert gpu.resume()["reason"] == "breakpoint"
    assert (gpu.where(), gpu.waves()) == ("host-after", [])
    gpu.expect({"output[4]": TRANSFORMED[4], "output[5]": 4242})
    assert gpu.continue_to_exit() == 1
    assert gpu.printed("output") == [*TRANSFORMED[:5], 4242, *TRANSFORMED[6:]]


@role("transform", every=True)
def test_a_kernel_breakpoint_set_from_a_host_stop_binds_in_the_kernel(gpu, program):
    gpu.run_to(program, "host-before")
    breakpoint = gpu.break_at("odd")
    assert gpu.resume()["hitBreakpointIds"] == [breakpoint["id"]]
    assert "GPU" in gpu.thread_name()
    assert (gpu.latest(breakpoint)["verified"], gpu.latest(breakpoint)["line"]) == (True, program.line("odd"))


@role("transform")
def test_waves_are_threads_beside_the_hosts(gpu, program, width):
    gpu.run_to(program, "before")
    names = [f"({group},0,0) w{wave} GPU transform" for group in range(2) for wave in range(32 // width)]
    assert [wave["name"] for wave in gpu.waves()] == names
    assert gpu.thread_name() == names[0]
    assert any("main" in gpu.functions(thread["id"]) for thread in gpu.host_threads())


@role("transform")
def test_one_stop_shows_all_waves_and_continue_uses_up_their_hits(gpu, program):
    stop = gpu.run_to(program, "before")
    assert stop["allThreadsStopped"]
    assert {gpu.where(thread=wave["id"]) for wave in gpu.waves()} == {"before"}
    wave_ids = {wave["id"] for wave in gpu.waves()}
    assert len([event for event in gpu.seen("thread") if event["threadId"] in wave_ids]) <= 1
    assert gpu.continue_to_exit() == 0
    assert len(gpu.seen("stopped")) == 1


@role("fill thrice")
def test_wave_ids_are_stable_and_never_reused(gpu, program):
    gpu.run_to(program, "square", "store")
    used = []
    for dispatch in (1, 2, 3):
        waves = gpu.waves()
        gpu.resume()
        assert (gpu.where(), gpu.value("$dispatch"), gpu.waves()) == ("store", dispatch, waves)
        used += [wave["id"] for wave in waves]
        if dispatch < 3:
            gpu.resume()
    assert len(set(used)) == len(used)
    assert all(0 < wave < 2**31 for wave in used)


@role("fill many")
def test_the_thread_list_is_capped_and_the_console_says_so(gpu, program):
    gpu.run_to(program, "store", maxGpuThreads=5)
    assert len(gpu.waves()) == 5
    assert gpu.waves()[0]["id"] == gpu.thread
    resident = gpu.request("lanescope/waves")["total"]
    assert resident - 5 in numbers(gpu.console())


@role("fill many")
def test_the_cap_is_256_by_default(gpu, program):
    gpu.run_to(program, "store")
    assert len(gpu.waves()) == 256


@role("fill many")
def test_a_cap_of_0_lists_every_wave(gpu, program):
    gpu.run_to(program, "store", maxGpuThreads=0)
    assert len(gpu.waves()) == gpu.request("lanescope/waves")["total"] > 256


@role("fill many")
def test_a_wave_with_a_cause_is_listed_before_those_with_none(gpu, program):
    gpu.launch(program, maxGpuThreads=2)
    gpu.break_at("store", condition="id == 200 || id == 700")
    gpu.run()
    assert [gpu.value("id", thread=wave["id"]) for wave in gpu.waves()] == [200, 700]


@role("transform", every=True)
def test_a_condition_is_judged_per_lane_and_the_lowest_item_is_focused(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("store", condition="result == -144 || element == 141")
    gpu.run()
    gpu.expect({"id": 37, "$lane": 37 % width})
    hit = [name for name, lane in gpu.scope("Lanes").items() if lane["value"].startswith("hit")]
    assert hit == [f"[{37 % width}]", f"[{41 % width}]"]
    assert gpu.continue_to_exit() == 0


@role("transform")
def test_a_condition_ignores_inactive_lanes(gpu, program):
    gpu.launch(program)
    gpu.break_at("even", condition="id == 3")
    assert gpu.run_to_exit() == 0


@role("transform")
def test_and_narrows_the_lanes_that_judge_its_right_side(gpu, program):
    gpu.launch(program)
    gpu.break_at("store", condition="id != 0 && 100 / id == 2")
    gpu.run()
    assert gpu.value("id") == 34
    assert "zero" not in gpu.console()


@role("transform")
@pytest.mark.parametrize(("condition", "why"), [("reslt == 3", "reslt"), ("100 / (id - 9) == 77", "zero")])
def test_a_condition_that_cannot_be_evaluated_stops_and_says_why(gpu, program, condition, why):
    gpu.launch(program)
    gpu.break_at("store", condition=condition)
    stop = gpu.run()
    assert gpu.where() == "store"
    assert why in gpu.console() + stop.get("text", "") + stop.get("description", "")


@role("transform")
@pytest.mark.parametrize(("condition", "why"), [("reslt == 3", "reslt"), ("id == ", "expected")])
def test_a_breakpoint_shows_the_error_in_its_condition(gpu, program, condition, why):
    gpu.launch(program)
    breakpoint = gpu.break_at("store", condition=condition)
    gpu.break_at("host-after")
    gpu.run()
    assert why in gpu.latest(breakpoint)["message"].lower()


@role("loop")
def test_a_hit_count_is_a_loops_turn(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("loop-body", hitCondition="5")
    gpu.run()
    for wave in gpu.waves():
        assert gpu.lane_values("turn", thread=wave["id"]) == [4] * width
    assert gpu.lane_values("total") == [4 * lane + 6 for lane in range(width)]
    assert gpu.continue_to_exit() == 0


@role("uneven")
def test_a_hit_count_counts_each_lanes_own_passes(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("uneven-body", hitCondition="6")
    gpu.run()
    gpu.expect({"id": 6, "turns": 5, "$active_mask": sum(1 << lane for lane in range(width) if lane % 8 >= 6)})


@role("transform")
def test_a_log_point_prints_for_each_lane_that_meets_its_condition(gpu, program):
    gpu.launch(program)
    gpu.break_at("store", condition="id % 20 == 1", logMessage="item {id} has {result}")
    assert gpu.run_to_exit() == 0
    logged = sorted((int(item), int(result)) for item, result in re.findall(r"item (\d+) has (-?\d+)", gpu.output()))
    assert logged == [(item, TRANSFORMED[item]) for item in (1, 21, 41, 61)]


@role("loop")
def test_a_log_point_prints_a_bounded_number_of_lines_then_a_count(gpu, program):
    gpu.launch(program)
    gpu.break_at("loop-body", logMessage="turn={turn}")
    assert gpu.run_to_exit() == 0
    shown = len(re.findall(r"turn=\d+", gpu.output()))
    assert 0 < shown <= 2000
    assert 6400 - shown in numbers(gpu.console())


@role("transform", every=True)
def test_a_function_breakpoint_stops_in_device_code_with_its_caller(gpu, program):
    gpu.launch(program)
    gpu.request("setFunctionBreakpoints", breakpoints=[{"name": "doubled", "condition": "value == 111"}])
    assert gpu.run()["reason"] == "function breakpoint"
    assert (gpu.functions()[0], gpu.where(), gpu.where(1)) == ("doubled", "helper", "even")
    gpu.expect({"id": 4, "element": 104}, depth=1)


@role("transform")
def test_an_instruction_breakpoint_stops_at_that_instruction(gpu, program):
    gpu.run_to(program, "load")
    here = gpu.frames()[0]["instructionPointerReference"]
    listing = gpu.request("disassemble", memoryReference=here, instructionCount=4)["instructions"]
    assert int(listing[0]["address"], 0) == int(here, 0)
    assert listing[0]["line"] == program.line("load")
    target = listing[3]["address"]
    (breakpoint,) = gpu.request("setInstructionBreakpoints", breakpoints=[{"instructionReference": target}])[
        "breakpoints"
    ]
    assert breakpoint["verified"]
    assert gpu.resume()["reason"] == "instruction breakpoint"
    assert int(gpu.frames()[0]["instructionPointerReference"], 0) == int(target, 0)


@role("choice")
def test_a_switch_splits_the_lanes_and_they_join_again(gpu, program, width):
    gpu.run_to(program, "choice-0", "choice-1", "choice-rest", "choice-end")
    masks = {}
    while (marker := gpu.where()) != "choice-end":
        masks[marker] = int(gpu.value("$active_mask")) & 0xFF
        gpu.resume()
    assert masks == {"choice-0": 0x11, "choice-1": 0x22, "choice-rest": 0xCC}
    assert gpu.value("$active_mask") == 2**width - 1


@role("endless")
def test_pause_stops_an_endless_kernel_and_a_write_ends_it(gpu, program):
    gpu.run_to(program, "first")
    gpu.go("continue")
    assert gpu.pause()["reason"] == "pause"
    wave = gpu.waves()[0]["id"]
    assert gpu.functions(wave)[0] == "endless"
    gpu.request("setExpression", expression="out[0]", value="1", frameId=gpu.frame_id(thread=wave))
    assert gpu.finish() == 0
    assert gpu.printed("arg0") == [1] * 64


@role("endless")
def test_disconnect_is_heard_during_an_endless_kernel(gpu, program):
    gpu.run_to(program, "first")
    gpu.go("continue")
    gpu.request("disconnect")
    assert gpu.server.wait() == 0


@role("fill thrice")
def test_the_launch_filter_stops_at_the_entry_of_each_dispatch(gpu, program):
    gpu.launch(program)
    gpu.set_filters("gpu/launch")
    assert gpu.run()["reason"] == "exception"
    assert gpu.request("exceptionInfo", threadId=gpu.thread)["exceptionId"] == "gpu/launch"
    for dispatch in (1, 2, 3):
        assert (gpu.functions()[0], gpu.value("$dispatch"), gpu.value("$global.x")) == ("fill", dispatch, 0)
        if dispatch < 3:
            gpu.resume()
    assert gpu.continue_to_exit() == 0


@role("fill thrice")
def test_the_launch_filter_takes_a_condition(gpu, program):
    gpu.launch(program)
    options = [{"filterId": "gpu/launch", "condition": '$kernel == "fill" && $dispatch == 2'}]
    gpu.request("setExceptionBreakpoints", filters=[], filterOptions=options)
    gpu.run()
    assert gpu.value("$dispatch") == 2
    assert gpu.continue_to_exit() == 0


@role("transform")
def test_the_module_filter_stops_before_any_of_the_code_runs(gpu, program):
    gpu.launch(program)
    gpu.set_filters("gpu/module")
    assert gpu.run()["reason"] == "exception"
    assert gpu.request("exceptionInfo", threadId=gpu.thread)["exceptionId"] == "gpu/module"
    assert gpu.waves() == []
    assert gpu.break_at("first")["verified"]
    gpu.resume()
    assert (gpu.where(), gpu.value("$global.x")) == ("first", 0)
