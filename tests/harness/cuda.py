"""CUDA under test: on a card, or replayed from what a card answered. docs/cuda.md says how to record."""

import dataclasses
import functools
import json
import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

import pytest

from .debugger import Debugger
from .paths import BUILT, FIXTURES, ROOT
from .profiles import NEED_BOUNDS, because, folder_for_this_run, recording_name
from .programs import Program

ON_CARD = os.environ.get("LANESCOPE_CUDA") == "card"
HERE = ROOT / "tests" / "cuda"
# A run on a card leaves its recordings here.
RECORDED = ROOT / "target" / "cuda-recordings"


def program(name: str, *args: str) -> Program:
    """Whatever follows a `-` in the name says how it was compiled."""
    sources = (FIXTURES / "cuda" / f"{name.split('-')[0]}.cu", FIXTURES / "cuda" / "common.h")
    return Program(args[0] if args else name, BUILT / "cuda" / name, sources, args)


def script(name: str) -> Program:
    source = FIXTURES / "cuda" / f"{name}.py"
    return Program(name, Path(sys.executable), (source,), (str(source),))


PROGRAMS: dict[str, Sequence[Program]] = {
    **{name: [program(name)] for name in ("transform", "reduce", "types")},
    **{name: [program("flow", name)] for name in ("loop", "uneven", "early", "calls", "choice", "shadow", "endless")},
    "fault": [program("faults", name) for name in ("null_pointer", "misaligned")],
    "fault before barrier": [program("faults", "before_barrier")],
    "fill": [program("layout", "fill")],
    "fill thrice": [program("layout", "fill", "3")],
    "fill many": [program("layout", "many")],
    "shared": [program("layout", "shared")],
    "geometry": [program("geometry", "geometry")],
}


def logged(dap: Debugger, message: str) -> int:
    """How often a log point fired, by its lines and its count of the rest."""
    return dap.output().count(message) + sum(int(count) for count in re.findall(r"(\d+) more lines", dap.console()))


_NOT_ON_A_CARD = {
    **NEED_BOUNDS,
    **because("a float4 is a struct, and so has a [raw] child", "vectors_halves_and_enums_read_as_values"),
    **because("nvcc keeps the variable in a register", "a_private_variables_memory_is_its_lanes"),
    **because("a dynamic shared array is no local in CUDA", "shared_arrays_agree_by_name_and_by_every_pointer"),
    **because("the driver cannot tell finished blocks from waiting ones", "kernels_accounts_for_every_group"),
    **because(
        "driver 580 keeps no host stack for a launch", "the_stop_names_the_kernel_and_the_host_line_that_launched_it"
    ),
}
_NOT_IN_A_REPLAY = {
    **because(
        "on a card only: a replay has no real host program",
        "writing_one_lane_changes_one_output_and_the_host_then_stops",
        "a_kernel_breakpoint_set_from_a_host_stop_binds_in_the_kernel",
        "a_breakpoint_shows_the_error_in_its_condition",
        "only_narrows_every_breakpoint_to_one_work_item",
        "a_command_for_waves_says_so_in_a_host_frame_and_a_watch_runs_none",
    ),
    **because(
        "on a card only: the recording would be too large", "a_wave_with_a_cause_is_listed_before_those_with_none"
    ),
    "tests/cuda/test_card.py": "on a card only",
}
LEFT_OUT = _NOT_ON_A_CARD if ON_CARD else _NOT_ON_A_CARD | _NOT_IN_A_REPLAY


@functools.cache
def stand_ins() -> Path:
    """A folder with the stand-in driver, the stand-in program and the recordings."""
    folder = folder_for_this_run("replay")
    compile_c = ["gcc", "-g", "-O1", "-Wall", "-Werror", "-o"]
    library = ["-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1"]
    subprocess.run([*compile_c, folder / "libcuda.so.1", HERE / "replay.c", *library], check=True)
    subprocess.run([*compile_c, folder / "stand_in", HERE / "stand_in.c", "-ldl"], check=True)
    with tarfile.open(HERE / "recordings.tar.xz") as archive:
        for member in archive:
            if content := archive.extractfile(member):
                (folder / Path(member.name).name).write_bytes(content.read())
    return folder


@dataclasses.dataclass(frozen=True)
class Ending:
    """What a recording says of the host program."""

    root: str
    status: int | None
    output: str


def start(request: pytest.FixtureRequest) -> Debugger:
    """A server whose CUDA programs run on the card, or are replayed from the recording of this test."""
    return _record(request) if ON_CARD else _replay(request)


def _record(request: pytest.FixtureRequest) -> Debugger:
    RECORDED.mkdir(parents=True, exist_ok=True)
    name = recording_name(request)
    is_kept = request.node.originalname not in _NOT_IN_A_REPLAY and request.path.name != "test_card.py"
    env = {"LANESCOPE_CUDA_RECORD": str(RECORDED / f"{name}.calls")} if is_kept else {}
    dap: Debugger = request.getfixturevalue("new_debugger")(env)

    def note_ending() -> None:
        status = next((event["exitCode"] for event in dap.seen("exited")), None)
        ending = Ending(str(ROOT), status, dap.output("stdout"))
        (RECORDED / f"{name}.json").write_text(json.dumps(dataclasses.asdict(ending)))

    if is_kept:
        request.addfinalizer(note_ending)
    return dap


def _replay(request: pytest.FixtureRequest) -> Debugger:
    calls, notes = (stand_ins() / f"{recording_name(request)}.{kind}" for kind in ("calls", "json"))
    assert calls.exists(), "this test has no CUDA recording: make one on a card, or add it to LEFT_OUT"
    return replay(request, calls, Ending(**json.loads(notes.read_text())))


def replay(request: pytest.FixtureRequest, calls: Path, ending: Ending) -> Debugger:
    scratch = request.getfixturevalue("tmp_path_factory").mktemp("replay")
    complaints, begin, end = (scratch / name for name in ("complaints", "begin", "end"))
    complaints.touch()
    os.mkfifo(begin)
    os.mkfifo(end)
    env = {"LD_LIBRARY_PATH": str(stand_ins()), "REPLAY_CALLS": str(calls), "REPLAY_COMPLAINTS": str(complaints)}
    env["REPLAY_BEGIN"] = str(begin)
    # Otherwise it is for the debugger to end the program.
    if ending.status is not None and ending.status < 128:
        env["REPLAY_END"] = str(end)
    dap: Debugger = request.getfixturevalue("new_debugger")(env)
    dap.launch_keys = {
        "program": str(stand_ins() / "stand_in"),
        "args": [str(ending.status or 0), ending.output],
        "env": {"REPLAY_END": str(end)},
        "sourceMap": {ending.root: str(ROOT)},
    }

    def check() -> None:
        assert complaints.read_text()[:2000] == "", "the debugger left the recording"

    request.addfinalizer(check)
    return dap
