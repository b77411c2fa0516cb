"""The classes of libstdc++ and libc++ read as values, as gcc and clang describe them. So do derived classes."""

import pytest

from harness.debugger import number
from harness.programs import host
from harness.texts import expect_texts, outcome


@pytest.fixture(params=["gcc", "clang", "libcxx"])
def program(request):
    return host(f"library-{request.param}")


def expect_working_names(dap, parent):
    """Each child's `evaluateName` gives that child."""
    for name, child in dap.children(dap.evaluate(parent)).items():
        assert name == "[raw]" or dap.text(child["evaluateName"]) == child["value"]


def test_rows_strings_and_pointers(dap, program):
    dap.run_to(program, "rows")
    expect_texts(dap, {"row": "size=5 {1, 2, 3, 4, 5}", "tail": "size=3 {3, 4, 5}", "head": "size=2 {1, 2}"})
    expect_texts(dap, {"listed": "size=2 {7, 8}", "square": "{{0.5, 1}, {2, 3}}", "counter": "-9", "turn": "1.5 - 2i"})
    expect_texts(dap, {"text": f'"{"x" * 40}"', "brief": '"hi"', "word": '"sco"', 'brief == "hi"': "true"})
    dap.expect({"*third": 3, "third[1]": 4, "tail.back()": 5, "head.size()": 2, "square[1][0]": 2, "owned[2]": 6})
    dap.expect({"counter + 1": -8, "turn.imag()": -2, "text.size()": 40, "*alias": 2})
    dap.expect({"tree->children.back().children.front().value": 4})
    assert "out of range" in outcome(dap, "tail[3]")
    assert "too deeply" in outcome(dap, "tree->children" + ".back().children" * 30)


def test_linked_containers(dap, program):
    dap.run_to(program, "nodes")
    expect_texts(dap, {"chain": "size=3 {0.5, 1.5, 2.5}", "letters": "size=2 {97, 98}", "ordered": "size=3 {1, 2, 3}"})
    expect_texts(dap, {"none": "size=0 {}", "single": "size=1 {9}", "waiting": "size=2 {4, 5}"})
    expect_texts(dap, {"named": 'size=2 {["a"] = size=2 {1, 1}, ["b"] = size=1 {2}}'})
    expect_texts(dap, {"twice": "size=2 {['k'] = 1, ['k'] = 2}", "aligned": "size=1 {['x'] = {first = 5}}"})
    expect_texts(dap, {"packed[69] && packed[1] && !packed[68]": "true", "ordered.contains(4)": "false"})
    dap.expect({"packed.size()": 70, "both.size()": 3000, "both.back()": 1499, "both[1]": -1499, "chain[2]": 2.5})
    dap.expect({"squares[1234]": 1234**2, 'hashed["three"]': 3, 'named.at("a")[1]': 1, "twice.count('k')": 2})
    assert "no element has that key" in outcome(dap, 'hashed["four"]')
    for parent in ("named", "hashed", "chain", "aligned"):
        expect_working_names(dap, parent)

    def elements(name):
        ranges = [child for label, child in dap.children(dap.evaluate(name)).items() if label != "[raw]"]
        return {leaf["name"]: number(leaf["value"]) for part in ranges for leaf in dap.leaves(part)}

    assert list(elements("both").values()) == list(range(-1500, 1500))
    assert list(elements("squares").items()) == [(f"[{key}]", key * key) for key in range(1500)]
    dap.assign('hashed["two"]', 22)
    dap.expect({'hashed["two"]': 22, "hashed.size()": 3})


def test_optionals_variants_and_tuples(dap, program):
    dap.run_to(program, "slots")
    expect_texts(dap, {"some": '"yes"', "nothing": "nullopt", "either": '{[1] = "text"}', "triple": "{99, 2.5, 3}"})
    expect_texts(dap, {"some && !nothing": "true", "nothing.has_value()": "false"})
    dap.expect({"some->size()": 3, "node.value().value": 8, "either.index()": 1, "triple[2] + 1": 4})
    assert "empty" in outcome(dap, "*nothing") and "another alternative" in outcome(dap, "either[0]")
    for parent in ("some", "either", "triple"):
        expect_working_names(dap, parent)


def test_a_base_shows_the_whole_object(dap, program):
    dap.run_to(program, "derived")
    whole = "zoo::Bird<float> {tag = 1, legs = 2, span = 7}"
    expect_texts(dap, {"reference": whole, "*pointer": whole, "*owner": whole, "plain": "{legs = 0}"})
    assert dap.text("pointer").endswith(" (zoo::Bird<float>)")
    for parent in ("pointer", "reference", "owner"):
        expect_working_names(dap, parent)


def test_corrupt_containers_give_bounded_results(dap, program):
    dap.run_to(program, "corrupt")
    cycle = "<corrupt: its links form a cycle>"
    found = dap.locals()
    assert (found["looped"], found["endless"]) == (f"size=3 {{1, 2, {cycle}}}", cycle)
    assert all("not yet constructed" in found[name] for name in ("map", "deque", "variant")), found
