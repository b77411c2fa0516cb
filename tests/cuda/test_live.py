"""What is particular to CUDA on a live card. These run in replay too."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from harness import cuda
from harness.cuda import program
from harness.paths import LANESCOPE
from harness.programs import TRANSFORMED, Program, execute

OVERFULL = program("overfull")
CROWDED = program("chain-lines", "2", "1024", "0")
LOST, AT_RISK = "Hits may be lost", "results may be wrong"
EXIT, BRANCH_IF_P0 = "4d 79", "47 09"
CALL_DEPTH, RETURN_ADDRESS, INTERNAL_ERROR = 67, 69, 0x0A


def find(gpu, start, first_bytes):
    code = gpu.request("disassemble", memoryReference=start, instructionCount=300)["instructions"]
    return [entry["address"] for entry in code if entry.get("instructionBytes", "").startswith(first_bytes)]


def test_each_kernel_of_a_graph_stops_each_time_that_it_runs(gpu):
    gpu.run_to(program("streams", "graph"), "mark")
    seen = [(gpu.value("tag"), gpu.thread)]
    for _ in range(3):
        gpu.resume()
        seen.append((gpu.value("tag"), gpu.thread))
    assert [tag for tag, _ in seen] == [1, 2, 1, 2]
    assert len({thread for _, thread in seen}) == 4
    assert gpu.continue_to_exit() == 0


def test_kernels_of_two_streams_are_resident_together(gpu):
    gpu.run_to(program("streams", "streams"), "met")
    assert [gpu.value("tag", thread=wave["id"]) for wave in gpu.waves()] == [0, 1]
    assert gpu.finish() == 0


def test_a_breakpoint_follows_its_module_into_a_new_context(gpu):
    gpu.run_to(program("streams", "contexts"), "mark")
    assert gpu.lane_values("value") == list(range(100, 132))
    gpu.resume()
    assert gpu.lane_values("value") == list(range(200, 232))
    assert gpu.continue_to_exit() == 0
    assert LOST not in gpu.console()


def test_two_contexts_at_once_each_have_the_breakpoint(gpu):
    gpu.run_to(program("streams", "two"), "mark")
    seen = [(gpu.value("tag"), gpu.frames()[0]["instructionPointerReference"])]
    for _ in range(2):
        gpu.resume()
        seen.append((gpu.value("tag"), gpu.frames()[0]["instructionPointerReference"]))
    (tags, (first, second, third)) = zip(*seen, strict=True)
    assert tags == (1, 2, 3) and first == third != second
    assert gpu.continue_to_exit() == 0


def test_the_kernels_of_a_chosen_device_stop(gpu):
    gpu.run_to(program("transform"), "store", devices=[0])
    assert gpu.where() == "store" and "`devices`" not in gpu.console()


def test_a_chosen_device_that_is_absent_is_named_and_the_others_run_on(gpu):
    gpu.launch(program("transform"), devices=[40])
    gpu.break_at("store")
    assert gpu.run_to_exit() == 0
    assert "`devices` names GPU 40" in gpu.console()


def test_every_block_of_an_overfull_launch_is_counted_once(gpu):
    gpu.launch(OVERFULL)
    gpu.break_at("early", condition="threadIdx.x == 0", logMessage="passed")
    assert gpu.run_to_exit() == 0
    assert (cuda.logged(gpu, "passed"), gpu.printed("done")) == (1200, [1200])
    assert LOST not in gpu.console()


def test_every_block_of_each_replay_of_an_overfull_graph_is_counted(gpu):
    gpu.launch(program("overfull", "graph"))
    gpu.break_at("early", condition="threadIdx.x == 0", logMessage="passed")
    assert gpu.run_to_exit() == 0
    assert (cuda.logged(gpu, "passed"), gpu.printed("done")) == (2 * 1200, [1200])
    assert LOST not in gpu.console()


def test_a_step_in_an_overfull_launch_lets_no_block_past_a_breakpoint(gpu):
    gpu.launch(OVERFULL)
    gpu.break_at("early", condition="blockIdx.x == 0 && threadIdx.x == 0")
    gpu.break_at("late", condition="threadIdx.x == 0", logMessage="passed")
    gpu.run()
    assert gpu.step() == "middle"
    assert gpu.continue_to_exit() == 0
    assert cuda.logged(gpu, "passed") == 1200 and LOST not in gpu.console()


def test_a_breakpoint_on_the_exit_of_an_overfull_launch_warns_once_of_lost_hits(gpu):
    gpu.run_to(OVERFULL, "early")
    gpu.clear_breakpoints()
    addresses = find(gpu, gpu.text("&overfull").split()[0], EXIT)
    never = [{"instructionReference": address, "condition": "$lane > 31"} for address in addresses]
    gpu.request("setInstructionBreakpoints", breakpoints=never)
    assert LOST not in gpu.console()
    assert gpu.continue_to_exit() == 0
    assert gpu.console().count(LOST) == 1


def test_warps_of_a_crowded_multiprocessor_are_moved_past_an_instruction_that_must_not_run_twice(gpu):
    gpu.launch(CROWDED)
    gpu.break_at("count", condition="$lane == 0", logMessage="passed")
    assert gpu.run_to_exit() == 0
    assert (cuda.logged(gpu, "passed"), gpu.printed("wrong")) == (2 * 32, [0])
    assert gpu.console().count("moves the warps past it") == 1 and AT_RISK not in gpu.console()


def test_an_instruction_that_may_run_twice_just_before_an_exit_is_warned_of_once(gpu):
    gpu.run_to(CROWDED, "count")
    gpu.clear_breakpoints()
    end = find(gpu, gpu.frames()[0]["instructionPointerReference"], EXIT)[0]
    never = {"instructionReference": end, "offset": -16, "condition": "$lane > 31"}
    gpu.request("setInstructionBreakpoints", breakpoints=[never])
    assert gpu.continue_to_exit() == 0
    assert gpu.console().count("keeps the debugger from preventing it") == 1


def test_a_breakpoint_just_before_the_target_of_a_jump_is_warned_of(gpu):
    gpu.run_to(program("chain-lines", "64", "1024", "0"), "early")
    gpu.clear_breakpoints()
    # The loop's last branch is followed by the place to which the warps with no turns jump.
    loop_end = find(gpu, gpu.frames()[0]["instructionPointerReference"], BRANCH_IF_P0)[0]
    gpu.request("setInstructionBreakpoints", breakpoints=[{"instructionReference": loop_end}])
    assert "may not belong here" not in gpu.console()
    gpu.resume()
    assert gpu.console().count("may not belong here") == 1


def test_in_non_stop_mode_the_gpu_stops_as_a_whole_and_the_host_runs(gpu):
    gpu.launch(program("transform"), nonStop=True)
    gpu.break_at("before", condition="id == 21")
    assert not gpu.run()["allThreadsStopped"]
    assert gpu.steps(2) == ["branch", "odd"]
    assert "running" in gpu.refusal("stackTrace", threadId=gpu.host_threads()[0]["id"])
    assert gpu.value("id") == 21 and "stops as a whole" in gpu.console()
    assert gpu.continue_to_exit() == 0
    assert gpu.printed("output") == TRANSFORMED


def test_another_debugger_on_the_same_gpu_is_named(request, monkeypatch, new_debugger, tmp_path):
    """Empty libraries stand in for the GPU's file and for the driver's debugger."""
    card, engine = tmp_path / "nvidia77", tmp_path / "libcudadebugger.so.77"
    subprocess.run(["gcc", "-shared", "-x", "c", "/dev/null", "-o", card], check=True)
    other = new_debugger()
    other.launch(
        Program("sleep", Path("/bin/sleep"), (), ("600",)),
        gpu="none",
        env={"LD_PRELOAD": f"{card} {shutil.copy(card, engine)}"},
    )
    other.start()
    other.until(lambda: any(engine.name in str(event) for event in other.seen("module")), "the libraries")
    monkeypatch.setenv("LD_PRELOAD", str(card))
    gpu = cuda.start(request)
    gpu.run_to(program("transform"), "store")
    assert (
        f"nvidia77 is already being debugged: sleep (process {other.seen('process')[0]['systemProcessId']})"
        in gpu.console()
    )
    assert f"(process {other.worker_pid()})" in gpu.console()


def test_a_breakpoint_survives_the_lazy_loading_of_another_kernel(gpu):
    gpu.run_to(program("streams", "lazy"), "mark", "met")
    stops = [gpu.where()]
    for _ in range(2):
        gpu.resume()
        stops.append(gpu.where())
    assert (stops, gpu.value("tag")) == (["mark", "met", "mark"], 2)
    assert gpu.continue_to_exit() == 0


def test_a_step_over_a_long_call_lets_the_other_warps_run_and_says_so(gpu):
    gpu.run_to(program("flow", "lengthy"), "lengthy-call")
    assert gpu.step() == "lengthy-end"
    assert gpu.lane_values("sum") == [(20000 + lane) * (20001 + lane) // 2 for lane in range(32)]
    assert "other warps run too" in gpu.console()


def test_a_build_without_g_gives_lines_and_says_why_it_has_no_variables(gpu):
    gpu.run_to(program("transform-lines"), "store")
    assert (gpu.functions(), gpu.where()) == (["transform"], "store")
    assert "-G" in gpu.console() + str(gpu.locals())
    assert gpu.finish() == 0
    assert gpu.printed("output") == TRANSFORMED


def test_vectors_halves_and_enums_read_as_cuda_declares_them(gpu):
    gpu.run_to(program("types"), "types")
    gpu.command("/lane 5")
    shown = {"small": "2.5", "pair": "{2.5, 1.5}", "quad": "{5, 5.5, -1, 2}", "triple": "{5, 10, 15}", "colour": "blue"}
    assert shown.items() <= gpu.locals().items()


def test_shared_memory_is_each_blocks_own_by_name_and_by_pointer(gpu):
    gpu.run_to(program("layout", "shared"), "read")
    gpu.command("/focus 37")
    for expression in ("fixed", "near@32", "anywhere@32"):
        assert gpu.elements(gpu.evaluate(expression)) == list(range(1032, 1064)), expression
    assert gpu.elements(gpu.evaluate("dynamic"))[:32] == list(range(2032, 2064))
    assert gpu.lane_values("dynamic[slot] + leader") == list(range(2064, 2096))
    gpu.expect({"&fixed[5] - fixed": 5, "*(slot < 99 ? &fixed[1] : &leader)": 1033})
    for expression in ("anywhere == fixed", "&fixed[5] - anywhere", "*(slot < 99 ? anywhere : fixed)"):
        assert "spells the two differently" in gpu.refusal("evaluate", expression=expression, frameId=gpu.frame_id())


def refusing(request, recording, entry):
    """Replays another test's recording, in which each call to one entry of the driver's table now fails."""
    calls, at = bytearray((cuda.stand_ins() / f"{recording}.calls").read_bytes()), 12
    while at < len(calls):
        called, _, arguments = struct.unpack_from("<III", calls, at)
        if called == entry:
            struct.pack_into("<I", calls, at + 4, INTERNAL_ERROR)
        at += 12
        for _ in range(arguments):
            at += 16 + struct.unpack_from("<I", calls, at + 4)[0]
    changed = request.getfixturevalue("tmp_path") / "calls"
    changed.write_bytes(calls)
    return cuda.replay(
        request, changed, cuda.Ending(**json.loads((cuda.stand_ins() / f"{recording}.json").read_text()))
    )


@pytest.mark.parametrize("entry", [CALL_DEPTH, RETURN_ADDRESS])
def test_a_stack_that_the_driver_fails_to_read_says_so(request, entry):
    gpu = refusing(request, "test_a_lane_outside_the_frame_says_so-cuda-calls", entry)
    gpu.launch(program("flow", "calls"))
    gpu.break_at("inner", condition="value == 20")
    gpu.run()
    assert gpu.functions() == ["inner", "<unknown callers>"]
    assert "caller is unknown" in gpu.refusal("stepOut", threadId=gpu.thread)
    gpu.until(lambda: "cannot read a whole call stack: an internal error" in gpu.console(), "the reason")


@pytest.mark.parametrize(
    ("kernel", "words"), [("failed_assert", "assert"), ("trap", "trap"), ("shared_overrun", "shared")]
)
def test_a_fault_names_its_thread_and_line(gpu, kernel, words):
    failing = program("faults", kernel)
    assert gpu.run_to(failing)["reason"] == "exception"
    finding = str(gpu.request("exceptionInfo", threadId=gpu.thread))
    assert words in finding and f"faults.cu:{failing.line(kernel)}" in finding
    assert gpu.value("$global.x") == 37


def test_a_program_does_not_go_on_with_wrong_results_after_a_fault(gpu):
    gpu.run_to(program("faults", "wild_pointer"))
    assert gpu.continue_to_exit() != 0
    assert "wrong results" in gpu.console()


def test_a_register_is_written_in_one_lane(gpu):
    gpu.run_to(program("transform"), "store")
    registers = gpu.children(gpu.scope("Registers")["General"]).values()
    holders = [entry for entry in registers if gpu.elements(entry) == list(range(100, 132))]
    for register in holders:
        gpu.set_variable(register, "[6]", 4242)
    assert gpu.lane_values("element") == [*range(100, 106), 4242, *range(107, 132)]
    gpu.assign("element", 7)
    assert gpu.lane_values("element")[:2] == [7, 101]


def test_a_triton_kernel_stops_and_steps_by_its_python_lines(gpu):
    script = cuda.script("triton_scale")
    lines = script.source.read_text().splitlines()
    load, store = (next(n for n, text in enumerate(lines, 1) if f"tl.{call}(" in text) for call in ("load", "store"))
    gpu.launch(script)
    gpu.set_breakpoints(script.source, [{"line": load}])
    gpu.run()
    assert (gpu.functions(), gpu.where(), len(gpu.waves())) == (["scale"], f"triton_scale.py:{load}", 2)
    gpu.clear_breakpoints()
    assert f"triton_scale.py:{store}" in gpu.steps(3)
    assert gpu.continue_to_exit() == 0
    assert gpu.printed("scaled") == [3 * number + 1 for number in range(64)]


def test_attach_stops_in_the_next_kernel_and_detach_leaves_the_program_whole(gpu):
    ticks = program("streams", "ticks")
    command = [str(ticks.path), *ticks.args] if cuda.ON_CARD else [str(cuda.stand_ins() / "stand_in")]
    env = None if cuda.ON_CARD else {"LD_LIBRARY_PATH": str(cuda.stand_ins())}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as running:
        assert running.stdin and running.stdout
        running.stdin.write(b"\n")
        assert [running.stdout.readline() for _ in range(2)] == [b"ready\n"] * 2
        gpu.program = ticks
        gpu.initialize()
        attach = gpu.send("attach", pid=running.pid, sourceMap=gpu.launch_keys.get("sourceMap", {}))
        gpu.wait("initialized")
        gpu.break_at("mark")
        gpu.request("configurationDone")
        gpu.body(attach)
        running.stdin.write(b"\n")
        gpu.wait_stop(0)
        assert gpu.lane_values("value") == list(range(200, 232))
        gpu.request("disconnect")
        output, _ = running.communicate(b"\n")
    assert running.returncode == 0
    assert not cuda.ON_CARD or b"arg0: 600 603 " in output


@pytest.mark.parametrize(
    ("version", "status", "words"),
    [((12, 2), 0, "too old"), ((13, 0), 0x27, "no GPU"), ((13, 0), 0x14, "other debugger"), ((13, 0), 0x18, "display")],
)
def test_each_refusal_of_a_driver_has_its_own_message(request, tmp_path, version, status, words):
    """These recordings are made up: a version, and the answer to the first call."""
    (tmp_path / "calls").write_bytes(struct.pack("<6I", *version, 163, 0, status, 0))
    dap = cuda.replay(request, tmp_path / "calls", cuda.Ending("/src", None, ""))
    dap.initialize()
    launch = dap.send("launch", **dap.configuration(program("transform"), gpu="hardware"))
    if status:
        dap.wait("initialized")
        dap.request("configurationDone")
        dap.wait_output(words)
    else:
        assert words in dap.response(launch)["message"]


def run_with_own_devices(tmp_path, mode, answers, *command):
    """The debugger sees a /dev of its own, with the driver's files in this mode, and has no privilege."""
    (tmp_path / "calls").write_bytes(struct.pack(f"<{3 + len(answers)}I", 13, 0, 163, *answers))
    os.mkfifo(tmp_path / "begin")
    files = "".join(f"install -m {mode} /bin/true /dev/{name} && " for name in ("nvidiactl", "nvidia0"))
    script = f'mount -t tmpfs none /dev && touch /dev/null && {files} exec setpriv --bounding-set=-all "$@"'
    env = [f"LD_LIBRARY_PATH={cuda.stand_ins()}", f"REPLAY_CALLS={tmp_path}/calls", f"REPLAY_BEGIN={tmp_path}/begin"]
    session: list[str | Path] = [LANESCOPE, "debug", "--batch", "--set", "gpu=hardware", "--ex", "run", "--", *command]
    return execute(["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-", "env", *env, *session])


def test_a_gpu_that_the_user_may_not_open_names_the_permission(tmp_path):
    result = run_with_own_devices(tmp_path, "0", [], "/bin/true")
    assert result.returncode == 1 and "no permission to open /dev/nvidiactl" in result.stderr


def test_a_program_does_not_wait_for_ever_for_a_debugger_that_the_driver_refuses(tmp_path):
    result = run_with_own_devices(tmp_path, "666", [0, 0x14, 0], cuda.stand_ins() / "stand_in", "0", "")
    assert "its debugger did not start" in result.stdout and "The program was ended" in result.stdout


def test_a_driver_that_cannot_be_loaded_is_named_as_missing(new_debugger, tmp_path):
    """An empty file hides a real driver, where there is one."""
    (tmp_path / "libcuda.so.1").touch()
    dap = new_debugger({"LD_LIBRARY_PATH": str(tmp_path)})
    dap.initialize()
    assert "no driver was found" in dap.refusal("launch", program="/bin/true", gpu="hardware")


def test_a_stub_of_the_driver_is_told_apart(new_debugger, tmp_path):
    subprocess.run(["gcc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / "libcuda.so.1"], check=True)
    dap = new_debugger({"LD_LIBRARY_PATH": str(tmp_path)})
    dap.initialize()
    assert "stub" in dap.refusal("launch", program="/bin/true", gpu="hardware")
