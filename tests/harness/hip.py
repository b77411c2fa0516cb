"""The HIP fixtures, which run on the built-in GPU as gfx12 code, and the conformance tests that cannot hold there."""

import dataclasses
import functools
from collections.abc import Sequence

import pytest

from .paths import BUILT, FIXTURES, TOOLS
from .profiles import because
from .programs import Program

HIP = FIXTURES / "hip"
FLOW = ["loop", "uneven", "early", "calls", "choice", "shadow"]
FAULTS = [
    "write_past_end",
    "read_before_start",
    "null_pointer",
    "wild_pointer",
    "local_overrun",
    "trap",
    "use_after_free",
]


class HipProgram(Program):
    def require(self) -> None:
        if not (TOOLS / "rocm-device-libs").exists():
            pytest.skip("the HIP suites need AMD's device libraries, which tests/run installs")


def program(name: str, *args: object) -> Program:
    """Whatever follows a `-` in its name says how it was compiled."""
    return HipProgram(name, BUILT / "hip" / name, (HIP / f"{name.split('-')[0]}.hip",)).with_args(*args)


def launcher(variant: str, file: str, name: str, sizes: str = "64 32") -> Program:
    launch = program(f"launch{variant}", name, *sizes.split())
    return dataclasses.replace(launch, name=name, sources=(HIP / "kernels" / f"{file}.h", launch.source))


def roles(variant: str) -> dict[str, Sequence[Program]]:
    """`variant` is empty for clang's dialect of DWARF, and `-amd` for AMD's."""
    kernel = functools.partial(launcher, variant)
    return {
        "transform": [program(f"transform{variant}")],
        "reduce": [program(f"reduce{variant}")],
        "fault": [kernel("faults", name) for name in FAULTS],
        "fault before barrier": [kernel("faults", "before_barrier", "64 64")],
        "fill": [kernel("fill", "fill")],
        "fill thrice": [kernel("fill", "fill", "64 32 3")],
        "fill many": [kernel("fill", "fill", "1048576 64")],
        "geometry": [kernel("geometry", "geometry", "8,8,4 4,4,2")],
        "types": [kernel("types", "types", "32 32")],
        "shared": [kernel("shared", "shared")],
        "endless": [kernel("endless", "endless")],
        **{name: [kernel("flow", name)] for name in FLOW},
    }


LEFT_OUT = {
    **because(
        "the compiler runs the `else` side first, and a lane that is switched off is shown at its branch",
        "an_inactive_lane_is_shown_where_it_waits_and_steps_from_there",
        "only_narrows_every_breakpoint_to_one_work_item",
        "stacks_merges_the_lanes_of_all_waves",
    ),
    **because("unoptimised code keeps `element` in memory, and in no register", "a_vector_register_expands_by_lane"),
}
