"""Starting, configuring, restarting and ending a session."""

import os
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest

from harness.client import has_ended
from harness.programs import ENDLESS, POCL, TRANSFORM, TRANSFORMED, host
from harness.schema import Json


def test_initialize_claims_what_the_other_tests_use(dap):
    claimed = {name.removeprefix("supports") for name, value in dap.initialize().items() if value is True}
    assert claimed >= {
        *("ConfigurationDoneRequest", "RestartRequest", "TerminateRequest", "CancelRequest"),
        *("FunctionBreakpoints", "InstructionBreakpoints", "ConditionalBreakpoints", "HitConditionalBreakpoints"),
        *("LogPoints", "BreakpointLocationsRequest", "ExceptionInfoRequest", "ExceptionFilterOptions"),
        *("EvaluateForHovers", "SetVariable", "SetExpression", "CompletionsRequest", "ValueFormattingOptions"),
        *("SteppingGranularity", "LoadedSourcesRequest", "ModulesRequest"),
        *("ReadMemoryRequest", "WriteMemoryRequest", "DisassembleRequest"),
    }


def test_the_filters_and_their_defaults(dap):
    filters = {entry["filter"]: entry for entry in dap.initialize()["exceptionBreakpointFilters"]}
    defaults = {name: filters[name].get("default", False) for name in ("gpu/fault", "gpu/launch", "gpu/module")}
    assert defaults == {"gpu/fault": True, "gpu/launch": False, "gpu/module": False}
    assert filters["gpu/launch"]["supportsCondition"]


def test_arguments_environment_folder_and_status(new_debugger, tmp_path):
    dap = new_debugger({"ECHO_KEPT": "kept", "ECHO_DROPPED": "dropped"})
    (tmp_path / "settings.env").write_bytes(b"\xef\xbb\xbf# comment\r\nECHO_FILE=from file\r\nECHO_STATUS=1\r\n")
    env = {"ECHO_STATUS": "3", "ECHO_DROPPED": None}
    dap.launch(host("echo", "two words", "", "é"), cwd=str(tmp_path), env=env, envFile=str(tmp_path / "settings.env"))
    assert dap.run_to_exit() == 3
    lines = dap.output("stdout").splitlines()
    assert lines[:4] == ["arg=two words", "arg=", "arg=é", f"cwd={tmp_path}"]
    assert sorted(lines[4:]) == ["ECHO_FILE=from file", "ECHO_KEPT=kept", "ECHO_STATUS=3"]
    assert dap.output("stderr") == "to stderr\n"
    assert [event["event"] for event in dap.events[-2:]] == ["exited", "terminated"]


def test_a_program_in_a_folder_with_spaces(dap, tmp_path):
    (tmp_path / "my programs").mkdir()
    copy = tmp_path / "my programs" / "the transform"
    shutil.copy(TRANSFORM.path, copy)
    dap.run_to(replace(TRANSFORM, path=copy), "even")
    assert dap.finish() == 0


def test_an_unknown_key_names_the_nearest_and_editors_keys_pass(dap):
    dap.launch(host("calls"), simdWdith=8, type="lanescope", request="launch", name="x", __sessionId="1")
    assert dap.run_to_exit() == 0
    assert "simdWdith" in dap.console() and "simdWidth" in dap.console()
    assert "__sessionId" not in dap.console() and "`request`" not in dap.console()


def test_stop_on_entry_comes_before_the_programs_first_line(dap):
    assert dap.run_to(host("calls"), "body", stopOnEntry=True)["reason"] == "entry"
    assert dap.output("stdout") == ""
    dap.resume()
    assert dap.where() == "body"


def test_no_debug_passes_breakpoints_and_still_has_the_gpu(dap):
    dap.launch(TRANSFORM, noDebug=True)
    dap.break_at("even")
    dap.break_at("host-after")
    assert dap.run_to_exit() == 0
    assert dap.printed("output") == TRANSFORMED


def test_with_no_debug_ctrl_c_reaches_the_program(dap):
    dap.launch(host("spin"), noDebug=True)
    dap.start()
    dap.wait_output("pid: ")
    signal.pidfd_send_signal(dap.debuggees[0], signal.SIGINT)
    assert dap.wait_exit(0) == 128 + signal.SIGINT


def test_a_server_that_is_killed_is_reported(dap):
    dap.initialize()
    os.kill(dap.worker_pid(), signal.SIGKILL)
    assert dap.server.wait() == 128 + signal.SIGKILL
    assert "SIGKILL" in dap.errors()


def test_auto_says_which_gpu_it_took(dap):
    dap.run_to(TRANSFORM, "even")
    assert "built-in" in dap.console()


def test_gpu_none_leaves_the_program_its_own_devices(dap):
    dap.run_to(TRANSFORM, "host-after", gpu="none", env=POCL)
    assert not [module for module in dap.request("modules")["modules"] if "lanescope" in module["name"].lower()]
    assert dap.finish() == 0


@pytest.mark.parametrize(("program", "marker"), [(host("calls"), "body"), (TRANSFORM, "odd")], ids=["host", "gpu"])
def test_restart_keeps_the_breakpoints_and_ends_the_old_process(dap, program, marker):
    dap.run_to(program, marker)
    since = len(dap.events)
    dap.request("restart")
    dap.wait_stop(since)
    assert (dap.where(), len(dap.debuggees)) == (marker, 2)
    assert has_ended(dap.debuggees[0])
    assert dap.finish() == 0


def test_restart_takes_a_new_configuration(dap):
    dap.run_to(TRANSFORM, "even", simdWidth=16)
    since = len(dap.events)
    dap.request("restart", arguments=dap.configuration(TRANSFORM, simdWidth=8))
    dap.wait_stop(since)
    assert dap.value("$active_mask") == 0x55


@pytest.fixture(params=["host running", "host stopped", "kernel running", "kernel stopped"])
def busy(request, dap):
    """A session whose program would never end by itself."""
    if "host" in request.param:
        dap.run_to(host("spin"), "spin")
    else:
        dap.run_to(ENDLESS, "spin")
    dap.clear_breakpoints()
    if "running" in request.param:
        dap.go("continue")
    return dap


def test_terminate_ends_the_program(busy):
    busy.request("terminate")
    busy.wait("terminated")
    assert has_ended(busy.debuggees[0])


def test_disconnect_ends_the_program_and_the_server(busy):
    busy.request("disconnect")
    assert busy.server.wait() == 0
    assert has_ended(busy.debuggees[0])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_if_the_debugger_dies_the_program_dies(busy, how):
    busy.server.send_signal(how)
    assert has_ended(busy.debuggees[0])


def test_the_server_ends_when_the_editor_vanishes(busy):
    busy.server.stdin.close()
    busy.server.wait()
    assert has_ended(busy.debuggees[0])


def test_a_session_leaves_no_files(new_debugger, tmp_path):
    dap = new_debugger({"TMPDIR": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)})
    dap.run_to(TRANSFORM, "even")
    dap.request("disconnect")
    dap.server.wait()
    assert list(tmp_path.iterdir()) == []


def test_a_program_without_a_terminal_cannot_read_the_protocol(dap):
    dap.launch(host("echo", "-"))
    assert dap.run_to_exit() == 0
    assert "read=" not in dap.output()


def test_a_program_reads_stdin_through_run_in_terminal(dap):
    dap.program = host("echo", "-")
    dap.initialize()
    launch = dap.send("launch", **dap.configuration(dap.program, console="integratedTerminal"))
    dap.until(lambda: dap.reverse_requests, "runInTerminal")
    (request,) = dap.reverse_requests
    asked = request["arguments"]
    assert (request["command"], asked["kind"]) == ("runInTerminal", "integrated")

    keyboard, terminal = os.openpty()
    env = {name: value for name, value in (os.environ | asked.get("env", {})).items() if value is not None}
    streams: Json = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    process = subprocess.Popen(asked["args"], cwd=asked["cwd"], env=env, start_new_session=True, **streams)
    try:
        answer = {"type": "response", "request_seq": request["seq"], "command": "runInTerminal", "success": True}
        dap.send_message(answer | {"body": {"processId": process.pid}})
        dap.wait("initialized")
        dap.break_at("read")
        dap.request("configurationDone")
        dap.body(launch)
        os.write(keyboard, b"typed\n\x04")
        dap.wait_stop(0)
        assert "typed" in dap.text("line")
        assert dap.finish() == 0
        screen = b""
        while b"read=typed" not in screen:
            screen += os.read(keyboard, 4096)
        assert dap.output("stdout", "stderr") == ""
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


def test_cancel_of_a_finished_request_is_harmless(dap):
    dap.run_to(host("calls"), "body")
    seq = dap.send("threads")
    dap.body(seq)
    dap.request("cancel", requestId=seq)
    assert dap.value("i") == 0


@pytest.mark.parametrize("command", ["terminate", "disconnect"])
def test_what_a_script_has_started_in_a_terminal_ends_with_the_run(dap, command):
    dap.initialize()
    dap.send("launch", program="sh", args=["-c", "sh -c 'echo $$; exec cat'; true"], console="integratedTerminal")
    dap.until(lambda: dap.reverse_requests, "runInTerminal")
    words = dap.reverse_requests[0]["arguments"]["args"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as terminal:
        dap.wait("initialized")
        dap.request("configurationDone")
        assert terminal.stdout
        reader = os.pidfd_open(int(terminal.stdout.readline()))
        dap.debuggees.append(reader)
        dap.request(command)
        assert has_ended(reader)
