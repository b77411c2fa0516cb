"""The requests under `lanescope/`, and the console commands that do what they do."""

import csv
import io
import math
from pathlib import Path

import pytest

from harness.debugger import Debugger, number
from harness.programs import FILL, GEOMETRY, TRANSFORM, TRANSFORMED, TYPES, host, kernel
from harness.schema import Json

MANY = kernel("fill", "fill", "65536 64 int:65536")


@pytest.fixture
def odd(dap: Debugger) -> Debugger:
    """Four waves of 16 lanes, in two groups, in the branch that odd work-items take."""
    dap.run_to(TRANSFORM, "odd", simdWidth=16)
    dap.wait("lanescope/focusChanged")
    return dap


def waves(dap: Debugger, **arguments: object) -> Json:
    return dap.request("lanescope/waves", **arguments)


def places(page: Json) -> list[tuple[int, int]]:
    return [(wave["group"][0], wave["index"]) for wave in page["waves"]]


def watch(dap: Debugger, *expressions: str, **arguments: object) -> Json:
    return dap.request("lanescope/laneWatch", expressions=expressions, **arguments)


def column(page: Json, index: int = 0, field: str = "number") -> list[object]:
    return [row["cells"][index].get(field) for row in page["rows"]]


def items(page: Json) -> list[int]:
    return [row["global"][0] for row in page["rows"]]


def picture(dap: Debugger, expression: str, **arguments: object) -> Json:
    return dap.request("lanescope/picture", expression=expression, **arguments)


def shown(drawn: Json) -> list[float]:
    return [number(cell["value"]) for cell in drawn["cells"]]


def written(tmp_path: Path, text: str) -> Path:
    source = tmp_path / "own.cl"
    source.write_text(text)
    return source


# Devices


def test_a_dispatch_counts_its_groups(dap):
    dap.run_to(MANY, "store", simdWidth=16)
    body = dap.request("lanescope/devices")
    (device,), (dispatch,) = body["devices"], body["dispatches"]
    assert (dispatch["device"], dispatch["kernel"], dispatch["ordinal"]) == (device["id"], "fill", 1)
    assert (dispatch["width"], dispatch["globalSize"], dispatch["groupSize"]) == (16, [65536, 1, 1], [64, 1, 1])
    resident = waves(dap)["resident"] // 4
    assert dispatch["groups"] == {"total": 1024, "finished": 0, "resident": resident, "waiting": 1024 - resident}


# Waves


def test_a_wave_has_its_place_and_masks(odd):
    page = waves(odd)
    assert (page["total"], page["resident"], places(page)) == (4, 4, [(0, 0), (0, 1), (1, 0), (1, 1)])
    for wave in page["waves"]:
        assert (wave["live"], wave["active"], wave["hit"], wave["lanes"]) == ("0xffff", "0xaaaa", "0xaaaa", 16)
        assert (wave["cause"], wave["location"]) == ("breakpoint", f"transform.cl:{TRANSFORM.line('odd')}")
    assert [wave["threadId"] for wave in page["waves"] if wave["focused"]] == [odd.thread]


def test_a_wave_that_is_not_full_has_only_its_work_items(dap):
    dap.run_to(kernel("fill", "fill", "70 70 int:70"), "store", simdWidth=64)
    assert [(wave["lanes"], wave["active"]) for wave in waves(dap)["waves"]] == [(64, hex(2**64 - 1)), (6, "0x3f")]
    assert items(watch(dap, "id", scope="group")) == list(range(70))
    cells = picture(dap, "$workgroup(id)")["cells"]
    assert [cell.get("number") for cell in cells] == [*range(70), *[None] * 58]


def test_pages_reach_the_waves_that_are_not_threads(dap):
    dap.run_to(MANY, "store", simdWidth=16, maxGpuThreads=4)
    total = waves(dap)["total"]
    found = [wave for start in range(0, total, 300) for wave in waves(dap, start=start, count=300)["waves"]]
    assert places({"waves": found}) == [divmod(index, 4) for index in range(total)]
    assert len(dap.waves()) == 4 < total
    last = found[-1]["threadId"]
    assert waves(dap, locate=last, count=1)["position"] == total - 1
    assert dap.value("id", thread=last) == 16 * (total - 1)
    assert waves(dap, start=total + 5)["waves"] == []


def test_waves_are_filtered_sorted_and_grouped(odd):
    assert odd.step() == "store"
    stepped, others = (f"transform.cl:{TRANSFORM.line(marker)}" for marker in ("store", "odd"))
    diverged = waves(odd, filter="DIVERGED transform")
    assert (diverged["total"], diverged["resident"], places(diverged)) == (3, 4, [(0, 1), (1, 0), (1, 1)])
    assert places(waves(odd, filter=stepped)) == [(0, 0)]
    assert places(waves(odd, filter="no-such-kernel")) == []
    assert places(waves(odd, sort="activeLanes"))[-1] == (0, 0)
    assert places(waves(odd, descending=True)) == [(1, 1), (1, 0), (0, 1), (0, 0)]
    grouped = waves(odd, groupBy="location", count=1, locate=odd.thread)
    assert grouped["groups"] == [{"label": others, "start": 0, "count": 3}, {"label": stepped, "start": 3, "count": 1}]
    assert grouped["position"] == 3
    assert [group["count"] for group in waves(odd, groupBy="group")["groups"]] == [2, 2]
    assert [group["label"] for group in waves(odd, groupBy="kernel")["groups"]] == ["transform"]


# Lane watch


@pytest.mark.parametrize(("scope", "count"), [("wave", 16), ("group", 32), ("resident", 64)])
def test_a_watch_covers_its_scope(odd, scope, count):
    page = watch(odd, "element", "id * 0.5", scope=scope)
    assert (page["total"], items(page), page["position"]) == (count, list(range(count)), 1)
    assert page["function"] == "transform"
    assert [entry["type"] for entry in page["columns"]] == ["int", "double"]
    assert column(page) == [100 + item for item in range(count)]
    assert column(page, 1) == [item / 2 for item in range(count)]
    assert [row["state"] for row in page["rows"]] == ["inactive", "hit"] * (count // 2)


def test_a_page_of_a_watch_crosses_waves(odd):
    page = watch(odd, "element", scope="resident", start=14, count=4, hex=True)
    assert [row["lane"] for row in page["rows"]] == [14, 15, 0, 1]
    assert [number(str(value)) for value in column(page, field="value")] == [114, 115, 116, 117]
    assert all(str(value).startswith("0x") for value in column(page, field="value"))


def test_a_bad_expression_spoils_only_itself(odd):
    page = watch(odd, "elemnt", "1 +", "element", "100 / (id - 3)")
    assert ["error" in entry for entry in page["columns"]] == [True, True, False, False]
    assert "elemnt" in page["columns"][0]["error"]
    assert column(page, 2) == [100 + lane for lane in range(16)]
    assert [lane for lane, value in enumerate(column(page, 3)) if value is None] == [3]


def test_a_watch_changes_nothing(odd):
    watch(odd, "element = 0", "element++")
    assert odd.lane_values("element") == [100 + lane for lane in range(16)]


def test_a_watch_reads_the_frame_that_it_is_given(dap):
    dap.run_to(TRANSFORM, "helper", simdWidth=16)
    assert column(watch(dap, "value")) == [None if lane % 2 else 107 + lane for lane in range(16)]
    assert column(watch(dap, "element", frameId=dap.frame_id(1))) == [100 + lane for lane in range(16)]


def test_nan_and_infinity_are_named(dap):
    dap.run_to(TYPES, "types", simdWidth=16)
    page = watch(dap, "holes", "1.0f / (id - 2)")
    assert column(page, 0, "special") == ["nan", None, None, None] * 4
    assert column(page, 1, "special") == [None, None, "infinity"] + [None] * 13


def test_a_sort_spans_all_pages_and_puts_missing_values_last(odd):
    def order(expression: str, **arguments: object) -> list[int]:
        return items(watch(odd, "id", expression, scope="resident", sort=1, **arguments))

    assert order("-id", count=3) == [63, 62, 61]
    assert order("id % 3", descending=True) == sorted(range(64), key=lambda item: -(item % 3))
    assert order("1 / (id - 5)")[-1] == order("1 / (id - 5)", descending=True)[-1] == 5
    assert order("0xffffffffffffff00ul - id", count=3) == [63, 62, 61]
    assert order("no_such_name", descending=True) == list(range(64))


def test_writing_a_cell_changes_one_output(odd):
    focus, last = odd.request("lanescope/focus"), waves(odd)["waves"][-1]["threadId"]
    since = len(odd.events)
    answer = odd.request("lanescope/setLaneValue", expression="result", value="id + 1000", threadId=last, lane=3)
    assert answer["value"] == "1051"
    assert odd.wait("invalidated", since)["areas"] == ["variables"]
    assert odd.request("lanescope/focus") == focus
    odd.finish()
    assert odd.printed("output") == [-1051 if item == 51 else value for item, value in enumerate(TRANSFORMED)]


def test_a_cell_that_cannot_be_written_says_why(dap: Debugger) -> None:
    dap.run_to(TRANSFORM, "helper", simdWidth=16)

    def refusal(**changes: object) -> str:
        arguments = {"expression": "value", "value": "1", "threadId": dap.thread, "lane": 0} | changes
        return dap.refusal("lanescope/setLaneValue", **arguments)

    assert "not in this frame" in refusal(lane=1)
    assert "no lane 16" in refusal(lane=16)
    assert "no thread" in refusal(threadId=123456)
    assert "nonsense" in refusal(value="nonsense")
    assert refusal(expression="value + 1") and refusal(threadId=dap.host_threads()[0]["id"])
    assert column(watch(dap, "value"))[::2] == list(range(107, 123, 2))


def test_csv_keeps_numbers_and_disarms_formulas(odd):
    expressions = ["-element", '"=1+1,\\"x\\""', "@bad", "-1.0 / 0"]
    pages = [watch(odd, *expressions, scope="group", csv=True, start=start, count=20) for start in (0, 20)]
    headings, *rows = csv.reader(io.StringIO("".join(page["csv"] for page in pages)))
    assert headings == ["x", "y", "z", "lane", "state", "'-element", expressions[1], "'@bad", "'-1.0 / 0"]
    assert [int(row[5]) for row in rows] == [-100 - item for item in range(32)]
    assert rows[17][:5] == ["17", "0", "0", "1", "hit"]
    assert "=1+1," in rows[0][6]
    assert not any(field.startswith(("=", "+", "-", "@")) for row in rows for field in row[6:])


# Pictures


def test_a_heat_map_has_a_row_for_each_wave(odd):
    drawn = picture(odd, "$resident(element)")
    assert (drawn["size"], drawn["step"], shown(drawn)) == ([16, 4], [1, 1], list(range(100, 164)))
    assert (drawn["min"]["number"], drawn["max"]["number"]) == (100, 163)
    assert drawn["waves"] == [
        {key: wave[key] for key in ("threadId", "name", "active")} for wave in waves(odd)["waves"]
    ]


def test_a_buffer_is_laid_out_in_rows(odd):
    assert picture(odd, "in")["size"] == [8, 8]
    drawn = picture(odd, "in@10", columns=4)
    assert drawn["size"] == [4, 3]
    assert [cell.get("number") for cell in drawn["cells"]] == [*range(100, 110), None, None]


def test_a_buffer_takes_the_width_of_a_launch_in_two_dimensions(dap):
    dap.run_to(GEOMETRY, "store")
    assert picture(dap, "out")["size"] == [8, 32]


def test_a_picture_reads_each_kind_of_number(dap):
    dap.run_to(TYPES, "types", simdWidth=16)
    dap.request("lanescope/focus", lane=3)
    table = picture(dap, "table")
    assert (table["size"], shown(table)) == ([3, 2], [3, 1, 2, 3, 4, 15])
    assert shown(picture(dap, "quad")) == [3, 3.5, -1, 2]
    assert shown(picture(dap, "pair")) == [1.5, 1.5]
    assert shown(picture(dap, "&tiny@1")) == [-3]
    assert shown(picture(dap, "&huge@1")) == [2**64 - 4]
    assert shown(picture(dap, "&precise@1")) == [3.125]
    for expression in ("id", "shape", "corner@1"):
        assert "array of real numbers" in dap.refusal("lanescope/picture", expression=expression)


def test_shrinking_a_picture_hides_no_nan(dap, tmp_path):
    text = "kernel void hole(global float *out) {\n  out[701 * 1024 + 303] = NAN;\n  out[0] = 0; // @done\n}\n"
    dap.run_to(kernel(written(tmp_path, text), "hole", "1 1 float:1048576=0"), "done")
    whole = picture(dap, "out")
    assert (whole["size"], whole["step"], whole["nan"]) == ([1024, 1024], [4, 4], 1)
    assert whole["max"]["number"] == 1024 * 1024 - 1
    assert [index for index, cell in enumerate(whole["cells"]) if "special" in cell] == [701 // 4 * 256 + 303 // 4]
    near = picture(dap, "out", around=[303, 701])
    (left, top), values = near["origin"], [float(cell["value"]) for cell in near["cells"]]
    assert (near["step"], values[0]) == ([1, 1], top * 1024 + left)
    assert math.isnan(values[(701 - top) * near["width"] + 303 - left])
    assert picture(dap, "out", around=[2**40, 2**40])["origin"] == [768, 768]


# Focus and settings


def test_another_lane_is_focused_in_place(odd):
    since = len(odd.events)
    body = odd.request("lanescope/focus", lane=5)
    assert body["workItem"] == {"global": [5, 0, 0], "local": [5, 0, 0], "group": [0, 0, 0]}
    assert odd.wait("lanescope/focusChanged", since) == body
    assert [event["event"] for event in odd.events[since:]] == ["invalidated", "lanescope/focusChanged"]
    assert odd.value("element") == 105


def test_another_wave_is_focused_by_a_stop(odd):
    since = len(odd.events)
    body = odd.request("lanescope/focus", **{"global": [37]})
    odd.wait("lanescope/focusChanged", since)
    assert [event["event"] for event in odd.events[since:]] == ["continued", "stopped", "lanescope/focusChanged"]
    assert (odd.stop["reason"], odd.thread, body["lane"]) == ("focus", body["threadId"], 5)
    assert odd.value("element") == 137


def test_asking_for_a_frames_focus_moves_nothing(odd):
    last = waves(odd)["waves"][-1]["threadId"]
    frame, since = odd.frame_id(thread=last), len(odd.events)
    assert odd.request("lanescope/focus", frameId=frame)["workItem"]["global"] == [49, 0, 0]
    assert odd.request("lanescope/focus")["threadId"] == odd.thread != last
    assert odd.events[since:] == []
    assert odd.request("lanescope/focus", frameId=frame, lane=2)["workItem"]["global"] == [50, 0, 0]


def test_a_work_item_out_of_reach_is_refused(dap):
    dap.run_to(MANY, "store", simdWidth=16)
    assert "waiting" in dap.refusal("lanescope/focus", **{"global": [65535]})
    assert dap.refusal("lanescope/focus", **{"global": [65536]}) and dap.refusal("lanescope/focus", lane=16)


def test_settings_take_effect(dap):
    dap.run_to(FILL, "first", simdWidth=16)
    settings = dap.request("lanescope/settings", only=[37], maxGpuThreads=1, schedulerLocking={"step": False})
    locking = {"step": False, "continue": False}
    assert settings == {"only": [37, 0, 0], "maxGpuThreads": 1, "schedulerLocking": locking, "showShadowed": True}
    assert len(dap.waves()) == 1
    dap.break_at("store")
    dap.resume()
    assert dap.value("id") == 37
    assert dap.request("lanescope/settings", only=[]) == settings | {"only": []}


# Bad input


def test_bad_arguments_are_refused_and_the_session_lives(odd):
    cases: list[tuple[str, Json]] = [
        ("waves", {"sort": "colour"}),
        ("waves", {"start": "first"}),
        ("laneWatch", {}),
        ("laneWatch", {"expressions": ["id"] * 65}),
        ("laneWatch", {"expressions": ["id"], "sort": 1}),
        ("laneWatch", {"expressions": ["id"], "frameId": 987654}),
        ("setLaneValue", {"expression": "id", "value": "1", "threadId": odd.thread, "lane": 255}),
        ("picture", {"expression": "in", "columns": 0}),
        ("picture", {"expression": "in@4000000000"}),
        ("focus", {"global": [1, 2, 3, 4]}),
        ("focus", {"lane": -1}),
        ("settings", {"only": [1, 2, 3, 4]}),
    ]
    for name, arguments in cases:
        assert odd.refusal(f"lanescope/{name}", **arguments)
    assert waves(odd, start=-5, count=2**62)["total"] == 4
    assert picture(odd, "in", columns=2**62)["size"] == [64, 1]


def test_a_host_stop_has_no_waves(dap):
    dap.run_to(TRANSFORM, "host-after")
    assert waves(dap)["total"] == 0
    assert "workItem" not in dap.request("lanescope/focus")
    assert dap.refusal("lanescope/laneWatch", expressions=["wrong"])
    assert shown(picture(dap, "output")) == TRANSFORMED


def test_a_running_program_answers_only_for_devices_and_settings(dap):
    dap.launch(host("spin"))
    dap.start()
    assert dap.request("lanescope/devices")["dispatches"] == []
    assert dap.request("lanescope/settings")["only"] == []
    requests: dict[str, Json] = {"waves": {}, "focus": {}, "laneWatch": {"expressions": []}}
    for name, arguments in requests.items():
        assert "running" in dap.refusal(f"lanescope/{name}", **arguments)


# The same from the console


def test_the_console_sorts_and_saves_a_table(odd, tmp_path):
    lines = odd.command("/table scope=resident sort=-2 id, element % 50").splitlines()
    assert lines[1].split() == ["(49,0,0)", "1", "hit", "49", "49"] and len(lines) == 65
    file = tmp_path / "with space.csv"
    assert "64 lanes" in odd.command(f'/table scope=resident csv="{file}" element')
    assert file.read_bytes().decode() == watch(odd, "element", scope="resident", csv=True)["csv"]
    assert "elemnt" in odd.refusal("evaluate", expression="/table elemnt", context="repl")


def test_the_console_shades_a_picture(odd):
    assert odd.command("/picture columns=3 in@9").splitlines()[:3] == [".:-", "=+*", "#%@"]
    assert odd.command("/picture $workgroup(id % 2)").splitlines()[:2] == [".@" * 8] * 2
