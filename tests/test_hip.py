"""Unmodified HIP programs on the built-in GPU. The conformance suite debugs them further."""

import dataclasses
import re
import shutil
import struct
from pathlib import Path

import pytest

from harness.hip import program
from harness.paths import BUILT, LANESCOPE
from harness.programs import execute, printed, run_builtin, stdout_of

MODULE = BUILT / "hip/module.co"
BUILDS = pytest.mark.parametrize("build", ["", "-optimised"])
ITEMS = range(64)


def test_a_pending_function_breakpoint_stops_the_one_thread_with_its_arguments(dap):
    dap.launch(program("add"), gpu="builtin")
    (breakpoint,) = dap.request("setFunctionBreakpoints", breakpoints=[{"name": "add"}])["breakpoints"]
    assert not breakpoint["verified"]
    assert dap.run()["reason"] == "function breakpoint"
    assert dap.latest(breakpoint)["verified"]
    assert (dap.functions(), dap.where()) == (["add"], "add")
    dap.expect({"$lane": 0, "$active_mask": 1, "first": 1, "second": 2})
    assert dap.continue_to_exit() == 0
    assert dap.output("stdout") == "3\n"


def test_a_compressed_bundle_gives_its_gfx1200_code():
    assert stdout_of(run_builtin(program("add-compressed"))) == "3\n"


def test_a_program_for_other_processors_is_told_what_it_holds_and_what_to_add():
    result = run_builtin(program("add-foreign"))
    assert (result.returncode != 0, result.stdout) == (True, "")
    for words in ("add-foreign", "gfx1030", "gfx1100", "--offload-arch=gfx1201", "hipErrorNoBinaryForGpu"):
        assert words in result.stderr


def test_a_maths_library_that_registers_code_is_named(tmp_path):
    foreign = program("add-foreign")
    foreign.require()
    library = Path(shutil.copy(foreign.path, tmp_path / "librocblas.so.4"))
    assert "does not support librocblas.so.4" in run_builtin(dataclasses.replace(foreign, path=library)).stderr


@BUILDS
def test_arithmetic_equals_the_same_source_on_the_cpu(build):
    output = stdout_of(run_builtin(program(f"arithmetic{build}")))
    for kind in ("short", "int", "long", "half", "float", "double"):
        for label in (kind, f"uniform-{kind}"):
            compared, wrong = printed(output, label)
            assert (compared > 3000, wrong) == (True, 0)


def test_dot_products_and_upper_halves_of_registers_equal_the_cpu():
    output = stdout_of(run_builtin(program("narrow")))
    for label in ("signed", "unsigned", "halves", "rotated"):
        assert printed(output, label) == printed(output, f"expected-{label}") != [0] * 32
    assert printed(output, "swapped") == [lane ^ 1 for lane in range(32)]


def vote(item):
    voters = [other for other in ITEMS if other // 32 == item // 32 and other % 3]
    return sum(other % 2 for other in voters) + 100 * voters[0] + 10000 * (item % 32) if item % 3 else 0


@BUILDS
def test_lanes_exchange_vote_call_and_wait(build):
    output = stdout_of(run_builtin(program(f"features{build}")))
    factorials = [1, 1, 2, 6, 24, 120, 720, 5040 % 1009]
    for label, expected in {
        "shuffles": lambda n: 496 + 1024 * (n // 32) + 10000 * (n // 32 * 32 + 3) + 10**6 * (n - (n % 32 > 0)),
        "votes": vote,
        "permutes": lambda n: (n - 2 if n % 16 >= 2 else 99) + 100 * (n ^ 7) + 10000 * (n ^ 16) + 10**6 * (n ^ 1),
        "calls": lambda n: (factorials[n % 8] if n % 2 else -(n % 8)) + 10000 * (n + 35) + 10**6 * (n + n % 40),
        "leavers": lambda n: max(19 - n, 0),
    }.items():
        assert printed(output, label) == [expected(item) for item in ITEMS], label
    assert printed(output, "atomics")[:13] == [2016, 60, 32, 2016, -63, 255, 1, 5, 0, 32, 16, 0, 8]


@BUILDS
def test_printf_passes_strings_doubles_and_long_messages(build):
    lines = stdout_of(run_builtin(program(f"features{build}", "prints"))).splitlines()
    long = "a string that is longer than one packet holds"
    assert lines[:3] == [
        "item  1 has one, 0.50, -5000000000 and B%",
        f"item 32 has {long}, 16.00, -160000000000 and G%",
        f"item 63 has {long}, 31.50, -315000000000 and L%",
    ]
    assert printed(lines[3], "prints") == [item % 31 == 1 for item in ITEMS]


@BUILDS
def test_a_failed_assertion_gives_its_text_and_its_error(build):
    result = run_builtin(program(f"features{build}", "asserts"))
    assert result.returncode != 0
    for words in ("id != 37", "(37,0,0)", "hipErrorAssert"):
        assert words in result.stderr


@pytest.mark.parametrize(
    ("kernel", "marker", "words"), [("asserts", "assert", "id != 37"), ("unsupported", "unsupported", "v_cubeid_f32")]
)
def test_an_assertion_or_a_missing_opcode_stops_the_lane_that_comes_to_it(dap, kernel, marker, words):
    features = program("features", kernel)
    assert dap.run_to(features, gpu="builtin")["reason"] == "exception"
    assert words in dap.request("exceptionInfo", threadId=dap.thread)["description"]
    assert dap.where(dap.functions().index(kernel)) == marker
    assert dap.value("$global.x") == 37
    assert dap.continue_to_exit() != 0
    assert dap.output("stdout") == ""


def test_the_runtime_serves_devices_memory_variables_streams_and_modules():
    result = run_builtin(program("runtime", MODULE))
    assert stdout_of(result).splitlines() == [
        "from file: 40 42 44 46",
        "from memory: 0 2 4 6",
        "device: 1 32 32 65536 65536 1024 3",
        "name: Lanescope built-in GPU, gfx1201",
        *(f"version {version}: 1" for version in (5, 6, 7)),
        *(f"{kind}: 51 61 71 81" for kind in ("managed", "pinned", "registered")),
        "pitched: 0 61 0 81",
        "filled: 51 -3 -3 81",
        "by value: 1321 2321 3321 1321",
        "attributes: 1 1",
        "table: 3 9 9 13",
        "variables: 114 16",
        "waiting: 1 1 0",
        "done: 0 0 1 1",
        "ordered: 2 12 12 12",
    ]
    assert result.stderr == ""


def test_each_mistake_gets_hips_error_and_a_message_with_its_cause():
    result = run_builtin(program("runtime", MODULE, "mistakes"))
    assert dict(re.findall(r"(.+): hipError(\w+)", result.stdout)) == {
        "overrun": "InvalidValue",
        "no symbol": "InvalidSymbol",
        "past symbol": "InvalidValue",
        "large block": "InvalidConfiguration",
        "no blocks": "InvalidConfiguration",
        "tall grid": "InvalidConfiguration",
        "freed twice": "InvalidValue",
        "old stream": "InvalidHandle",
        "second device": "InvalidDevice",
        "no module": "InvalidImage",
        "missing": "NotSupported",
        "fault": "IllegalAddress",
        "after fault": "IllegalAddress",
    }
    assert printed(result.stdout, "reset") == [7] * 4
    for words in ("allocation of 16 bytes", "over 1024 threads", "freed already", "hipGraphCreate", "use-after-free"):
        assert words in result.stderr


def test_a_damaged_code_object_is_refused_or_runs_and_never_harms_the_gpu(tmp_path):
    program("runtime").require()
    whole = MODULE.read_bytes()
    start = whole.index(b"\x7fELF")
    damaged = [whole[:length] for length in (30, start + 40, start + 2000)]
    damaged += [whole[:at] + b"\xff" * 24 + whole[at + 24 :] for at in range(start + 16, start + 3600, 300)]
    # A segment that has no bytes in the file, and says that they lie past its end.
    empty, second_segment = bytearray(whole), start + 64 + 56
    for field, value in ((8, 1 << 30), (32, 0)):
        struct.pack_into("<Q", empty, second_segment + field, value)
    for index, content in enumerate([*damaged, bytes(empty)]):
        (tmp_path / "module.co").write_bytes(content)
        result = run_builtin(program("runtime", tmp_path / "module.co"))
        assert result.returncode in (0, 3, 86), (index, result.stderr)
        assert "panicked" not in result.stderr, index


def test_a_breakpoint_binds_in_each_module_that_the_program_loads(dap):
    runtime = program("runtime", MODULE)
    source = program("module").source
    dap.launch(runtime, gpu="builtin")
    dap.set_breakpoints(source, [{"line": program("module").line("scale")}])
    dap.run()
    assert (dap.functions()[-1], dap.value("offset")) == ("scale", 40)
    dap.set_breakpoints(source, [])
    dap.set_filters("gpu/launch")
    dap.resume()
    assert (dap.functions()[-1], dap.value("offset")) == ("scale", 0)


@pytest.mark.parametrize("dialect", ["", "-amd"])
def test_a_lane_that_is_switched_off_stays_at_its_branch_and_steps_from_there(dap, dialect):
    dap.run_to(program(f"transform{dialect}"), "odd", gpu="builtin")
    dap.clear_breakpoints()
    assert "inactive" in dap.command("/lane 4")
    assert (dap.where(), dap.value("result")) == ("branch", 111)
    assert dap.steps(2) == ["even", "store"]
    assert dap.value("result") == 222


def test_a_vector_register_expands_by_lane(dap):
    dap.launch(program("transform"), gpu="builtin")
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "transform"}])
    dap.run()
    groups = dap.scope("Registers")
    columns = [dap.elements(register) for register in dap.children(groups["Vector"]).values()]
    assert list(range(32)) in columns
    assert dap.values(groups["System"])["exec"] == "0xffffffff"


@pytest.mark.parametrize("dialect", ["", "-amd"])
def test_step_in_passes_over_the_calls_behind_thread_ids(dap, dialect):
    dap.run_to(program(f"transform{dialect}"), "first", gpu="builtin")
    assert dap.step("stepIn") == "load"


@pytest.mark.parametrize(("expression", "item"), [("sums[1]", 64), ("tile[9]", 64 + 9), ("stride", 64 + 37)])
def test_a_data_breakpoint_sees_global_shared_and_private_memory(dap, expression, item):
    dap.run_to(program("reduce-amd"), "test", gpu="builtin")
    dap.clear_breakpoints()
    dap.command(f"/focus {64 + 37}")
    info = dap.request("dataBreakpointInfo", name=expression, frameId=dap.frame_id())
    dap.request("setDataBreakpoints", breakpoints=[{"dataId": info["dataId"], "accessType": "write"}])
    assert dap.resume()["reason"] == "data breakpoint"
    assert dap.value("id") == item


def test_a_lane_steps_back_to_its_earlier_value(dap):
    dap.run_to(program("transform"), "store", gpu="builtin")
    dap.clear_breakpoints()
    dap.command("/lane 3")
    assert dap.value("result") == -110
    assert (dap.step("stepBack"), dap.value("result")) == ("odd", 110)


def test_the_origin_of_an_input_is_its_copy(dap):
    dap.run_to(program("transform"), "store", gpu="builtin")
    assert "hipMemcpy" in dap.command("/origin in[3]")


@BUILDS
def test_a_missing_barrier_is_a_race_and_barriers_and_atomics_are_none(build):
    features = program(f"features{build}")
    features.require()
    command = LANESCOPE, "run", "--check", "race", "--", features.path
    assert execute(command).stderr == ""
    racy = execute([*command, "races"])
    assert "data race" in racy.stderr
    assert build or f"features.hip:{features.line('race-read')}" in racy.stderr
