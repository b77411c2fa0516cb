"""The devices on which the conformance suite runs."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import pytest

from . import amd, cuda, hip, level_zero, programs
from .debugger import Debugger
from .programs import Program


@dataclasses.dataclass(frozen=True)
class Device:
    name: str
    width: int
    launch_keys: Mapping[str, object]
    # For each role, its programs in each language. They share markers, variable names, geometry and results.
    programs: Mapping[str, Sequence[Program]]
    # The reason for each test that cannot hold on this device. Every run prints these.
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Starts the server, if the device needs more than launch keys.
    start: Callable[[pytest.FixtureRequest], Debugger] | None = None


SPIRV_PROGRAMS: dict[str, Sequence[Program]] = {
    "transform": [programs.TRANSFORM, programs.SYCL_TRANSFORM, programs.OPENMP_TRANSFORM],
    "reduce": [programs.REDUCE, programs.SYCL_REDUCE],
    "fault": [program for name, program in programs.FAULTS.items() if name != "before_barrier"],
    "fault before barrier": [programs.FAULTS["before_barrier"]],
    "fill": [programs.FILL],
    "fill thrice": [programs.kernel("fill", "fill", "64 32 --repeat=3 int:64")],
    "fill many": [programs.kernel("fill", "fill", "1048576 64 int:1048576")],
    "geometry": [programs.GEOMETRY],
    "types": [programs.TYPES],
    "shared": [programs.SHARED],
    "endless": [programs.ENDLESS],
    **{name: [program] for name, program in programs.FLOW.items()},
}

# OpenMP's runtime gives this loop groups of 16, which fill only half of a wider wave.
WIDE_SPIRV_PROGRAMS = SPIRV_PROGRAMS | {"transform": [programs.TRANSFORM, programs.SYCL_TRANSFORM]}

DEVICES = [
    Device("builtin16", 16, {"gpu": "builtin", "simdWidth": 16}, SPIRV_PROGRAMS),
    Device("builtin32", 32, {"gpu": "builtin", "simdWidth": 32}, WIDE_SPIRV_PROGRAMS),
    Device("gfx12", 32, {"gpu": "builtin"}, hip.roles(""), hip.LEFT_OUT),
    Device("gfx12amd", 32, {"gpu": "builtin"}, hip.roles("-amd"), hip.LEFT_OUT),
    Device("dbgapi", 32, {}, amd.roles(""), amd.LEFT_OUT, amd.start),
    Device("dbgapiamd", 32, {}, amd.roles("-amd"), amd.LEFT_OUT, amd.start),
    Device("intel", level_zero.WIDTH, {"gpu": "hardware"}, level_zero.PROGRAMS, level_zero.LEFT_OUT, level_zero.start),
    Device("cuda", 32, {"gpu": "hardware"}, cuda.PROGRAMS, cuda.LEFT_OUT, cuda.start),
]
if amd.ON_CARD:
    DEVICES.append(Device("amdcard", 32, {"gpu": "hardware"}, amd.roles(""), amd.LEFT_OUT))
