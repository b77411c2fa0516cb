"""Servers whose AMD GPU is the stand-in."""

import os
import subprocess

import pytest

from harness.amd import Settings, StandIn
from harness.hip import roles


@pytest.fixture
def card(request, new_debugger):
    return lambda **settings: StandIn(request, Settings(**settings))


@pytest.fixture
def spinning(card, request):
    """A program whose kernel runs before any debugger has come, and a server with its card."""

    def start(**settings):
        stand_in, endless = card(outlives_debugger=True, **settings), roles("")["endless"][0]
        endless.require()
        stand_in.dap.program = endless
        # Looking for a GPU loads the stand-in, and so switches the card on.
        stand_in.dap.initialize()
        stand_in.dap.refusal("attach", pid=2**22, gpu="hardware")
        env = os.environ | stand_in.program_env
        process = subprocess.Popen([endless.path, *endless.args], env=env, stdout=subprocess.PIPE, text=True)
        request.addfinalizer(process.wait)
        request.addfinalizer(process.kill)
        stand_in.wait_for_waves()
        return stand_in, process

    return start
