"""Intel GPUs under test: the stand-in driver, or an owner's card. docs/intel.md says how to run on one."""

import dataclasses
import os
from collections.abc import Sequence

import pytest
from level_zero import stand_in
from level_zero.stand_in import Card, Model

from . import programs
from .debugger import Debugger
from .paths import FIXTURES, ROOT
from .profiles import NEED_BOUNDS, because, recording_name
from .programs import Program

ON_CARD = os.environ.get("LANESCOPE_INTEL") == "card"
# A run on a card leaves its recordings here.
RECORDED = ROOT / "target" / "intel-recordings"
WIDTH = 16
TRANSFORM_ARGUMENTS = "64 32 int:64=100 int:64 int=7"


def program(*commands: str) -> Program:
    """Each command is one of stand_in/run.py, or `wait`."""
    names = [command.split("-")[0] for command in commands if command != "wait"]
    patterns = [f"sycl/{name[5:]}.cpp" if name.startswith("sycl_") else f"*/{name}.cl" for name in names]
    sources = (*(next(FIXTURES.glob(pattern)) for pattern in patterns), stand_in.HERE / "program.c")
    return Program(commands[-1].split()[min(1, commands[-1].count(" "))], stand_in.BUILT / "program", sources, commands)


def transform(variant: str, options: str = "") -> Program:
    return program(f"transform-{variant} transform {TRANSFORM_ARGUMENTS} {options}")


def plug_in(request: pytest.FixtureRequest, *models: Model, env: dict[str, str] | None = None) -> tuple[Debugger, Card]:
    """A server on a machine with these GPUs. The test fails if the stand-in ends with a complaint."""
    programs.require_oneapi()
    card = Card(models)

    def unplug() -> None:
        card.close()
        assert not card.complaints, "\n".join(card.complaints)

    request.addfinalizer(unplug)
    dap: Debugger = request.getfixturevalue("new_debugger")(card.environment | (env or {}))
    dap.launch_keys = {"gpu": "hardware"}
    return dap, card


def start(request: pytest.FixtureRequest) -> Debugger:
    """A server for the conformance suite."""
    if not ON_CARD:
        return plug_in(request, Model("hpc"))[0]
    RECORDED.mkdir(parents=True, exist_ok=True)
    recording = RECORDED / f"{recording_name(request)}.calls"
    dap: Debugger = request.getfixturevalue("new_debugger")({"LANESCOPE_LEVEL_ZERO_RECORD": str(recording)})
    return dap


# The kernels of fixtures/kernels, with the arguments of fixtures/opencl/launch.c.
_KERNELS = {
    "fault": programs.FAULTS["null_pointer"],
    "fault before barrier": programs.FAULTS["before_barrier"],
    "fill": programs.FILL,
    "fill thrice": programs.kernel("fill", "fill", "64 32 --repeat=3 int:64"),
    "fill many": programs.kernel("fill", "fill", "1048576 64 int:1048576"),
    "geometry": programs.GEOMETRY,
    "types": programs.TYPES,
    "shared": programs.SHARED,
    "endless": programs.ENDLESS,
    **programs.FLOW,
}


def _on_stand_in() -> dict[str, Sequence[Program]]:
    sources = (programs.TRANSFORM.source, stand_in.HERE / "transform.c")
    roles = {name: program(f"{own.source.stem}-hpc {' '.join(own.args[1:])}") for name, own in _KERNELS.items()}
    roles["transform"] = Program("transform", stand_in.BUILT / "transform", sources, ("transform-hpc",))
    roles["reduce"] = program("reduce-hpc reduce 256 64 int:256=1 int:4")
    return {name: [own] for name, own in roles.items()}


def _on_card() -> dict[str, Sequence[Program]]:
    """OpenCL programs reach the same driver, and Level Zero debugs them too."""
    width = {"IGC_ForceOCLSIMDWidth": str(WIDTH)}

    def opencl(own: Program) -> Program:
        options = f"--options=-g -cl-opt-disable -cl-std=CL2.0 -s {own.source}"
        args = (*own.args[:4], options, *(word for word in own.args[4:] if not word.startswith("--options")))
        switch = {"NEOReadDebugKeys": "1", "ExperimentalEnableL0DebuggerForOpenCL": "1"}
        env = width | switch | {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/intel.icd"}
        return dataclasses.replace(own, args=args, env=env)

    def offloaded(*some: Program) -> list[Program]:
        return [dataclasses.replace(own, env=width | {"ONEAPI_DEVICE_SELECTOR": "level_zero:*"}) for own in some]

    return {name: [opencl(own)] for name, own in _KERNELS.items()} | {
        "transform": offloaded(programs.SYCL_TRANSFORM, programs.OPENMP_TRANSFORM),
        "reduce": offloaded(programs.SYCL_REDUCE),
    }


PROGRAMS = _on_card() if ON_CARD else _on_stand_in()

_NOT_ON_A_CARD = {
    **NEED_BOUNDS,
    **because("the driver does not tell a shared array's bounds", "shared_arrays_agree_by_name_and_by_every_pointer"),
    **because(
        "the driver reports no launches",
        "kernels_accounts_for_every_group",
        "the_stop_names_the_kernel_and_the_host_line_that_launched_it",
        "wave_ids_are_stable_and_never_reused",
        "ids_have_our_names_and_the_vendors",
    ),
    **because(
        "a page fault names no lane",
        "the_guilty_lane_is_focused_with_its_stack_and_locals",
        "a_wave_that_runs_only_to_reach_a_barrier_still_stops_at_a_fault",
    ),
    **because(
        "the hardware does not tell where an inactive lane waits",
        "an_inactive_lane_is_shown_where_it_waits_and_steps_from_there",
        "stacks_merges_the_lanes_of_all_waves",
    ),
    **because(
        "the compiler gives an early return no code",
        "a_lane_that_does_not_exist_is_refused",
        "a_step_says_so_when_the_lane_ends",
    ),
    **because(
        "the compiler interleaves a private array, and its DWARF does not say so",
        "every_lane_reads_every_type",
        "parts_of_values_are_written_in_one_lane",
    ),
    **because("the compiler keeps locals in memory", "a_vector_register_expands_by_lane"),
    **because(
        "the first hit stops the GPU, and the other threads get no turn",
        "only_narrows_every_breakpoint_to_one_work_item",
        "a_wave_with_a_cause_is_listed_before_those_with_none",
    ),
}
_NOT_ON_THE_STAND_IN = {
    **because(
        "on a card only: the stand-in is slow, and tests/level_zero has a crowd of its own",
        "the_thread_list_is_capped_and_the_console_says_so",
        "the_cap_is_256_by_default",
        "a_cap_of_0_lists_every_wave",
        "a_pinned_wave_stays_listed",
        "runto_reaches_a_waiting_work_item_past_other_hits",
        "resident_comes_in_pages",
    ),
}
LEFT_OUT = _NOT_ON_A_CARD if ON_CARD else _NOT_ON_A_CARD | _NOT_ON_THE_STAND_IN
