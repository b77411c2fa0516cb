"""Seeded random input for the protocol, the driver's socket and HIP bundles.

LANESCOPE_FUZZ_SEED picks other input, and LANESCOPE_FUZZ_ROUNDS multiplies its amount.
"""

import contextlib
import os
import random
import socket
import struct
import subprocess

import pytest

from harness import hip
from harness.paths import BUILT, LANESCOPE, PATIENCE_SECONDS
from harness.programs import TYPES, host, run_builtin

ROUNDS = int(os.environ.get("LANESCOPE_FUZZ_ROUNDS", "1"))
NUMBERS = [0, 1, 2, 3, 7, 64, 255, 4096, 2**31 - 1, 2**31, 2**32, 2**53, 2**63 - 1, 2**63, 2**64 - 1]


@pytest.fixture
def chance():
    return random.Random(os.environ.get("LANESCOPE_FUZZ_SEED", "1"))


def damaged(chance, whole, within):
    data = bytearray(whole)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(min(within, len(data)))
        patch = chance.choice([chance.randbytes(1), b"\r\n", struct.pack("<Q", chance.choice(NUMBERS))])
        data[at : at + len(patch)] = patch
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.1 else data)


def test_damaged_frames_end_the_server_in_good_order(chance):
    body = b'{"seq":1,"type":"request","command":"initialize","arguments":{"adapterID":"x"}}'
    whole = b"Content-Length: %d\r\n\r\n%s" % (len(body), body) * 3
    statuses = set()
    for _ in range(60 * ROUNDS):
        data = damaged(chance, whole, len(whole))
        result = subprocess.run([LANESCOPE, "dap"], input=data, capture_output=True, timeout=PATIENCE_SECONDS)
        assert b"panicked" not in result.stderr, data
        statuses.add(result.returncode)
    assert statuses == {0, 1}


def valid_requests(dap):
    frame, thread, source = dap.frame_id(), dap.thread, {"path": str(dap.program.source)}
    pc = dap.frames()[0]["instructionPointerReference"]
    page = {"start": 0, "count": 4}
    pointer = dap.evaluate("out")["memoryReference"]
    typed = ["/lanes out[$lane]", "/waves w0", "/apply 0-3 $lane", "/focus 3", "/lane 2", "/picture columns=4 *out@16"]
    typed += ["/table scope=group sort=1 start=0 $lane", "/focus group 0,0,0 local 1,0,0", "/origin out[1]", "/api 3"]
    typed += ["$resident(out[$global.x] * 2)", "(char)*out@4 << 3", "*(long *)(out + 1) % 7", "$lanes(&out[1] - out)"]
    return [
        ("stackTrace", {"threadId": thread, "startFrame": 0, "levels": 2}),
        ("scopes", {"frameId": frame}),
        *(("variables", {"variablesReference": it["variablesReference"], **page}) for it in dap.scopes().values()),
        *(("evaluate", {"expression": text, "frameId": frame, "context": "repl"}) for text in typed),
        ("completions", {"text": "out[$gl", "column": 8, "line": 1, "frameId": frame}),
        ("readMemory", {"memoryReference": pointer, "offset": 0, "count": 8}),
        ("writeMemory", {"memoryReference": pointer, "offset": 0, "data": "AAAA"}),
        ("disassemble", {"memoryReference": pc, "offset": 0, "instructionOffset": -2, "instructionCount": 4}),
        ("breakpointLocations", {"source": source, "line": 1, "endLine": 9}),
        (
            "setBreakpoints",
            {"source": source, "breakpoints": [{"line": 3, "hitCondition": "% 2", "logMessage": "{1}"}]},
        ),
        ("setInstructionBreakpoints", {"breakpoints": [{"instructionReference": pc, "offset": 0}]}),
        ("dataBreakpointInfo", {"name": "out[1]", "frameId": frame}),
        ("gotoTargets", {"source": source, "line": 3}),
        ("stepInTargets", {"frameId": frame}),
        ("modules", {"startModule": 0, "moduleCount": 2}),
        ("source", {"sourceReference": 1}),
        ("lanescope/waves", {"filter": "w0", "sort": "group", "locate": thread, **page}),
        ("lanescope/laneWatch", {"expressions": ["$lane", "out[0]"], "scope": "group", "sort": 1, **page}),
        ("lanescope/picture", {"expression": "*out@32", "columns": 8}),
        ("lanescope/focus", {"global": [1, 0, 0]}),
    ]


def mutated(chance, value):
    if isinstance(value, dict | list) and value and chance.random() < 0.95:
        copy = value.copy()
        key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
        copy[key] = mutated(chance, value[key])
        return copy
    number = chance.choice(NUMBERS) * chance.choice([1, 1, -1])
    if isinstance(value, str) and chance.random() < 0.9:
        at = chance.randrange(len(value) + 1)
        piece = chance.choice([str(number), "", "é", "\0", " ", *"()[]{}*&@$.,-/%\"'"])
        return value[:at] + piece + value[at + chance.randrange(3) :]
    return number if chance.random() < 0.85 else chance.choice([None, True, 0.5, "", [], {}])


def test_every_mutated_request_is_answered(dap, chance):
    outcomes = []
    dap.run_to(TYPES, "types")
    for _ in range(10 * ROUNDS):
        requests = valid_requests(dap)
        for command, arguments in chance.choices(requests, k=60):
            message = {"type": "request", "command": command, "arguments": mutated(chance, arguments)}
            outcomes.append(dap.response(dap.send_message(message, checked=False))["success"])
    assert set(outcomes) == {True, False}
    assert dap.lane_values("$lane") == list(range(16))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def test_random_calls_on_the_drivers_socket_leave_the_session_whole(new_debugger, tmp_path, chance):
    dap = new_debugger({"TMPDIR": str(tmp_path)})
    dap.launch(host("spin"), gpu="builtin")
    dap.start()
    (folder,) = tmp_path.iterdir()
    answered = set()
    for _ in range(300 * ROUNDS):
        with socket.socket(socket.AF_UNIX) as link, contextlib.chdir(folder), contextlib.suppress(ConnectionError):
            link.settimeout(PATIENCE_SECONDS)
            link.connect("socket")
            call = chance.randrange(16)
            fields = [chance.choice(NUMBERS) if chance.random() < 0.2 else chance.randrange(3) for _ in range(24)]
            for message in (b"\0\1", b"".join(map(varint, [call, *fields]))):
                link.sendall(struct.pack("<I", len(message)) + message)
                reply = link.recv(1 << 20)
            answered |= {call} if reply else set()
    assert len(answered) > 10, "most calls must get past the decoder"
    since = len(dap.events)
    dap.break_at("spin")
    dap.wait_stop(since)
    dap.assign("done", 1)
    assert dap.finish() == 0


def test_damaged_bundles_are_refused_or_run(tmp_path, chance):
    hip.program("runtime").require()
    whole, statuses = (BUILT / "hip/module.co").read_bytes(), set()
    for _ in range(25 * ROUNDS):
        (tmp_path / "module.co").write_bytes(damaged(chance, whole, 200))
        result = run_builtin(hip.program("runtime", tmp_path / "module.co"))
        assert result.returncode in (0, 3, 86) and "panicked" not in result.stderr, result.stderr
        statuses.add(result.returncode)
    assert 3 in statuses


def test_a_bundle_that_claims_more_memory_than_there_is(tmp_path):
    hip.program("runtime").require()
    bundle = bytearray((BUILT / "hip/module.co").read_bytes())
    # The size of its first entry, which is the host's and is never used.
    struct.pack_into("<Q", bundle, 40, 200 << 20)
    (tmp_path / "module.co").write_bytes(bundle)
    result = run_builtin(hip.program("runtime", tmp_path / "module.co"))
    assert result.returncode == 3 and "damaged" in result.stderr
