"""Runs each test here on every device, with that device's program for the role that the test names."""

import pytest

from harness.debugger import Debugger
from harness.devices import DEVICES, Device
from harness.programs import Program


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("role")
    assert marker, f"{metafunc.function.__name__} needs @pytest.mark.role"
    count = None if marker.kwargs.get("every") else 1
    cases = [
        pytest.param(device, program, id=f"{device.name}-{program.name}")
        for device in DEVICES
        if metafunc.function.__name__ not in device.left_out
        for program in device.programs[marker.args[0]][:count]
    ]
    metafunc.parametrize(("device", "program"), cases)


@pytest.fixture
def gpu(request: pytest.FixtureRequest, device: Device, program: Program) -> Debugger:
    dap: Debugger = device.start(request) if device.start else request.getfixturevalue("dap")
    dap.launch_keys |= device.launch_keys
    dap.program = program
    return dap


@pytest.fixture
def width(device: Device) -> int:
    return device.width
