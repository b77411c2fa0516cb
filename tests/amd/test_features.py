"""Faults, data breakpoints, stacks, non-stop mode, attaching and dumps, through the stand-in for amd-dbgapi."""

import itertools
import os
import re
import struct
import subprocess

import pytest

from harness.hip import program, roles
from harness.paths import PATIENCE_SECONDS
from harness.programs import TRANSFORMED, printed

DIALECTS = pytest.mark.parametrize("dialect", ["", "-amd"])
TRANSFORM = program("transform")


def kernel(name, dialect=""):
    return next(found for programs in roles(dialect).values() for found in programs if found.name == name)


def description(dap):
    return dap.request("exceptionInfo", threadId=dap.thread)["description"]


def test_a_precise_fault_has_its_instruction_its_lane_and_its_address(card):
    dap = card().dap
    dap.run_to(kernel("null_pointer"))
    assert "invalid write of 4 bytes at 0x0" in description(dap)
    here = dap.frames()[0]["instructionPointerReference"]
    (guilty,) = dap.request("disassemble", memoryReference=here, instructionCount=1)["instructions"]
    assert (guilty["instruction"].split()[0], dap.value("id")) == ("flat_store_b32", 37)


@pytest.mark.parametrize(("name", "is_precise"), [("null_pointer", False), ("write_past_end", True)])
def test_a_fault_whose_lane_cannot_be_told_blames_none(card, name, is_precise):
    dap = card(is_precise=is_precise).dap
    dap.run_to(kernel(name))
    assert "does not say by which" in description(dap)
    assert "Work-item" not in description(dap)
    assert dap.continue_to_exit() != 0


def test_a_step_from_a_fault_delivers_it(card):
    dap = card().dap
    dap.run_to(kernel("trap"))
    dap.wait_stop(dap.go("next"))
    assert dap.continue_to_exit() != 0


def watch(dap, *expressions, access="write"):
    infos = [dap.request("dataBreakpointInfo", name=name, frameId=dap.frame_id()) for name in expressions]
    wanted = [{"dataId": info["dataId"], "accessType": access} for info in infos]
    return dap.request("setDataBreakpoints", breakpoints=wanted)["breakpoints"]


@pytest.mark.parametrize(("expression", "item"), [("out[37]", 37), ("(out + 20)@40", 20)])
def test_a_data_breakpoint_stops_the_lane_that_writes_and_not_its_neighbours(card, expression, item):
    stand_in = card()
    dap = stand_in.dap
    dap.run_to(TRANSFORM, "load")
    dap.clear_breakpoints()
    assert watch(dap, expression)[0]["verified"]
    assert dap.resume()["reason"] == "data breakpoint"
    assert dap.value("id") == item
    assert f"from 0 to {TRANSFORMED[item]}" in dap.stop.get("text", "") + dap.stop["description"] + dap.console()
    watch(dap)
    assert dap.continue_to_exit() == 0
    assert "a watchpoint got another range" in stand_in.hardships


def test_without_precision_a_write_is_told_by_its_change(card):
    dap = card(is_precise=False).dap
    dap.run_to(TRANSFORM, "load")
    dap.clear_breakpoints()
    watch(dap, "out[37]")
    assert dap.resume()["reason"] == "data breakpoint"
    dap.expect({"$group.x": 1, "out[37]": TRANSFORMED[37]})


def test_a_write_near_a_data_breakpoint_stops_nothing(card):
    dap = card().dap
    dap.run_to(program("reduce"), "filled")
    dap.clear_breakpoints()
    dap.command("/focus 0")
    watch(dap, "sums[4]")
    assert dap.continue_to_exit() == 0


def test_a_data_breakpoint_sees_a_read(card):
    dap = card().dap
    dap.run_to(TRANSFORM, "first")
    dap.clear_breakpoints()
    watch(dap, "in[40]", access="read")
    assert dap.resume()["reason"] == "data breakpoint"
    assert (dap.where(), dap.value("$group.x")) == ("load", 1)


@pytest.mark.parametrize(
    ("expression", "watchpoints", "words"),
    [("element", 4, "private memory"), ("out@64", 1, "no watchpoint left"), ("out[0]", 0, "cannot do data")],
)
def test_a_data_breakpoint_that_the_card_cannot_have_says_why(card, expression, watchpoints, words):
    dap = card(watchpoints=watchpoints).dap
    dap.run_to(TRANSFORM, "before")
    (breakpoint,) = watch(dap, expression)
    assert words in breakpoint.get("message", "") + dap.console()
    watch(dap)
    assert dap.finish() == 0


def picture(dap):
    """Each active lane's callers, and a variable of the kernel."""
    frames = dap.frames()
    lanes = dap.lane_values("id", depth=len(frames) - 1)
    return [(frame["name"], frame["line"]) for frame in frames], dap.value("$active_mask"), lanes


@DIALECTS
def test_stacks_and_masks_equal_the_built_in_gpus_at_every_instruction_of_two_calls(card, dap, dialect):
    """The built-in GPU keeps a stack of its own. Here it has to be found from the instructions."""
    servers, calls = (dap, card().dap), kernel("calls", dialect)
    for server, gpu in zip(servers, ("builtin", "hardware"), strict=True):
        server.run_to(calls, "calls-even", gpu=gpu)
        server.clear_breakpoints()
    depths = set()
    while dap.where() != "calls-odd-test":
        known, found = map(picture, servers)
        assert found == known
        depths.add(len(known[0]))
        for server in servers:
            server.step("stepIn", granularity="instruction")
    assert depths == {1, 2, 3}


def test_each_turn_of_a_recursion_has_its_own_values_and_lanes(card):
    features, dap = program("features"), card().dap
    dap.launch(features)
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "factorial", "condition": "$lane == 5 && n == 2"}])
    dap.run()
    assert dap.functions() == ["factorial"] * 4 + ["calls"]
    assert [dap.value("n", depth) for depth in range(4)] == [2, 3, 4, 5]
    assert dap.lanes("n", 3)[7].startswith("7")
    assert "frame" in dap.lanes("n", 3)[6]


def test_reads_that_the_library_refuses_pass_for_no_value_and_no_end_of_a_stack(card):
    dap = card(refuses_reads=True).dap
    dap.launch(program("features"))
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "factorial", "hitCondition": "4"}])
    dap.run()
    assert dap.functions()[-2:] == ["factorial", "<unknown callers>"]
    assert "amd-dbgapi says" in dap.locals()["n"]
    assert "amd-dbgapi says" in dap.refusal(
        "variables", variablesReference=dap.scopes()["Registers"]["variablesReference"]
    )


def test_a_lane_whose_saved_mask_cannot_be_read_is_in_no_function_rather_than_in_a_caller(card):
    """Lane 1 waits in the first turn of `factorial`, and lane 3 in the third. The stack's reads fail in turn."""
    stand_in = card(troubled=["read_memory"])
    dap, depths = stand_in.dap, set()
    dap.launch(program("features"))
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "factorial", "condition": "$lane == 5 && n == 2"}])
    dap.run()

    def turns(lane):
        dap.request("lanescope/focus", lane=lane)
        names = dap.functions()
        return names.count("factorial") if names[-1] == "calls" else "unknown"

    for call in itertools.count():
        dap.request("lanescope/focus", lane=5)
        reference = dap.evaluate("n")["memoryReference"]
        # A write makes the debugger read the stack again.
        dap.request("writeMemory", memoryReference=reference, data="Ag==")
        with stand_in.refusing(only=call) as has_failed:
            depths |= {(lane, turns(lane)) for lane in (1, 3)}
            if not has_failed():
                break
        dap.request("writeMemory", memoryReference=reference, data="Ag==")
    assert depths - {(3, "unknown")} == {(1, 1), (3, 3), (1, "unknown")}


def test_a_mask_that_cannot_be_read_does_not_pass_for_an_empty_one(card):
    """For the length of a spill all lanes run, and a scalar register keeps the program's mask."""
    stand_in = card(troubled=["read_register"])
    dap = stand_in.dap
    dap.run_to(TRANSFORM, "first")
    here = dap.frames()[0]["instructionPointerReference"]
    listing = dap.request("disassemble", memoryReference=here, instructionCount=400)["instructions"]
    spill = next(at for at, it in enumerate(listing) if re.match(r"s_or_saveexec_b32 \w+, -1", it["instruction"]))
    dap.request("setInstructionBreakpoints", breakpoints=[{"instructionReference": listing[spill + 1]["address"]}])
    dap.clear_breakpoints()
    with stand_in.refusing():
        since = dap.go("continue")
        dap.until(lambda: dap.seen("stopped", since) or dap.seen("terminated"), "a stop or the end")
    assert "amd-dbgapi says" in dap.console(since) + dap.stop.get("description", "")


def test_no_lane_is_blamed_for_an_address_that_the_library_refuses_to_read(card):
    dap = card(refuses_reads=True).dap
    dap.run_to(kernel("null_pointer"))
    assert "does not say by which lane" in description(dap)


def test_registers_are_listed_read_and_written(card):
    dap = card().dap
    dap.launch(TRANSFORM)
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "transform"}])
    dap.run()
    groups = dap.scope("Registers")
    vectors = dap.children(groups["Vector"])
    assert list(range(32)) in [dap.elements(register) for register in vectors.values()]
    assert dap.values(groups["System"])["exec"] == "0xffffffff"
    assert dap.set_variable(groups["System"], "m0", 5) == "0x5"
    before = dap.elements(vectors["v1"])
    dap.set_variable(vectors["v1"], "[3]", 77)
    assert dap.elements(dap.children(dap.scope("Registers")["Vector"])["v1"]) == [*before[:3], 77, *before[4:]]


def test_in_non_stop_mode_the_other_waves_run_on(card):
    dap = card().dap
    dap.launch(TRANSFORM, nonStop=True)
    dap.break_at("before", condition="id == 40")
    assert not dap.run().get("allThreadsStopped")
    dap.expect({"id": 40, "out[31]": TRANSFORMED[31], "out[40]": 0})
    assert (dap.step(), dap.value("out[40]")) == ("branch", 0)
    assert dap.wait_exit(dap.go("continue")) == 0


def attach(dap, **keys):
    dap.initialize()
    request = dap.send("attach", **keys)
    dap.until(lambda: dap.seen("initialized") or request in dap.responses, "the event initialized")
    dap.request("configurationDone")
    dap.body(request)


def test_a_running_kernel_is_attached_to_and_left_running_without_traps(spinning):
    stand_in, process = spinning()
    dap = stand_in.dap
    attach(dap, pid=process.pid, stopOnEntry=True)
    dap.wait_stop(0)
    assert dap.functions() == ["endless"]
    assert dap.break_at("spin")["verified"]
    dap.resume()
    assert (dap.where(), dap.lane_values("id")) == ("spin", list(range(32)))
    dap.assign("out[0]", 1)
    dap.request("disconnect")
    assert printed(process.communicate(timeout=PATIENCE_SECONDS)[0], "arg0") == [1] * 64


def test_waves_with_no_ids_are_debugged_without_them(spinning):
    stand_in, process = spinning(knows_dispatches=False)
    dap = stand_in.dap
    attach(dap, pid=process.pid, stopOnEntry=True)
    dap.wait_stop(0)
    assert (dap.functions(), dap.lane_values("id")) == (["endless"], list(range(32)))
    assert "HSA_ENABLE_DEBUG=1" in dap.console()
    assert "GPU" in dap.thread_name() and "(0,0,0)" not in dap.thread_name()
    assert dap.refusal("variables", variablesReference=dap.scopes()["Work-item"]["variablesReference"])


def test_attaching_with_no_driver_is_an_error_and_the_program_lives(spinning):
    stand_in, process = spinning(agents=[])
    dap = stand_in.dap
    assert "finds no AMD GPU" in dap.refusal("attach", pid=process.pid, gpu="hardware")
    assert process.poll() is None


def dump_at(card, path, debugged, marker):
    dap = card().dap
    dap.run_to(debugged, marker)
    dap.command(f"/dump {path}")
    assert dap.finish() == 0


def open_dump(dap, path, debugged):
    dap.program = debugged
    attach(dap, coreFile=str(path))
    dap.wait_stop(0)
    return dap


@DIALECTS
def test_a_dump_has_stacks_lanes_and_every_kind_of_memory(card, tmp_path, dialect):
    reduce = program(f"reduce{dialect}")
    dump_at(card, tmp_path / "core", reduce, "filled")
    dap = open_dump(card().dap, tmp_path / "core", reduce)
    assert len(dap.waves()) == 8
    dap.command("/focus 101")
    assert (dap.where(), dap.lane_values("id")) == ("filled", list(range(96, 128)))
    dap.expect({"tile[5]": 70, "in[255]": 256})
    assert dap.refusal("continue", threadId=dap.thread)
    assert "not yet verified" in dap.console()


def test_a_dump_of_a_fault_shows_it(card, tmp_path):
    live, trap = card().dap, kernel("trap")
    live.run_to(trap)
    live.command(f"/dump {tmp_path / 'core'}")
    dap = open_dump(card().dap, tmp_path / "core", trap)
    assert (dap.stop["reason"], dap.where(), dap.value("id")) == ("exception", "trap", 37)


def test_waves_of_64_have_all_their_lanes(card, tmp_path):
    """The built-in GPU runs none, so the stand-in joins the waves of a dump."""
    reduce = program("reduce")
    dump_at(card, tmp_path / "core", reduce, "filled")
    dap = open_dump(card(widens_dumps=True).dap, tmp_path / "core", reduce)
    assert len(dap.waves()) == 4
    dap.command("/focus 127")
    dap.expect({"$lane": 63, "id": 127, "$active_mask >> 32": 2**32 - 1})
    assert dap.lane_values("id") == dap.lane_values("$global.x") == list(range(64, 128))
    groups = dap.scope("Registers")
    assert dap.values(groups["System"])["exec"] == "0x" + "f" * 16
    assert len(dap.elements(dap.children(groups["Vector"])["v0"])) == 64


def test_a_damaged_dump_is_refused(card, tmp_path):
    dump_at(card, tmp_path / "core", TRANSFORM, "store")
    with (tmp_path / "core").open("r+b") as core:
        core.seek(core.read(1 << 16).index(b"AMDGPU\0") + 8)
        core.write(b"damage")
    dap = card().dap
    dap.initialize()
    assert "cannot read the AMD GPU" in dap.refusal("attach", coreFile=str(tmp_path / "core"))


def segment_table(core):
    core.seek(32)
    start, count = struct.unpack("<Q16xH", core.read(26))
    core.seek(start)
    return core.read(56 * count)


def set_segment_table(core, table):
    start = core.seek(0, os.SEEK_END)
    start += core.write(bytes(-start % 8))
    core.write(table)
    os.pwrite(core.fileno(), struct.pack("<Q", start), 32)
    os.pwrite(core.fileno(), struct.pack("<H", len(table) // 56), 56)


@pytest.mark.parametrize("is_merged", [False, True])
def test_the_gpus_code_may_lie_in_the_hosts_core(spinning, card, tmp_path, is_merged):
    stand_in, process = spinning(loads_from_memory=True)
    live = stand_in.dap
    host, gpu = tmp_path / "host", tmp_path / "gpu"
    subprocess.run(
        ["gdb", "-q", "-batch", "-nx", "-readnever", "-p", str(process.pid), "-ex", f"gcore {host}"], check=True
    )
    attach(live, pid=process.pid, stopOnEntry=True)
    live.wait_stop(0)
    live.command(f"/dump {gpu}")
    with gpu.open("r+b", buffering=0) as own, host.open("r+b", buffering=0) as hosts:
        note = list(struct.unpack_from("<7Q", segment_table(own)))
        set_segment_table(own, struct.pack("<7Q", *note))
        if is_merged:
            table, content = segment_table(hosts), os.pread(own.fileno(), note[4], note[1])
            note[1] = hosts.seek(0, os.SEEK_END)
            hosts.write(content)
            set_segment_table(hosts, table + struct.pack("<7Q", *note))

    dap = card().dap
    attach(dap, coreFile=str(host) if is_merged else [str(host), str(gpu)])
    dap.wait_stop(0)
    wave = dap.waves()[1]["id"]
    assert dap.functions(wave) == ["endless"]
    assert dap.lane_values("id", thread=wave) == list(range(32, 64))
    assert any("main" in dap.functions(thread["id"]) for thread in dap.host_threads())
