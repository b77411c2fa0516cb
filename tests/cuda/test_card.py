"""What no replay can show. These run with LANESCOPE_CUDA=card."""

import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import cuda
from harness.client import has_ended
from harness.cuda import program
from harness.paths import LANESCOPE
from harness.programs import TRANSFORMED, execute, stdout_of


def test_a_dump_of_a_stop_opens_with_the_same_values(gpu, new_debugger, tmp_path):
    gpu.run_to(program("transform"), "store")
    gpu.command(f"/dump {tmp_path / 'stop.nvcudmp'}")
    assert gpu.finish() == 0
    dump = new_debugger()
    dump.initialize()
    dump.send("attach", coreFile=str(tmp_path / "stop.nvcudmp"))
    dump.wait("initialized")
    dump.request("configurationDone")
    dump.wait_stop(0)
    assert (dump.where(), dump.lane_values("result")) == ("store", TRANSFORMED[:32])


def test_the_card_is_free_after_the_debugger_is_killed(gpu):
    gpu.run_to(program("flow", "endless"), "spin")
    os.kill(gpu.server.pid, signal.SIGKILL)
    assert all(map(has_ended, gpu.debuggees))
    assert execute([program("transform").path]).returncode == 0


def test_restart_stops_in_the_kernel_again(gpu):
    gpu.run_to(program("transform"), "store")
    since = len(gpu.events)
    gpu.request("restart")
    gpu.wait_stop(since)
    assert gpu.lane_values("result") == TRANSFORMED[:32]


def test_a_program_that_is_being_debugged_cannot_be_attached_to(gpu, new_debugger):
    gpu.run_to(program("transform"), "store")
    second = new_debugger()
    second.initialize()
    assert "already" in second.refusal("attach", pid=gpu.seen("process")[0]["systemProcessId"])
    assert gpu.finish() == 0


def test_a_second_debugger_on_the_card_is_told_of_the_first(gpu, new_debugger):
    gpu.run_to(program("flow", "loop"), "launch")
    second = new_debugger()
    second.launch(program("transform"))
    assert second.run_to_exit() == 0
    assert f"already being debugged: flow (process {gpu.seen('process')[0]['systemProcessId']})" in second.console()
    assert "already being debugged" not in gpu.console()
    assert gpu.finish() == 0


@pytest.mark.parametrize("debugger_sees_one", [False, True])
def test_a_program_that_sees_no_gpu_ends_by_itself(new_debugger, debugger_sees_one):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    dap = new_debugger(None if debugger_sees_one else hidden)
    dap.launch(program("transform"), env=hidden)
    assert dap.run_to_exit() == 2
    assert "cudaErrorNoDevice" in dap.output()


def test_an_ordinary_user_stops_in_a_kernel():
    transform = program("transform")
    drop = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
    commands = [f"break transform.cu:{transform.line('store')}", "run", "/lane 5", "print result"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        lanescope, copy = (shutil.copy(path, folder) for path in (LANESCOPE, transform.path))
        session = [lanescope, "debug", "--batch", *(f"--ex={command}" for command in commands), "--", copy]
        assert str(TRANSFORMED[5]) in stdout_of(execute([*drop, *session], cwd=Path(folder))).splitlines()[-1]


def test_no_instruction_runs_twice_on_a_full_gpu(gpu):
    """With the driver's plain resume, about one warp in fifteen counts twice."""
    gpu.launch(program("chain-lines", "1056", "256", "0"))
    gpu.break_at("count", condition="$lane == 0", logMessage="passed")
    assert gpu.run_to_exit() == 0
    assert (cuda.logged(gpu, "passed"), gpu.printed("wrong")) == (1056 * 8, [0])
    assert "results may be wrong" not in gpu.console()


def test_a_pytorch_kernel_stops_by_function_breakpoint(gpu):
    gpu.launch(cuda.script("torch_add"))
    gpu.request("setFunctionBreakpoints", breakpoints=[{"name": "at::native::vectorized_elementwise_kernel"}])
    gpu.run()
    assert "GPU" in gpu.thread_name() and "FillFunctor" in gpu.frames()[0]["name"]
    gpu.resume()
    assert "CUDAFunctor_add" in gpu.frames()[0]["name"]
    gpu.request("setFunctionBreakpoints", breakpoints=[])
    assert gpu.continue_to_exit() == 0
    assert gpu.printed("sum") == [8192]


def test_disassembly_comes_from_nvdisasm(gpu):
    gpu.run_to(program("transform"), "even")
    here = gpu.frames()[0]["instructionPointerReference"]
    listing = gpu.request("disassemble", memoryReference=here, instructionCount=40)["instructions"]
    assert any(re.match(r"CALL\S* <\w*doubled", entry["instruction"]) for entry in listing)
