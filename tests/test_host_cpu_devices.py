"""Kernels on CPU devices, where a work-item is a host thread's."""

import pytest

from harness.programs import (
    FEATURES,
    INTEL_CPU,
    OPENMP_TRANSFORM,
    POCL,
    SYCL_TRANSFORM,
    TRANSFORM,
    kernel,
    require_oneapi,
)

# Intel's runtime takes these options only from the program.
FOR_INTEL = kernel(TRANSFORM.source, "transform").with_args(
    *(TRANSFORM.source, "transform", 64, 32, f"--options=-g -cl-opt-disable -s {TRANSFORM.source}"),
    *("int:64=100", "int:64", "int=7"),
)


@pytest.mark.parametrize("program", [SYCL_TRANSFORM, OPENMP_TRANSFORM, FOR_INTEL], ids=["sycl", "openmp", "opencl"])
def test_the_transform_stops_on_intels_cpu_device(dap, program):
    require_oneapi()
    dap.launch(program, gpu="none", env=INTEL_CPU)
    dap.break_at("odd", condition="element == 137")
    dap.run()
    assert (dap.where(), dap.frames()[0]["source"]["path"]) == ("odd", str(program.source))
    assert any("Intel::OpenCL" in function for function in dap.functions())
    assert (dap.value("result"), dap.step(), dap.value("result")) == (144, "store", -144)
    assert dap.value("$global.x") == 37
    assert dap.continue_to_exit() == 0


def test_a_step_in_a_kernel_with_a_barrier_passes_helpers_that_have_no_unwind_rules(dap):
    dap.launch(FEATURES, gpu="none", env=INTEL_CPU)
    dap.break_at("types", condition="flat == 11")
    dap.run()
    dap.expect({"item.get_global_id(0)": 1, "item.get_global_id()[1]": 3, "$global.x": 3, "$global.y": 1})
    assert dap.step("stepIn") == f"features.cpp:{FEATURES.line('types') + 1}"
    assert (dap.value("flat"), dap.finish()) == (11, 0)


def test_a_breakpoint_in_the_users_file_stops_on_pocl(dap, tmp_path):
    dap.launch(TRANSFORM, gpu="none", env={**POCL, "POCL_CACHE_DIR": str(tmp_path)})
    dap.break_at("helper", condition="value == 113")
    dap.run()
    assert (dap.where(), dap.where(1), dap.value("value")) == ("helper", "even", 113)
    assert dap.frames()[0]["source"]["path"] == str(TRANSFORM.source)
    assert dap.continue_to_exit() == 0
