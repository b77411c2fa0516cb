"""Attaching, core files, wrapper scripts, the `signals` key, and the registers of live and dumped threads."""

import os
import shutil
import signal
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness.cores import dump_of, made_up
from harness.debugger import number
from harness.paths import LANESCOPE, PATIENCE_SECONDS
from harness.programs import execute, host, printed, stdout_of

SPIN = host("spin")
CRASH = host("signals", "crash")


def attach(dap, program, /, *marks, **keys):
    dap.program = program
    dap.initialize()
    request = dap.send("attach", **keys)
    dap.until(lambda: dap.seen("initialized") or request in dap.responses, "the event initialized")
    if request in dap.responses:
        dap.body(request)
    dap.wait("initialized")
    for marker in marks:
        dap.break_at(marker)
    dap.request("configurationDone")
    dap.body(request)
    return dap.wait_stop(0)


@pytest.fixture
def spinning():
    with subprocess.Popen([SPIN.path], stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        yield process
        process.kill()


def code_of(pid):
    mappings = (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for span, permissions, *_ in mappings:
            start, end = (int(bound, 16) for bound in span.split("-"))
            if permissions == "r-xp":
                memory.seek(start)
                yield memory.read(end - start)


def test_attach_write_and_detach(dap, spinning):
    attach(dap, SPIN, "spin", pid=spinning.pid)
    assert (dap.where(), dap.value("done")) == ("spin", 0)
    dap.assign("done", 1)
    dap.request("disconnect")
    assert spinning.wait(PATIENCE_SECONDS) == 0


def test_a_detach_leaves_no_patched_byte(dap, spinning):
    before = list(code_of(spinning.pid))
    attach(dap, SPIN, "spin", pid=spinning.pid)
    dap.set_breakpoints(SPIN.source, [{"line": SPIN.line("spin"), "logMessage": "passed"}])
    dap.go("continue")
    dap.wait_output("passed\npassed")
    assert list(code_of(spinning.pid)) != before
    dap.request("disconnect")
    dap.server.wait()
    assert list(code_of(spinning.pid)) == before
    assert spinning.poll() is None
    spinning.kill()


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_a_debugger_that_is_killed_leaves_no_patched_byte(dap, spinning, running):
    before = list(code_of(spinning.pid))
    attach(dap, SPIN, "spin", pid=spinning.pid)
    if running:
        dap.set_breakpoints(SPIN.source, [{"line": SPIN.line("spin"), "condition": "done"}])
        dap.go("continue")
    os.killpg(dap.server.pid, signal.SIGKILL)
    with pytest.raises(AssertionError, match="closed its output"):
        dap.wait("terminated")
    assert (list(code_of(spinning.pid)), spinning.poll()) == (before, None)
    spinning.kill()


def test_a_second_debugger_is_told_of_the_first(new_debugger, spinning):
    first, second = new_debugger(), new_debugger()
    attach(first, SPIN, "spin", pid=spinning.pid)
    second.initialize()
    tracer = Path(f"/proc/{first.server.pid}/task/{first.server.pid}/children").read_text().strip()
    assert f"already traced by process {tracer}" in second.refusal("attach", pid=spinning.pid)
    first.resume()
    assert first.where() == "spin"


def test_a_core_shows_the_crash_with_its_stack_and_values(dap, tmp_path):
    assert attach(dap, CRASH, coreFile=str(dump_of(CRASH, tmp_path)))["reason"] == "exception"
    assert (dap.where(), dap.value("target"), dap.functions()[1]) == ("crash", 0, "main")
    assert '"crash"' in dap.text("mode", 1)
    assert "no mapping at 0x0" in str(dap.request("exceptionInfo", threadId=dap.thread))
    here = dap.frames()[0]["instructionPointerReference"]
    (instruction,) = dap.request("disassemble", memoryReference=here, instructionCount=1)["instructions"]
    assert instruction["instruction"].startswith("mov")
    assert dap.refusal("continue", threadId=dap.thread)


def test_a_core_is_read_only_with_the_build_that_ran(new_debugger, tmp_path):
    copy = tmp_path / "signals"
    shutil.copy(CRASH.path, copy)
    core = str(dump_of(replace(CRASH, path=copy), tmp_path))
    shutil.copy(SPIN.path, copy)
    mismatched, corrected = new_debugger(), new_debugger()
    attach(mismatched, CRASH, coreFile=core)
    assert "does not match the core file" in mismatched.console()
    assert "source" not in mismatched.frames()[0]
    attach(corrected, CRASH, coreFile=core, program=str(CRASH.path))
    assert corrected.where() == "crash"


def test_a_core_that_is_cut_short_says_so(new_debugger, tmp_path):
    core = dump_of(CRASH, tmp_path)
    whole = core.read_bytes()
    core.write_bytes(whole[: len(whole) // 2])
    attach(dap := new_debugger(), CRASH, coreFile=str(core))
    assert "cut short" in dap.console()
    assert dap.locals()["target"].startswith("<cannot access")
    (tmp_path / "stub").write_bytes(whole[:200])
    (dap := new_debugger()).initialize()
    assert "damaged" in dap.refusal("attach", coreFile=str(tmp_path / "stub"))


def registers(dap):
    return {
        name: (group, child) for group in dap.scope("Registers").values() for name, child in dap.children(group).items()
    }


def test_the_widest_vector_register_is_read_and_written(dap):
    dap.run_to(host("vectors"))
    count = int(dap.printed("count")[0])
    found = registers(dap)
    _, widest = found["zmm3" if count == 16 else "ymm3"]
    assert dap.elements(widest) == list(range(1, count + 1))
    assert dap.elements(found["xmm3"][1]) == [1, 2, 3, 4]
    dap.set_variable(widest, f"[{count - 1}]", 99)
    assert dap.continue_to_exit() == 0
    assert dap.printed("last") == [99]


def test_a_narrow_register_is_part_of_its_whole(dap):
    dap.run_to(host("calls"), "body")
    dap.assign("$rsi", 0x1122334455667788)
    dap.assign("$si", 0xABCD)
    dap.expect({"$rsi": 0x112233445566ABCD, "$esi": 0x5566ABCD, "$sil": 0xCD})


def test_a_core_holds_the_widest_vector_register(dap, tmp_path):
    vectors = host("vectors")
    attach(dap, vectors, coreFile=str(dump_of(vectors, tmp_path)))
    found = registers(dap)
    values = dap.elements(found.get("zmm3", found["ymm3"])[1])
    assert values == list(range(1, len(values) + 1)) and len(values) in {8, 16}


def floats(start, count):
    return struct.pack(f"<{count}f", *range(start, start + count))


@pytest.mark.parametrize(
    ("offsets", "records_layout"),
    [((576, 1088, 1152, 1664), False), ((576, 832, 896, 1408), False), ((2200, 576, 640, 1152), True)],
    ids=["intel", "amd", "recorded"],
)
def test_avx512_follows_the_layout_of_the_core(dap, tmp_path, offsets, records_layout):
    contents = [floats(100, 64), struct.pack("<8Q", *range(10, 18)), floats(200, 128), floats(1000, 256)]
    components = dict(zip((2, 5, 6, 7), zip(offsets, contents, strict=True), strict=True))
    (tmp_path / "core").write_bytes(made_up(components, records_layout, []))
    attach(dap, CRASH, coreFile=str(tmp_path / "core"))
    found = registers(dap)
    assert dap.elements(found["zmm1"][1]) == [0] * 4 + [*range(104, 108), *range(208, 216)]
    assert dap.elements(found["zmm31"][1]) == list(range(1240, 1256))
    assert number(found["k7"][1]["value"]) == 17
    assert not {"r16", "tmm0", "ssp"} & found.keys()


def test_apx_amx_and_the_shadow_stack_in_a_made_up_core(dap, tmp_path):
    apx = struct.pack("<16Q", *(0x0102030405060700 + index for index in range(16, 32)))
    tiles = b"".join(bytes([tile + 1]) * 1024 for tile in range(8))
    components = {19: (960, apx), 17: (2752, b"\1" + bytes(63)), 18: (2816, tiles)}
    signal_token = 1 << 63 | 0x7FF0
    (tmp_path / "core").write_bytes(made_up(components, True, [0x401111, signal_token, 0x402222]))
    attach(dap, CRASH, coreFile=str(tmp_path / "core"))
    dap.expect({"$r31": 0x010203040506071F, "$r17d": 0x05060711, "$r17w": 0x0711, "$r17b": 0x11, "$ssp": 0x7FE8})
    assert [number(leaf["value"]) for leaf in dap.leaves(registers(dap)["tmm5"][1])] == [6] * 1024
    shown = dap.command("/shadow")
    assert shown.index("401111") < shown.index("402222") and "7ff0" not in shown


@pytest.mark.parametrize("last", ['exec "$1"', '"$1"; echo after: $?'], ids=["exec", "fork"])
def test_a_wrapper_script_leads_to_the_program(dap, tmp_path, last):
    calls = host("calls")
    (tmp_path / "wrapper.sh").write_text(f'HERE="$(dirname "$0")"\n{last}\n')
    dap.run_to(replace(calls, path=Path("/bin/sh")).with_args(tmp_path / "wrapper.sh", calls.path), "print")
    assert (dap.where(), dap.value("total"), len(dap.threads())) == ("print", 45, 1)
    assert dap.continue_to_exit() == 0
    assert "exec" in last or printed(dap.output("stdout"), "after") == [0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{calls}; true", "no code that was loaded was built from this file with -g"),
        ("{bare}; true", "started no program, and loaded no library, that has debug info for it"),
        ("exec {bare}", "calls-nodebug has no debug info"),
    ],
    ids=["another program", "no debug info", "exec"],
)
def test_a_missed_breakpoint_does_not_blame_the_shell(dap, line, cause):
    script = line.format(calls=host("calls").path, bare=host("calls-nodebug").path)
    dap.launch(replace(SPIN, path=Path("/bin/sh")).with_args("-c", script))
    dap.break_at("spin")
    assert dap.run_to_exit() == 0
    assert cause in dap.console() and "sh has no debug info" not in dap.console()


@pytest.mark.parametrize("how", ["exec", "restart"])
def test_a_data_breakpoint_ends_with_its_program_and_says_so(dap, how):
    dap.run_to(host("spawn", "exec", host("calls").path), "exec")
    info = dap.request("dataBreakpointInfo", name="argv[1]", frameId=dap.frame_id())
    (watch,) = dap.request("setDataBreakpoints", breakpoints=[{"dataId": info["dataId"]}])["breakpoints"]
    assert watch["verified"]
    if how == "restart":
        dap.request("restart")
    else:
        assert dap.continue_to_exit() == 0
        assert "argv[1] is no longer watched, because another program" in dap.console()
    assert not dap.latest(watch)["verified"]


@pytest.mark.parametrize(
    "launcher",
    [("timeout", "600"), (sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))")],
    ids=["timeout", "python"],
)
def test_a_launcher_leads_to_a_program_with_a_separate_debug_file(dap, tmp_path, launcher):
    program, stripped, debug_file = host("leaps"), tmp_path / "stripped", tmp_path / "stripped.debug"
    stdout_of(execute(["objcopy", "--only-keep-debug", program.path, debug_file]))
    stdout_of(execute(["objcopy", "--strip-debug", f"--add-gnu-debuglink={debug_file}", program.path, stripped]))
    dap.run_to(replace(program, path=Path(shutil.which(launcher[0]))).with_args(*launcher[1:], stripped), "outer")
    assert (dap.value("value"), dap.continue_to_exit()) == (4, 0)


@pytest.mark.parametrize(("action", "handled"), [("pass", 1), ("ignore", 0)])
def test_a_signal_can_pass_or_be_ignored(dap, action, handled):
    dap.launch(host("signals", "usr1"), signals={"SIGUSR1": action})
    assert dap.run_to_exit() == 0
    assert dap.printed("handled") == [handled]


def test_a_routine_signal_can_be_made_to_stop(dap):
    dap.run_to(host("signals", "alarm"), signals={"alrm": "stop"})
    assert signal.SIGALRM.name in str(dap.request("exceptionInfo", threadId=dap.thread))


def test_a_mistyped_signal_is_named(dap):
    dap.initialize()
    assert "SIGUSER1" in dap.refusal("launch", **dap.configuration(CRASH, signals={"SIGUSER1": "pass"}))


def test_a_forbidden_attach_names_the_permission_and_spares_the_program():
    guarded = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print(flush=True); print(input())"  # PR_SET_DUMPABLE
    unprivileged = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    with subprocess.Popen([sys.executable, "-c", guarded], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        result = execute([*unprivileged, LANESCOPE, "debug", "--batch", "--pid", str(process.pid)])
        assert process.communicate(b"alive\n")[0] == b"alive\n"
    assert result.returncode == 1 and "SYS_PTRACE" in result.stderr
