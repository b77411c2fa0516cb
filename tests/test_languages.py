"""What is particular to SYCL, OpenMP, PyOpenCL and the built-in GPU."""

from dataclasses import replace

import pytest

from harness import programs
from harness.debugger import number, numbers
from harness.paths import FIXTURES, markers_in
from harness.programs import FEATURES, FUNCTOR, PYOPENCL, SYCL_TRANSFORM, TRANSFORM, kernel


def elements_of(dap, container):
    return [number(value) for name, value in dap.values(container).items() if name != "[raw]"]


def test_a_templated_functor_shows_its_members_in_every_instantiation(dap):
    dap.run_to(FUNCTOR, "add")
    for factor, type_name in [(3, "int"), (0.5, "float")]:
        assert f"Axpy<{type_name}>" in dap.frames()[0]["name"]
        dap.expect({"factor": factor, "this->factor": factor, "x[5]": 5, "y[31]": 1000})
        assert dap.lane_values("scaled") == [factor * lane for lane in range(16)]
        assert dap.elements(dap.children(dap.scope()["this"])["x"]) == list(range(32))
        if type_name == "int":
            dap.resume()
    assert dap.continue_to_exit() == 0


def test_a_header_breakpoint_binds_through_a_symlink(dap, tmp_path):
    (tmp_path / "link").symlink_to(FUNCTOR.source.parent)
    dap.run_to(replace(FUNCTOR, sources=(tmp_path / "link" / FUNCTOR.source.name,)), "add")
    assert dap.value("factor") == 3
    dap.resume()
    assert dap.value("factor") == 0.5


def test_a_device_pointer_expands_to_its_allocation_from_a_host_frame(dap):
    dap.run_to(FUNCTOR, "host-after")
    assert dap.elements(dap.scope()["x"]) == list(range(32))
    assert dap.elements(dap.scope()["y"]) == [1000 + 3 * item for item in range(32)]


def test_sycl_types_read_as_values(dap):
    dap.launch(FEATURES)
    dap.break_at("types", condition="flat == 21")
    dap.run()
    found = dap.locals()
    assert (number(found["small"]), number(found["brain"])) == (10.5, 42)
    assert [numbers(found[name]) for name in ("where", "pair", "quad")] == [[2, 5], [10.5, 1.5], [21, 21.5, -1, 0.25]]
    dap.expect({"gain": 3, "settings.offset": 5, "settings.ratio": 0.25, "where[1]": 5, "quad[1]": 21.5})
    dap.expect({"grid[3][7]": 37, "grid[2][3]": 23, "tile[9]": 16, "shared[31]": 42, "*shared": 5})
    assert dap.lane_values("small") == [item / 2 for item in range(16, 32)]
    assert elements_of(dap, dap.scope()["tile"]) == [10 * (item // 8) + item % 8 + 5 for item in range(32)]


def test_x_is_sycls_last_dimension(dap):
    dap.launch(FEATURES)
    dap.break_at("types", condition="flat == 21")
    dap.run()
    dap.expect({"$global.x": 5, "$global.y": 2, "get_global_id(0)": 2, "get_global_id(1)": 5})
    shown = [numbers(value) for value in dap.values(dap.scopes()["Work-item"]).values()]
    assert any(ids[:3] == [5, 2, 0] for ids in shown) and any(ids[-2:] == [2, 5] for ids in shown)


def test_group_algorithms_leave_each_lane_its_result(dap):
    dap.run_to(FEATURES, "services")
    assert dap.lane_values("sum") == [496] * 16
    assert dap.lane_values("prefix") == [sum(range(lane + 1)) for lane in range(16)]
    assert dap.lane_values("neighbour") == [lane ^ 1 for lane in range(16)]
    assert dap.finish() == 0
    assert "item 3 of 32\n" in dap.output("stdout")


def test_a_failed_assert_stops_in_its_lane(dap):
    assert dap.run_to(FEATURES.with_args("fail"))["reason"] == "exception"
    info = dap.request("exceptionInfo", threadId=dap.thread)
    assert info["exceptionId"] == "gpu/fault"
    assert "id != forbidden" in str(info)
    depth = [dap.where(depth) for depth in range(len(dap.frames()))].index("assert")
    dap.expect({"id": 13, "forbidden": 13}, depth)


def test_accessors_are_indexed_and_written_with_no_call(dap):
    dap.run_to(SYCL_TRANSFORM, "load")
    assert elements_of(dap, dap.scope()["in"]) == list(range(100, 164))
    dap.assign("in[2]", 3)
    assert dap.step() == "before"
    assert dap.lane_values("element")[:4] == [100, 101, 3, 103]


def test_an_openmp_reduction_shows_its_locals_and_captures(dap):
    dap.run_to(programs.OPENMP_REDUCE, "add")
    terms: dict[float, float] = {}
    # The runtime launches more work-items than the loop has turns.
    for wave in (wave for wave in dap.waves() if dap.where(thread=wave["id"]) == "add"):
        indices, values = (dap.lane_values(name, thread=wave["id"]) for name in ("i", "term"))
        terms.update(zip(indices, values, strict=True))
    assert terms == {index: 3 * (index + 1) ** 2 for index in range(64)}
    assert {"i": "0", "square": "1", "weight": "3", "sum": "0"}.items() <= dap.locals().items()
    assert dap.value("values[63]") == 64
    assert dap.text("$kernel") == f'"main_l{dap.program.line("region")}"'
    dap.assign("term", 1003)
    assert dap.finish() == 1
    assert dap.printed("sum") == [sum(terms.values()) + 1000]


def test_a_pyopencl_kernel_stops_in_the_script_that_holds_its_text(dap):
    dap.run_to(PYOPENCL, "flip")
    assert (dap.where(), dap.value("$active_mask")) == ("flip", 0xAAAA)
    assert dap.lane_values("old") == list(range(10, 26))
    assert dap.finish() == 0


def test_a_kernel_that_no_file_holds_is_served_by_source_reference(dap):
    dap.launch(PYOPENCL.with_args("-c", PYOPENCL.source.read_text().replace("old = ", "old  = ")))
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "flip"}])
    dap.run()
    source = dap.frames()[0]["source"]
    assert source["sourceReference"] > 0
    text = dap.request("source", source=source, sourceReference=source["sourceReference"])["content"]
    assert "get_global_id" in text.split("\n")[dap.frames()[0]["line"] - 1]
    assert source["sourceReference"] in [
        entry.get("sourceReference") for entry in dap.request("loadedSources")["sources"]
    ]

    line = markers_in(text)["flip"]
    assert dap.request("setBreakpoints", source=source, breakpoints=[{"line": line}])["breakpoints"][0]["verified"]
    dap.resume()
    assert (dap.frames()[0]["line"], dap.value("$active_mask")) == (line, 0xAAAA)
    assert dap.lane_values("old") == list(range(10, 26))
    assert dap.continue_to_exit() == 0


@pytest.mark.parametrize("saved_as", [b"%s", b"\xef\xbb\xbf%s"], ids=["plain", "bom"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"], ids=["lf", "crlf"])
def test_breakpoints_bind_in_a_file_that_holds_the_kernels_text(dap, tmp_path, saved_as, newline):
    file = tmp_path / "my kernel.cl"
    file.write_bytes(saved_as % (FIXTURES / "kernels/fill.cl").read_bytes().replace(b"\n", newline))
    dap.run_to(kernel(file, "fill"), "store")
    assert dap.frames()[0]["source"]["path"] == str(file)
    assert dap.lane_values("square") == [lane * lane for lane in range(16)]


def test_build_options_cannot_optimise_variables_away(dap):
    dap.run_to(kernel("fill", "fill", "64 32 --options=-cl-fast-relaxed-math int:64"), "store")
    assert dap.lane_values("square") == [lane * lane for lane in range(16)]


def test_a_launch_from_a_callback_in_a_library_found_through_env(dap):
    dap.run_to(programs.CALLBACK, "callback", "store")
    assert dap.where() == "callback"
    dap.resume()
    assert (dap.where(), dap.lane_values("square")[-1]) == ("store", 225)
    assert dap.continue_to_exit() == 0


@pytest.mark.parametrize("width", [8, 16, 32, 64])
def test_simd_width_shows_code_that_assumes_32_lanes(dap, width):
    dap.run_to(programs.ASSUMES_32, "store", simdWidth=width)
    assert (dap.lane_values("count"), len(dap.waves())) == ([width] * width, 64 // width)
    assert dap.value("$active_mask") == 2**width - 1


@pytest.mark.parametrize(("program", "width"), [(programs.REQUIRES_8, 8), (programs.ASSUMES_32, 16)], ids=["8", "16"])
def test_the_width_is_the_kernels_own_or_else_16(dap, program, width):
    dap.run_to(program, "store", "required")
    assert len(dap.scope("Lanes")) == width


def test_lanes_past_the_end_of_a_group_have_no_values(dap):
    dap.run_to(kernel("fill", "fill", "10 10 int:10"), "store")
    assert dap.value("$active_mask") == 0x3FF
    lanes = dap.lanes("square")
    assert lanes[:10] == [str(lane * lane) for lane in range(10)]
    assert not [text for text in lanes[10:] if text[0].isdigit()]


def test_the_same_run_gives_the_same_stops(new_debugger):
    def stops():
        dap = new_debugger()
        dap.run_to(programs.REDUCE, "add", "store")
        for _ in range(7):
            yield dap.where(), dap.text("id"), dap.text("$active_mask"), [wave["name"] for wave in dap.waves()]
            if dap.where() != "store":
                dap.resume()

    assert list(stops()) == list(stops())


def test_a_kernel_breakpoint_stays_pending_until_device_code_loads(dap):
    dap.run_to(TRANSFORM, "host-before")
    breakpoint = dap.break_at("even")
    assert (breakpoint["verified"], breakpoint["reason"]) == (False, "pending")
    dap.resume()
    assert dap.latest(breakpoint)["verified"]


def test_steps_do_not_touch_a_2_gb_buffer(dap):
    dap.run_to(kernel("large", "large", "16 16 untouched:2147483648 int:16 int=536870912"), "first")
    assert dap.steps(4)[-1] == "store"
    assert dap.lane_values("sum") == [3 * lane for lane in range(16)]
    assert len(dap.children(dap.scope()["big"])) <= 1100
    dap.expect({"big[536870910]": 2})
    # Whatever cost time in proportion to the buffer would have had to make its pages resident.
    with open(f"/proc/{dap.worker_pid()}/status") as status:
        peak_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak_kib < 512 * 1024
    assert dap.finish() == 0


def test_an_accessor_to_a_part_of_a_buffer_counts_from_its_offset(dap):
    dap.launch(programs.RUNTIMES[0])
    dap.break_at("window", condition="item[0] == 1 && item[1] == 0 && item[2] == 2")
    dap.break_at("host-window")
    dap.run()
    dap.expect({"old": 53, "part[item]": 53, "part[0][1][2]": 38, "part.size()": 12, "item.get_linear_id()": 8})
    assert numbers(dap.text("triple")) == [53, 106, 159]
    assert dap.text("$kernel") == '"windows::{lambda#1}::{lambda#1}"'
    assert "out of range" in dap.lanes("part[0][0][3]")[8]
    dap.resume()
    dap.expect({"view[0][0][1]": 46, "view[0][1][1]": -102, "view.size()": 10, "cells.size()": 60})


def test_optimised_sycl_stops_and_its_values_are_right_or_missing(dap):
    dap.run_to(programs.RUNTIMES[1], "window")
    assert dap.where() == "window"
    cells = [20 * x + 5 * y + z for x in (1, 2) for y in (2, 3) for z in (1, 2, 3)]
    for expression, factor in [("old", 1), ("triple[2]", 3), ("part[item]", 1)]:
        for text, cell in zip(dap.lanes(expression), cells, strict=False):
            assert text.startswith("<") or number(text) == factor * cell, expression
