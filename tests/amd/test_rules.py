"""What amd-dbgapi demands of a client, and what it may do to one. The stand-in fails a test that breaks a rule."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.hip import program, roles
from harness.paths import PATIENCE_SECONDS
from harness.programs import TRANSFORMED

TRANSFORM = program("transform")
(FILL,), (LOOP,) = roles("")["fill"], roles("")["loop"]


def test_the_stand_in_catches_a_client_that_breaks_the_rules(card):
    stand_in, (endless,) = card(), roles("")["endless"]
    endless.require()
    client = [sys.executable, str(Path(__file__).with_name("faulty_client.py")), json.dumps(stand_in.program_env)]
    env = os.environ | stand_in.server_env
    told = subprocess.check_output([*client, endless.path, *endless.args], env=env, timeout=PATIENCE_SECONDS)
    assert json.loads(told) == {
        "read while running": -22,
        "stop twice": -24,
        "resume before the event": -22,
        "resume before the acknowledgement": -25,
        "acknowledge twice": -39,
        "wrong size": -7,
        "freeze while running": -46,
        "displace the trap itself": -6,
        "run while displaced": -29,
        "write while displaced": -28,
    }
    complaints = stand_in.folder / "complaints"
    for words in ("does not trace the program", "left a trap", "StopNotAcknowledged"):
        assert words in complaints.read_text()
    complaints.unlink()


def test_a_pending_function_breakpoint_stops_the_one_thread_and_the_console_says_what_is_unverified(card):
    dap = card().dap
    dap.launch(program("add"), gpu="auto")
    (breakpoint,) = dap.request("setFunctionBreakpoints", breakpoints=[{"name": "add"}])["breakpoints"]
    assert not breakpoint["verified"]
    assert dap.run()["reason"] == "function breakpoint"
    assert dap.latest(breakpoint)["verified"]
    dap.expect({"$lane": 0, "$active_mask": 1, "first": 1, "second": 2})
    assert {"Stand-in", "gfx1201"} <= set(dap.command("/devices").split())
    assert (dap.continue_to_exit(), dap.output("stdout")) == (0, "3\n")
    assert "not yet verified on AMD hardware" in dap.console()
    assert "tests/conformance" in dap.console()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"agents": []}, "finds no AMD GPU"),
        ({"agents": [False]}, "cannot debug Ancient Radeon"),
        ({"minor_version": 76}, "version 0.76"),
        ({"minor_version": 85}, "version 0.85"),
    ],
)
def test_a_library_or_a_gpu_that_will_not_do_is_named(card, settings, words):
    dap = card(**settings).dap
    TRANSFORM.require()
    dap.initialize()
    assert words in dap.refusal("launch", **dap.configuration(TRANSFORM))


def test_with_no_library_the_package_is_named(new_debugger, tmp_path):
    dap = new_debugger({"ROCM_PATH": str(tmp_path)})
    TRANSFORM.require()
    dap.initialize()
    assert "rocm-dbgapi" in dap.refusal("launch", **dap.configuration(TRANSFORM, gpu="hardware"))


def test_auto_takes_the_built_in_gpu_where_the_library_finds_no_card(card):
    dap = card(agents=[]).dap
    dap.run_to(TRANSFORM, "store", gpu="auto", env={})
    assert "built-in" in dap.command("/devices")


def test_a_runtime_that_cannot_be_debugged_is_named_and_runs_on(card):
    dap = card(is_restricted=True).dap
    dap.launch(TRANSFORM)
    dap.break_at("store")
    assert dap.run_to_exit() == 0
    assert "cannot debug this program's kernels" in dap.console()


@pytest.mark.parametrize(("devices", "stops"), [([1], True), ([0], False)])
def test_only_the_chosen_gpus_stop(card, devices, stops):
    dap = card(agents=[True, True]).dap
    dap.launch(TRANSFORM, devices=devices)
    dap.break_at("store")
    dap.break_at("host-after")
    dap.run()
    assert dap.where() == ("store" if stops else "host-after")
    assert dap.finish() == 0


@pytest.mark.parametrize("from_memory", [False, True])
def test_code_comes_from_a_file_with_an_odd_name_or_from_memory(card, tmp_path, from_memory):
    TRANSFORM.require()
    odd = dataclasses.replace(TRANSFORM, path=Path(shutil.copy(TRANSFORM.path, tmp_path / "a b#c%d")))
    dap = card(loads_from_memory=from_memory).dap
    dap.run_to(odd, "store")
    assert dap.lane_values("result") == TRANSFORMED[:32]
    names = [module["name"] for module in dap.request("modules")["modules"]]
    assert any(name.startswith("memory://") for name in names) == from_memory


def test_breakpoints_follow_modules_that_load_and_unload(card):
    module, dap = program("module"), card().dap
    dap.launch(program("runtime", module.path.with_suffix(".co")))
    dap.set_breakpoints(module.source, [{"line": module.line("scale")}])
    dap.run()
    assert (dap.functions()[-1], dap.value("offset")) == ("scale", 40)
    dap.set_breakpoints(module.source, [])
    dap.set_filters("gpu/launch")
    dap.resume()
    assert (dap.functions()[-1], dap.value("offset")) == ("scale", 0)
    dap.set_filters()
    assert dap.continue_to_exit() == 0


def test_short_transfers_are_finished(card):
    stand_in = card(longest_transfer=3)
    dap = stand_in.dap
    dap.run_to(TRANSFORM, "store")
    assert dap.elements(dap.evaluate("in@64")) == list(range(100, 164))
    dap.assign("result", 0x12345678)
    assert dap.finish() == 1
    assert dap.printed("output") == [0x12345678, *TRANSFORMED[1:]]
    assert "a transfer was cut short" in stand_in.hardships


def test_a_trap_does_not_show_in_the_code(card):
    dap = card().dap
    dap.run_to(TRANSFORM, "store")
    place = {"memoryReference": dap.frames()[0]["instructionPointerReference"]}

    def code():
        return dap.request("readMemory", **place, offset=-2, count=12), dap.request(
            "disassemble", **place, instructionCount=2
        )

    with_trap = code()
    dap.clear_breakpoints()
    assert code() == with_trap


def test_waves_take_turns_at_the_one_step_buffer(card):
    stand_in = card(step_buffers=1)
    dap = stand_in.dap
    dap.run_to(TRANSFORM, "load", "before", "store")
    first, second = (wave["id"] for wave in dap.waves())
    assert dap.step(threadId=second) == "before"
    dap.resume()
    assert [dap.where(thread=wave) for wave in (first, second)] == ["before", "store"]
    assert (dap.finish(), dap.printed("output")) == (0, TRANSFORMED)
    assert "the step buffers ran out" in stand_in.hardships


def test_a_step_that_waits_at_a_barrier_gives_up_the_buffer_that_its_group_needs(card):
    stand_in = card(step_buffers=1)
    dap = stand_in.dap
    dap.run_to(program("reduce"), "fill")
    assert dap.steps(2) == ["barrier", "filled"]
    assert dap.elements(dap.evaluate("tile")) == list(range(1, 65))
    assert dap.finish() == 0
    assert {"the step buffers ran out", "a step was cancelled"} <= set(stand_in.hardships)


def test_waves_may_end_while_they_are_listed_and_stopped(card):
    stand_in = card(is_restless=True, slice=1)
    dap = stand_in.dap
    dap.launch(LOOP.with_args("loop", 30 * 32, 32))
    dap.set_filters("gpu/launch")
    dap.run()
    assert len(dap.waves()) == 30
    dap.set_filters()
    dap.go("continue")
    dap.pause()
    assert [dap.functions(wave["id"])[-1] for wave in dap.waves()] == ["loop"] * 10
    assert {"a wave had ended before it was asked to stop", "a wave ended instead of stopping"} <= set(
        stand_in.hardships
    )


@pytest.mark.parametrize("packets", [64, 4])
def test_launches_that_pass_unseen_are_counted_or_said_to_be_lost(card, packets):
    dap = card(packets=packets).dap
    dap.launch(FILL.with_args("fill", 64, 32, 9))
    dap.break_at("launch", hitCondition="8")
    dap.run()
    dap.break_at("store")
    dap.resume()
    assert (dap.value("$dispatch") == 8, "counts too few" in dap.console()) == (packets == 64, packets == 4)
    assert dap.finish() == 0


@pytest.mark.parametrize(
    "settings",
    [{"troubled": ["process_queue_list"]}, {"troubled": ["queue_packet_list"]}, {"has_unreadable_queue": True}],
    ids=["list", "own", "other"],
)
def test_launches_in_a_queue_that_cannot_be_read_are_said_to_be_lost(card, settings):
    stand_in = card(**settings)
    dap = stand_in.dap
    with stand_in.refusing():
        dap.run_to(FILL, "store")
        dap.wait_output("counts too few")
    assert dap.finish() == 0


def test_a_step_notices_a_wave_that_ends_in_silence(card):
    dap = card().dap
    dap.run_to(TRANSFORM, "store")
    dap.wait_stop(dap.go("stepOut"))
    assert "has ended" in dap.console() + dap.stop.get("description", "")
    assert (dap.finish(), dap.printed("output")) == (0, TRANSFORMED)


def test_a_breakpoint_reaches_waves_that_are_running(card):
    dap, (endless,) = card().dap, roles("")["endless"]
    dap.run_to(endless, "first")
    since = dap.go("continue")
    dap.request("threads")
    dap.break_at("spin")
    dap.wait_stop(since)
    assert dap.where() == "spin"


def test_the_launch_filter_passes_the_runtimes_own_kernels(card):
    dap = card().dap
    dap.launch(FILL.with_args("__amd_rocclr_fill", 64, 32))
    dap.set_filters("gpu/launch")
    assert dap.run_to_exit() == 0
    assert dap.printed("arg0")[0] == 1


def test_an_error_of_the_library_is_not_blamed_on_the_kernel(card):
    dap = card(step_buffers=0).dap
    dap.run_to(TRANSFORM, "store")
    assert dap.resume()["reason"] == "exception"
    assert "no fault of the kernel" in dap.request("exceptionInfo", threadId=dap.thread)["description"]
    assert (dap.finish(), dap.printed("output")) == (0, TRANSFORMED)


def test_after_a_fatal_error_the_program_runs_on_without_traps(card):
    dap = card(fails_fatally=True).dap
    dap.run_to(TRANSFORM, "before", "store", "host-after")
    dap.resume()
    assert dap.where() == "host-after"
    assert "Kernels run without the debugger" in dap.console()
    assert (dap.finish(), dap.printed("output")) == (0, TRANSFORMED)
