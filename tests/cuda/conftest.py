"""The CUDA tests that are no part of the conformance suite."""

import pytest

from harness import cuda
from harness.debugger import Debugger

collect_ignore = [] if cuda.ON_CARD else ["test_card.py"]


@pytest.fixture
def gpu(request: pytest.FixtureRequest) -> Debugger:
    return cuda.start(request)
