"""The filter `gpu/fault`."""

import json

import pytest

from harness.debugger import numbers

role = pytest.mark.role
CAUSES = {"use_after_free": "freed", "misaligned": "align", "null_pointer": "null", "trap": "unreachable"}


def whole_finding(gpu):
    info = gpu.request("exceptionInfo", threadId=gpu.thread)
    assert info["exceptionId"] == "gpu/fault"
    return json.dumps(info)


@role("fault", every=True)
def test_the_guilty_lane_is_focused_with_its_stack_and_locals(gpu, program, width):
    assert gpu.run_to(program)["reason"] == "exception"
    assert gpu.where() == program.name
    kernel_depth = gpu.functions().index(program.name)
    assert gpu.locals(kernel_depth)["id"] == "37"
    assert gpu.value("$lane") == 37 % width

    finding = whole_finding(gpu)
    assert 37 in numbers(finding)
    assert f"{program.source.name}:{program.line(program.name)}" in finding
    assert CAUSES.get(program.name, "") in finding.lower()


@role("fault")
def test_the_stop_names_the_kernel_and_the_host_line_that_launched_it(gpu, program):
    gpu.run_to(program)
    source, line = program.locate("launch")
    finding = whole_finding(gpu)
    assert program.name in finding
    assert f"{source.name}:{line}" in finding


@role("fault", every=True)
def test_after_a_fault_the_program_sees_an_error_and_the_debugger_lives(gpu, program):
    gpu.run_to(program)
    assert gpu.continue_to_exit() != 0
    assert "arg0" not in gpu.output("stdout")
    assert gpu.request("threads") == {"threads": []}


@role("fault")
def test_with_the_filter_off_a_fault_is_still_reported(gpu, program):
    gpu.launch(program)
    gpu.set_filters()
    assert gpu.run_to_exit() != 0
    assert program.name in gpu.output()


@role("fault before barrier")
def test_a_wave_that_runs_only_to_reach_a_barrier_still_stops_at_a_fault(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("approach", condition="id == 37 || id == 63")
    gpu.run()
    gpu.command("/focus 63")
    for _ in range(3):
        if gpu.wait_stop(gpu.go("next"))["reason"] != "step":
            break
    assert (gpu.stop["reason"], gpu.where(), gpu.value("id")) == ("exception", "before_barrier", 37)
