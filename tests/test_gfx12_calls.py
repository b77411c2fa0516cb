"""Calls in expressions on AMD machine code, where only the focused lane runs."""

import pytest

from harness import hip


@pytest.fixture
def stopped(dap):
    dap.run_to(hip.program("history"), "caller")
    dap.command("/focus 37")
    return dap


def call(dap, expression):
    return dap.evaluate(expression, context="repl")["result"]


def test_arguments_and_results_of_every_kind(stopped):
    expected = {
        "blend(-3, 65535, 0.25, 1L << 40, id)": -3 + 65535 + 0.25 + (1 << 40) + 37,
        "swapped(pair).low": 74,
        "swapped(pair).high": -37,
        "heavier(mixed, quad).weight": 37.5 + 1 + 4,
        "(int)heavier(mixed, quad).tag": ord("b"),
        "cell(1000, table, 19)": 1000 + 37 + 19,
        "cell(0, table, pair.high - 70)": 37 + 4,
        "cell(0, ramp(500), 3)": 503,
        "place()": 37,
    }
    assert {text: float(call(stopped, text)) for text in expected} == expected
    assert stopped.finish() == 0
    assert stopped.printed("arg0") == list(range(96))


def test_what_a_call_changes_is_changed_in_its_lane_alone(stopped):
    call(stopped, "add(&own, 100)")
    call(stopped, "add(&cells[5], 10000)")
    call(stopped, "add(out + id, 1000)")
    assert stopped.finish() == 0
    assert stopped.printed("arg0") == [11137 if item == 37 else item for item in range(96)]


@pytest.mark.parametrize(("expression", "why"), [("add(out + 96, 1)", "out-of-bounds"), ("wait()", "barrier")])
def test_a_call_that_cannot_end_is_undone(stopped, expression, why):
    assert why in stopped.refusal("evaluate", expression=expression, frameId=stopped.frame_id(), context="repl")
    assert stopped.finish() == 0
    assert stopped.printed("arg0") == list(range(96))


def test_a_call_in_amd_s_dialect(dap):
    dap.run_to(hip.program("transform-amd"), "store")
    assert call(dap, "doubled(id + 3)") == "6"
    assert dap.finish() == 0
