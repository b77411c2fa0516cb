"""Shared variables of HIP kernels, which upstream clang's debug info does not place."""

import pytest

from harness.hip import launcher


@pytest.mark.parametrize("dialect", ["", "-amd"])
def test_variables_of_many_sizes_and_alignments_are_each_found(dap, dialect):
    dap.run_to(launcher(dialect, "shared", "scattered", "1 1"), "scattered", gpu="builtin")
    names = "flag odd[32] pair[2] second[0] first[0] alphabetically[0] sum padded.value lonely count"
    dap.expect({name: number for number, name in enumerate(names.split(), 1)})


def test_no_place_is_guessed_in_a_segment_that_holds_a_callees_variable(dap):
    dap.run_to(launcher("", "shared", "borrows", "1 1"), "borrows", gpu="builtin")
    assert "does not say where" in dap.locals()["own"]
