"""Input past each limit of docs/limits.md is refused, by a server that has little memory and processor time."""

import resource

import pytest

from harness.programs import FILL, TRANSFORM, host

MIB = 1 << 20


@pytest.fixture
def dap(dap):
    dap.initialize()
    resource.prlimit(dap.worker_pid(), resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))
    resource.prlimit(dap.worker_pid(), resource.RLIMIT_CPU, (30, 30))
    return dap


@pytest.fixture
def huge(tmp_path):
    """A file of 64 GiB that takes no room."""
    path = tmp_path / "huge.cl"
    with path.open("wb") as file:
        file.truncate(64 << 30)
    path.chmod(0o700)
    return str(path)


def test_a_message_at_the_limit_is_served_and_a_longer_one_is_not(dap):
    dap.write_frame(b'{"seq": 900, "type": "request", "command": "threads"}'.ljust(16 * MIB))
    assert dap.response(900)["command"] == "threads"
    dap.write(b"Content-Length: %d\r\n\r\n" % (16 * MIB + 1))
    assert "over the limit" in dap.wait("output")["output"]


def test_a_message_that_is_all_list_or_all_nesting(dap):
    dap.write_frame(b'{"seq": 900, "type": "request", "command": "x", "arguments": [%s0]}' % (b"0," * (7 * MIB)))
    assert not dap.response(900)["success"]
    dap.write_frame(b'{"a":' * (3 * MIB))
    assert "recursion limit" in dap.wait("output")["output"]


def test_too_many_breakpoints(dap):
    dap.launch(TRANSFORM)
    lines = [{"line": line} for line in range(1, 10_002)]
    source = {"path": str(TRANSFORM.source)}
    assert "10000" in dap.refusal("setBreakpoints", source=source, breakpoints=lines).replace(",", "")


def test_huge_and_endless_files(dap, huge):
    for path, cause in ((huge, "1 MiB"), ("/dev/zero", "not a plain file")):
        assert cause in dap.refusal("launch", program=str(host("spin").path), envFile=path)
        assert path in dap.refusal("launch", program=path)
        assert path in dap.refusal("attach", coreFile=path)


def test_a_huge_or_endless_source_does_not_hold_up_the_session(dap, huge):
    dap.launch(FILL)
    for path in (huge, "/dev/zero"):
        answer = dap.request("setBreakpoints", source={"path": path}, breakpoints=[{"line": 1}])
        assert not answer["breakpoints"][0]["verified"]
    dap.break_at("store")
    dap.run()
    assert dap.where() == "store"


def test_huge_values(dap, tmp_path):
    dap.run_to(FILL, "store")
    frame = dap.frame_id()

    def refusal(expression):
        return dap.refusal("evaluate", expression=expression, frameId=frame, context="repl")

    assert "4096" in refusal("1+" * 3000 + "1").replace(",", "")
    assert "nest" in refusal("(" * 65 + "1" + ")" * 65)
    assert "GiB" in refusal(f"/save *out@1000000000 {tmp_path / 'all.npy'}")
    assert list(tmp_path.iterdir()) == []
    assert "64" in dap.refusal("lanescope/laneWatch", expressions=["1"] * 65)
    assert len(dap.children(dap.evaluate("*out@1000000000"))) <= 1000
