"""The standard library's classes read as values, as gcc and clang describe them."""

import pytest

from harness.programs import host


@pytest.fixture(params=["gcc", "clang"])
def stopped(request, dap):
    dap.run_to(host(f"library-{request.param}"), "filled")
    return dap


def test_they_show_what_they_stand_for(stopped):
    expected = {
        "row": "size=5 {1, 2, 3, 4, 5}",
        "tail": "size=3 {3, 4, 5}",
        "head": "size=2 {1, 2}",
        "listed": "size=2 {7, 8}",
        "square": "{{0.5, 1}, {2, 3}}",
        "text": '"' + "x" * 40 + '"',
        "word": '"sco"',
        "counter": "-9",
        "turn": "1.5 - 2i",
    }
    found = stopped.locals()
    assert {name: found[name] for name in expected} == expected
    # Its bits are not elements, so it must stay a struct.
    assert "_M_start" in found["packed"]


def test_their_operators_and_getters_need_no_call(stopped):
    stopped.expect({"*third": 3, "third[1]": 4, "tail.back()": 5, "head.size()": 2, "square[1][0]": 2, "owned[2]": 6})
    stopped.expect({"counter + 1": -8, "turn.imag()": -2, "text.size()": 40, '(int)(word == "sco")': 1})
    stopped.expect({"tree->children.back().children.front().value": 4})
    response = stopped.response(stopped.send("evaluate", expression="tail[3]", frameId=stopped.frame_id()))
    assert "out of range" in str(response)


def test_a_chain_that_doubles_at_each_link_is_refused(stopped):
    expression = "tree->children" + ".back().children" * 30
    response = stopped.response(stopped.send("evaluate", expression=expression, frameId=stopped.frame_id()))
    assert not response["success"] and "too deeply" in response["message"]
