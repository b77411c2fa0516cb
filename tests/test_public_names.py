"""The names that users' scripts and settings rely on. Once a name is here, it stays in every release."""

import re

import pytest

from harness.paths import LANESCOPE
from harness.programs import TRANSFORM, execute, stdout_of

FLAGS = {
    "dap": "--listen",
    "demo": "",
    "debug": "--ex --batch --set --core --pid",
    "run": "--check --json --simd-width",
    "rank": "",
    "doctor": "--json --remote",
    "init": "",
}
LAUNCH_KEYS = {
    "cwd": "/",
    "env": {"A": "b", "C": None},
    "stopOnEntry": False,
    "console": "internalConsole",
    "noDebug": False,
    "gpu": "builtin",
    "devices": [0],
    "simdWidth": 8,
    "maxResidentWaves": 64,
    "scheduleSeed": 1,
    "historyMiB": 16,
    "maxGpuThreads": 4,
    "schedulerLocking": {"step": True, "continue": False},
    "nonStop": False,
    "signals": {"SIGUSR1": "pass", "SIGUSR2": "ignore", "SIGALRM": "stop"},
    "traceApi": True,
    "sourceMap": {"/build": "/src"},
    "showShadowed": True,
    "skipTrampolines": True,
}
REQUESTS = """
    setBreakpoints setFunctionBreakpoints setInstructionBreakpoints setExceptionBreakpoints breakpointLocations
    dataBreakpointInfo setDataBreakpoints continue pause next stepIn stepOut stepBack reverseContinue stepInTargets
    gotoTargets goto exceptionInfo threads stackTrace scopes variables setVariable evaluate setExpression completions
    source loadedSources modules readMemory writeMemory disassemble cancel configurationDone restart terminate attach
    lanescope/devices lanescope/waves lanescope/laneWatch lanescope/setLaneValue lanescope/picture lanescope/focus
    lanescope/settings
"""
FILTERS = "gpu/fault gpu/barrier gpu/race gpu/uninitialized gpu/nan gpu/launch gpu/module api/error cpp/throw"
COMMANDS = """
    /help /devices /kernels /waves /stacks /lanes /table /picture /apply /lane /focus /only /runto /origin /return
    /resume /pin /lock /save /dump /shadow /api /doctor /why
"""
EXPRESSIONS = """
    $lane $active_mask $global.x $local.y $group.z $kernel $dispatch threadIdx.x blockIdx.x blockDim.x gridDim.x
    get_global_id(0) $_lane $_simd_lane $_workitem_global_id $_workitem_local_id $_thread_workgroup
    $lanes(1) $workgroup(1) $resident(1)
"""


def help_of(*command):
    return stdout_of(execute([LANESCOPE, *command, "--help"]))


def test_subcommands_and_their_flags():
    assert set(re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE)) == {*FLAGS, "help"}
    found = {name: set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", help_of(name), re.MULTILINE)) for name in FLAGS}
    assert found == {name: {*flags.split(), "--log", "--help"} for name, flags in FLAGS.items()}
    assert re.findall(r"- (\w+):", help_of("init")) == ["vscode", "nvim", "helix", "emacs"]


def test_launch_keys(dap, tmp_path):
    (tmp_path / "env").touch()
    dap.run_to(TRANSFORM, "even", misspeltKey=1, envFile=str(tmp_path / "env"), **LAUNCH_KEYS)
    (warning,) = (line for line in dap.console().splitlines() if "key" in line.lower())
    assert "misspeltKey" in warning


@pytest.mark.parametrize(
    ("kind", "key"), [("attach", "pid"), ("attach", "coreFile"), ("launch", "remote"), ("launch", "ranks")]
)
def test_keys_that_choose_what_is_debugged(dap, kind, key):
    dap.initialize()
    program = {"program": "mpirun"} if kind == "launch" else {}
    assert f"`{key}" in dap.refusal(kind, **{key: [[]]}, **program)


def test_requests(dap):
    dap.initialize()

    def is_known(command):
        seq = dap.send_message({"type": "request", "command": command, "arguments": {}}, checked=False)
        return "does not take the request" not in dap.response(seq).get("message", "")

    assert [command for command in [*REQUESTS.split(), "lanescope/none"] if not is_known(command)] == ["lanescope/none"]


def test_filters_scopes_console_commands_and_expressions(dap):
    dap.run_to(TRANSFORM, "even")
    assert [entry["filter"] for entry in dap.initialize()["exceptionBreakpointFilters"]] == FILTERS.split()
    assert list(dap.scopes()) == ["Locals", "Work-item", "Lanes", "Across Lanes", "Shared Memory", "Registers"]
    assert set(re.findall(r"^(/\w+)", dap.command("/help"), re.MULTILINE)) == set(COMMANDS.split())
    assert all(map(dap.text, EXPRESSIONS.split()))
