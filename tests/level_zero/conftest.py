"""A server on a machine whose Intel GPUs are stand-ins."""

import functools
import os
import subprocess
from collections.abc import Callable

import pytest
from level_zero.stand_in import Card

from harness import level_zero
from harness.debugger import Debugger


@pytest.fixture
def machine(request: pytest.FixtureRequest) -> Callable[..., tuple[Debugger, Card]]:
    return functools.partial(level_zero.plug_in, request)


@pytest.fixture
def started(request):
    def start(card, kernel, **env):
        command, pipe = [kernel.path, *kernel.args], subprocess.PIPE
        process = subprocess.Popen(command, env=os.environ | card.environment | env, stdin=pipe, stdout=pipe)
        request.addfinalizer(process.communicate)
        request.addfinalizer(process.kill)
        return process

    return start
