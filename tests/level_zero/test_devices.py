"""Finding Intel GPUs, joining a program on them, and what is said when that cannot be done."""

import os
import sys
from pathlib import Path

import pytest
from level_zero.stand_in import Model

from harness.level_zero import TRANSFORM_ARGUMENTS, program, transform
from harness.paths import PATIENCE_SECONDS
from harness.programs import SYCL_TRANSFORM, TRANSFORMED, Program

SETTINGS = {
    "ZET_ENABLE_PROGRAM_DEBUGGING": "1",
    "SYCL_PROGRAM_APPEND_COMPILE_OPTIONS": "-g -cl-opt-disable",
    "LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS": "-g -cl-opt-disable",
}


def environment(dap):
    with open(f"/proc/{dap.seen('process')[0]['systemProcessId']}/environ") as file:
        return dict(entry.partition("=")[::2] for entry in file.read().split("\0"))


def test_a_launch_sets_what_debugging_needs_keeps_the_users_values_and_says_so(machine):
    dap, _ = machine(Model())
    own = {"SYCL_PROGRAM_APPEND_COMPILE_OPTIONS": "-g"}
    dap.run_to(transform("hpg"), "store", env=own)
    assert (SETTINGS | own).items() <= environment(dap).items()
    told = {line.split(":")[0]: line for line in dap.console().splitlines()}
    assert all(name in told["Kept as you set it" if name in own else "Set for Level Zero"] for name in SETTINGS)


def test_a_user_who_switches_debugging_off_is_told_what_that_means(machine):
    dap, _ = machine(Model())
    dap.run_to(transform("hpg"), "host-after", env={"ZET_ENABLE_PROGRAM_DEBUGGING": "0"})
    assert "only with ZET_ENABLE_PROGRAM_DEBUGGING=1" in dap.console()


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ([], "no Intel GPU"),
        ([Model(switch="0")], "echo 1 | sudo tee /sys/bus/pci/devices/0000:03:00.0/drm/card0/prelim_enable_eu_debug"),
        ([Model(switch=None)], "has no EU debugging. Install"),
        ([Model("xelp")], "generation that cannot be debugged. Use an Xe-HPG"),
        ([Model("xelp"), Model(switch="0")], "switched off"),
    ],
    ids=["none", "off", "no-switch", "generation", "two"],
)
def test_with_no_usable_device_the_launch_fails_with_the_cause_and_the_way_on(machine, models, cause):
    dap, card = machine(*models)
    dap.initialize()
    message = dap.refusal("launch", **dap.configuration(transform("hpg")))
    assert "Level Zero" in message and cause in message and '"gpu": "builtin"' in message
    assert not dap.debuggees and not card.calls


def test_the_real_loader_with_no_gpu_behind_it_is_named(machine):
    dap, _ = machine(Model(), env={"LD_LIBRARY_PATH": ""})
    dap.initialize()
    message = dap.refusal("launch", **dap.configuration(SYCL_TRANSFORM))
    assert "zeInit failed with ZE_RESULT_ERROR_UNINITIALIZED" in message and "libze-intel-gpu1" in message


def test_the_attach_is_tried_when_an_interpreter_calls_the_real_loader(machine):
    dap, card = machine(Model())
    script = "import ctypes; ctypes.CDLL('libze_loader.so.1').zeContextCreate(None, None, None)"
    dap.launch(Program("python", Path(sys.executable), (), ("-c", script), {"LD_LIBRARY_PATH": ""}))
    assert dap.run_to_exit() == 0
    assert card.calls["zetDebugAttach"] > 0 and "has not opened an Intel GPU yet" in dap.console()


def test_auto_takes_the_gpu_if_it_can_and_else_says_why_not(machine):
    dap, _ = machine(Model())
    dap.run_to(transform("hpg"), "store", gpu="auto")
    assert "Stand-in" in dap.command("/devices")

    dap, _ = machine(Model(switch="0"))
    dap.run_to(SYCL_TRANSFORM, "store", gpu="auto")
    assert "switched off" in dap.console() and "built-in GPU" in dap.console()


def test_a_device_that_is_being_debugged_stops_the_run_with_its_remedy(machine):
    dap, card = machine(Model(has_other_debugger=True))
    dap.run_to(transform("hpg"), "store")
    assert "another debugger is attached to it. End that session" in dap.console()
    assert "Level Zero" in dap.console() and '"gpu": "builtin"' in dap.console()
    assert not card.calls["standInRun"]


@pytest.mark.parametrize("drives_display", [True, False])
def test_a_gpu_that_drives_a_display_is_warned_of_before_it_is_halted(machine, drives_display):
    dap, _ = machine(Model(drives_display=drives_display))
    dap.run_to(transform("hpg"), "store")
    first_stop = next(index for index, event in enumerate(dap.events) if event["event"] == "stopped")
    assert any("drives a display" in str(event) for event in dap.events[:first_stop]) == drives_display


def test_each_tile_gets_the_breakpoints_and_one_dispatch_spans_them(machine):
    dap, card = machine(Model("hpc", tiles=2))
    dap.run_to(transform("hpc"), "store")
    assert len([event for event in dap.seen("module") if "GPU" in event["module"]["name"]]) == 1
    waves = dap.request("lanescope/waves")["waves"]
    assert [wave["slot"].split(" on ")[1] for wave in waves] == ["tile 0", "tile 0", "tile 1", "tile 1"]
    dap.command("/focus 40")
    assert (dap.step(), dap.value("result")) == ("end", TRANSFORMED[40])
    assert dap.finish() == 0
    assert card.calls["zetDebugAttach"] == 2


def on_two_devices():
    return program(
        f"transform-hpg transform {TRANSFORM_ARGUMENTS} --keep", "fill-hpc fill 32 32 int:32 --device=1 --keep"
    )


def test_two_devices_with_different_code_at_one_address(machine):
    dap, card = machine(Model("hpg"), Model("hpc"))
    dap.launch(on_two_devices())
    dap.break_at("odd")
    dap.break_at("square")
    dap.run()
    assert dap.lane_values("id") == list(range(8))
    dap.resume()
    assert len({module.address for gpu in card.gpus for module in gpu.modules.values()}) == 1
    assert (dap.where(), dap.step(), dap.lane_values("square")) == ("square", "store", [n * n for n in range(16)])
    assert dap.values(dap.scopes()["Work-item"])["device"] == "Stand-in hpc"
    assert dap.finish() == 0


def test_devices_leaves_the_other_gpu_alone(machine):
    dap, card = machine(Model("hpg"), Model("hpc"))
    dap.run_to(on_two_devices(), "odd", "square", devices=[1])
    assert dap.where() == "square"
    assert [gpu.tiles[0].is_attached for gpu in card.gpus] == [False, True]

    dap, _ = machine(Model("hpg"))
    dap.launch(transform("hpg"), devices=[3])
    dap.start()
    dap.wait_output("`devices` names GPU 3")


def test_one_gpu_that_cannot_be_debugged_does_not_hold_up_the_other(machine):
    dap, _ = machine(Model("hpg"), Model("hpc", has_other_debugger=True), Model("xelp"))
    dap.run_to(transform("hpg"), "store")
    assert "GPU 1 (Stand-in hpc): another debugger" in dap.console()
    assert "Stand-in xelp is of a generation" in dap.console()


def test_a_breakpoint_binds_in_each_load_of_a_module_and_goes_with_its_unload(machine):
    dap, card = machine(Model())
    dap.launch(program(*[f"transform-hpg transform {TRANSFORM_ARGUMENTS}"] * 2))
    breakpoint = dap.break_at("store")
    dap.break_at("host-after")
    dap.run()
    for stop in ("store", "host-after", "store", "host-after"):
        assert (dap.where(), dap.latest(breakpoint)["verified"]) == (stop, stop == "store")
        since = dap.go("continue")
        dap.until(lambda: dap.seen("stopped", since) or dap.seen("exited"), "a stop")  # noqa: B023
    assert card.calls["zetDebugAcknowledgeEvent"] == 4


def test_a_damaged_module_is_acknowledged_and_runs(machine):
    dap, _ = machine(Model())
    dap.launch(transform("hpg", "--damaged"))
    assert dap.run_to_exit() == 0
    assert "runs without symbols" in dap.console()


def test_a_restart_attaches_again(machine):
    dap, card = machine(Model())
    dap.run_to(transform("hpg"), "store")
    since = len(dap.events)
    dap.request("restart")
    dap.wait_stop(since)
    assert (dap.where(), dap.value("result"), card.calls["zetDebugAttach"]) == ("store", TRANSFORMED[0], 2)


def attach(dap, kernel, pid, marker):
    dap.program = kernel
    dap.initialize()
    sent = dap.send("attach", pid=pid, gpu="hardware")
    dap.wait("initialized")
    dap.break_at(marker)
    dap.request("configurationDone")
    dap.body(sent)


def test_attach_to_a_running_kernel_write_and_detach(machine, started):
    dap, card = machine(Model("hpc"))
    kernel = program("endless-hpc endless 64 32 int:64")
    process = started(card, kernel, ZET_ENABLE_PROGRAM_DEBUGGING="1")
    card.wait_until(lambda: card.gpus[0].tiles[0].occupants)
    attach(dap, kernel, process.pid, "spin")
    dap.wait_stop(0)
    assert (dap.where(), len(dap.waves())) == ("spin", 4)
    dap.assign("out[0]", 1)
    dap.request("disconnect")
    assert process.communicate(timeout=PATIENCE_SECONDS)[0].split()[1:] == [b"1"] * 64


def test_attach_before_the_program_starts_level_zero(machine, started):
    dap, card = machine(Model())
    kernel = program("wait", *transform("hpg").args)
    process = started(card, kernel, ZET_ENABLE_PROGRAM_DEBUGGING="1")
    process.stdout.readline()
    attach(dap, kernel, process.pid, "store")
    os.write(process.stdin.fileno(), b"\n")
    dap.wait_stop(0)
    assert dap.value("result") == TRANSFORMED[0]


def test_attach_to_a_program_without_the_variable_fails_and_spares_it(machine, started):
    dap, card = machine(Model())
    process = started(card, program("fill-hpg fill 8 8 int:8", "wait"))
    process.stdout.readline()
    dap.initialize()
    assert "without ZET_ENABLE_PROGRAM_DEBUGGING=1" in dap.refusal("attach", pid=process.pid, gpu="hardware")
    process.communicate(b"\n", timeout=PATIENCE_SECONDS)
    assert process.returncode == 0


def test_a_recording_holds_every_call(machine, tmp_path):
    dap, card = machine(Model(), env={"LANESCOPE_LEVEL_ZERO_RECORD": str(tmp_path / "calls")})
    dap.run_to(transform("hpg"), "store")
    dap.locals()
    recorded = [line.split()[1] for line in (tmp_path / "calls").read_text().splitlines()]
    for call in ("zetDebugAttach", "zetDebugReadRegisters", "zetDebugReadMemory", "zetDebugWriteMemory"):
        assert recorded.count(call) == card.calls[call] > 0
