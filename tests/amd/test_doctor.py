"""`lanescope doctor` on a machine with an AMD GPU."""

import json
import subprocess

import pytest

from harness.hip import program
from harness.paths import LANESCOPE, ROOT
from harness.programs import execute

CARD = {"class": "0x030000", "vendor": "0x1002", "device": "0x744c", "drm/card0/card0-DP-1/status": "connected"}
# It is built for cards that the built-in GPU does not imitate.
FOREIGN = program("add-foreign")


@pytest.fixture
def machine(tmp_path):
    """The environment that shows the card, its driver's node and the library. Doctor only loads that."""
    for name, text in CARD.items():
        (tmp_path / "bus/0000:03:00.0" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "bus/0000:03:00.0" / name).write_text(text)
    (tmp_path / "kfd").touch()
    (empty := tmp_path / "empty.c").touch()
    shims = [ROOT / "tests/level_zero/stand_in/bus.c", ROOT / "tests/amd/compute_node.c"]
    for name, sources in {"machine.so": shims, "librocm-dbgapi.so.0": [empty]}.items():
        subprocess.run(["gcc", "-Wall", "-Werror", "-shared", "-fPIC", "-o", tmp_path / name, *sources], check=True)
    files = {"LD_PRELOAD": "machine.so", "LD_LIBRARY_PATH": "", "STAND_IN_BUS": "bus", "STAND_IN_KFD": "kfd"}
    return {variable: str(tmp_path / name) for variable, name in files.items()}


def examine(env):
    """What is said of the GPU, and the status of the program's kernels."""
    FOREIGN.require()
    findings = json.loads(execute([LANESCOPE, "doctor", "--json", FOREIGN.path], env).stdout)["findings"]
    (kernels,) = (finding for finding in findings if finding["topic"] == "device code")
    return "\n".join(finding["summary"] for finding in findings if finding["topic"] == "GPU"), kernels["status"]


def test_with_a_card_that_can_be_debugged_its_architecture_is_no_error_and_its_display_is_warned_of(machine):
    gpu, kernels = examine(machine)
    assert "librocm-dbgapi.so.0 is installed" in gpu and "AMD device 0x744c at 0000:03:00.0 also drives" in gpu
    assert "/dev/kfd" not in gpu and kernels != "error"


@pytest.mark.parametrize("missing", ["kfd", "librocm-dbgapi.so.0"])
def test_without_the_driver_or_the_library_the_kernels_cannot_run(machine, tmp_path, missing):
    (tmp_path / missing).unlink()
    gpu, kernels = examine(machine)
    assert ("is not installed" in gpu, kernels) == (missing != "kfd", "error")


def test_a_user_who_may_not_open_the_driver_is_told(machine):
    assert "You may not open /dev/kfd" in examine(machine | {"STAND_IN_DENIED": "1"})[0]
