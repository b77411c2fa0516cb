"""The commands of the debug console."""

import ast
import re
import struct

import pytest

from harness.debugger import numbers
from harness.programs import TRANSFORMED

role = pytest.mark.role


def rows(table):
    return [line.lstrip("* ").split() for line in table.splitlines()[1:]]


def refused(gpu, text):
    return gpu.refusal("evaluate", expression=text, frameId=gpu.frame_id(), context="repl")


@role("transform")
def test_help_lists_every_command_that_completes(gpu, program):
    gpu.run_to(program, "store")
    names = [target["label"] for target in gpu.request("completions", text="/", column=2)["targets"]]
    assert names == re.findall(r"^/\w+", gpu.command("/help"), re.MULTILINE)
    assert {"/devices", "/kernels", "/waves", "/lanes", "/lane", "/focus", "/only", "/apply"} <= set(names)
    assert {"/stacks", "/lock", "/pin", "/runto", "/save"} <= set(names)


@role("transform")
def test_devices_names_the_gpu_of_the_work_item_scope(gpu, program):
    gpu.run_to(program, "store")
    assert gpu.values(gpu.scopes()["Work-item"])["device"] in gpu.command("/devices")


@role("fill many")
def test_kernels_accounts_for_every_group(gpu, program):
    gpu.launch(program)
    gpu.break_at("store", condition="id == 500000")
    gpu.run()
    ((kernel, launch, _, _, groups, finished, resident, waiting, *_),) = rows(gpu.command("/kernels"))
    assert (kernel, launch, int(groups)) == ("fill", "1", 1048576 // 64)
    assert min(int(finished), int(resident), int(waiting)) > 0
    assert int(finished) + int(resident) + int(waiting) == int(groups)
    assert "finished" in refused(gpu, "/focus 0")
    assert "waiting" in refused(gpu, "/focus 1048575")
    assert "1048575" in refused(gpu, "/focus 1048576")


@role("transform")
def test_waves_shows_masks_and_places_and_filters(gpu, program, width):
    gpu.run_to(program, "odd")
    gpu.step()
    place = f"{program.source.name}:{program.line('odd')}"
    assert len(rows(gpu.command("/waves"))) == 64 // width
    behind = rows(gpu.command(f"/waves {place}"))
    assert behind == rows(gpu.command("/waves diverged breakpoint"))
    assert [row[4:] for row in behind] == [["0x" + "a" * (width // 4), place, "breakpoint"]] * (64 // width - 1)
    assert len(rows(gpu.command("/waves (1,0,0)"))) == 32 // width
    assert "None" in gpu.command("/waves nothing")


@role("transform", every=True)
def test_lanes_is_a_table_of_expressions_or_of_the_locals(gpu, program, width):
    gpu.run_to(program, "odd")
    expected = [
        [str(lane), "hit" if lane % 2 else "inactive", f"({lane},0,0)", str(lane + 1), str(100 + lane)]
        for lane in range(width)
    ]
    assert rows(gpu.command("/lanes id + 1 element")) == rows(gpu.command("/lanes id+1, in[id]")) == expected
    assert {"id", "element", "result"} <= set(gpu.command("/lanes").splitlines()[0].split())
    assert "reslt" in refused(gpu, "/lanes id reslt")


@role("geometry")
def test_focus_takes_a_global_id_or_a_group_and_a_local_one(gpu, program):
    gpu.run_to(program, "store")
    for words in ("6,5,3", "(6, 5, 3)", "group 1,1,1 local 2,1,1"):
        gpu.command("/focus 0")
        assert "(6,5,3)" in gpu.command(f"/focus {words}")
        assert gpu.value("code") == 30506
    assert "no such work-item" in refused(gpu, "/focus group 0,0,0 local 4,0,0")
    assert "/focus X" in refused(gpu, "/focus here")


@role("early")
def test_a_lane_that_does_not_exist_is_refused(gpu, program, width):
    gpu.run_to(program, "early-return")
    assert width - 1 in numbers(refused(gpu, f"/lane {width}"))
    assert gpu.value("$lane") == 3


@role("transform")
def test_an_inactive_lane_is_shown_where_it_waits_and_steps_from_there(gpu, program):
    gpu.run_to(program, "even")
    gpu.clear_breakpoints()
    assert "inactive" in gpu.command("/lane 3")
    assert gpu.where() == "odd"
    assert (gpu.step(), gpu.value("result")) == ("store", -110)


@role("transform")
def test_only_narrows_every_breakpoint_to_one_work_item(gpu, program):
    gpu.run_to(program, "host-before", "before", "even", "odd", "host-after")
    gpu.command("/only 41")
    for marker in ("before", "odd"):
        gpu.resume()
        assert (gpu.where(), gpu.value("id")) == (marker, 41)
    assert "every" in gpu.command("/only off")
    gpu.resume()
    assert gpu.where() == "host-after"


@role("transform")
def test_apply_reads_and_writes_a_range_of_lanes(gpu, program):
    gpu.run_to(program, "store")
    assert [row[-1] for row in rows(gpu.command("/apply 1,4-5 element"))] == ["101", "104", "105"]
    assert "lane 4" in refused(gpu, "/apply 2-5 result = 8 / (id - 4)")
    gpu.command("/apply 6-7 result = 1000 + id")
    assert gpu.finish() == 1
    assert gpu.printed("output") == [*TRANSFORMED[:6], 1006, 1007, *TRANSFORMED[8:]]


@role("transform")
def test_stacks_merges_the_lanes_of_all_waves(gpu, program):
    gpu.run_to(program, "helper")
    found = re.findall(r"^( *)(\w+) at \S+:(\d+): (\d+) work-items", gpu.command("/stacks"), re.MULTILINE)
    assert [(len(indent), name, int(line), int(count)) for indent, name, line, count in found] == [
        (0, "transform", program.line("even"), 32),
        (2, "doubled", program.line("helper"), 32),
        (0, "transform", program.line("odd"), 32),
    ]


@role("loop")
def test_lock_makes_continue_move_one_wave(gpu, program):
    gpu.run_to(program, "loop-body")
    other = gpu.waves()[-1]["id"]
    gpu.command("/lock continue on")
    gpu.resume()
    assert (gpu.value("turn"), gpu.value("turn", thread=other)) == (1, 0)
    gpu.command("/lock continue off")
    gpu.resume()
    assert (gpu.value("turn"), gpu.value("turn", thread=other)) == (2, 1)


@role("fill many")
def test_a_pinned_wave_stays_listed(gpu, program):
    gpu.run_to(program, "store", maxGpuThreads=2)
    gpu.command("/focus 4000")
    pinned = gpu.thread
    gpu.command("/pin")
    gpu.command("/focus 2000")
    assert {wave["id"] for wave in gpu.waves()} == {gpu.thread, pinned}


@role("fill many")
def test_runto_reaches_a_waiting_work_item_past_other_hits(gpu, program):
    gpu.run_to(program, "store")
    gpu.break_at("square")
    since = len(gpu.events)
    gpu.request("evaluate", expression="/runto 40001", frameId=gpu.frame_id(), context="repl")
    gpu.wait_stop(since)
    assert gpu.where() == "store"
    gpu.expect({"id": 40001, "square": 40001**2})
    gpu.resume()
    assert gpu.stop["reason"] == "breakpoint"


@role("transform")
def test_save_writes_numpy_and_raw_files(gpu, program, tmp_path):
    gpu.run_to(program, "store", cwd=str(tmp_path))
    gpu.command("/save in@4 raw.bin")
    assert (tmp_path / "raw.bin").read_bytes() == struct.pack("<4i", 100, 101, 102, 103)
    gpu.command('/save $resident(result + 0) "my results.npy"')
    data = (tmp_path / "my results.npy").read_bytes()
    end = 10 + struct.unpack_from("<H", data, 8)[0]
    assert (data[:8], end % 64) == (b"\x93NUMPY\x01\x00", 0)
    assert ast.literal_eval(data[10:end].decode()) == {"descr": "<i4", "fortran_order": False, "shape": (64,)}
    assert list(struct.unpack("<64i", data[end:])) == TRANSFORMED
    assert "cannot write" in refused(gpu, "/save in@4 no/such/folder")


@role("transform")
def test_a_command_for_waves_says_so_in_a_host_frame_and_a_watch_runs_none(gpu, program):
    gpu.run_to(program, "host-before")
    assert "GPU thread" in refused(gpu, "/lanes")
    assert "No waves" in gpu.command("/waves")
    assert "console" in gpu.refusal("evaluate", expression="/only 3", frameId=gpu.frame_id(), context="watch")
