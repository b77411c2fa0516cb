"""C and C++ values, memory and registers on the host."""

import base64
import struct

import pytest

from harness.debugger import number
from harness.programs import host

every_build = pytest.mark.parametrize("build", [f"{cc}-{dwarf}" for cc in ("gcc", "clang") for dwarf in (2, 3, 4, 5)])


@pytest.fixture
def ready(dap):
    dap.run_to(host("values-gcc-5"), "ready")
    return dap


@every_build
def test_c_values(dap, build):
    dap.run_to(host(f"values-{build}"), "ready")
    dap.expect({"letter": 113, "narrow": -300, "positive": 4 * 10**9, "wide": -5 * 10**9, "huge": 2**64 - 1})
    dap.expect({"real": 1.5, "precise": -2.25, "counter": 42, "ratio": 0.75, "calls": 9, "many[99999]": 299997})
    dap.expect({"pointer->y": 4, "grid[1][2]": 6, "first.next->value": 2, "ring.next->next->value": 7, "nothing": 0})
    dap.expect({"flags.low": 5, "flags.middle": -3, "flags.high": 1000, "pun.bits": 0x3F800000})
    found = dap.scope()
    assert (found["yes"]["value"], found["colour"]["value"], found["number"]["value"]) == ("true", "green", "1234")
    assert '"hello"' in found["text"]["value"] and '"lanes"' in found["word"]["value"]
    assert "add" in found["operation"]["value"]
    assert dap.values(found["point"]) == dap.values(found["pointer"]) == {"x": "3", "y": "4"}
    assert dap.values(found["primes"]) == {f"[{index}]": str(prime) for index, prime in enumerate([2, 3, 5, 7, 11])}
    assert (found["point"]["type"], found["number"]["type"]) == ("Point", "int")
    assert "i" not in found


@every_build
def test_cpp_values(dap, build):
    dap.run_to(host(f"objects-{build}"), "ready", "method", "lambda", "template")
    dap.expect({"square.side": 6, "square.id": 17, "shape->id": 17, "alias": 10, "shapes::made": 1})
    dap.expect({"numbers[2]": 15, "pair[1]": 1.5, "owned->side": 3, "(*owned).id": 17, "*shared": 99})
    numbers = dap.values(dap.scope()["numbers"])
    assert "_M_start" in numbers.pop("[raw]")
    assert numbers == {"[0]": "4", "[1]": "8", "[2]": "15", "[3]": "16"}
    assert dap.text("name") == '"wavefront"'
    assert dap.text("kind").endswith("circle")
    assert dap.text("kind == shapes::Kind::circle") == "true"
    for marker, expected in [
        ("method", {"side": 6, "id": 17, "this->side": 6}),
        ("lambda", {"step": 5, "number": 10, "times": 2}),
        ("template", {"left": 1, "right": 2}),
        ("template", {"left": 2.5, "right": 1.5}),
    ]:
        dap.resume()
        assert dap.where() == marker
        dap.expect(expected)


def test_expressions_follow_c(ready):
    ready.expect({"1 + 2 * 3": 7, "-7 / 2": -3, "-7 % 2": -1, "7 / 2.0": 3.5, "1 << 4 | 1": 17, "~0u": 2**32 - 1})
    ready.expect({"positive + positive": 8 * 10**9 - 2**32, "(int)(-1 < 1u)": 0, "(unsigned char)narrow": 212})
    ready.expect({"(int)precise": -2, "sizeof(Point)": 8, "sizeof primes": 20, "'a' + 1": 98, "(int)blue": 6})
    ready.expect({"*(cursor + 2)": 5, "&primes[3] - cursor": 3, "((Point *)primes)->y": 3, "*(int *)&real": 0x3FC00000})
    ready.expect({"(int)(nothing && nothing->x)": 0, "yes ? number : nothing->x": 1234})
    assert ready.elements(ready.evaluate("cursor@3")) == [2, 3, 5]


def test_writes_reach_the_program(ready):
    found = ready.scope()
    assert ready.set_variable(ready.scopes()["Locals"], "number", "number + 1") == "1235"
    ready.set_variable(found["point"], "x", -8)
    ready.set_variable(found["primes"], "[1]", "0x10")
    assert ready.assign("flags.middle", 9) == "9"
    assert ready.locals()["number"] == "1235"
    assert ready.continue_to_exit() == 0
    printed = [ready.printed(label) for label in ("number", "point", "primes", "flags")]
    assert printed == [[1235], [-8, 4], [2, 16, 5], [5, 9, 1000]]


def test_a_hover_changes_nothing(ready):
    ready.response(ready.send("evaluate", expression="number = 1", frameId=ready.frame_id(), context="hover"))
    assert ready.value("number") == 1234


def test_every_child_evaluates_by_its_name(ready):
    for name in ("point", "pointer", "grid", "flags", "first"):
        for child in ready.children(ready.scope()[name]).values():
            assert ready.text(child["evaluateName"]) == child["value"]


def test_a_client_that_pages_gets_the_page(ready):
    node = ready.evaluate("many")
    while next(iter((page := ready.children(node, filter="indexed", start=1, count=2)).values()))["variablesReference"]:
        node = next(iter(page.values()))
    assert len(page) == 2
    for name, child in page.items():
        assert number(child["value"]) == 3 * int(name.strip("[]"))


def test_memory_is_read_and_written(ready):
    reference = ready.scope()["primes"]["memoryReference"]
    body = ready.request("readMemory", memoryReference=reference, offset=4, count=8)
    assert struct.unpack("<2i", base64.b64decode(body["data"])) == (3, 5)
    assert int(body["address"], 0) == ready.value("&primes[1]")
    ready.request("writeMemory", memoryReference=reference, data=base64.b64encode(struct.pack("<i", 99)).decode())
    assert ready.value("primes[0]") == 99


def test_unmapped_memory_is_unreadable(ready):
    body = ready.request("readMemory", memoryReference="0x10", count=16)
    assert (body.get("data", ""), body["unreadableBytes"]) == ("", 16)
    assert ready.refusal("writeMemory", memoryReference="0x10", data="AAAA")


def test_registers(ready):
    groups = ready.scope("Registers").values()
    registers = {name: (group, value) for group in groups for name, value in ready.values(group).items()}
    assert number(registers["rip"][1]) == int(ready.frames()[0]["instructionPointerReference"], 0)
    assert 0 <= ready.value("&number") - number(registers["rsp"][1]) < 4096
    assert "xmm0" in registers
    ready.set_variable(registers["rax"][0], "rax", 77)
    assert ready.value("$rax") == 77


@pytest.mark.parametrize(
    ("text", "label"), [("prec", "precise"), ("1 + coun", "counter"), ("pointer->", "y"), ("flags.mi", "middle")]
)
def test_completions(ready, text, label):
    targets = ready.request("completions", text=text, column=len(text) + 1, frameId=ready.frame_id())["targets"]
    assert label in [target["label"] for target in targets]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_in_optimised_code_a_value_is_right_or_says_why_it_is_missing(dap, compiler):
    dap.run_to(host(f"optimised-{compiler}"), "leaf")
    assert dap.functions()[:4] == ["leaf", "middle", "top", "main"]
    right = {"given": 21, "passed": 20, "seed": 1, "dead": 1000, "kept": 20, "argc": 1}
    shown = {name: value for depth in range(4) for name, value in dap.locals(depth).items() if name in right}
    missing = {name for name, value in shown.items() if value.startswith("<")}
    wrong = {name: value for name, value in shown.items() if name not in missing and value != str(right[name])}
    assert wrong == {}
    assert {"given", "kept"} <= shown.keys() - missing
