"""A server on a machine whose Intel GPUs are stand-ins."""

import functools
from collections.abc import Callable

import pytest
from level_zero.stand_in import Card

from harness import level_zero
from harness.debugger import Debugger


@pytest.fixture
def machine(request: pytest.FixtureRequest) -> Callable[..., tuple[Debugger, Card]]:
    return functools.partial(level_zero.plug_in, request)
