"""The wide kernels of fixtures/coverage, row by row against Intel's CPU runtime."""

import functools
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

from harness.paths import FIXTURES
from harness.programs import INTEL_CPU, kernel, run_builtin, run_peer, stdout_of

COVERAGE = FIXTURES / "coverage"
ITEMS = 64
REALS = {"half": np.float16, "float": np.float32, "double": np.float64}
UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
INTEGERS = {name[signed:]: f"{'ui'[signed]}{size}" for size, name in UNSIGNED.items() for signed in (0, 1)}
# The first items of a floating-point operand are special; these are the rest.
ORDINARY = slice(16, None)

every_width = pytest.mark.parametrize("width", [8, 16, 32, 64])


def source_lines(file):
    """Indexed by line number."""
    return ["", *(COVERAGE / f"{file}.cl").read_text().splitlines()]


@functools.cache
def rows(file, options, operands, result_type, width):
    """Runs a kernel on the built-in GPU, or with no `width` on the peer, and returns a row for each line."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder) / "in", Path(folder) / "out"
        given.write_bytes(operands)
        np.zeros((len(source_lines(file)), ITEMS), result_type).tofile(results)
        source = COVERAGE / f"{file}.cl"
        options = f'--options=-cl-std=CL2.0 -I "{COVERAGE}" {options}' + ("" if width else " -DPEER")
        program = kernel(source, "cover")
        program = program.with_args(source, "cover", ITEMS, ITEMS, options, f"file:{given}", f"file:{results}")
        stdout_of(run_builtin(program, width)) if width else run_peer(program, INTEL_CPU)
        return np.fromfile(results, result_type).reshape(-1, ITEMS)


def type_options(name, dtype):
    size = np.dtype(dtype).itemsize
    return f"-DT={name} -DU={UNSIGNED[size]} -DSIZE={size}"


def integer_operands(dtype):
    limits = np.iinfo(dtype)
    operands = np.random.default_rng(1).integers(limits.min, limits.max, (3, ITEMS), dtype, endpoint=True)
    edges = np.array([0, 1, limits.min or 2, limits.max, -1 if limits.min else limits.max - 1], dtype)
    operands[0, :25], operands[1, :25] = np.repeat(edges, 5), np.tile(edges, 5)
    operands[:, 25:32] %= 50
    return operands


def real_operands(dtype):
    chance = np.random.default_rng(2)
    operands = chance.uniform(0.1, 1, (3, ITEMS)) * chance.choice([-8, -1, 1, 1, 3, 8], (3, ITEMS))
    inf, nan = np.inf, np.nan
    operands[0, :16] = [0, -0.0, inf, -inf, nan, 1, -1, 2.5, -2.5, 0.5, 3, -2, 1000, 0.001, 1, 4]
    operands[1, :16] = [2, -3, 0.5, 3, 1, nan, inf, 0, -inf, 0.5, 2, 3, 7, -1, -1, -0.5]
    return operands.astype(dtype)


def complaint(line, item, operands, got, expected):
    return f"{line.strip()} in item {item} of {operands[:, item].tolist()}: {got[item]}, not {expected[item]}"


def assert_equal_rows(file, options, operands, width):
    expected, got = (rows(file, options, operands.tobytes(), "i8", device) for device in (None, width))
    assert expected.any(axis=1).sum() >= 20
    wrong = [
        complaint(line, np.flatnonzero(ours != theirs)[0], operands, ours, theirs)
        for line, ours, theirs in zip(source_lines(file), got, expected, strict=True)
        if (ours != theirs).any()
    ]
    assert not wrong, "\n".join(wrong)


@every_width
@pytest.mark.parametrize("name", INTEGERS)
def test_integer_functions(name, width):
    assert_equal_rows("integer", type_options(name, INTEGERS[name]), integer_operands(INTEGERS[name]), width)


@every_width
@pytest.mark.parametrize("name", ["int", "uint", "long", "ulong"])
def test_atomics(name, width):
    assert_equal_rows("atomics", f"-DT={name}", integer_operands(INTEGERS[name]), width)


@every_width
@pytest.mark.parametrize("file", ["convert", "memory"])
def test_conversions_loads_and_stores(file, width):
    assert_equal_rows(file, "", integer_operands("i8"), width)


@every_width
def test_sub_group_and_work_group_functions(width):
    assert_equal_rows("groups", f"-DWIDTH={width}", integer_operands("i4"), width)


def acceptable(line, name, got, peer, precise):
    """Which items of a row are right. `precise` is the peer's result in double, from the same operands."""
    same = ((got == peer) & (np.signbit(got) == np.signbit(peer))) | (np.isnan(got) & np.isnan(peer))
    if bounds := re.match(r"\s*ULP\(([\d.]+), ([\d.]+),", line):
        # In double there is nothing more precise to compare with, and the peer may err as far as we may.
        bound = {"half": float(bounds[2]), "float": float(bounds[1]), "double": 2 * float(bounds[1])}[name]
        ulp = np.spacing(np.abs(precise).astype(got.dtype)).astype(np.float64)
        return same | (np.abs(got - precise) <= bound * ulp)
    if line.lstrip().startswith("NEAR"):
        tolerance = 2e-3 if re.search("half_|native_|fast_", line) else 64 * np.finfo(got.dtype).eps
        near = np.ones(ITEMS, bool)
        near[ORDINARY] = np.isclose(got, peer, tolerance, tolerance, equal_nan=True)[ORDINARY]
        return near
    return same


@every_width
@pytest.mark.parametrize("name", REALS)
def test_floating_point_functions(name, width):
    dtype = REALS[name]
    operands = real_operands(dtype)
    got, peer = (rows("math", type_options(name, dtype), operands.tobytes(), dtype, device) for device in (width, None))
    precise = rows("math", type_options("double", "f8"), operands.astype("f8").tobytes(), np.float64, None)
    assert peer.any(axis=1).sum() >= 100
    with np.errstate(all="ignore"):
        wrong = [
            complaint(line, np.flatnonzero(~right)[0], operands, got[row], peer[row])
            for row, line in enumerate(source_lines("math"))
            if not (right := acceptable(line, name, got[row], peer[row], precise[row])).all()
        ]
    assert not wrong, "\n".join(wrong)
