"""Calls in expressions, on the host and in one lane of the built-in GPU."""

import re

import pytest

from harness.paths import LANESCOPE
from harness.programs import execute, host, kernel, stdout_of
from harness.texts import expect_texts, outcome


@pytest.fixture(params=["gcc", "clang"])
def ready(request, dap):
    dap.run_to(host(f"callable-{request.param}"), "ready", "method")
    return dap


def test_each_kind_of_value_is_passed_and_returned(ready):
    expect_texts(ready, {"many(-1, -2, 3, 4, 7, 6, 7, 8.5, 9)": "35", "sum(3, 1.5f, 2.0, mixed.total)": "13.5"})
    expect_texts(ready, {"scaled(scaled(mixed, 2), 3)": "{count = 8, ratio = 3, total = 60}", "halved(5)": "2.5"})
    expect_texts(ready, {"shifted(large).words": "{5, 0, 0, 0, 1}", "reset()": "void", "larger(3, larger(8, 2))": "8"})
    expect_texts(ready, {"greeting(name.c_str())": '"hi lane"', 'greeting("a").size() + greeting("bc").size()': "9"})
    assert "copy constructor" in outcome(ready, "copied(name)")
    outcome(ready, "bump(offset)")
    assert ready.finish() == 0 and ready.printed("offset") == [101]


def test_overloads_and_templates_are_chosen_by_their_arguments(ready):
    for argument, chosen in {"'c'": "int", "1.5f": "double", '"s"': "text", "mixed": "mixed"}.items():
        assert outcome(ready, f"kind({argument})").endswith(f'"{chosen}"')
    expect_texts(ready, {"twice(4)": "8", "twice(0.25)": "0.5", "twice<int>(2.75)": "4", "max(1, 2)": "-1"})
    assert "ambiguous" in outcome(ready, "kind(1L)")
    assert "takes (int &), not (int)" in outcome(ready, "bump(3)")


def test_methods_operators_and_pointers(ready):
    expect_texts(ready, {"shape->area()": "9", "shape->Shape::area()": "0", "square.corners()": "4"})
    expect_texts(ready, {"square.tag()": "5", "(point + point).norm()": "100", "point[1]": "4"})
    expect_texts(ready, {"plane::Point::origin()": "17", "lambda(5)": "105", "pointer()": "1", "(*pointer)()": "2"})
    ready.resume()
    expect_texts(ready, {"corners() + area()": "13"})
    assert ready.where() == "method"


def test_an_operator_demangles_a_modules_symbols_once_however_many_bases_the_class_has(tmp_path):
    source, program, log = tmp_path / "heirs.cpp", tmp_path / "heirs", tmp_path / "log"
    heirs = "".join(f"struct Heir{age + 1} : Heir{age} {{}};\n" for age in range(6))
    base = "struct Heir0 { int operator[](int at) { return 40 + at; } int operator-(int by) { return 9 - by; } };\n"
    source.write_text(base + heirs + "Heir6 heir;\nint main() { return heir[0] + (heir - 1); }\n")
    stdout_of(execute(["g++", "-g", source, "-o", program]))
    commands = [f"--ex={command}" for command in (f"break {source}:9", "run", "print heir[2]", "print heir - 4")]
    output = stdout_of(execute([LANESCOPE, "debug", "--batch", "--log", log, *commands, "--", program]))
    assert "heir[2] = 42\nheir - 4 = 5\n" in output
    assert len(re.findall(r"demangling [1-9]\d* symbols of heirs$", log.read_text(), re.MULTILINE)) == 1


def test_the_c_library_needs_no_debug_info(ready):
    expect_texts(ready, {"strlen(strchr(\"abcd\", 'b'))": "3", '(long)atol("42")': "42"})


def test_each_call_is_made_once_and_only_where_c_would_make_it(ready):
    expect_texts(ready, {"0 && tick()": "false", "1 ? 7 : tick()": "7", "upto(6).back()": "6", "ticks": "1"})
    expect_texts(ready, {"armed && disarm()": "true", "armed": "0"})


def test_a_hover_never_calls_and_a_fault_is_undone(ready):
    assert "would have to run" in outcome(ready, "tick()", "hover")
    assert "SIGSEGV" in outcome(ready, "crash()") or "Segmentation" in outcome(ready, "crash()")
    assert ready.where() == "ready"
    assert ready.finish() == 0 and ready.printed("ticks") == [0]


def test_only_the_focused_lane_runs_a_kernels_function(dap):
    dap.run_to(kernel("callable", "callable", "16 16 int:16"), "ready")
    dap.command("/lane 5")
    expect_texts(dap, {"mix_in(id, 2.5)": "17", "swapped(pair)": "{count = 2, ratio = 5}", "bump(&extra)": "void"})
    expect_texts(dap, {"stretched((float3)(1, 2, id))": "{2, 4, 10}"})
    assert "bounds" in outcome(dap, "peek(out, 16)")
    assert "would have to run" in outcome(dap, "$lanes(mix_in(1, 1))")
    assert dap.finish() == 0
    assert dap.printed("arg0") == [1 + (lane == 5) for lane in range(16)]
