"""Each faulty kernel gives the right finding, lane and line, and its corrected twin gives none."""

import json
import re

import pytest

from harness import hip, programs
from harness.paths import BUILT, FIXTURES, LANESCOPE
from harness.programs import Program, execute, kernel, stdout_of

FILTERS = ["gpu/fault", "gpu/barrier", "gpu/race", "gpu/uninitialized", "gpu/nan"]

# For each filter, its kernels and some words of their findings.
MISTAKES = {
    "gpu/race": {
        "same_cell": "the write by work-item (36,0,0), in this wave",
        "same_cell_in_two_groups": "the write by work-item (5,0,0), in another group",
        "same_cell_after_a_stop": "the write by work-item (5,0,0), in another group",
        "plain_counter": "this write and the read",
        "missing_barrier": "this read and the write by work-item (36,0,0)",
        "overwrite_before_read": "this write and the read",
        "wrong_fence": "(60,0,0), in another wave",
        "barrier_is_not_global": "(0,0,0), in another group",
        "lockstep_assumed": "(36,0,0), in this wave",
        "sub_group_barrier_too_narrow": "(32,0,0), in another wave",
        "counter_cleared_late": "this atomic write and the write",
        "counter_read_early": "this read and the atomic write",
        "counter_read_by_the_last": "this read and the atomic write",
        "counter_reset_early": "this write and the atomic write by work-item (5,0,0)",
        "flag_changed_by_the_last": "this write and the write",
        "flag_with_no_release": "(0,0,0), in another group",
        "last_group_with_no_fence": "(5,0,0), in another group",
        "flag_with_no_acquire": "(0,0,0), in another group",
        "fence_the_wrong_way": "(0,0,0), in another group",
        "wrong_lock": "this read and the write by work-item (5,0,0)",
        "broken_relay": "(0,0,0), in another group",
        "input_overwritten": "this write and the read by work-item (5,0,0), in another group",
        "overlapping_bytes": "offset 4 of the 256-byte",
        "flags_that_differ": "this write and the write",
        "sycl_tile": "this read and the write by work-item (36,0,0)",
        "openmp_shared_cell": "this write and the write",
        "hip_tile": "this read and the write by work-item (4,0,0), in another wave",
        "hip_no_release": "this read and the write by work-item (0,0,0)",
        "hip_no_acquire": "this read and the write by work-item (0,0,0)",
        "hip_wrong_lock": "this read and the write by work-item (5,0,0)",
    },
    "gpu/uninitialized": {
        "unset_in_one_branch": "decides a branch; it comes from the private variable `limit`",
        "unset_sum": "reaches global memory; it comes from the private variable `sum`",
        "unset_index": "decides an address",
        "unset_element": "`table`",
        "unset_local": "local variable",
        "unset_choice": "`mode`",
        "unset_member": "`first`",
        "unset_component": "`parts`",
        "unset_result": "decides a branch",
        "unset_in_a_shuffle": "reaches global memory; it comes from the private variable `own`",
        "unset_in_a_broadcast": "`own`",
        "unset_in_a_scan": "`own`",
        "sycl_bit_field": "reaches global memory",
        "openmp_private": "reaches global memory",
        "hip_unset_limit": "decides a branch",
        "hip_unset_operand": "decides a branch",
        "hip_unset_sum": "reaches global memory",
        "hip_unset_index": "decides an address",
        "hip_unset_shared": "reaches global memory",
        "hip_stale_stack": "reaches global memory",
        "hip_unset_member": "reaches global memory",
    },
    "gpu/nan": {
        "zero_by_zero": "0.0 / 0.0 gives NaN",
        "negative_root": "sqrt(-1.0) gives NaN",
        "logarithm_of_zero": "log(0.0) gives -inf",
        "overflow": "1e30 * 1e30 gives inf",
        "masked_row": "-inf - -inf gives NaN",
        "hip_dot": "dot2(inf, 1.0, 0.0, 1.0, 5.0) gives NaN",
        "hip_masked_row": "-inf - -inf gives NaN",
        "one_component": "acos((0.0, 0.5, 2.0, 0.0))",
        "too_large_for_half": "converting 70000.0 gives inf",
        "endless_angle": "sincos(inf) gives NaN",
        "hip_endless_angle": "cos(inf) gives NaN",
        "sycl_quotient": "1.0 / 0.0 gives inf",
        "hip_quotient": "0.0 / 0.0 gives NaN",
        "hip_root": "sqrt(-1.0) gives NaN",
        "hip_logarithm": "log(0.0) gives -inf",
        "hip_power": "exp(100.0) gives inf",
        "hip_library": "pow(-2.0, 0.5) gives NaN",
        "hip_overflow": "1e30 * 1e30 gives inf",
        "hip_length": "len4(3e38, 3e38, 0.0, 0.0) gives inf",
        "hip_scale": "ldexp(1.0, ...) gives inf",
    },
    "gpu/fault": {
        "one_too_many": "offset 256 of the 256-byte",
        "vector_past_end": "read of 16 bytes",
        "halo_before_tile": "offset -4 of the 128-byte",
        "private_overrun": "`history`",
        "misaligned_vector": "aligned to 16",
        "write_to_constant": "global variable `scale`, which is read-only",
        "table_overrun": "offset 148 of the 148-byte global variable `weights`",
    },
    "gpu/barrier": {
        "return_before_barrier": "has ended",
        "two_barriers": "(48,0,0) waits at another barrier",
        "uneven_rounds": "has ended",
        "hip_two_barriers": "(32,0,0) waits at another barrier",
        "hip_missed_barrier": "missed an earlier one",
    },
}
CASES = {name: (check, words) for check, kernels in MISTAKES.items() for name, words in kernels.items()}
# In every other kernel it is work-item 37.
CULPRITS = {
    "plain_counter": 36,
    "overwrite_before_read": 63,
    "sub_group_barrier_too_narrow": 63,
    "counter_read_early": 61,
    "two_barriers": 32,
    "hip_two_barriers": 0,
    "counter_read_by_the_last": 63,
    "flag_changed_by_the_last": 63,
}


def program_of(name, fixed):
    language = name.split("_")[0]
    if language == "hip":
        return hip.program("checks", name, fixed)
    if language in {"sycl", "openmp"}:
        program = Program(name, BUILT / language / "checks", (FIXTURES / language / "checks.cpp",))
        return program.with_args(name, fixed)
    source = FIXTURES / "checks/kernels.cl"
    return kernel(source, name).with_args(
        source, name, 64, 32, f"--options=-cl-std=CL2.0 -DFIXED={fixed}", *["int:64"] * 2
    )


def run_checked(program, checks="all"):
    program.require()
    return execute([LANESCOPE, "run", "--check", checks, "--", program.path, *program.args], program.env)


def stop_at_finding(dap, name):
    dap.launch(program_of(name, 0))
    dap.set_filters(*FILTERS)
    assert dap.run()["reason"] == "exception"
    return dap.request("exceptionInfo", threadId=dap.thread)


@pytest.mark.parametrize("name", CASES)
def test_a_mistake_stops_in_its_lane_and_on_its_line(dap, name):
    info = stop_at_finding(dap, name)
    # Editors pass over the frames of a runtime's headers.
    depth = next(depth for depth, frame in enumerate(dap.frames()) if frame.get("presentationHint") != "subtle")
    item = dap.value("id" if name.startswith("openmp") else "$global.x")
    assert (info["exceptionId"], dap.where(depth), item) == (CASES[name][0], name, CULPRITS.get(name, 37))
    assert CASES[name][1] in info["description"]


@pytest.mark.parametrize("name", CASES)
def test_its_twin_raises_no_alarm(name):
    stdout_of(run_checked(program_of(name, 1)))


SOUND = [
    *(programs.TRANSFORM, programs.REDUCE, programs.SHARED, programs.TYPES, programs.GEOMETRY),
    *(programs.SYCL_TRANSFORM, programs.SYCL_REDUCE, programs.FUNCTOR, programs.FEATURES),
    *(programs.OPENMP_TRANSFORM, programs.OPENMP_REDUCE, *programs.RUNTIMES),
    *(Program(name, BUILT / "sycl" / name, ()) for name in ("language", "language-optimised")),
    *map(hip.program, ("features", "features-optimised", "transform", "reduce", "reduce-amd")),
    *map(hip.program, ("sound", "sound-optimised", "window")),
    hip.program("history", 6),
    *(hip.roles(variant)[role][0] for role in ("types", "shared", "calls", "choice") for variant in ("", "-amd")),
]


@pytest.mark.parametrize("program", SOUND, ids=lambda program: program.name)
def test_a_sound_program_raises_no_alarm(program):
    stdout_of(run_checked(program))


@pytest.mark.parametrize("name", ["arithmetic", "arithmetic-optimised"])
def test_arithmetic_of_every_type_raises_no_alarm_but_for_the_nans_that_it_makes(name):
    stdout_of(run_checked(hip.program(name), "race,uninitialized"))


def test_a_race_names_the_line_of_the_other_access(dap):
    description = stop_at_finding(dap, "sycl_tile")["description"]
    assert f"checks.cpp:{dap.program.line('sycl_tile-other')}" in description


def test_a_fault_names_the_host_code_that_made_the_buffer(dap):
    assert "allocated at common.h:" in stop_at_finding(dap, "one_too_many")["description"]


def test_a_finding_stops_once_and_is_then_counted(dap):
    stop_at_finding(dap, "negative_root")
    assert dap.continue_to_exit() == 0
    assert f"27 times at kernels.cl:{dap.program.line('negative_root')}" in dap.console()


@pytest.mark.parametrize("name", ["two_barriers", "hip_two_barriers"])
def test_run_says_where_the_others_wait(name):
    program = program_of(name, 0)
    errors = run_checked(program).stderr
    assert f",0,0) waits in {name} at {program.source}:{program.line(f'{name}-other')}\n" in errors
    assert "times" not in errors


def test_a_queued_free_is_blamed_on_the_line_that_asked_for_it():
    program = hip.program("checks", "freed_in_turn", 0)
    assert f"It was freed in main at {program.source}:{program.line('freed_in_turn')}" in run_checked(program).stderr


def test_run_reports_a_finding_only_when_asked():
    program = program_of("unset_sum", 0)
    stdout_of(programs.run_builtin(program))
    result = run_checked(program)
    assert result.returncode == 86
    assert result.stderr.count("never written") == 1 and f".cl:{program.line('unset_sum')}" in result.stderr


def test_run_names_the_kernel_s_file_and_the_host_lines_that_made_and_freed_a_buffer(tmp_path):
    program, report = programs.FAULTS["use_after_free"], tmp_path / "findings.json"
    execute([LANESCOPE, "run", "--json", report, "--", program.path, *program.args])
    (finding,) = json.loads(report.read_text())["findings"]
    assert finding["stack"] == [f"in use_after_free at {program.source}:{program.line('use_after_free')}"]
    made, freed = finding["notes"]
    assert re.fullmatch(r"The buffer was allocated in \w+ at /.*/opencl/\w+\.[ch]:\d+", made)
    assert re.fullmatch(r"It was freed in \w+ at /.*/opencl/launch\.c:\d+", freed)


@pytest.mark.parametrize("program", [programs.FAULTS["use_after_free"], hip.roles("")["fault"][-1]], ids=["cl", "hip"])
def test_a_use_after_free_names_the_line_that_freed_it(dap, program):
    dap.run_to(program)
    description = dap.request("exceptionInfo", threadId=dap.thread)["description"]
    (line,) = re.findall(r"It was freed at launch\.\w+:(\d+)", description)
    assert re.search("Free|Release", program.sources[1].read_text().splitlines()[int(line) - 1])


def test_a_race_that_a_wave_comes_to_on_its_way_to_a_breakpoint_is_not_lost(dap):
    dap.launch(program_of("same_cell_after_a_stop", 0))
    dap.set_filters(*FILTERS)
    dap.break_at("first_group")
    assert dap.run()["reason"] == "breakpoint"
    dap.clear_breakpoints()
    assert dap.resume()["reason"] == "exception"


@pytest.mark.parametrize("variant", ["amd", "optimised"])
def test_the_twins_from_another_code_generator_raise_no_alarm(variant):
    result = run_checked(hip.program(f"checks-{variant}", "all", 1))
    stdout_of(result)
    assert result.stderr.count("not checked for NaNs") == (variant == "optimised")


def test_amd_s_code_generator_gives_the_same_findings():
    for name in filter(lambda name: name.startswith("hip"), CASES):
        program = hip.program("checks-amd", name, 0)
        errors = run_checked(program).stderr
        assert CASES[name][1] in errors and f"checks.hip:{program.line(name)}" in errors, name


def test_optimised_machine_code_is_checked_for_races_and_unwritten_memory():
    for name in ("hip_tile", "hip_no_release", "hip_no_acquire", "hip_wrong_lock", "hip_unset_shared"):
        assert CASES[name][1] in run_checked(hip.program("checks-optimised", name, 0)).stderr, name
