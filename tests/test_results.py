"""Under `lanescope run`, at every width, each fixture gives what PoCL or Intel's CPU runtime gives."""

import functools

import pytest

from harness import programs
from harness.paths import FIXTURES
from harness.programs import INTEL_CPU, POCL, kernel, printed, run_builtin, run_peer, stdout_of

every_width = pytest.mark.parametrize("width", [8, 16, 32, 64])

ON_POCL = [
    *(programs.TRANSFORM, programs.REDUCE, programs.CALLBACK, programs.DAMAGED, programs.PYOPENCL),
    *(programs.FILL, programs.GEOMETRY, *programs.FLOW.values()),
    kernel("large", "large", "16 16 untouched:4096 int:16 int=1024"),
    kernel("endless", "endless", "64 32 int:64=1"),
]
ON_INTEL = [
    *(programs.SYCL_TRANSFORM, programs.SYCL_REDUCE, programs.FUNCTOR, programs.FEATURES),
    *(programs.OPENMP_TRANSFORM, programs.OPENMP_REDUCE, *programs.RUNTIMES),
    *(programs.TYPES, programs.SHARED, programs.REQUIRES_8, programs.FAILED_LAUNCH),
    kernel(FIXTURES / "coverage/printf.cl", "cover", "4 4"),
]
CASES = {program.name: program for program in ON_POCL + ON_INTEL}


@functools.cache
def expected_lines(name):
    return sorted(run_peer(CASES[name], POCL if CASES[name] in ON_POCL else INTEL_CPU).splitlines())


@every_width
@pytest.mark.parametrize("name", CASES)
def test_output_equals_the_peers(name, width):
    assert expected_lines(name)
    assert sorted(stdout_of(run_builtin(CASES[name], width)).splitlines()) == expected_lines(name)


def test_pyopencls_own_kernels():
    assert stdout_of(run_builtin(programs.PYOPENCL_ARRAYS)) == run_peer(programs.PYOPENCL_ARRAYS, POCL)


@every_width
def test_a_kernel_that_asks_for_its_width_is_told_it(width):
    assert printed(stdout_of(run_builtin(programs.ASSUMES_32, width)), "arg0") == [width] * 64


@pytest.mark.parametrize("name", programs.FAULTS)
def test_a_fault_is_a_finding_with_its_line(name):
    program = programs.FAULTS[name]
    result = run_builtin(program)
    assert result.returncode == 86
    assert name in result.stderr and f":{program.line(name)}" in result.stderr
