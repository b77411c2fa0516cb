"""The commands `demo`, `debug` and `run`, as a user types them."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.client import has_ended
from harness.paths import LANESCOPE, PATIENCE_SECONDS
from harness.programs import (
    FAULTS,
    FILL,
    PYOPENCL,
    TRANSFORM,
    TRANSFORMED,
    Program,
    execute,
    host,
    printed,
    run_builtin,
    stdout_of,
)

CALLS = host("calls")


def debug(program: Program, *commands: str, options: tuple[str, ...] = ()) -> subprocess.CompletedProcess[str]:
    scripted = [word for command in commands for word in ("--ex", command)]
    return execute([LANESCOPE, "debug", "--batch", *options, *scripted, "--", program.path, *program.args])


def at(program: Program, marker: str) -> str:
    source, line = program.locate(marker)
    return f"{source.name}:{line}"


def lines_shown(output: str) -> list[str]:
    """The markers of the source lines in the output, in order."""
    return re.findall(r"^\d+\t.*// @([\w-]+)", output, re.MULTILINE)


def piped(command: list[str | Path], text: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False)


class Terminal:
    """A command on a terminal of its own."""

    def __init__(self, *command: str | Path) -> None:
        self.keyboard, screen = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            stdin=screen,
            stdout=screen,
            stderr=screen,
            env={**os.environ, "TERM": "xterm"},
        )
        os.close(screen)
        self.unread = ""

    def type(self, keys: str) -> None:
        os.write(self.keyboard, keys.encode())

    def expect(self, text: str) -> None:
        while text not in self.unread:
            assert select.select([self.keyboard], [], [], PATIENCE_SECONDS)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.keyboard, 4096).decode()
        self.unread = self.unread.split(text, 1)[1]

    def command(self, line: str, answer: str) -> None:
        self.expect("(lanescope) ")
        self.type(f"{line}\r")
        self.expect(answer)


@contextlib.contextmanager
def debug_on_terminal(program: Program) -> Iterator[Terminal]:
    terminal = Terminal(LANESCOPE, "debug", "--", program.path, *program.args)
    try:
        yield terminal
        terminal.expect("(lanescope) ")
        terminal.type("\x04")
        assert terminal.process.wait(PATIENCE_SECONDS) == 0
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)


def test_the_demo_shows_diverged_waves_and_each_lanes_values(tmp_path):
    output = stdout_of(execute([LANESCOPE, "demo", tmp_path / "my first kernel"]))
    assert "0xaaaa" in output.lower()
    for item in range(1, 16, 2):
        assert re.search(rf"\b{item} +{100 + item} +{3 * (100 + item)}\b", output), output
    assert "64 of 64 results are right" in output


def test_the_demo_project_can_be_debugged_again_with_its_editor_settings(tmp_path):
    stdout_of(execute([LANESCOPE, "demo"], cwd=tmp_path))
    folder = tmp_path / "lanescope-demo"
    settings = (folder / ".vscode/launch.json").read_text().replace("${workspaceFolder}", str(folder))
    (keys,) = json.loads(settings)["configurations"]
    options = [f"--set={key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in keys.items()]
    script = f"break {folder}/transform.cl:19\nrun\n/focus 37\nset result = 0\ndelete\ncontinue\n"
    output = stdout_of(piped([LANESCOPE, "debug", *options], script))
    assert "out[37] is 0, not 412\n63 of 64 results are right" in output
    assert "launch key" not in output


def test_the_demo_runs_again_and_keeps_edited_settings(tmp_path):
    stdout_of(execute([LANESCOPE, "demo", tmp_path]))
    (tmp_path / ".vscode/launch.json").write_text("mine")
    assert "Kept" in stdout_of(execute([LANESCOPE, "demo", tmp_path]))
    assert (tmp_path / ".vscode/launch.json").read_text() == "mine"


@pytest.mark.parametrize("name", ["demo", "demo.c", "transform.cl"])
def test_the_demo_writes_nothing_beside_a_users_file_of_the_same_name(tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = execute([LANESCOPE, "demo", tmp_path])
    assert result.returncode == 1
    assert f"{name} is not the demo's own file" in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_the_demo_names_the_remedy_for_a_missing_compiler(tmp_path):
    result = execute([LANESCOPE, "demo", tmp_path], {"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert "install a C compiler" in result.stderr


def test_debug_stops_in_one_lane_changes_it_and_goes_on_to_the_host():
    kernel_stop, host_stop = f"break {at(TRANSFORM, 'store')} if id == 21", f"break {at(TRANSFORM, 'host-after')}"
    output = stdout_of(debug(TRANSFORM, kernel_stop, host_stop, "run", "p element", "set result = 5", "c", "c"))
    assert re.search(r'Breakpoint 1, thread \d+ ".*GPU.*", lane 5\n', output)
    assert "element = 121\n" in output
    assert lines_shown(output) == ["store", "host-after"]
    assert printed(output, "output") == [5 if item == 21 else value for item, value in enumerate(TRANSFORMED)]


def test_debug_follows_the_focus_to_another_lane_and_wave():
    commands = [f"b {at(TRANSFORM, 'branch')}", "r", "/lane 3", "p id", "/focus 18", "p id", "n", "p id"]
    output = stdout_of(debug(TRANSFORM, *commands))
    assert re.findall(r"^id = (\d+)", output, re.MULTILINE) == ["3", "18", "18"]
    assert lines_shown(output)[-1] == "even"
    assert re.findall(r"^Focused\W+(\S+ \S+)", output, re.MULTILINE) == ["work-item (3,0,0),", "work-item (18,0,0),"]


def test_debug_steps_and_walks_the_stack():
    commands = ["tbreak main", "run", "next", "step", f"until {CALLS.line('base')}", "up 2", "p n", "down", "locals"]
    output = stdout_of(debug(CALLS, *commands, "bt 2", "info breakpoints", "finish"))
    assert lines_shown(output) == ["start", "call-factorial", "factorial", "base", "recurse", "recurse", "recurse"]
    assert re.findall(r"^n = (\d+)", output, re.MULTILINE) == ["3", "2"]
    assert "More frames follow" in output
    assert "No breakpoints." in output


def test_debug_watches_a_variable():
    output = stdout_of(debug(CALLS, f"tb {at(CALLS, 'body')} if i == 7", "r", "watch total", "c", "p total"))
    assert "total = 28\n" in output


def test_debug_steps_back_in_a_kernel():
    output = stdout_of(
        debug(TRANSFORM, f"tb {at(TRANSFORM, 'before')}", "r", "n", "p result", "rn", "p element = 1", "n", "p result")
    )
    assert lines_shown(output) == ["before", "branch", "before", "branch"]
    assert re.findall(r"^result = (\d+)", output, re.MULTILINE) == ["107", "8"]


def test_debug_keeps_breakpoints_for_another_run_until_they_are_deleted():
    output = stdout_of(debug(CALLS, f"b {at(CALLS, 'body')} if i == 7", "r", "c", "r", "p total", "d 1", "r"))
    assert lines_shown(output) == ["body", "body"]
    assert "total = 21\n" in output
    assert output.count("results: 120 49 45 1") == 2


def test_debug_catches_a_launch_and_still_stops_at_a_fault():
    program = FAULTS["write_past_end"]
    output = stdout_of(debug(program, "catch gpu/launch", "run", "continue", "up", "p id"))
    assert lines_shown(output)[-2:] == ["write_past_end", "call"]
    assert "id = 37\n" in output


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("frobnicate", "there is no command `frobnicate`"),
        ("print nothing_here", "nothing_here"),
        ("delete 9", "there is no breakpoint 9"),
        ("frame 99", "there is no frame 99"),
        ("watch 6 * 7", "cannot watch"),
        ("catch gpu/typo", "gpu/launch"),
        ("list 999", "has only"),
    ],
)
def test_a_failed_command_fails_the_batch_but_not_the_next_command(command, message):
    result = debug(CALLS, "b main", "run", command, "print 6 * 7")
    assert result.returncode == 1
    assert message in result.stderr
    assert "6 * 7 = 42" in result.stdout


def test_a_kernel_that_was_joined_from_files_in_a_subfolder_is_shown_in_each(tmp_path):
    folder = tmp_path / "src/kernels"
    folder.mkdir(parents=True)
    (folder / "at.cl").write_text("int at(global int *in, int id) {\n  return in[id + 1];\n}\n")
    (folder / "shift.cl").write_text("kernel void shift(global int *a) {\n  a[0] = at(a, get_global_id(0));\n}\n")
    script = ["--", "sh", "-c", f"cat src/kernels/* >joined; exec '{FILL.path}' joined shift 16 16 int:16"]
    commands = ["--ex", "break shift.cl:2", "--ex", "run", "--ex", "continue", "--ex", "bt"]
    output = stdout_of(execute([LANESCOPE, "debug", "--batch", *commands, *script], cwd=tmp_path))
    frames = ["shift at shift.cl:2", "at at at.cl:2", "at at at.cl:2", "shift at shift.cl:2"]
    assert re.findall(r"^#\d +(.*)", output, re.MULTILINE) == frames
    assert output.count("out-of-bounds read") == 1
    report = execute([LANESCOPE, "run", *script], cwd=tmp_path).stderr
    assert f"{folder}/at.cl:2" in report and f"{folder}/shift.cl:2" in report


@pytest.mark.parametrize(
    ("program", "place", "cause"),
    [
        (FILL, "misspelt.cl:5", "there is no such file"),
        (PYOPENCL, f"{PYOPENCL.source}:1", "Python's own lines do not stop"),
    ],
    ids=["no file", "python"],
)
def test_debug_says_why_it_ran_to_the_end(program, place, cause):
    result = debug(program, f"break {place}", "run", "print id")
    assert cause in result.stdout
    assert "the program has ended; `run` starts it again" in result.stderr


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
def test_a_piped_script_may_end_its_lines_in_any_way(end):
    script = end.join(["# A comment", f"break {at(TRANSFORM, 'store')}", "run", ""])
    assert "store" in lines_shown(stdout_of(piped([LANESCOPE, "debug", "--", TRANSFORM.path], script)))


def test_debug_names_a_missing_program():
    result = execute([LANESCOPE, "debug", "--batch", "--", "./no such program"])
    assert result.returncode == 1
    assert "no such program does not exist" in result.stderr


@pytest.mark.parametrize("command", [["run"], ["debug", "--batch", "--ex", "run"]], ids=["run", "debug"])
def test_the_program_has_our_streams(command):
    result = piped([LANESCOPE, *command, "--", host("echo").path, "-", "two words"], "typed\n")
    assert "arg=two words\n" in stdout_of(result)
    assert "read=typed\n" in result.stdout
    assert "to stderr\n" in result.stderr


def test_the_log_holds_the_protocol_and_stays_out_of_the_output(tmp_path):
    output = stdout_of(debug(CALLS, "run", options=("--log", str(tmp_path / "log"))))
    assert '"command":"configurationDone"' in (tmp_path / "log").read_text()
    assert "configurationDone" not in output


def test_ctrl_c_pauses_the_program_and_does_not_signal_it():
    with debug_on_terminal(host("spin")) as terminal:
        terminal.command("run", "pid: ")
        terminal.type("\x03")
        terminal.expect("#0 ")
        terminal.command(f"until {at(host('spin'), 'spin')}", "@spin")
        terminal.command("set done = 1", "done = 1\r\n")
        terminal.command("continue", "exited with status 0")


def test_the_program_reads_the_terminal_and_an_empty_line_repeats_a_step():
    echo = host("echo", "-")
    with debug_on_terminal(echo) as terminal:
        terminal.command(f"break {at(echo, 'read')}", "Breakpoint 1")
        terminal.command("run", "to stderr")
        terminal.type("hello\r")
        terminal.expect("@read")
        terminal.command("next", "read=hello")
        terminal.command("", "\n")
        terminal.type("again\r")
        terminal.expect("@read")


def test_run_exits_with_the_programs_status():
    assert execute([LANESCOPE, "run", "--check", "fault,barrier", "--", "sh", "-c", "exit 7"]).returncode == 7


def test_run_reports_a_finding_with_its_kernel_work_item_and_lines():
    program = FAULTS["write_past_end"]
    result = run_builtin(program)
    assert result.returncode == 86
    for part in ["write_past_end", "(37,0,0)", f":{program.line('write_past_end')}", f":{program.line('call')}"]:
        assert part in result.stderr


def test_run_writes_its_findings_as_json(tmp_path):
    program, report = FAULTS["write_past_end"], tmp_path / "findings.json"
    assert execute([LANESCOPE, "run", "--json", report, "--", program.path, *program.args]).returncode == 86
    (finding,) = json.loads(report.read_text())["findings"]
    assert (finding["check"], finding["kernel"], finding["workItem"]) == ("fault", "write_past_end", [37, 0, 0])
    assert finding["stack"][0].endswith(f".cl:{program.line('write_past_end')}")


@pytest.mark.parametrize(
    ("option", "message"), [("--check=races", "the checks are"), ("--simd-width=12", "8, 16, 32 or 64")]
)
def test_run_refuses_what_it_cannot_do(option, message):
    result = execute([LANESCOPE, "run", option, "--", "true"])
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("command", "number", "status"),
    [
        (["run"], signal.SIGTERM, 128 + signal.SIGTERM),
        (["run"], signal.SIGKILL, -signal.SIGKILL),
        (["debug", "--batch", "--ex", "run"], signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_the_program_ends_with_lanescope(command, number, status, tmp_path):
    arguments = [LANESCOPE, *command, "--", host("spin").path]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env={**os.environ, "TMPDIR": str(tmp_path)}) as lanescope:
        assert lanescope.stdout
        pid = next(int(line.split()[1]) for line in lanescope.stdout if line.startswith(b"pid:"))
        program = os.pidfd_open(pid)
        lanescope.send_signal(number)
        assert lanescope.wait(PATIENCE_SECONDS) == status
    assert has_ended(program)
    os.close(program)
