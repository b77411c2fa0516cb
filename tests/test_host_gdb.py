"""Steps, stacks and values beside gdb's, and a large program from elsewhere."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness.debugger import number
from harness.paths import ROOT
from harness.programs import Program, execute, host, stdout_of

BUILDS = ["gcc-O0", "gcc-O2", "clang-O0", "clang-O2"]


def installed(name):
    return shutil.which(name) or pytest.skip(f"this needs {name}, which tests/run installs")


def gdb_stops(program, folder, **plan):
    output = folder / "stops.json"
    command = [installed("gdb"), "-nx", "-batch", "-x", ROOT / "tests/harness/gdb_trace.py", "--args", program.path]
    stdout_of(execute([*command, *program.args], {"TRACE_PLAN": json.dumps({**plan, "output": str(output)})}))
    return [stop for stop in json.loads(output.read_text()) if stop]


def own_stack(dap):
    frames = dap.frames()
    stack = []
    for frame in frames[: [frame["name"] for frame in frames].index("main") + 1]:
        scopes = dap.request("scopes", frameId=frame["id"])["scopes"]
        stack.append((frame["name"], frame["line"], dap.values(next(s for s in scopes if s["name"] == "Locals"))))
    return stack


def own_stops(dap, program, start, command, limit, last_line):
    dap.launch(program)
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": start}])
    dap.run()
    stops = [own_stack(dap)]
    while len(stops) < limit and stops[-1][0][1] != last_line:
        dap.step({"step": "stepIn"}.get(command, command))
        stops.append(own_stack(dap))
    return stops


def place(stop):
    return [(function, line) for function, line, _ in stop]


def pair_up(ours, theirs):
    """gdb finishes the caller's line after a return. We stop in it, as editors' users expect, to show the result."""
    pairs, remaining = [], list(theirs)
    for index, stop in enumerate(ours):
        if remaining and place(stop) == place(remaining[0]):
            pairs.append((stop, remaining.pop(0)))
        else:
            assert index and len(stop) < len(ours[index - 1]), (
                f"we stop at {place(stop)}, and gdb at {[*map(place, remaining[:1])]}"
            )
    assert not remaining
    return pairs


def differences(pairs):
    """Returns how many values both show, and those that only gdb shows or that differ."""
    agreed, found = 0, set()
    for ours, theirs in pairs:
        for (function, _, shown), (_, _, expected) in zip(ours, theirs, strict=True):
            for name, value in expected.items():
                if value is None or name not in shown:
                    continue
                if not shown[name].startswith("<") and number(shown[name]) == value:
                    agreed += 1
                else:
                    found.add((function, name, shown[name]))
    return agreed, found


NOT_SAVED = "<not saved in this frame>"
EXPLAINED = {
    # The whole loop is folded into one address. gdb shows the value from before it, 0, on the line after it.
    ("calls", "gcc-O2"): {("main", "total", "45")},
    # Both are in registers that the callee may overwrite. gdb reads them anyway, and shows an argc of 21.
    ("optimised", "clang-O2"): {("main", "argc", NOT_SAVED), ("top", "dead", NOT_SAVED)},
}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(("name", "command"), [("calls", "next"), ("calls", "step"), ("optimised", "step")])
def test_steps_stacks_and_values_match(dap, tmp_path, name, command, build):
    program = host(f"{name}-peer-{build}")
    last_line = program.line("sort") if name == "calls" else program.line("main") + 1
    plan = {"start": "main", "command": command, "limit": 100, "last_line": last_line}
    theirs = gdb_stops(program, tmp_path, **plan)
    # gdb stops on the line that opens a function where clang marks no prologue. We go on to its first statement.
    openings = {line for line, text in enumerate(program.source.read_text().split("\n"), 1) if "noinline" in text}
    theirs = [stop for stop in theirs if stop[0][1] not in openings]
    agreed, found = differences(pair_up(own_stops(dap, program, **plan), theirs))
    assert found <= EXPLAINED.get((name, build), set())
    assert agreed > 0 or (name, build) == ("calls", "clang-O2"), "only that build folds every variable away"


def test_the_lines_of_inlined_callers_match_addr2line(dap):
    """gdb 13 names a statement that left no code for one of them. gdb 18 agrees with addr2line."""
    program = host("sorting")
    dap.launch(program)
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "note"}])
    dap.run()
    callers = dap.frames()[1 : dap.functions().index("main") + 1]
    base = int(dap.request("modules")["modules"][0]["addressRange"].split("-")[0], 16)
    calls = dict.fromkeys(hex(int(frame["instructionPointerReference"], 16) - base - 1) for frame in callers)
    expected = re.findall(r":(\d+)", stdout_of(execute([installed("addr2line"), "-ie", program.path, *calls])))
    assert len(callers) > 5 and [str(frame["line"]) for frame in callers] == expected


def test_a_debug_build_of_python(dap, tmp_path):
    python = Program("python", Path(installed("python3.11d")), (), ("-I", "-S", "-c", "print('a', 'b', 'c')"))
    plan = {"start": "builtin_print_impl", "command": "next", "limit": 5, "last_line": 0}
    ours = own_stops(dap, python, **plan)
    agreed, found = differences(pair_up(ours, gdb_stops(python, tmp_path, **plan)))
    assert agreed > 20 and not found
    assert dap.value("((PyVarObject *)args)->ob_size") == 3
    assert '"tuple"' in dap.text("args->ob_type->tp_name")
    assert (dap.continue_to_exit(), dap.output("stdout")) == (0, "a b c\n")
