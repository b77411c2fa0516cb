"""The OpenCL driver under `lanescope run`: its API, its kernel compiler, and what users are told."""

import shutil
from subprocess import CompletedProcess

import pytest

from harness import programs
from harness.paths import BUILT, FIXTURES, LANESCOPE
from harness.programs import INTEL_CPU, POCL, Program, execute, printed, run_builtin, run_peer, stdout_of

API = {source.stem: Program(source.stem, BUILT / "api" / source.stem, (source,)) for source in FIXTURES.glob("api/*.c")}
# The others check what the standard leaves to each driver.
PEERS = {"buffers": POCL, "events": POCL, "kernels": POCL, "programs": POCL, "pointers": INTEL_CPU}


@pytest.mark.parametrize("name", sorted(API))
def test_the_api(name):
    output = stdout_of(run_builtin(API[name]))
    assert printed(output, "checked")[0] > 0 and printed(output, "failed") == [0]


@pytest.mark.parametrize("name", PEERS)
def test_another_driver_meets_the_same_expectations(name):
    assert printed(run_peer(API[name], PEERS[name]), "failed") == [0]


def test_refusals_are_explained_and_repeats_are_counted():
    told = run_builtin(API["misuse"]).stderr
    for part in [
        "Setting argument 0 (`a`) of kernel `k` failed with CL_INVALID_MEM_OBJECT",
        "68 bytes at offset 0 do not fit the allocation of 64 bytes",
        "is freed already",
        "the group size 3 does not divide the global size 4",
        "(1000 times so far)",
        "bytes of local memory",
        "undeclared identifier 'oops'",
    ]:
        assert told.count(part) == 1, told
    assert len(told.splitlines()) < 20


def run_fill(*wrapper: str, **env: str) -> CompletedProcess[str]:
    """The wrapper runs inside `lanescope run`, so it can change the environment that the program gets."""
    return execute([LANESCOPE, "run", "--", *wrapper, programs.FILL.path, *programs.FILL.args], env)


def test_the_driver_also_serves_behind_the_systems_loader():
    loaded = run_fill("env", "LD_LIBRARY_PATH=", "LD_DEBUG=libs")
    assert printed(stdout_of(loaded), "arg0") == [item * item for item in range(64)]
    assert sum("calling init" in line and "libOpenCL" in line for line in loaded.stderr.splitlines()) == 2


def test_compilers_under_other_names_can_be_named(tmp_path):
    for tool, name in [("clang-15", "my clang"), ("llvm-spirv-15", "my translator")]:
        (tmp_path / name).symlink_to(shutil.which(tool) or tool)
    named = run_fill(LANESCOPE_CLANG=f"{tmp_path}/my clang", LANESCOPE_LLVM_SPIRV=f"{tmp_path}/my translator")
    assert printed(stdout_of(named), "arg0")[5] == 25
    missing = run_fill("env", f"LANESCOPE_CLANG={tmp_path}/absent")
    assert missing.returncode == 2 and "LANESCOPE_CLANG names" in missing.stderr


def test_a_limit_on_address_space_leaves_room_for_small_programs():
    limited = run_fill("sh", "-c", 'ulimit -v 200000 && exec "$@"', "sh")
    assert printed(stdout_of(limited), "arg0")[5] == 25


def test_nothing_is_left_behind(tmp_path):
    assert "lanescope-gpu-" in stdout_of(run_fill("sh", "-c", 'ls "$TMPDIR" && exec "$@"', "sh", TMPDIR=str(tmp_path)))
    assert list(tmp_path.iterdir()) == []
