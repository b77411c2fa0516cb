"""A step follows the focused lane."""

import pytest

role = pytest.mark.role


def positions(gpu):
    others = [wave["id"] for wave in gpu.waves() if wave["id"] != gpu.thread]
    return {
        wave: (gpu.frames(wave)[0]["instructionPointerReference"], gpu.text("total", thread=wave)) for wave in others
    }


@role("transform", every=True)
@pytest.mark.parametrize(("lane", "branch", "result"), [(4, "even", 222), (7, "odd", -114)])
def test_next_passes_over_the_branch_that_the_lane_does_not_take(gpu, program, lane, branch, result):
    gpu.run_to(program, "load")
    gpu.command(f"/lane {lane}")
    assert gpu.steps(4) == ["before", "branch", branch, "store"]
    assert gpu.stop["reason"] == "step"
    gpu.expect({"$lane": lane, "result": result})


@role("transform", every=True)
def test_step_in_and_out_of_a_helper(gpu, program):
    gpu.run_to(program, "even")
    gpu.command("/lane 6")
    assert gpu.step("stepIn") == "helper"
    assert gpu.step() == "helper-return"
    gpu.expect({"value": 113, "twice": 226})
    assert gpu.step("stepOut") == "even"
    assert gpu.step() == "store"
    gpu.expect({"$lane": 6, "result": 226})


@role("transform", every=True)
def test_step_in_skips_runtime_headers(gpu, program):
    gpu.run_to(program, "load")
    assert gpu.steps(2, "stepIn") == ["before", "branch"]


@role("calls")
@pytest.mark.parametrize(
    ("lane", "path"),
    [
        (2, ["calls-even-test", "calls-even", "calls-odd-test", "calls-end"]),
        (3, ["calls-even-test", "calls-odd-test", "calls-odd", "calls-end"]),
    ],
)
def test_next_does_not_run_off_when_only_other_lanes_call(gpu, program, lane, path):
    gpu.run_to(program, "calls-start")
    gpu.command(f"/lane {lane}")
    assert gpu.steps(4) == path
    gpu.expect({"$lane": lane, "value": {2: 23, 3: 4}[lane]})


@role("calls")
def test_step_in_ignores_a_call_that_only_other_lanes_make(gpu, program):
    gpu.run_to(program, "calls-even-test")
    gpu.command("/lane 3")
    assert gpu.step("stepIn") == "calls-odd-test"


@role("uneven")
def test_a_lane_leaves_a_loop_after_its_own_turns(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("uneven-body", condition="id == 2")
    gpu.run()
    gpu.clear_breakpoints()
    assert gpu.steps(4) == ["uneven-test", "uneven-body", "uneven-test", "uneven-end"]
    assert gpu.lane_values("turns") == [lane % 8 for lane in range(width)]


@role("reduce", every=True)
@pytest.mark.parametrize("item", [3, 64 + 37])
def test_steps_cross_barriers_and_the_lane_stays_focused(gpu, program, width, item):
    gpu.launch(program)
    gpu.break_at("fill", condition=f"id == {item}")
    gpu.run()
    slot, first = item % 64, item - item % 64
    tile = [first + index + 1 for index in range(64)]
    assert gpu.steps(2) == ["barrier", "filled"]
    for stride in (32, 16, 8, 4, 2, 1):
        gpu.expect({f"tile[{index}]": tile[index] for index in (0, slot, 63)})
        path = ["loop", "test", *["add"] * (slot < stride), "round-barrier", "halve"]
        assert gpu.steps(len(path)) == path
        gpu.expect({"id": item, "$lane": slot % width, "stride": stride})
        tile[:stride] = [tile[index] + tile[index + stride] for index in range(stride)]
    assert gpu.value("tile[0]") == sum(range(first + 1, first + 65))
    assert gpu.finish() == 0


@role("reduce")
def test_waves_that_run_only_to_reach_a_barrier_pass_breakpoints(gpu, program):
    gpu.launch(program)
    gpu.break_at("filled", condition="id == 40")
    gpu.run()
    gpu.break_at("add")
    assert gpu.steps(4) == ["loop", "test", "round-barrier", "halve"]
    gpu.expect({"id": 40, "tile[0]": 1 + 33})


@role("loop")
def test_with_the_lock_on_50_steps_move_no_other_wave(gpu, program):
    gpu.run_to(program, "loop-body")
    gpu.clear_breakpoints()
    before = positions(gpu)
    assert len(before) > 0
    gpu.steps(50)
    assert gpu.value("turn") >= 16
    assert positions(gpu) == before


@role("loop")
def test_with_the_lock_off_other_waves_move(gpu, program):
    gpu.run_to(program, "loop-body", schedulerLocking={"step": False})
    gpu.clear_breakpoints()
    before = positions(gpu)
    gpu.steps(4)
    assert positions(gpu) != before


@role("loop")
def test_a_locked_continue_moves_the_focused_wave_alone(gpu, program):
    gpu.run_to(program, "loop-body", schedulerLocking={"continue": True})
    before = positions(gpu)
    for turn in (1, 2, 3):
        gpu.resume()
        assert gpu.value("turn") == turn
    assert positions(gpu) == before


@role("transform")
def test_focus_stays_while_other_waves_wait_on_breakpoints(gpu, program, width):
    gpu.run_to(program, "before")
    gpu.command("/focus 39")
    assert gpu.steps(3) == ["branch", "odd", "store"]
    gpu.expect({"id": 39, "$lane": 39 % width})


@role("transform")
def test_a_step_moves_the_thread_that_it_names(gpu, program):
    gpu.run_to(program, "before")
    first, last = gpu.thread, gpu.waves()[-1]["id"]
    assert gpu.step(threadId=last) == "branch"
    assert gpu.where(thread=first) == "before"


@role("transform")
def test_each_wave_remembers_its_lane(gpu, program):
    gpu.run_to(program, "before", "store")
    first = gpu.thread
    gpu.command("/lane 9")
    gpu.command("/focus 35")
    assert (gpu.value("id"), gpu.value("id", thread=first)) == (35, 9)


@role("transform")
def test_a_step_stops_at_a_breakpoint_inside_a_call(gpu, program):
    gpu.run_to(program, "even", "helper-return")
    assert gpu.step() == "helper-return"
    assert gpu.stop["reason"] == "breakpoint"


@role("transform")
def test_a_step_by_instruction_moves_one_instruction(gpu, program):
    gpu.run_to(program, "before")
    here = gpu.frames()[0]["instructionPointerReference"]
    listing = gpu.request("disassemble", memoryReference=here, instructionCount=4)["instructions"]
    for instruction in listing[1:]:
        gpu.step("stepIn", granularity="instruction")
        assert int(gpu.frames()[0]["instructionPointerReference"], 0) == int(instruction["address"], 0)


@role("early")
def test_a_step_says_so_when_the_lane_ends(gpu, program):
    gpu.launch(program)
    gpu.break_at("early-return", condition="id == 3")
    gpu.run()
    wave, since = gpu.thread, len(gpu.events)
    for _ in range(2):
        gpu.wait_stop(gpu.go("next"))
        if gpu.thread != wave or gpu.console(since):
            break
    assert "ended" in gpu.console(since)
    assert gpu.finish() == 0
    assert gpu.printed("arg0") == [0 if item % 4 == 3 else item for item in range(64)]
