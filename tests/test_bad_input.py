"""Mistakes get a message that names the cause and the remedy, and the session goes on."""

import json
import random
import re
import struct
from dataclasses import replace

import pytest

from harness import programs
from harness.paths import BUILT
from harness.programs import CALLBACK, DAMAGED, FILL, POCL, TRANSFORM, host, kernel

CALLS = host("calls")
MODULE = BUILT / "spirv" / "transform.spv"


def refused_launch(dap, **keys):
    dap.initialize()
    return dap.refusal("launch", **keys)


def test_a_missing_program(dap, tmp_path):
    message = refused_launch(dap, program=str(tmp_path / "absent"))
    assert str(tmp_path / "absent") in message
    assert re.search(r"[Bb]uild|`program`", message)


def test_no_program_at_all(dap):
    assert "program" in refused_launch(dap)


def test_a_script_in_place_of_an_executable(dap, tmp_path):
    script = tmp_path / "start"
    script.write_text("#!/usr/bin/python3\nprint(1)\n")
    script.chmod(0o755)
    message = refused_launch(dap, program=str(script))
    assert "script" in message and "args" in message


@pytest.mark.parametrize("content", [b"", b"plain text", b"\x7fELF\x02\x01\x01"], ids=["empty", "text", "cut short"])
def test_a_file_that_is_no_program(dap, tmp_path, content):
    file = tmp_path / "thing"
    file.write_bytes(content)
    file.chmod(0o755)
    assert re.search("thing.*interpreter", refused_launch(dap, program=str(file)))


def test_the_executable_in_place_of_its_core_file(dap):
    dap.initialize()
    assert "not a Linux core file" in dap.refusal("attach", coreFile=str(CALLS.path))


@pytest.mark.parametrize(
    ("key", "value"),
    [("simdWidth", 12), ("gpu", "quantum"), ("cwd", "/no/such/folder"), ("env", "A=1"), ("envFile", "/no/such/file")],
)
def test_a_bad_launch_value_names_its_key(dap, key, value):
    assert key in refused_launch(dap, program=str(CALLS.path), **{key: value})


def test_a_session_survives_a_refused_launch(dap):
    refused_launch(dap, program="/no/such/program")
    dap.run_to(CALLS, "body")
    assert dap.finish() == 0


def test_a_missing_kernel_compiler(new_debugger, tmp_path):
    dap = new_debugger({"PATH": str(tmp_path)})
    dap.launch(FILL)
    assert dap.run_to_exit() == 2
    log = dap.output("stderr")
    assert "clang" in log and "llvm-spirv" in log and "install" in log.lower()


def test_a_build_error_comes_back_in_the_build_log(dap, tmp_path):
    (tmp_path / "broken.cl").write_text("kernel void broken(global int *out) {\n  out[0] = undeclared;\n}\n")
    dap.launch(kernel(tmp_path / "broken.cl", "broken"))
    assert dap.run_to_exit() == 2
    assert re.search(r":2:\d+: error: .*undeclared", dap.output("stderr"))


def test_an_instruction_that_the_gpu_lacks_is_a_stop_that_names_it(dap):
    assert dap.run_to(programs.unsupported(chosen=5))["reason"] == "exception"
    assert (dap.where(), dap.value("id")) == ("unsupported", 5)
    assert "CreateUserEvent" in str(dap.request("exceptionInfo", threadId=dap.thread))
    assert dap.continue_to_exit() != 0


def test_an_instruction_that_no_lane_reaches_does_no_harm(dap):
    dap.launch(programs.unsupported(chosen=-1))
    assert dap.run_to_exit() == 0
    assert dap.printed("arg0") == list(range(16))


def test_one_damaged_module_is_a_warning_and_others_still_work(dap, tmp_path):
    (tmp_path / "cut.spv").write_bytes(MODULE.read_bytes()[:1000])
    dap.run_to(DAMAGED.with_args(tmp_path / "cut.spv"), "store")
    assert dap.lane_values("square")[-1] == 225
    assert "SPIR-V" in dap.console()
    assert dap.finish() == 0
    assert "module 1: refused" in dap.output("stdout")


def test_modules_with_words_changed_at_random_cannot_harm_the_debugger(dap, tmp_path):
    chance, good = random.Random(1), MODULE.read_bytes()
    files = [tmp_path / f"{index}.spv" for index in range(200)]
    for file in files:
        damaged = bytearray(good)
        for _ in range(3):
            word = chance.choice([0, 1, chance.randrange(300), 2**32 - 1, chance.getrandbits(32)])
            struct.pack_into("<I", damaged, 4 * chance.randrange(len(good) // 4), word)
        file.write_bytes(damaged)
    dap.run_to(DAMAGED.with_args(*files), "store")
    assert dap.lane_values("square")[-1] == 225
    assert dap.finish() == 0


def test_a_failed_launch_is_reported_and_not_repeated(dap):
    dap.launch(programs.FAILED_LAUNCH)
    assert dap.run_to_exit() == 0
    assert 1 <= dap.console().count("CL_INVALID_WORK_GROUP_SIZE") <= 3
    assert "fill" in dap.console()


@pytest.mark.parametrize(
    ("program", "marker", "options", "keys", "cause"),
    [
        pytest.param(FILL.with_args(), "store", {}, {}, "no kernel", id="no kernel ran"),
        pytest.param(host("calls-nodebug"), "body", {}, {}, r"debug info.*-g", id="no debug info"),
        pytest.param(
            TRANSFORM.with_args(BUILT / "spirv/transform-nodebug.spv"),
            *("even", {}, {}, r"debug info.*-g"),
            id="no debug info in the kernel",
        ),
        pytest.param(CALLS, "no-code", {}, {}, "no code.*no device code was loaded", id="no code on that line"),
        pytest.param(host("calls-lines"), "no-code", {}, {}, "lines only.*-g", id="lines only"),
        pytest.param(host("calls-moved"), "body", {}, {}, r"/build/elsewhere.*sourceMap", id="path mismatch"),
        pytest.param(TRANSFORM, "even", {"condition": "id == 999"}, {}, "condition", id="condition never true"),
        pytest.param(
            TRANSFORM,
            "even",
            {},
            {"gpu": "none", "env": POCL | {"POCL_EXTRA_BUILD_FLAGS": ""}},
            "device",
            id="another device",
        ),
        pytest.param(FILL, "unused", {}, {}, r"in unused.*never.*ran include fill", id="never reached"),
        pytest.param(FILL, "store", {"hitCondition": "2"}, {}, "hit count", id="too few passes"),
        pytest.param(replace(CALLBACK, env={}), "store", {}, {}, "libplugin.so.*LD_LIBRARY_PATH", id="no library"),
    ],
)
def test_at_exit_a_breakpoint_that_never_fired_has_a_cause(dap, program, marker, options, keys, cause):
    dap.launch(program, **keys)
    dap.break_at(marker, **options)
    dap.run_to_exit()
    (report,) = re.findall(rf"{program.source.name}:{program.line(marker)}\b.*", dap.console())
    assert re.search(cause, report, re.IGNORECASE)


@pytest.mark.parametrize(
    ("program", "marker", "name"),
    [(host("calls-lines"), "body", "total"), (TRANSFORM.with_args(BUILT / "spirv/transform-lines.spv"), "even", "id")],
    ids=["host", "gpu"],
)
def test_with_lines_only_the_stop_works_and_the_missing_variables_are_explained(dap, program, marker, name):
    dap.run_to(program, marker)
    assert dap.where() == marker
    told = dap.refusal("evaluate", expression=name, frameId=dap.frame_id()) + str(dap.locals()) + dap.console()
    assert "-g" in told


def test_a_breakpoint_never_binds_outside_the_function_that_holds_its_line(dap):
    dap.launch(CALLS)
    breakpoint = dap.break_at("no-code")
    assert dap.run_to_exit() == 0
    assert not dap.latest(breakpoint)["verified"]


def test_a_copy_of_a_source_with_other_text_does_not_bind(dap, tmp_path):
    copy = tmp_path / "fill.cl"
    copy.write_text("\n" + FILL.source.read_text().replace("id * id", "id + id"))
    dap.launch(FILL)
    dap.set_breakpoints(copy, [{"line": FILL.line("store")}])
    assert dap.run_to_exit() == 0


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("reslt", ["reslt", "result"]),
        ("result +", ["expected"]),
        ("(result", [")"]),
        ("result.x", ["int"]),
        ("*result", ["pointer"]),
        ("$lanez", ["$lanez", "$lane"]),
        ("doubled(", ["expected"]),
        ("/wavs", ["/wavs", "/help"]),
    ],
)
def test_a_mistyped_expression(dap, expression, words):
    dap.run_to(TRANSFORM, "store")
    message = dap.refusal("evaluate", expression=expression, frameId=dap.frame_id(), context="repl")
    assert [word for word in words if word not in message.lower()] == [], message
    assert dap.value("result") == 214


def test_an_enormous_expression_is_refused(dap):
    dap.run_to(CALLS, "body")
    for expression in ("(" * 100_000 + "1" + ")" * 100_000, "1" + "+1" * 1_000_000, "-" * 100_000 + "1"):
        assert len(dap.refusal("evaluate", expression=expression, frameId=dap.frame_id())) < 2000


@pytest.mark.parametrize(
    "body", [b"{not json", b"[]", b"\xff\xfe", b'{"type": "request"}', b"[" * 100_000], ids=range(5)
)
def test_a_malformed_message_is_reported_and_the_next_is_served(dap, body):
    dap.write_frame(body)
    assert dap.initialize()["supportsConfigurationDoneRequest"]
    assert "message" in dap.output()


@pytest.mark.parametrize(
    "data", [b"Content-Length: 99999999999\r\n\r\n", b"Content-Length: x\r\n\r\n", b"hello\r\n\r\n"]
)
def test_broken_framing_ends_the_server_with_the_reason(dap, data):
    dap.write(data)
    dap.server.wait()
    assert re.search("Content-Length|over the limit", dap.wait("output")["output"])


@pytest.mark.parametrize(
    ("command", "arguments", "word"),
    [
        ("frobnicate", {}, "frobnicate"),
        ("stackTrace", {}, "threadId"),
        ("stackTrace", {"threadId": "one"}, "threadId"),
        ("setBreakpoints", {"source": {}, "breakpoints": [{"line": "x"}]}, "line"),
    ],
)
def test_a_malformed_request_is_refused_by_name(dap, command, arguments, word):
    dap.initialize()
    seq = dap.send_message({"type": "request", "command": command, "arguments": arguments}, checked=False)
    assert word in dap.response(seq)["message"]


def test_requests_about_things_that_do_not_exist_are_refused(dap):
    dap.run_to(TRANSFORM, "store")
    for unknown in (987654321, -1, 2**62):
        for command in ("stackTrace", "next", "exceptionInfo"):
            assert dap.refusal(command, threadId=unknown)
        assert dap.refusal("scopes", frameId=unknown)
        assert dap.refusal("variables", variablesReference=unknown)
        assert dap.refusal("source", sourceReference=unknown)
    assert dap.refusal("readMemory", memoryReference="nowhere", count=4)
    assert dap.refusal("setExpression", expression="1 + 2", value="3", frameId=dap.frame_id())
    assert dap.finish() == 0


def test_enormous_counts_get_bounded_answers(dap):
    dap.run_to(TRANSFORM, "store")
    code, data = dap.frames()[0]["instructionPointerReference"], dap.scope()["in"]["memoryReference"]
    for seq in [
        dap.send("readMemory", memoryReference=data, count=2**50),
        dap.send("readMemory", memoryReference=data, offset=2**63 - 1, count=-1),
        dap.send("disassemble", memoryReference=code, instructionOffset=-(2**50), instructionCount=2**50),
        dap.send("stackTrace", threadId=dap.thread, startFrame=2**62, levels=2**62),
        dap.send("evaluate", expression="in@1000000000000", frameId=dap.frame_id()),
    ]:
        assert len(json.dumps(dap.response(seq))) < 2**25
    assert dap.finish() == 0


def test_requests_before_launch_and_after_exit_are_answered(dap):
    dap.initialize()
    assert dap.refusal("continue", threadId=1)
    assert dap.refusal("stackTrace", threadId=1)
    dap.run_to(CALLS, "print")
    frame = dap.frame_id()
    dap.continue_to_exit()
    assert dap.refusal("next", threadId=dap.thread)
    assert dap.refusal("evaluate", expression="total", frameId=frame)


def test_a_value_from_an_earlier_stop_is_never_served(dap):
    dap.run_to(CALLS, "body")
    old = dap.scopes()["Locals"]["variablesReference"]
    dap.resume()
    response = dap.response(dap.send("variables", variablesReference=old))
    assert not response["success"] or {v["name"]: v["value"] for v in response["body"]["variables"]}["i"] == "1"
