"""Expressions whose whole text matters, be it a value or a refusal."""

from collections.abc import Mapping

from .debugger import Debugger


def outcome(dap: Debugger, expression: str, context: str = "watch") -> str:
    response = dap.response(dap.send("evaluate", expression=expression, frameId=dap.frame_id(), context=context))
    return str(response["body"]["result"] if response["success"] else response["message"])


def expect_texts(dap: Debugger, expected: Mapping[str, str]) -> None:
    """Evaluates them in order."""
    assert {expression: outcome(dap, expression) for expression in expected} == expected
