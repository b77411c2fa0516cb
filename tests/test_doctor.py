"""`lanescope doctor`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from harness.paths import BUILT, LANESCOPE
from harness.programs import CALLBACK, OPENMP_TRANSFORM, SYCL_TRANSFORM, execute, host, require_oneapi, stdout_of
from harness.sshd import sshd as sshd

# Refuses ptrace, as a container's seccomp profile does, and then runs its arguments.
FORBID_TRACING = """
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {4, rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) ||
         execv(argv[1], argv + 1);
}
"""


def examine(*arguments: str | Path, env: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The last finding on each topic."""
    result = execute([LANESCOPE, "doctor", "--json", *arguments], env)
    report = json.loads(result.stdout)
    serious = [finding for finding in report["findings"] if finding["status"] in {"warning", "error"}]
    assert all(finding["remedy"] for finding in serious)
    assert report["ok"] == all(finding["status"] != "error" for finding in serious) == (result.returncode == 0)
    return {finding["topic"]: finding for finding in report["findings"]}


def test_it_ends_with_a_real_stop_that_needs_no_compiler(tmp_path):
    env = {"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "-1", "ONEAPI_DEVICE_SELECTOR": "level_zero:gpu"}
    text = stdout_of(execute([LANESCOPE, "doctor"], env | {"OMP_TARGET_OFFLOAD": "DEFAULT"}))
    for part in ["apt install clang-15", "hides every GPU", "unset ONEAPI_DEVICE_SELECTOR", "run on the host"]:
        assert part in text
    assert text.endswith("read a variable of work-item 37\n\nNothing blocks debugging.\n")


def test_forbidden_tracing_is_an_error_that_names_the_permission(tmp_path):
    (tmp_path / "forbid.c").write_text(FORBID_TRACING)
    stdout_of(execute(["gcc", "forbid.c", "-o", "forbid"], cwd=tmp_path))
    result = execute([tmp_path / "forbid", LANESCOPE, "doctor"])
    assert result.returncode == 1 and "SYS_PTRACE" in result.stdout.split("A trial session failed")[1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("calls", "not optimised"),
        ("calls-nodebug", "No debug"),
        ("optimised-gcc", "but opt"),
    ],
)
def test_a_host_programs_debug_info(name, words):
    assert words in examine(host(name).path)["host code"]["summary"]


@pytest.mark.parametrize(
    ("path", "runtime", "words"),
    [
        (SYCL_TRANSFORM.path, "SYCL", "For spir64. Full debug info, not optimised"),
        (BUILT / "sycl/runtime-optimised", "SYCL", "but optimised"),
        (OPENMP_TRANSFORM.path, "OpenMP offload", "Full debug info, not optimised"),
    ],
)
def test_the_kernels_in_a_program(path, runtime, words):
    require_oneapi()
    findings = examine(path)
    assert runtime in findings["runtime"]["summary"] and words in findings["device code"]["summary"]


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("add", "ok", "For gfx1201. Full debug info, not optimised"),
        ("arithmetic-optimised", "warning", "but optimised"),
        ("add-compressed", "warning", "gfx1100, gfx1200. No debug info"),
        ("add-foreign", "error", "runs only gfx1200"),
    ],
)
def test_the_kernels_in_a_hip_program(name, status, words):
    if not (BUILT / "hip" / name).exists():
        pytest.skip("the HIP fixtures are not built; tests/run builds them")
    finding = examine(BUILT / "hip" / name)["device code"]
    assert finding["status"] == status and words in finding["summary"]


def test_a_missing_library_is_named_until_its_folder_is_given():
    assert "without libplugin.so" in examine(CALLBACK.path)["libraries"]["summary"]
    findings = examine(CALLBACK.path, env=CALLBACK.env)
    assert (findings["libraries"]["status"], findings["runtime"]["summary"]) == ("ok", "OpenCL")


def test_a_source_file_is_no_program():
    assert examine(CALLBACK.source)["program"]["status"] == "error"


def test_the_remedy_for_an_absent_program_shows_where_its_path_breaks(tmp_path):
    finding = examine(tmp_path / "biuld/app")["program"]
    assert finding["status"] == "error"
    assert "biuld - No such file" in execute(["sh", "-c", f"{finding['remedy']} 2>&1"]).stdout


def test_another_machine_and_its_program(sshd):
    program = sshd.home / "it's here"
    program.symlink_to(host("calls-lines").path)
    findings = examine("--remote", "far", f"~/{program.name}", env=sshd.env)
    assert findings["link"]["status"] == findings["built-in GPU"]["status"] == "ok"
    assert "Lines only" in findings["host code"]["summary"]
    assert "is not known" in examine("--remote", "unknown", env=sshd.env)["link"]["summary"]


def test_the_console_command_examines_the_program(dap):
    dap.run_to(host("calls-lines"), "start")
    assert "Lines only" in dap.command("/doctor")
