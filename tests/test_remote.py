"""The launch key `remote`, through a real sshd."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.client import has_ended
from harness.debugger import Debugger
from harness.paths import FIXTURES, LANESCOPE
from harness.programs import TRANSFORM, TRANSFORMED, execute, host, printed, stdout_of
from harness.sshd import sshd as sshd

THERE = {"host": "far", "server": str(LANESCOPE)}
AWKWARD = 'it\'s $(a) "b" `c` \\ *'


@pytest.fixture
def far(sshd, new_debugger):
    return new_debugger(sshd.env)


def script(path: Path, text: str) -> str:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def tracer_of(pid: int) -> int:
    """A pidfd."""
    thread = re.findall(r"TracerPid:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return os.pidfd_open(int(re.findall(r"Tgid:\s+(\d+)", Path(f"/proc/{thread}/status").read_text())[0]))


def failure(dap: Debugger, remote: object) -> str:
    dap.initialize()
    return dap.refusal("launch", program=str(TRANSFORM.path), remote=remote)


def test_the_server_and_the_program_are_copied_once_and_paths_stay_text(sshd, new_debugger, tmp_path):
    project, there = tmp_path / AWKWARD, sshd.home / f"{AWKWARD}\nthere"
    (project / "kernels").mkdir(parents=True)
    source = Path(shutil.copy(TRANSFORM.source, project / "kernels"))
    program = dataclasses.replace(TRANSFORM, path=Path(shutil.copy(TRANSFORM.path, project / "app")), sources=(source,))
    remote = {"host": "far", "deploy": ["kernels"], "directory": f"~/{there.name}"}

    def debug() -> str:
        dap = new_debugger(sshd.env)
        dap.run_to(program.with_args(source), "odd", cwd=str(project), remote=remote)
        assert dap.frames()[0]["source"] == {"name": source.name, "path": str(source)}
        assert dap.lane_values("element") == [100 + lane for lane in range(16)]
        process = dap.wait("process")
        assert not process["isLocalProcess"]
        command = Path(f"/proc/{process['systemProcessId']}/cmdline").read_text().split("\0")
        assert command == [str(there / "app"), str(there / "kernels" / source.name), ""]
        assert dap.finish() == 0 and dap.printed("output") == TRANSFORMED
        return str(dap.console())

    first = debug()
    assert "Copying Lanescope" in first and "Copying 2 of 2 files" in first
    # The same size, within the same second.
    source.write_text(source.read_text().replace("array", "ARRAY"))
    second = debug()
    assert "Copying Lanescope" not in second and "Copying 1 of 2 files" in second
    assert "ARRAY" in (there / "kernels" / source.name).read_text()


def test_a_source_that_is_only_there_is_served_and_takes_breakpoints(sshd, far, tmp_path):
    calls = host("calls")
    source = shutil.copy(calls.source, sshd.home)
    stdout_of(execute(["gcc", "-g", "-o", "calls", source], cwd=sshd.home))
    far.launch(calls, program="calls", cwd=str(tmp_path), stopOnEntry=True, remote=THERE | {"directory": "~"})
    far.run()
    shown = far.frames()[0]["source"]
    assert far.request("source", sourceReference=shown["sourceReference"])["content"] == calls.source.read_text()
    far.request("setBreakpoints", source=shown, breakpoints=[{"line": calls.line("base")}])
    far.resume()
    assert (far.frames()[0]["source"], far.frames()[0]["line"]) == (shown, calls.line("base"))


def test_each_request_crosses_the_link_once_and_none_is_added(far, tmp_path):
    heard = tmp_path / "heard"
    far.run_to(
        TRANSFORM, "store", remote=THERE | {"server": script(tmp_path / "s", f'"{LANESCOPE}" --log "{heard}" "$@"')}
    )
    first = far.next_seq
    far.step()
    far.locals()
    sent = [far.responses[seq]["command"] for seq in range(first, far.next_seq)]
    received = [json.loads(line)["command"] for line in re.findall(r" <- (.*)", heard.read_text())]
    received = [command for command in received if command != "lanescope/heartbeat"]
    assert received[received.index("next") :] == sent


@pytest.mark.parametrize("how", ["cut", "freeze"])
def test_a_dropped_link_ends_the_run_and_leaves_nothing_behind(sshd, far, how):
    far.run_to(TRANSFORM, "odd", remote=THERE | {"timeout": 3 if how == "freeze" else 60})
    server = tracer_of(far.wait("process")["systemProcessId"])
    assert list(sshd.tmp.iterdir())
    getattr(sshd, how)()
    unanswered = far.send("stackTrace", threadId=far.thread)
    far.wait("terminated")
    assert "the link to far was lost" in far.console()
    assert not far.response(unanswered)["success"]
    assert has_ended(server) and has_ended(far.debuggees[0])
    assert not list(sshd.tmp.iterdir())
    far.request("disconnect")


def test_disconnect_does_not_wait_for_a_link_that_has_died(sshd, far):
    far.run_to(TRANSFORM, "odd", remote=THERE | {"timeout": 3600})
    sshd.freeze()
    far.request("disconnect")
    assert "does not answer" in far.console()
    sshd.cut()


def test_a_dropped_link_frees_an_attached_program(sshd, far):
    spin = far.program = host("spin")
    with subprocess.Popen([spin.path], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            far.initialize()
            far.request("attach", pid=process.pid, remote=THERE)
            far.break_at("spin")
            far.request("configurationDone")
            far.wait_stop(0)
            far.assign("done", 1)
            server = tracer_of(process.pid)
            sshd.cut()
            assert has_ended(server) and has_ended(far.debuggees[0])
            assert process.wait() == 0
        finally:
            process.kill()


def test_a_dump_is_opened_there(sshd, far, tmp_path):
    with (sshd.home / "trap.nvcudmp").open("wb") as dump:
        subprocess.run(["xz", "-dc", FIXTURES.parent / "tests/cuda/dumps/trap.nvcudmp.xz"], stdout=dump, check=True)
    far.initialize()
    far.request("attach", coreFile=str(tmp_path / "trap.nvcudmp"), cwd=str(tmp_path), remote=THERE | {"directory": "."})
    far.request("configurationDone")
    assert far.wait_stop(0)["reason"] == "exception" and "GPU" in far.thread_name()


def test_the_program_gets_a_terminal_through_ssh(sshd):
    options = ["--set", f"remote={json.dumps(THERE)}", "--set", "console=integratedTerminal"]
    # Its open input keeps the client, and so the terminal, until ssh has passed the output on.
    command: list[str | Path] = [LANESCOPE, "debug", *options, "--ex", "run", "--", host("echo").path, AWKWARD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | sshd.env) as client:
        assert client.stdout and f"arg={AWKWARD}\n".encode() in client.stdout


@pytest.mark.parametrize(
    ("remote", "message"),
    [
        ("unknown", "the host key of unknown is not known"),
        ("changed", "the host key of changed has changed"),
        ("stranger", "stranger refused the login"),
        ("-oProxyCommand=true", "is not a host name"),
        ("far;true", "is not a host name"),
        ({"host": "far", "deplyo": True}, "not `deplyo`"),
        (THERE | {"directory": "nowhere"}, "cannot enter `remote.directory` on far"),
        (THERE | {"deploy": ["no such file"]}, "cannot deploy"),
        (THERE | {"server": "/no/lanescope"}, "the server does not run on far"),
        (THERE | {"server": "uname"}, "is another version"),
    ],
)
def test_a_failure_names_its_cause(sshd, far, remote, message):
    known = (sshd.folder / "known").read_text()
    assert message in failure(far, remote)
    assert (sshd.folder / "known").read_text() == known


def test_a_password_is_not_waited_for(sshd, far):
    sshd.options = ["-o", "PasswordAuthentication=yes"]
    assert "wants a password" in failure(far, "stranger")


def test_another_architecture_is_named_and_gets_no_copy(sshd, far):
    script(sshd.bin / "uname", "echo Linux aarch64")
    assert "far is Linux aarch64" in failure(far, "far")
    assert not list(sshd.home.iterdir())


def test_a_file_that_cannot_be_written_is_not_read_as_commands(sshd, far, tmp_path):
    (tmp_path / "data").mkdir()
    script(tmp_path / "data" / "file", f"touch '{tmp_path}/ran'")
    (sshd.home / "data").write_text("a file where a folder is needed")
    far.initialize()
    remote = THERE | {"directory": "~", "deploy": "data"}
    assert "cannot copy" in far.refusal("launch", program="true", cwd=str(tmp_path), remote=remote)
    assert not (tmp_path / "ran").exists()


def test_a_login_that_hangs_can_be_cancelled(sshd, far):
    sshd.freeze()
    far.initialize()
    launch = far.send("launch", program="true", remote=THERE)
    far.request("cancel", requestId=launch)
    assert far.response(launch)["message"] == "cancelled"


def test_the_terminal_client_debugs_there(sshd):
    place = f"break {TRANSFORM.source}:{TRANSFORM.line('store')}"
    commands = [f"--ex={command}" for command in (place, "run", "p id", "delete", "c")]
    options = ["--batch", "--set=remote.host=far", f"--set=remote.server={LANESCOPE}", *commands]
    output = stdout_of(execute([LANESCOPE, "debug", *options, "--", TRANSFORM.path], sshd.env))
    assert "id = 0\n" in output and printed(output, "output") == TRANSFORMED
