"""The debugger fixtures, transcripts on failure, and the rule that CI skips nothing."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping

import pytest

pytest.register_assert_rewrite("harness")

from harness.debugger import Debugger  # noqa: E402
from harness.devices import DEVICES  # noqa: E402
from harness.manual import NOT_RUN  # noqa: E402

DEBUGGERS = pytest.StashKey[list[Debugger]]()


@pytest.fixture
def new_debugger(request: pytest.FixtureRequest) -> Callable[..., Debugger]:
    """Starts a server, with additions to its environment if any are given."""

    def start(env: Mapping[str, str] | None = None) -> Debugger:
        debugger = Debugger(env)
        request.node.stash.setdefault(DEBUGGERS, []).append(debugger)
        request.addfinalizer(debugger.close)
        return debugger

    return start


@pytest.fixture
def dap(new_debugger: Callable[..., Debugger]) -> Debugger:
    return new_debugger()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.skipped and isinstance(report.longrepr, tuple) and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}\nA skip is a failure under CI=true."
    if report.failed and report.when == "call":
        for debugger in item.stash.get(DEBUGGERS, []):
            report.sections.append(("End of the DAP transcript", debugger.transcript_tail()))
    return report


def pytest_report_header() -> list[str]:
    def lines() -> Iterator[str]:
        for device in DEVICES:
            yield f"conformance on {device.name}: leaves out {len(device.left_out)} tests"
            yield from (f"  {test}: {reason}" for test, reason in device.left_out.items())
        yield "examples in the manual that are not run"
        yield from (f"  {pattern}: {reason}" for pattern, reason in NOT_RUN.items())

    return list(lines())
