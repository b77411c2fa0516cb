"""Breakpoints, steps and stops on an Intel GPU, beyond what the conformance suite asks of every GPU."""

import base64
import json

import pytest
from level_zero.stand_in import Model
from level_zero.stand_in.session import Status
from level_zero.stand_in.tile import BREAKPOINT, ILLEGAL, INSTRUCTION_BASE, SOFTWARE, Event, Kind

from harness.debugger import numbers
from harness.level_zero import program, transform
from harness.programs import TRANSFORMED
from harness.texts import outcome

ENDLESS = program("endless-hpc endless 64 32 int:64")


def pc(dap, thread=None):
    return int(dap.frames(thread)[0]["instructionPointerReference"], 0)


def ahead(dap, count):
    """The address and the bytes of each of the next instructions."""
    listing = dap.request("disassemble", memoryReference=hex(pc(dap)), instructionCount=count)["instructions"]
    return [(int(line["address"], 0), bytes.fromhex(line["instructionBytes"])) for line in listing]


def break_on(dap, *addresses):
    wanted = [{"instructionReference": hex(address)} for address in addresses]
    return dap.request("setInstructionBreakpoints", breakpoints=wanted)["breakpoints"]


@pytest.mark.parametrize("variant", ["hpg-optimised", "xe2-optimised"])
def test_breakpoints_on_full_and_compact_instructions_stop_there_and_never_show(machine, variant):
    dap, card = machine(Model(variant[:3]))
    dap.run_to(transform(variant), "first")
    dap.clear_breakpoints()
    chosen = sorted({len(code): (address, code) for address, code in reversed(ahead(dap, 20)[1:])}.values())
    assert sorted(len(code) for _, code in chosen) == [8, 16]
    break_on(dap, *(address for address, _ in chosen))
    assert card.gpus[0].tiles[0].breakpoints == {address - INSTRUCTION_BASE for address, _ in chosen}
    for address, code in chosen:
        assert base64.b64decode(dap.request("readMemory", memoryReference=hex(address), count=8)["data"]) == code[:8]
        dap.resume()
        assert {pc(dap, wave["id"]) for wave in dap.waves()} == {address}
    assert not break_on(dap, chosen[0][0] + 4)[0]["verified"]
    assert dap.continue_to_exit() == 0
    assert dap.printed("arg1") == TRANSFORMED


def test_an_atomic_sequence_is_stepped_as_one_and_takes_no_breakpoint_inside(machine):
    dap, card = machine(Model("hpg"))
    dap.run_to(transform("hpg"), "load")
    code = ahead(dap, 30)
    start = next(n for n in range(1, 27) if len(code[n][1]) == len(code[n + 1][1]) == 16)
    first, second, last, after = (address for address, _ in code[start : start + 4])
    (kernel,) = next(iter(card.gpus[0].modules.values())).kernels.values()
    offsets = ",".join(str(address - INSTRUCTION_BASE - kernel.ip) for address in (first, second))

    dap, _ = machine(Model("hpg"))
    dap.run_to(transform("hpg", f"--atomic={offsets}"), "load")
    break_on(dap, last)
    assert (dap.resume()["reason"], pc(dap)) == ("instruction breakpoint", first)
    assert "atomic sequence" in dap.console()
    dap.step("stepIn", granularity="instruction")
    assert pc(dap) == after
    assert dap.finish() == 0


@pytest.mark.parametrize("locked", [True, False])
def test_a_thread_that_ends_in_a_step_is_reported_and_its_slot_gets_a_new_wave(machine, locked):
    dap, _ = machine(Model("hpc", extent=(1, 1, 1, 2)))
    dap.launch(program("fill-hpc fill 64 16 int:64"), schedulerLocking={"step": locked})
    dap.break_at("store")
    ended = dap.run()["threadId"]
    for _ in range(3):
        if dap.wait_stop(dap.go("next"))["threadId"] != ended:
            break
    assert "Work-item (0,0,0) has ended" in dap.console()
    assert ended not in [wave["id"] for wave in dap.waves()]
    while dap.value("id") < 32:
        dap.resume()
    assert ended not in [wave["id"] for wave in dap.waves()]
    assert dap.finish() == 0
    assert dap.printed("arg0") == [item * item for item in range(64)]


def test_a_locked_continue_ends_with_its_thread(machine):
    dap, _ = machine(Model("hpc"))
    dap.run_to(program("reduce-hpc reduce 64 64 int:64=1 int:1"), "fill", schedulerLocking={"continue": True})
    dap.resume()
    assert "Work-item (0,0,0) has ended" in dap.console()
    assert dap.value("sums[0]") == sum(range(65))


def test_a_locked_step_interrupts_nothing_and_runs_straight_code_in_one_go(machine):
    dap, card = machine(Model("hpc"))
    dap.run_to(transform("hpc"), "load")
    start, calls = ahead(dap, 200), card.calls.copy()
    dap.step()
    instructions = [address for address, _ in start].index(pc(dap))
    assert card.calls["zetDebugInterrupt"] == calls["zetDebugInterrupt"]
    assert card.calls["zetDebugResume"] - calls["zetDebugResume"] <= 2 < instructions


def test_in_non_stop_mode_the_other_threads_finish_while_one_is_stepped(machine):
    dap, card = machine(Model("hpc"))
    dap.launch(transform("hpc"), nonStop=True)
    dap.break_at("before", condition="id == 21")
    assert not dap.run()["allThreadsStopped"]
    assert dap.steps(3) == ["branch", "odd", "store"]
    card.wait_until(lambda: len(card.gpus[0].tiles[0].occupants) == 1)
    dap.expect({"id": 21, "out[63]": TRANSFORMED[63], "out[21]": 0})
    assert dap.finish() == 0
    assert dap.printed("arg1") == TRANSFORMED


def test_in_non_stop_mode_a_step_crosses_barriers(machine):
    dap, _ = machine(Model("hpc"))
    dap.launch(program("reduce-hpc reduce 128 64 int:128=1 int:2"), nonStop=True)
    dap.break_at("fill", condition="id == 3")
    dap.run()
    assert dap.steps(7) == ["barrier", "filled", "loop", "test", "add", "round-barrier", "halve"]
    dap.expect({"tile[3]": 4 + 36})
    assert dap.finish() == 0


def test_a_pause_lists_the_busy_slots_and_not_the_idle_ones(machine):
    dap, card = machine(Model("hpc"))
    dap.run_to(ENDLESS, "spin")
    dap.clear_breakpoints()
    ids = [wave["id"] for wave in dap.waves()]
    for _ in range(3):
        dap.go("continue")
        dap.pause()
        assert [wave["id"] for wave in dap.waves()] == ids and len(ids) == 4
    assert len(card.gpus[0].tiles[0].slots) == 64


def test_a_host_stop_with_an_idle_gpu_has_no_waves(machine):
    dap, card = machine(Model("hpc"))
    dap.run_to(transform("hpc", "--keep"), "host-after")
    assert card.calls["zetDebugInterrupt"] > 0 and dap.waves() == []
    assert dap.continue_to_exit() == 0


def test_a_step_that_never_ends_can_be_paused(machine):
    dap, _ = machine(Model("hpc"))
    dap.run_to(ENDLESS, "first", schedulerLocking={"continue": True})
    wave = dap.thread
    dap.go("continue")
    assert dap.pause()["threadId"] == wave


def test_a_breakpoint_exception_for_nothing_is_passed_over(machine):
    dap, card = machine(Model("hpg"))
    card.gpus[0].tiles[0].planned_exceptions += [BREAKPOINT] * 3
    dap.launch(transform("hpg"))
    assert dap.run_to_exit() == 0
    assert not card.gpus[0].tiles[0].planned_exceptions


@pytest.mark.parametrize(("bit", "words"), [(ILLEGAL, "illegal"), (SOFTWARE, "assert"), (1 << 22, "0x400000")])
def test_an_exception_is_named(machine, bit, words):
    dap, card = machine(Model("hpg"))
    card.gpus[0].tiles[0].planned_exceptions.append(bit)
    assert dap.run_to(transform("hpg"))["reason"] == "exception"
    assert words in json.dumps(dap.request("exceptionInfo", threadId=dap.thread))


def test_a_page_fault_stops_in_its_thread_and_says_that_the_place_may_be_inexact(machine):
    dap, _ = machine(Model("hpc"))
    assert dap.run_to(program("faults-hpc wild_pointer 64 32 int:64"))["reason"] == "exception"
    info = dap.request("exceptionInfo", threadId=dap.thread)
    assert info["exceptionId"] == "gpu/fault" and "may be inexact" in info["description"]
    assert 37 in dap.lane_values("id")
    assert dap.continue_to_exit() == 1


def test_a_page_fault_with_no_thread_gives_its_address(machine):
    dap, card = machine(Model("hpc"))
    dap.run_to(ENDLESS, "first")
    since = dap.go("continue")
    with card.lock:
        card.gpus[0].tell(Event(Kind.PAGE_FAULT, (0x5555_5555_4000,)))
    assert dap.wait_stop(since)["reason"] == "exception"
    assert "0x555555554000, which is not mapped" in dap.console() and "may be inexact" in dap.console()


def test_a_thread_that_runs_only_to_open_a_barrier_stops_at_a_fault(machine):
    dap, _ = machine(Model("hpc"))
    dap.run_to(program("faults-hpc before_barrier 64 32 int:64"), "approach")
    dap.command("/focus 63")
    dap.steps(2)
    assert dap.wait_stop(dap.go("next"))["reason"] == "exception"
    assert 37 in dap.lane_values("id")


@pytest.mark.parametrize("when", ["running", "halted", "stepping"])
def test_a_lost_device_is_reported_and_the_host_can_still_be_debugged(machine, when):
    dap, card = machine(Model("hpc"))
    dap.run_to(ENDLESS, "first", "host-after", schedulerLocking={"continue": when == "stepping"})
    since = len(dap.events) if when == "halted" else dap.go("continue")
    with card.lock:
        card.lose()
    dap.wait_output("is lost")
    if when != "running":
        if when == "stepping":
            dap.wait_stop(since)
        since = dap.go("continue", threadId=dap.host_threads()[0]["id"])
    dap.wait_stop(since)
    assert (dap.where(), dap.waves()) == ("host-after", [])
    assert dap.continue_to_exit() == 1


def test_memory_of_a_device_that_is_lost_does_not_pass_for_a_bad_address(machine):
    """A read can find that out before the driver's events tell of it."""
    dap, card = machine(Model("hpc"))
    dap.run_to(transform("hpc"), "store")
    address = int(dap.value("(unsigned long)out"))
    with card.lock:
        card.refusals["zetDebugReadMemory"] = Status.DEVICE_LOST
    assert "DEVICE_LOST" in outcome(dap, f"*(int *){address}")
    with card.lock:
        card.refusals["zetDebugReadMemory"] = Status.UNKNOWN
    assert "cannot access memory" in outcome(dap, f"*(int *){address + 4}")
    with card.lock:
        card.refusals.clear()


def test_a_stop_with_4096_threads_reads_only_those_that_are_shown_or_judged(machine):
    dap, card = machine(Model("xe2", extent=(8, 8, 8, 8)))
    tile = card.gpus[0].tiles[0]
    dap.launch(program("transform-xe2-optimised transform 131072 64 int:131072 int:131072 int=7"), maxGpuThreads=10)
    dap.break_at("first")
    dap.run()
    (session,) = card.sessions.values()
    assert len(tile.stopped()) == 4096 and len(dap.waves()) == 10
    assert {4086, 4096} <= set(numbers(dap.console()))
    assert (len(session.read_slots), card.calls["zetDebugReadRegisters"]) == (10, 10 * 5)
    for wave in dap.waves():
        dap.locals(thread=wave["id"])
    dap.step()
    assert len(session.read_slots) == 10

    dap.set_breakpoints(dap.program.source, [{"line": dap.program.line("first"), "condition": "$global.x == 1600"}])
    dap.resume()
    assert dap.value("$global.x") == 1600
    assert len(session.read_slots) <= 1600 // 32 + 1 + 10

    dap.command("/focus 131071")
    assert dap.value("$global.x") == 131071
    assert dap.request("lanescope/waves", count=1)["total"] == len(tile.stopped()) > 3900


def test_hits_of_threads_that_were_not_shown_are_not_lost(machine):
    dap, _ = machine(Model("hpc"))
    dap.run_to(program("fill-hpc fill 160 16 int:160"), "store", maxGpuThreads=4)
    seen = []
    for stop in range(3):
        if stop > 0:
            dap.resume()
        seen += [dap.value("id", thread=wave["id"]) for wave in dap.waves()]
    assert set(seen) == set(range(0, 160, 16))
    assert dap.continue_to_exit() == 0


def test_runto_passes_the_hits_of_threads_that_were_not_read(machine):
    dap, _ = machine(Model("hpc", extent=(1, 1, 1, 8)))
    dap.run_to(program("fill-hpc fill 256 16 int:256"), "store", maxGpuThreads=2)
    since = len(dap.events)
    dap.request("evaluate", expression="/runto 201", frameId=dap.frame_id(), context="repl")
    dap.wait_stop(since)
    dap.expect({"id": 201, "square": 201**2})
