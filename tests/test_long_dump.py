"""`pause`, `cancel` and `disconnect` are heard while NVIDIA's driver writes a dump."""

import json
import os
import shutil
import subprocess

import pytest

from harness import cuda
from harness.long_work import leave, type_in
from harness.paths import ROOT

# Any will do that stops at `store` in `transform`, and moves no further.
RECORDING = "test_devices_names_the_gpu_of_the_work_item_scope-cuda-transform"


@pytest.fixture
def pipe(tmp_path):
    """The driver is in the middle of its dump for as long as this is open."""
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@pytest.fixture
def gpu(request, tmp_path, pipe):
    driver, options = tmp_path / "libcuda.so.1", ["-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["gcc", "-Wall", "-Werror", "-o", driver, ROOT / "tests/slow_dump.c", *options], check=True)
    calls, notes = (cuda.stand_ins() / f"{RECORDING}.{kind}" for kind in ("calls", "json"))
    shutil.copy(cuda.stand_ins() / "stand_in", tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "stand_ins", lambda: tmp_path)
        patch.setenv("SLOW_DUMP", str(pipe))
        dap = cuda.replay(request, calls, cuda.Ending(**json.loads(notes.read_text())))
    dap.run_to(cuda.program("transform"), "store")
    return dap


def test_a_dump_that_is_left_alone_is_kept(gpu, pipe, tmp_path):
    dumping = type_in(gpu, f"/dump {tmp_path / 'core'}")
    pipe.open("w").close()
    gpu.body(dumping)
    gpu.request("disconnect")
    assert (tmp_path / "core").read_text() == "whole"


@pytest.mark.parametrize("command", ["cancel", "pause"])
def test_a_dump_gives_way_and_its_file_goes_whenever_the_driver_writes_it(gpu, pipe, tmp_path, command):
    dumping = type_in(gpu, f"/dump {tmp_path / 'core'}")
    with pipe.open("w"):
        gpu.request(command, **({"requestId": dumping} if command == "cancel" else {"threadId": gpu.thread}))
        assert gpu.response(dumping)["message"] == "cancelled"
        gpu.wait_output("waiting for the NVIDIA driver")
        assert not (tmp_path / "core").exists()
    assert "sm_90" in gpu.command("/devices")
    assert not (tmp_path / "core").exists()


@pytest.mark.parametrize("way", ["disconnect", "end of input"])
def test_the_session_ends_during_a_dump_and_leaves_no_file(gpu, pipe, tmp_path, way):
    type_in(gpu, f"/dump {tmp_path / 'core'}")
    with pipe.open("w"):
        leave(gpu, way)
    assert not (tmp_path / "core").exists()
