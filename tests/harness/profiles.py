"""What the profiles of the vendors' devices share."""

import atexit
import re
import shutil
import tempfile
from pathlib import Path

import pytest


def because(reason: str, *tests: str) -> dict[str, str]:
    """Entries for a profile's `left_out`. The tests are named without `test_`."""
    return {f"test_{test}": reason for test in tests}


def recording_name(request: pytest.FixtureRequest) -> str:
    return re.sub(r"\W+", "-", request.node.name).strip("-")


def folder_for_this_run(purpose: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"lanescope-{purpose}-"))
    atexit.register(shutil.rmtree, folder)
    return folder


NEED_BOUNDS = because(
    "the driver does not tell an allocation's bounds",
    "a_device_pointer_expands_to_its_allocation",
    "the_server_splits_a_large_buffer_into_ranges",
    "reading_past_a_buffer_is_an_error_and_not_a_value",
)
