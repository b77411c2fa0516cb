"""`pause`, `cancel` and `disconnect` are heard while debug info is read. A lease on a file makes that long."""

import contextlib
import os
import subprocess
from dataclasses import replace

import pytest

from harness.long_work import (
    attach,
    cancel,
    cancel_unanswered,
    leave,
    slow_to_open,
    type_in,
    wait_progress,
    wait_until_read,
)
from harness.paths import FIXTURES, PATIENCE_SECONDS
from harness.programs import host

SPIN = host("spin")
GREET = FIXTURES / "host/greet.c"
INT3 = b"\xcc"


@pytest.fixture
def dap(new_debugger):
    """It reads the units in their order."""
    return new_debugger({"RAYON_NUM_THREADS": "1"})


@pytest.fixture
def split(tmp_path):
    """A program with two more units, whose entries are in `slow.dwo` and `last.dwo`."""
    for name in ("slow", "last"):
        (tmp_path / f"{name}.c").write_text(f"int in_{name} = 7;\nint {name}(void) {{ return in_{name}; }}\n")
    subprocess.run(["gcc", "-g", "-gsplit-dwarf", "-c", SPIN.source, "slow.c", "last.c"], cwd=tmp_path, check=True)
    subprocess.run(["gcc", "-o", "spin", "spin.o", "slow.o", "last.o"], cwd=tmp_path, check=True)
    return replace(SPIN, path=tmp_path / "spin")


@contextlib.contextmanager
def broken_off(folder, dap, send, interrupt):
    """Interrupts a request in the middle of the units. The last one must then never be read."""
    with slow_to_open(folder / "last.dwo") as is_untouched:
        with slow_to_open(folder / "slow.dwo"):
            seq = send()
            wait_progress(dap, seq)
            interrupt(seq)
            wait_until_read(dap)
        assert dap.response(seq)["message"] == "cancelled"
        yield
        assert is_untouched()


@pytest.mark.parametrize("command", ["cancel", "pause"])
def test_a_search_for_a_name_ends_between_units_and_leaves_no_wrong_answer(dap, split, tmp_path, command):
    dap.run_to(split, "spin")

    def interrupt(seq):
        dap.send(command, **({"requestId": seq} if command == "cancel" else {"threadId": dap.thread}))

    with broken_off(tmp_path, dap, lambda: type_in(dap, "in_last"), interrupt):
        assert dap.where() == "spin"
    assert dap.value("in_last") == 7


def test_breakpoints_that_are_cancelled_leave_the_earlier_ones(dap, split, tmp_path):
    dap.run_to(split, "spin")
    dap.clear_breakpoints()
    place = {"instructionReference": dap.frames()[0]["instructionPointerReference"]}
    (earlier,) = dap.request("setInstructionBreakpoints", breakpoints=[place])["breakpoints"]

    def send():
        return dap.send("setInstructionBreakpoints", breakpoints=[place | {"condition": "in_last == 0"}])

    with broken_off(tmp_path, dap, send, lambda seq: cancel_unanswered(dap, seq)):
        assert dap.resume()["hitBreakpointIds"] == [earlier["id"]]


def test_a_pause_does_not_cost_a_breakpoint_that_is_being_bound(dap, split, tmp_path):
    dap.launch(split)
    dap.start()
    dap.wait_output("pid")
    thread = dap.threads()[0]["id"]
    with slow_to_open(tmp_path / "slow.dwo"):
        binding = dap.send("setFunctionBreakpoints", breakpoints=[{"name": "last"}])
        dap.request("pause", threadId=thread)
        assert "still reading debug info" in dap.console()
    assert dap.body(binding)["breakpoints"][0]["verified"]
    assert dap.wait_stop(0)["reason"] == "pause"


def byte_at(pid, address):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 1, address)


def test_an_attached_program_is_left_without_traps_in_the_middle_of_a_search(dap, split, tmp_path):
    with subprocess.Popen([split.path], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            dap.program = split
            attach(dap, process.pid, "spin", gpu="none")
            trap = int(dap.break_at("test")["instructionReference"], 16)
            assert byte_at(process.pid, trap) == INT3

            def send():
                return dap.send("setFunctionBreakpoints", breakpoints=[{"name": "last"}])

            with broken_off(tmp_path, dap, send, lambda _: dap.send("disconnect")):
                assert dap.server.wait(PATIENCE_SECONDS) == 0
            assert process.poll() is None and byte_at(process.pid, trap) != INT3
        finally:
            process.kill()


def with_debug_file(path, *arguments):
    """Builds it, and returns the file that its debug info is moved to."""
    debug = path.with_suffix(".debug")
    subprocess.run(["gcc", "-g", "-o", path, *arguments], check=True)
    subprocess.run(["objcopy", "--only-keep-debug", path, debug], check=True)
    subprocess.run(["objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", path], check=True)
    return debug


def test_a_launch_is_answered_as_cancelled_while_a_debug_file_does_not_open(dap, tmp_path):
    program = replace(SPIN, path=tmp_path / "spin")
    dap.initialize()
    with slow_to_open(with_debug_file(program.path, SPIN.source)):
        launch = dap.send("launch", program=str(program.path), gpu="none")
        wait_progress(dap, launch)
        cancel(dap, launch)
    assert (dap.threads(), dap.seen("process")) == ([], [])
    dap.run_to(program, "spin")


def test_an_attach_that_was_answered_on_leaving_is_not_answered_again(dap, tmp_path):
    """The library has no debug info, so nothing after the wait gives the work up."""
    debug = with_debug_file(tmp_path / "libgreet.so", "-g0", "-shared", "-fPIC", GREET)
    link = ["gcc", "-o", tmp_path / "spin", SPIN.source, "-Wl,--no-as-needed", tmp_path / "libgreet.so"]
    subprocess.run(link, check=True)
    with subprocess.Popen([tmp_path / "spin"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            dap.initialize()
            with slow_to_open(debug):
                seq = dap.send("attach", pid=process.pid, gpu="none")
                wait_progress(dap, seq)
                dap.request("disconnect")
                assert dap.response(seq)["message"] == "cancelled"
            with pytest.raises(AssertionError, match="closed its output"):
                dap.until(lambda: False, "the end")
        finally:
            process.kill()


@pytest.fixture
def loading(dap, tmp_path):
    """The program is loading a library, and the server is held up reading its debug info."""
    library = tmp_path / "libgreet.so"
    debug = with_debug_file(library, "-shared", "-fPIC", GREET)
    dap.run_to(host("late", library), "open")
    with contextlib.ExitStack() as lease:
        lease.enter_context(slow_to_open(debug))
        since = dap.go("continue")
        dap.until(lambda: any("requestId" not in it for it in dap.seen("progressStart", since)), "progress")
        yield lease


def test_a_pause_during_a_librarys_debug_info_is_answered_and_then_made(dap, loading):
    since = len(dap.events)
    dap.request("pause", threadId=dap.thread)
    assert "still reading debug info" in dap.console(since)
    loading.close()
    assert dap.wait_stop(since)["reason"] == "pause"
    assert dap.finish() == 0


@pytest.mark.parametrize("way", ["disconnect", "end of input"])
def test_the_session_ends_during_a_librarys_debug_info(dap, loading, way):
    leave(dap, way)
    dap.wait_output("ends all the same")
