"""Calls of the GPU runtime: breakpoints on them, failures, the trace, and the objects that they make."""

import re
from dataclasses import replace

import pytest

from harness import hip
from harness.debugger import number
from harness.paths import BUILT, FIXTURES
from harness.programs import CALLBACK, FAILED_LAUNCH, POCL, TRANSFORM, TRANSFORMED, Program, execute, kernel, stdout_of

WRAPPED = replace(
    CALLBACK,
    sources=(CALLBACK.source, FIXTURES / "wrapped/plugin.cpp"),
    env={"LD_LIBRARY_PATH": str(BUILT / "wrapped")},
)
runtimes = pytest.mark.parametrize(
    "keys", [{}, {"gpu": "none", "env": POCL, "traceApi": True}], ids=["built-in", "another runtime"]
)


def test_a_call_through_cpp_wrappers_in_a_callback_stops_with_its_arguments_and_then_the_kernel_does(dap):
    dap.launch(WRAPPED)
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "clBuildProgram"}])
    dap.break_at("store")
    assert dap.run()["reason"] == "function breakpoint"
    selected = next(depth for depth, frame in enumerate(dap.frames()) if "source" in frame)
    assert (dap.functions()[0], dap.where(selected)) == ("clBuildProgram", "build")
    assert selected >= 2
    call = dap.values(dap.scopes(selected)["Runtime Call"])
    assert (call["(function)"], call["options"], call["pfn_notify"]) == ("clBuildProgram", '"-D UNUSED=1"', "NULL")
    dap.resume()
    assert (dap.where(), dap.lane_values("square")[-1]) == ("store", 225)
    assert dap.continue_to_exit() == 0


@runtimes
def test_the_error_filter_stops_at_a_failing_call_and_names_the_error(dap, keys):
    dap.launch(FAILED_LAUNCH, **keys)
    dap.set_filters("api/error")
    assert dap.run()["reason"] == "exception"
    info = dap.request("exceptionInfo", threadId=dap.thread)
    assert (info["exceptionId"], info["details"]["typeName"]) == ("api/error", "CL_INVALID_WORK_GROUP_SIZE")
    assert re.match(
        r"clEnqueueNDRangeKernel\(.*work_dim=1, global_work_offset=NULL, global_work_size=\{\d+\}", info["description"]
    )
    assert dap.functions()[0] == "main"
    dap.set_filters()
    assert dap.continue_to_exit() == 0


@runtimes
def test_api_lists_each_call_once_with_its_line(dap, keys):
    dap.run_to(TRANSFORM, "host-after", **keys)
    heading, *calls = dap.command("/api").splitlines()
    names = [call.split("(")[0] for call in calls]
    assert f"of {len(calls)} " in heading
    wanted = ["clCreateProgramWithSource", "clBuildProgram", "clCreateKernel", "clEnqueueNDRangeKernel"]
    assert [name for name in names if name in wanted] == wanted
    assert 'kernel_name="transform"' in calls[names.index("clCreateKernel")]
    assert all(re.search(r" -> (success|0x[\da-f]+)  at \S+:\d+$", call) for call in calls)
    assert dap.command("/api 2").splitlines()[1:] == calls[-2:]


@runtimes
def test_a_host_frame_browses_the_live_objects_and_reads_a_buffer(dap, keys):
    dap.run_to(TRANSFORM, "host-after", **keys)
    folders = dap.scope("GPU Objects")
    assert [folders[name]["value"] for name in ("Programs", "Kernels", "Buffers")] == ["1", "1", "2"]
    assert '"transform"' in str(dap.values(folders["Kernels"]))
    source, result = (dap.children(buffer)["as int"] for buffer in dap.children(folders["Buffers"]).values())
    assert (dap.elements(source), dap.elements(result)) == (list(range(100, 164)), TRANSFORMED)
    assert "copy" in dap.refusal("setVariable", variablesReference=result["variablesReference"], name="[0]", value="1")
    assert dap.continue_to_exit() == 0


def test_in_non_stop_mode_an_open_buffer_keeps_its_contents_when_another_is_opened(dap):
    program = kernel("large", "large", "16 16 int:1024 int:1024 int=1024")
    dap.run_to(program, "host-after", nonStop=True)
    big, out = (dap.children(it)["as int"] for it in dap.children(dap.scope("GPU Objects")["Buffers"]).values())
    opened = dap.children(big)["[0..255]"]
    assert dap.elements(dap.children(out)["[0..255]"])[:16] == [3 * item for item in range(16)]
    assert dap.elements(opened)[:16] == list(range(16))


def test_a_call_that_has_begun_is_listed_as_not_returned(dap):
    dap.launch(TRANSFORM)
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "clCreateKernel"}])
    dap.run()
    assert re.match(r"clCreateKernel.*not returned", dap.command("/api").splitlines()[-1])


def test_tracing_that_is_off_plants_nothing_and_says_how_to_turn_it_on(dap):
    dap.run_to(TRANSFORM, "host-before", "host-after", traceApi=False)
    assert "/api on" in dap.command("/api")
    assert "traceApi" in str(dap.values(dap.scopes()["GPU Objects"]))
    dap.command("/api on")
    dap.resume()
    heading, *calls = dap.command("/api").splitlines()
    assert number(heading.split()[4]) == len(calls) > 0


def test_hip_calls_and_allocations_are_traced(dap):
    dap.run_to(hip.program("transform"), "host-after")
    assert re.search(r"hipLaunchKernel\(.*grid=\(2,1,1\), block=\(32,1,1\).* -> success", dap.command("/api"))
    _, result = dap.children(dap.scope("GPU Objects")["Buffers"]).values()
    assert dap.elements(dap.children(result)["as int"]) == TRANSFORMED


def test_a_failure_of_level_zero_is_named(dap, tmp_path):
    """Its loader is real, and is told of no driver."""
    source, program = tmp_path / "start.c", tmp_path / "start"
    source.write_text("#include <level_zero/ze_api.h>\nint main(void) { return !zeInit(ZE_INIT_FLAG_GPU_ONLY); }\n")
    stdout_of(execute(["gcc", "-g", source, "-o", program, "-lze_loader"]))
    dap.launch(Program("start", program, (source,), env={"ZE_ENABLE_ALT_DRIVERS": str(tmp_path / "none.so")}))
    dap.set_filters("api/error")
    assert dap.run()["description"] == "zeInit failed with ZE_RESULT_ERROR_UNINITIALIZED"
    assert dap.values(dap.scopes()["Runtime Call"])["flags"] == "1"
