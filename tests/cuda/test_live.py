"""What is particular to CUDA on a live card. These run in replay too."""

import struct
import subprocess

import pytest

from harness import cuda
from harness.cuda import program
from harness.programs import TRANSFORMED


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


def test_a_stub_of_the_driver_is_told_apart(new_debugger, tmp_path):
    subprocess.run(["gcc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / "libcuda.so.1"], check=True)
    dap = new_debugger({"LD_LIBRARY_PATH": str(tmp_path)})
    dap.initialize()
    assert "stub" in dap.refusal("launch", program="/bin/true", gpu="hardware")
