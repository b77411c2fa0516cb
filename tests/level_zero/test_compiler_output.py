"""Lines, frames and values from Intel's own compilers, old and new. The values come from running their code."""

import dataclasses
import struct

import pytest
from level_zero.stand_in import Model

from harness import xe
from harness.debugger import number
from harness.level_zero import program, transform
from harness.programs import OPENMP_TRANSFORM, TRANSFORMED

UNOPTIMISED = ["hpg", "hpc", "xe2", "hpg-simd16", "xe2-simd32", "hpc-large", "hpg-old", "hpc-old"]
OPTIMISED = ["hpg-optimised", "hpc-optimised", "xe2-optimised"]
OUTSIDE = "<not in this frame> (inactive)"
INACTIVE = "<the lane is inactive, and may be elsewhere in the code> (inactive)"
UNRELIABLE = "<the compiler's location for it is unreliable; build without optimisation>"


def calls_values(item):
    """What each variable of `calls` and its callees holds, from first to last."""
    start = 107 + item
    got = (start + 3) ** 2
    return {
        "calls": {"id": [item], "bias": [7], "result": [start, got + start + 12 if item % 4 else start]},
        "outer": {"value": [start], "counter": [10, 11], "kept": [start + 1], "got": [got]},
        "folded": {"value": [start], "next": [start + 1]},
        "inner": {"value": [start + 3], "square": [got]},
    }


RESULTS = {
    "transform": TRANSFORMED,
    "calls": [calls_values(item)["calls"]["result"][-1] for item in range(64)],
    "values": [40 + [2, 5, 10, 17][item % 4] * (100 + item) + (item + 225) % 256 - 128 for item in range(64)],
    "neighbours": [139 + (item ^ 1) + (107 + (item ^ 1) if item % 2 else item % 32) for item in range(64)],
}


def stop_in(machine, variant, kernel, marker, condition="1"):
    dap, _ = machine(Model(variant.split("-")[0]))
    options = "--per-kernel" if variant.endswith("old") else ""
    dap.launch(program(f"features-{variant} {kernel} 32 32 int:64=100 int:64 int=7 {options}"))
    dap.break_at(marker, condition=condition)
    dap.run()
    dap.clear_breakpoints()
    assert dap.where() == marker
    return dap


@pytest.mark.parametrize("variant", [*UNOPTIMISED, *OPTIMISED, "hpg-optimised-old"])
@pytest.mark.parametrize("source", ["transform", "features"])
def test_the_execution_unit_computes_what_the_source_says(source, variant):
    memory = xe.Memory()
    (module,) = xe.Binary(f"{source}-{variant}").load(memory, 1 << 32)
    assert module.kernels
    for name, kernel in module.kernels.items():
        given, results = memory.allocate(256), memory.allocate(256)
        memory.write(given, struct.pack("<64i", *range(100, 164)))
        arguments = [struct.pack("<Q", given), struct.pack("<Q", results), struct.pack("<i", 7)]
        launch = xe.Launch(memory, kernel, (64, 1, 1), (32, 1, 1), arguments)
        threads = launch.group((0, 0, 0)) + launch.group((1, 0, 0))
        while threads := [thread for thread in threads if not thread.ended]:
            assert sum(thread.step() for thread in threads), "every thread waits"
        assert list(struct.unpack("<64i", memory.read(results, 256))) == list(RESULTS[name]), name


@pytest.mark.parametrize("variant", UNOPTIMISED)
def test_each_lane_has_its_locals_in_every_frame(machine, variant):
    dap = stop_in(machine, variant, "calls", "inner-return", "value == 111")
    assert dap.functions() == ["inner", "outer", "calls"]
    assert [dap.where(depth) for depth in (1, 2)] == ["outer", "call"]
    lanes = range(len(dap.lanes("value")))
    absent = INACTIVE if variant.endswith("old") else OUTSIDE
    for depth, function, name in [(0, "inner", "square"), (1, "outer", "kept"), (1, "outer", "counter")]:
        expected = [str(calls_values(lane)[function][name][-1]) if lane % 4 else absent for lane in lanes]
        assert dap.lanes(name, depth) == expected
    assert dap.lanes("*counter") == dap.lanes("counter", 1)
    assert dap.lane_values("result", 2) == [107 + lane for lane in lanes]
    assert list(dap.locals(2)) == ["in", "out", "bias", "id", "result"]

    dap.set_variable(dap.scopes(1)["Locals"], "kept", 0)
    assert dap.steps(2, "stepOut") == ["outer", "call"]
    assert dap.finish() == 0
    assert dap.printed("arg1")[:3] == [107, 111**2 + 11, RESULTS["calls"][2]]


@pytest.mark.parametrize("variant", ["xe2", "hpg-old", "xe2-optimised"])
def test_no_instruction_of_a_call_shows_a_wrong_stack_or_value(machine, variant):
    dap = stop_in(machine, variant, "calls", "call", "$global.x == 1" if "old" not in variant else "id == 1")
    stacks: list[list[str]] = []
    truth, shown = calls_values(1), set()
    lines = dap.program.source.read_text().splitlines()
    while len(stacks) < 3 or stacks[-1] != ["calls"]:
        frames = dap.frames()
        if stacks[-1:] != [names := [frame["name"] for frame in frames]]:
            stacks.append(names)
        for depth, frame in enumerate(frames[:2]):
            for name, variable in dap.scope(depth=depth).items():
                # One that is declared on this very line may hold nothing yet.
                is_due = f"int {name} =" not in lines[frame["line"] - 1]
                if name in truth[frame["name"]] and is_due and not variable["value"].startswith("<"):
                    assert number(variable["value"]) in truth[frame["name"]][name], (name, frames)
                    shown.add((frame["name"], name))
        dap.step("stepIn", granularity="instruction")
    outer = ["outer", "calls"]
    folded = [] if "optimised" in variant else [outer, ["folded", *outer]]
    assert stacks == [["calls"], *folded, outer, ["inner", *outer], outer, ["calls"]]
    everything = {(function, name) for function in truth for name in truth[function]}
    assert shown == ({("outer", "value"), ("inner", "value")} if "optimised" in variant else everything)


@pytest.mark.parametrize("variant", ["hpc", "hpg-old"])
def test_steps_go_into_over_and_out_of_calls(machine, variant):
    dap = stop_in(machine, variant, "calls", "call", "id == 1")
    dap.step("stepIn")
    assert (dap.functions(), dap.value("value")) == (["outer", "calls"], 108)
    assert dap.steps(3) == ["fold", "outer", "outer-return"]
    assert dap.step("stepOut") == "call"
    assert dap.step() == "called"
    assert dap.value("result") == RESULTS["calls"][1]


@pytest.mark.parametrize("variant", ["hpg", "hpc", "xe2-simd32"])
def test_records_loops_constants_and_globals(machine, variant):
    dap = stop_in(machine, variant, "values", "loop", "id == 3 && step == 2")
    dap.expect({"record.tag": 100, "record.small": -3, "record.large >> 33": 3, "record.colour.y": 0.5})
    dap.expect({"record.list[1]": 103, "sum": 40 + 5 * 103, "primes[step]": 5, "total": 40, "sizeof record": 48})
    assert dap.lane_values("step")[:4] == [1, 2, 2, 2]
    assert dap.steps(4) == ["turn", "loop", "turn", "summed"]


def test_an_array_whose_lanes_may_be_interleaved_is_withheld(machine):
    dap, _ = machine(Model("hpc"))
    dap.run_to(program("types-hpc types 16 16 float:16=0 float:16"), "types")
    assert "does not say how it lays out an array" in dap.text("table[1][2]")
    assert dap.lane_values("shape.sides[2]") == dap.lane_values("triple.x") == list(range(16))


@pytest.mark.parametrize("variant", ["hpg", "xe2-simd32", "hpc-old"])
def test_local_memory_has_its_address_class(machine, variant):
    dap = stop_in(machine, variant, "neighbours", "shared", "id == 1")
    assert dap.elements(dap.scope()["tile"]) == list(range(107, 139))
    dap.expect({"arrived": 32, "*any": 107})
    # The old compiler describes a register that holds something else.
    assert dap.text("*near") == ("<this compiler misplaces pointers to local memory>" if "old" in variant else "107")


@pytest.mark.parametrize("variant", OPTIMISED)
def test_optimised_code_has_its_frames_and_the_parameters_as_passed(machine, variant):
    dap = stop_in(machine, variant, "calls", "inner", "$global.x == 1")
    assert dap.functions() == ["inner", "outer", "calls"]
    assert dap.lanes("value")[:5] == [INACTIVE, "111", "112", "113", INACTIVE]
    assert dap.text("counter", 1) == UNRELIABLE


def test_the_old_compilers_closing_brace_is_not_at_the_kernels_start(machine):
    dap, _ = machine(Model("hpg"))
    dap.launch(transform("hpg-old"))
    dap.break_at("end")
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "transform"}])
    dap.run()
    assert (dap.where(), dap.value("bias")) == ("first", 7)
    dap.request("setFunctionBreakpoints", breakpoints=[])
    dap.resume()
    assert (dap.where(), dap.value("result")) == ("end", 2 * (107 + dap.value("id")))


@pytest.mark.parametrize("variant", ["hpg", "xe2"])
def test_a_sycl_kernel_shows_the_users_frames_and_captures(machine, variant):
    dap, _ = machine(Model(variant))
    accessor = "long=16 long=16 long=0"
    dap.launch(program(f"sycl_transform-{variant} main 16 16 int:16=100 {accessor} int=7 int:16 {accessor}"))
    dap.break_at("helper-return", condition="value == 109")
    dap.run()
    assert [dap.where(), dap.where(1)] == ["helper-return", "even"]
    assert [frame.get("presentationHint") for frame in dap.frames()] == [None, None, "subtle"], dap.functions()
    assert dap.lanes("twice")[:3] == ["214", OUTSIDE, "218"]
    dap.expect({"id": 2, "element": 102, "bias": 7, "in[5]": 105}, 1)
    dap.clear_breakpoints()
    assert [dap.step("stepOut"), dap.step()] == ["even", "store"]


def test_an_openmp_region_has_its_private_and_mapped_variables(machine):
    dap, _ = machine(Model("hpc"))
    command = "openmp_transform-hpc main 64 32 int:64=100 int:64 int:1 long=7 long=0 long=63"
    dap.launch(dataclasses.replace(transform("hpc"), sources=OPENMP_TRANSFORM.sources, args=(command,)))
    dap.break_at("helper-return", condition="value == 109")
    dap.run()
    dap.clear_breakpoints()
    assert sorted(dap.locals(1)) == ["bias", "element", "id", "in", "on_host", "output", "result"]
    dap.expect({"id": 2, "element": 102, "result": 109, "bias": 7, "in[5]": 105}, 1)
    assert [dap.step("stepOut"), dap.step()] == ["even", "store"]
    assert dap.lane_values("result") == list(TRANSFORMED[:16])
