"""Each faulty kernel gives the right finding, lane and line, and its corrected twin gives none."""

import pytest

from harness import programs
from harness.paths import BUILT, FIXTURES, LANESCOPE
from harness.programs import Program, execute, kernel, stdout_of

FILTERS = ["gpu/fault", "gpu/barrier", "gpu/race", "gpu/uninitialized", "gpu/nan"]

# For each filter, its kernels and some words of their findings.
MISTAKES = {
    "gpu/race": {
        "same_cell": "the write by work-item (36,0,0), in this wave",
        "same_cell_in_two_groups": "the write by work-item (5,0,0), in another group",
        "plain_counter": "this write and the read",
        "missing_barrier": "this read and the write by work-item (36,0,0)",
        "overwrite_before_read": "this write and the read",
        "wrong_fence": "(60,0,0), in another wave",
        "barrier_is_not_global": "(0,0,0), in another group",
        "lockstep_assumed": "(36,0,0), in this wave",
        "sub_group_barrier_too_narrow": "(32,0,0), in another wave",
        "counter_cleared_late": "this atomic write and the write",
        "counter_read_early": "this read and the atomic write",
        "flag_with_no_release": "(0,0,0), in another group",
        "last_group_with_no_fence": "(5,0,0), in another group",
        "overlapping_bytes": "offset 4 of the 256-byte",
        "flags_that_differ": "this write and the write",
        "sycl_tile": "this read and the write by work-item (36,0,0)",
        "openmp_shared_cell": "this write and the write",
    },
    "gpu/uninitialized": {
        "unset_in_one_branch": "decides a branch; it comes from the private variable `limit`",
        "unset_sum": "reaches global memory; it comes from the private variable `sum`",
        "unset_index": "decides an address",
        "unset_element": "`table`",
        "unset_local": "local variable",
        "unset_member": "`first`",
        "unset_component": "`parts`",
        "unset_result": "decides a branch",
        "sycl_bit_field": "reaches global memory",
        "openmp_private": "reaches global memory",
    },
    "gpu/nan": {
        "zero_by_zero": "0.0 / 0.0 gives NaN",
        "negative_root": "sqrt(-1.0) gives NaN",
        "logarithm_of_zero": "log(0.0) gives -inf",
        "overflow": "1e30 * 1e30 gives inf",
        "one_component": "acos((0.0, 0.5, 2.0, 0.0))",
        "sycl_quotient": "1.0 / 0.0 gives inf",
    },
    "gpu/fault": {
        "one_too_many": "offset 256 of the 256-byte",
        "vector_past_end": "read of 16 bytes",
        "halo_before_tile": "offset -4 of the 128-byte",
        "private_overrun": "`history`",
        "misaligned_vector": "aligned to 16",
        "write_to_constant": "read-only",
    },
    "gpu/barrier": {"return_before_barrier": "has ended", "uneven_rounds": "has ended"},
}
CASES = {name: (check, words) for check, kernels in MISTAKES.items() for name, words in kernels.items()}
# In every other kernel it is work-item 37.
CULPRITS = {
    "plain_counter": 36,
    "overwrite_before_read": 63,
    "sub_group_barrier_too_narrow": 63,
    "counter_read_early": 61,
}


def program_of(name, fixed):
    language = name.split("_")[0]
    if language in {"sycl", "openmp"}:
        program = Program(name, BUILT / language / "checks", (FIXTURES / language / "checks.cpp",))
        return program.with_args(name, fixed)
    source = FIXTURES / "checks/kernels.cl"
    return kernel(source, name).with_args(
        source, name, 64, 32, f"--options=-cl-std=CL2.0 -DFIXED={fixed}", *["int:64"] * 2
    )


def run_checked(program):
    program.require()
    return execute([LANESCOPE, "run", "--check", "all", "--", program.path, *program.args], program.env)


def stop_at_finding(dap, name):
    dap.launch(program_of(name, 0))
    dap.set_filters(*FILTERS)
    assert dap.run()["reason"] == "exception"
    return dap.request("exceptionInfo", threadId=dap.thread)


@pytest.mark.parametrize("name", CASES)
def test_a_mistake_stops_in_its_lane_and_on_its_line(dap, name):
    info = stop_at_finding(dap, name)
    item = dap.value("id" if name.startswith("openmp") else "$global.x")
    assert (info["exceptionId"], dap.where(), item) == (CASES[name][0], name, CULPRITS.get(name, 37))
    assert CASES[name][1] in info["description"]


@pytest.mark.parametrize("name", CASES)
def test_its_twin_raises_no_alarm(name):
    stdout_of(run_checked(program_of(name, 1)))


SOUND = [
    *(programs.TRANSFORM, programs.REDUCE, programs.SHARED, programs.TYPES, programs.GEOMETRY),
    *(programs.SYCL_TRANSFORM, programs.SYCL_REDUCE, programs.FUNCTOR, programs.FEATURES),
    *(programs.OPENMP_TRANSFORM, programs.OPENMP_REDUCE, *programs.RUNTIMES),
    *(Program(name, BUILT / "sycl" / name, ()) for name in ("language", "language-optimised")),
]


@pytest.mark.parametrize("program", SOUND, ids=lambda program: program.name)
def test_a_sound_program_raises_no_alarm(program):
    stdout_of(run_checked(program))


def test_a_race_names_the_line_of_the_other_access(dap):
    description = stop_at_finding(dap, "sycl_tile")["description"]
    assert f"checks.cpp:{dap.program.line('sycl_tile-other')}" in description


def test_a_fault_names_the_host_code_that_made_the_buffer(dap):
    assert "allocated at common.h:" in stop_at_finding(dap, "one_too_many")["description"]


def test_a_finding_stops_once_and_is_then_counted(dap):
    stop_at_finding(dap, "negative_root")
    assert dap.continue_to_exit() == 0
    assert "27 times" in dap.console()


def test_run_reports_a_finding_only_when_asked():
    program = program_of("unset_sum", 0)
    stdout_of(programs.run_builtin(program))
    result = run_checked(program)
    assert result.returncode == 86
    assert result.stderr.count("never written") == 1 and f".cl:{program.line('unset_sum')}" in result.stderr
