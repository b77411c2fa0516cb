"""Servers whose AMD GPU is the stand-in."""

import pytest

from harness.amd import Settings, StandIn


@pytest.fixture
def card(request, new_debugger):
    return lambda **settings: StandIn(request, Settings(**settings))
