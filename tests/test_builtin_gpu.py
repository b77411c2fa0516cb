"""What the built-in GPU promises beyond right results: it never hangs, and names what it refuses."""

import itertools
import random
import re
import struct

import pytest

from harness.paths import BUILT, FIXTURES
from harness.programs import Program, kernel, printed, run_builtin, stdout_of, unsupported

every_width = pytest.mark.parametrize("width", [8, 16, 32, 64])

INDIRECT = Program("indirect", BUILT / "openmp/indirect", (FIXTURES / "openmp/indirect.cpp",))
FINDINGS = {
    "ends_before_barrier": "work-item (37,0,0) has ended",
    "two_barriers": "work-item (37,0,0) waits at another barrier",
    "partial_reduction": "1 of the group's 32 work-items",
    "recursion": "recursive call of `depth`",
    "constant_overrun": "offset 12 of the 12-byte",
}


def machine(name, sizes="64 32", cells=64):
    return kernel("machine", name, f"{sizes} --options=-cl-std=CL2.0 int:{cells}")


@pytest.mark.parametrize("width", [8, 64])
@pytest.mark.parametrize("name", FINDINGS)
def test_a_finding_names_its_cause_and_line(name, width):
    result = run_builtin(machine(name), width)
    assert result.returncode == 86
    assert FINDINGS[name] in result.stderr
    assert f".cl:{machine(name).line(name)}" in result.stderr


def test_an_unsupported_instruction_is_named_only_when_it_is_reached():
    assert printed(stdout_of(run_builtin(unsupported(-1))), "arg0") == list(range(16))
    result = run_builtin(unsupported(3))
    assert result.returncode == 86
    assert "CreateUserEvent" in result.stderr and "(3,0,0)" in result.stderr


def test_groups_that_wait_for_each_other_all_get_on(dap):
    # They fill the GPU exactly.
    program = machine("relay", "16384 1024", 16)
    assert printed(stdout_of(run_builtin(program)), "arg0") == list(range(16, 0, -1))
    dap.launch(program)
    assert dap.run_to_exit() == 0
    assert dap.printed("arg0") == list(range(16, 0, -1))


def test_a_wave_that_waits_for_another_lets_it_run():
    assert printed(stdout_of(run_builtin(machine("handover", "64 64"))), "arg0") == list(range(1, 65))


def test_printed_text_comes_in_launch_order():
    lines = stdout_of(run_builtin(machine("in_order", "20000 16"))).splitlines()
    assert lines[:-1] == [str(item) for item in range(20000)]


def test_printing_too_much_fails_and_says_so():
    output = stdout_of(run_builtin(machine("chatter")))
    assert "the rest is lost" in output
    assert -1 in printed(output, "arg0")


def test_division_by_a_power_of_two_rounds_toward_zero():
    def row(value, wide):
        (quotient, rest), (high, _), (_, low) = (
            (int(a / b), a - int(a / b) * b) for a, b in ((value, 8), (wide, 2**40), (wide, 4))
        )
        return [quotient, rest, high + low, sum(divmod(value % 2**32, 16))]

    rows = [row(-(2**31), -(2**63)), *(row(item - 32, item - 32) for item in range(1, 64))]
    assert printed(stdout_of(run_builtin(machine("quotients", cells=256))), "arg0") == [*itertools.chain(*rows)]


@every_width
@pytest.mark.parametrize("name", ["openmp/indirect", "sycl/language", "sycl/language-optimised"])
def test_the_device_agrees_with_the_host(name, width):
    assert "wrong" in stdout_of(run_builtin(Program(name, BUILT / name, ()), width))


def test_lanes_that_call_through_one_pointer_have_their_own_stacks(dap):
    dap.run_to(INDIRECT, "twice")
    assert (dap.functions()[0], dap.where(1)) == ("twice", "call")
    assert dap.value("$active_mask") == 0xAAAA
    assert dap.value("sum") == 2 * dap.value("value")
    assert dap.finish() == 0


def test_a_divergent_barrier_focuses_a_waiting_lane(dap):
    stop = dap.run_to(machine("ends_before_barrier"))
    assert (stop["reason"], dap.where(), dap.value("id")) == ("exception", "ends_before_barrier", 32)
    assert dap.continue_to_exit() != 0


def test_a_step_into_a_divergent_barrier_stops_there(dap):
    dap.launch(machine("ends_before_barrier"))
    dap.break_at("ends_before_barrier", condition="id == 50")
    dap.run()
    assert dap.wait_stop(dap.go("next"))["reason"] == "exception"


def test_a_fault_in_another_wave_waits_until_that_wave_is_resumed(dap):
    dap.launch(machine("late_fault"))
    dap.break_at("before_fault", condition="id == 3")
    assert dap.run()["reason"] == "breakpoint"
    assert dap.steps(2) == ["late_fault", "after_fault"]
    assert (dap.resume()["reason"], dap.where(), dap.value("id")) == ("exception", "late_fault", 37)


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("odd", lambda item: item % 2),
        ("tiny < -40", lambda item: item > 40),
        ("narrow > 65530", lambda item: item < 5),
        ("wide == -35000000000", lambda item: item == 7),
        ("huge % 16 == 14", lambda item: item % 16 == 1),
        ("real == 9.25f", lambda item: item == 9),
        ("precise > 62", lambda item: item >= 62),
        ("holes != holes", lambda item: item % 4 == 0),
        ("colour == blue", lambda item: item % 3 == 2),
        ("corner->x == 33", lambda item: item == 33),
        ("shape.sides[2] == 17", lambda item: item == 17),
        ("in[63 - id] + *mine / 2 < 33", lambda item: item > 60),
        ("primes[id % 4] == prime && prime == 5", lambda item: item % 4 == 2),
        ("id < 60 ? in[id + 4] == 63 : tiny == -61", lambda item: item in (59, 61)),
    ],
)
@pytest.mark.parametrize("width", [8, 64])
def test_a_condition_reads_each_kind_of_value(dap, condition, holds, width):
    dap.launch(kernel("types", "types", "64 64 float:64=0 float:64"), simdWidth=width)
    dap.break_at("types", condition=condition, logMessage="held in {id}")
    assert dap.run_to_exit() == 0
    assert sorted(map(int, re.findall(r"held in (\d+)", dap.console()))) == list(filter(holds, range(64)))


def test_a_condition_that_reads_past_a_buffer_stops_in_that_work_item(dap):
    dap.launch(kernel("types", "types", "64 64 float:64=0 float:64"))
    dap.break_at("types", condition="in[id + 1] < 0")
    dap.run()
    assert dap.value("id") == 63 and "could not be judged" in dap.console()


def test_a_variable_is_unavailable_until_its_work_item_writes_it(dap):
    # By then, the wave's storage has served earlier groups.
    dap.launch(machine("late_fault", "32 1"))
    dap.break_at("before_fault", condition="id == 20")
    dap.run()
    assert dap.locals()["index"] == "<not yet assigned>"
    dap.step()
    assert dap.locals()["index"] == "20"


@pytest.mark.parametrize("seed", range(24))
def test_a_module_with_wrong_operands_is_refused_or_runs(seed, tmp_path):
    module = (BUILT / "spirv/transform-nodebug.spv").read_bytes()
    words, chance = list(struct.unpack(f"<{len(module) // 4}I", module)), random.Random(seed)
    starts = [5]
    while (following := starts[-1] + (words[starts[-1]] >> 16)) < len(words):
        starts.append(following)
    # Branches are left alone, since a kernel may rightly run for ever.
    operands = [
        index
        for start, end in itertools.pairwise(starts)
        if words[start] & 0xFFFF not in range(248, 252)
        for index in range(start + 1, end)
    ]
    for index in chance.sample(operands[len(operands) // 2 :], 2):
        words[index] = chance.randrange(words[3])
    damaged = tmp_path / "damaged.spv"
    damaged.write_bytes(struct.pack(f"<{len(words)}I", *words))
    result = run_builtin(machine("transform").with_args(damaged, "transform", 64, 32, "int:64", "int:64", "int=7"))
    assert result.returncode in (0, 2, 86) and "panicked" not in result.stderr
