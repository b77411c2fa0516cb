"""The habits of nvim-dap and Helix, which cannot be installed everywhere, as rules of the protocol."""

import pytest

from harness.programs import REDUCE, TRANSFORM, kernel

NVIM = {"adapterID": "nvim-dap", "clientID": "neovim", "linesStartAt1": True, "columnsStartAt1": True}


@pytest.fixture
def nvim(dap):
    dap.client_arguments = NVIM
    return dap


def assert_nvim_never_continues_unasked(dap):
    """nvim-dap answers a stop in a second thread with `continue`, unless the first has been resumed."""
    stopped = None
    for event in dap.events:
        if event["event"] == "continued":
            assert event["body"].get("allThreadsContinued", True)
            stopped = None
        elif event["event"] == "stopped":
            assert stopped in (None, event["body"]["threadId"])
            stopped = event["body"]["threadId"]


def test_focus_moves_by_continued_then_stopped(nvim):
    nvim.run_to(TRANSFORM, "store")
    first, since = nvim.thread, len(nvim.events)
    nvim.command("/focus 50")
    names = [event["event"] for event in nvim.events[since:] if event["event"] in ("continued", "stopped")]
    assert names == ["continued", "stopped"]
    assert nvim.thread != first and nvim.stop["allThreadsStopped"]
    assert (nvim.where(), nvim.where(thread=first), nvim.value("id")) == ("store", "store", 50)
    assert_nvim_never_continues_unasked(nvim)


def test_a_client_without_invalidated_learns_of_a_new_lane_by_a_stop(nvim):
    nvim.run_to(TRANSFORM, "store")
    wave, since = nvim.thread, len(nvim.events)
    nvim.command("/lane 3")
    assert [stop["threadId"] for stop in nvim.seen("stopped", since)] == [wave]
    assert nvim.seen("invalidated") == []
    assert nvim.locals()["id"] == "3"


def test_a_client_with_invalidated_keeps_its_frame(dap):
    dap.run_to(TRANSFORM, "store")
    frame, since = dap.frame_id(), len(dap.events)
    dap.command("/lane 3")
    assert "variables" in dap.seen("invalidated", since)[0]["areas"]
    assert dap.seen("stopped", since) == []
    assert dap.request("evaluate", expression="id", frameId=frame, context="watch")["result"] == "3"


def test_a_start_event_tells_of_new_waves_before_their_stop(nvim):
    """nvim-dap reads the thread list again only after a start event, or at a stop in a thread that it does not know."""
    nvim.run_to(kernel("fill", "fill", "4096 64 int:4096"), "store")
    ids = {wave["id"] for wave in nvim.waves()}
    about_waves = [event for event in nvim.events if event.get("body", {}).get("threadId") in ids]
    assert [event["event"] for event in about_waves if "/" not in event["event"]] == ["thread", "stopped"]
    assert about_waves[0]["body"]["reason"] == "started"


def test_no_start_event_names_a_thread_twice(nvim):
    """nvim-dap takes such a thread to be running."""
    nvim.run_to(REDUCE, "add")
    for _ in range(3):
        nvim.resume()
    nvim.command("/focus 70")
    started = [event["threadId"] for event in nvim.seen("thread") if event["reason"] == "started"]
    assert started and len(set(started)) == len(started)


def test_events_that_the_client_did_not_declare_are_not_sent(nvim):
    nvim.run_to(TRANSFORM, "store")
    nvim.assign("result", 214)
    assert nvim.step(granularity="statement") == "end"
    assert nvim.finish() == 0
    assert not {"invalidated", "memory", "progressStart"} & {event["event"] for event in nvim.events}
    assert nvim.reverse_requests == []


def test_a_refusal_names_its_command(nvim):
    nvim.initialize()
    assert nvim.response(nvim.send("stackTrace", threadId=7))["command"] == "stackTrace"


def test_helix_counts_from_0_sends_nulls_and_quotes_its_numbers(dap):
    def request(command, arguments=None):
        return dap.send_message({"type": "request", "command": command, "arguments": arguments}, checked=False)

    dap.next_seq = 0
    dap.program = TRANSFORM
    dap.body(request("initialize", {"adapterID": "lanescope", "clientID": "hx", "locale": None}))
    keys = {"simdWidth": "8", "stopOnEntry": "false", "maxGpuThreads": "3", "args": f"'{TRANSFORM.source}'"}
    launch = request("launch", {"program": str(TRANSFORM.path), **keys})
    # Helix sends nothing more until the launch is answered.
    dap.body(launch)
    dap.wait("initialized")
    breakpoint = {"line": TRANSFORM.line("even"), "column": None, "condition": None, "logMessage": None}
    dap.body(request("setBreakpoints", {"source": {"path": str(TRANSFORM.source)}, "breakpoints": [breakpoint]}))
    dap.body(request("configurationDone"))
    dap.wait_stop(0)

    threads = dap.body(request("threads"))["threads"]
    stacks = [request("stackTrace", {"threadId": thread["id"], "levels": None}) for thread in threads]
    assert all(dap.body(seq)["stackFrames"] for seq in stacks)
    assert (len(dap.waves()), dap.value("$active_mask")) == (3, 0x55)
    dap.body(request("disconnect"))
