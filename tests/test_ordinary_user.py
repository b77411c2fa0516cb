"""Nothing needs root, and other users can neither reach the driver's socket nor replace the driver."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.paths import LANESCOPE
from harness.programs import TRANSFORM, execute, stdout_of

NOBODY = 65534


def as_nobody(*command, cwd=None):
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if as_root and not (shutil.which("sudo") and execute([*as_root, "true"]).returncode == 0):
        pytest.skip("it takes root, or sudo with no password, to act as another user")
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", "-i", "PATH=/usr/bin:/bin"]
    return execute([*as_root, *drop, *command], cwd=cwd)


@pytest.fixture
def shared_folder():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        os.chmod(name, 0o1777)
        yield Path(name)


def driver_folder(dap):
    paths = (Path(module.get("path", "")) for module in dap.request("modules")["modules"])
    (library,) = (path for path in paths if path.name.startswith("libOpenCL"))
    return library.parent


def test_a_user_with_no_home_and_no_privilege_stops_in_a_kernel(shared_folder):
    lanescope = shutil.copy(LANESCOPE, shared_folder)
    assert "(0,0,0) w0" in stdout_of(as_nobody(lanescope, "demo", cwd=shared_folder))

    program = shutil.copy(TRANSFORM.path.with_name("launch"), shared_folder)
    (shared_folder / "k.cl").write_text("kernel void k(global int *out) {\n    out[get_global_id(0)] = 1;\n}\n")
    commands = ["--ex", "break k.cl:2", "--ex", "run", "--ex", "/lane 5", "--ex", "print $global.x * 1111"]
    session = [lanescope, "debug", "--batch", *commands, "--", program, "k.cl", "k", "16", "16", "int:16"]
    assert "5555" in stdout_of(as_nobody(*session, cwd=shared_folder))


def test_another_user_cannot_touch_the_drivers_folder(new_debugger, shared_folder):
    dap = new_debugger({"TMPDIR": str(shared_folder)})
    dap.run_to(TRANSFORM, "even")
    folder = driver_folder(dap)
    assert folder.parent == shared_folder and (folder / "socket").is_socket()
    assert as_nobody("ls", shared_folder).stdout.split() == [folder.name]
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect({str(folder / 'socket')!r})"
    for attempt in (
        ["python3", "-c", connect],
        ["cp", "/bin/true", folder / "libOpenCL.so.1"],
        ["mv", folder, shared_folder / "moved"],
    ):
        result = as_nobody(*attempt)
        assert "Permission denied" in result.stderr or "not permitted" in result.stderr, attempt


def test_the_driver_is_not_unpacked_where_anyone_could_swap_it(new_debugger, shared_folder):
    shared_folder.chmod(0o777)
    inner = shared_folder / "inner"
    inner.mkdir(0o700)
    dap = new_debugger({"TMPDIR": str(inner)})
    dap.run_to(TRANSFORM, "even")
    assert not driver_folder(dap).is_relative_to(shared_folder)
