"""Data breakpoints, going backwards, origins and the order of waves, on the built-in GPU."""

import dataclasses
import lzma
import random
import re

import pytest

from harness import hip, programs
from harness.paths import BUILT, FIXTURES, LANESCOPE, ROOT
from harness.programs import FUNCTOR, TRANSFORM, Program, kernel


@dataclasses.dataclass
class Churn:
    """The same kernel in one instruction set or the other."""

    is_hip: bool

    @property
    def long(self):
        """Enough turns for several checkpoints."""
        return 1000 if self.is_hip else 4000

    def __call__(self, turns=6):
        if self.is_hip:
            return hip.program("history", turns)
        return kernel("history", "churn", f"96 32 int:96 int:8 int={turns}")


@pytest.fixture(params=["spirv", "gfx12"])
def churn(request):
    return Churn(request.param == "gfx12")


@pytest.fixture(params=["spirv", "gfx12"])
def helped(request):
    return (
        kernel("history", "helped", "96 96 int:96 int:8")
        if request.param == "spirv"
        else hip.program("history", "helped")
    )


def go_back(dap):
    return dap.wait_stop(dap.go("reverseContinue"))


def go_to_origin(dap, expression):
    since = len(dap.events)
    answer = dap.request("evaluate", expression=f"/origin {expression}", frameId=dap.frame_id(), context="repl")
    dap.wait_stop(since)
    return answer["result"]


def watch(dap, expression, access="write", **options):
    info = dap.request("dataBreakpointInfo", name=expression, frameId=dap.frame_id())
    wanted = [{"dataId": info["dataId"], "accessType": access, **options}]
    assert dap.request("setDataBreakpoints", breakpoints=wanted)["breakpoints"][0]["verified"]
    return wanted


def changes(dap):
    found = re.findall(r"(?:changed from (-?\d+) to|first assigned, as) (-?\d+)", dap.console())
    return [(int(old) if old else None, int(new)) for old, new in found]


def stop_in(dap, program, marker, condition, **keys):
    dap.launch(program, **keys)
    dap.break_at(marker, condition=condition)
    dap.run()
    dap.clear_breakpoints()


def memory(dap, expression, count):
    reference = dap.evaluate(expression)["memoryReference"]
    return dap.request("readMemory", memoryReference=reference, count=count)["data"]


def lanes_of(dap, frame, name):
    response = dap.response(dap.send("evaluate", expression=f"$lanes({name})", frameId=frame, context="watch"))
    return dap.values(response["body"]) if response["success"] else response["message"]


def everything(dap):
    """Where every wave is, what its lanes hold, and all of memory."""
    waves = [wave["id"] for wave in dap.waves()]
    places = [[frame["instructionPointerReference"] for frame in dap.frames(wave)] for wave in waves]
    # A wave may be in a function of its runtime, or not yet as far as a variable.
    kernel_frames = [dap.frame_id(-1, wave) for wave in waves]
    values = [lanes_of(dap, frame, name) for frame in kernel_frames for name in ("value", "turn", "tile[slot]")]
    return places, values, memory(dap, "out", 4 * 96), memory(dap, "tickets", 4 * 8)


@pytest.mark.parametrize(("expression", "item"), [("out[70]", 70), ("tile[20]", 52), ("value", 37)])
def test_a_data_breakpoint_focuses_the_writer(dap, churn, expression, item):
    dap.run_to(churn(), "churn-value")
    dap.clear_breakpoints()
    dap.command("/focus 37")
    watch(dap, expression)
    assert dap.resume()["reason"] == "data breakpoint"
    assert dap.value("id") == item
    assert dap.value(expression) == dap.value("value")


def test_a_data_breakpoint_on_reading_takes_a_condition(dap, churn):
    dap.run_to(churn(), "churn-value")
    dap.clear_breakpoints()
    watch(dap, "out[70]", "read", condition="turn == 4")
    assert dap.resume()["reason"] == "data breakpoint"
    dap.expect({"id": 70, "turn": 4})


@pytest.mark.parametrize("history", [0, 512])
def test_a_data_breakpoint_shows_the_element_of_the_lane_that_its_condition_picks(dap, churn, history):
    stop_in(dap, churn(), "churn-value", "id < 32", historyMiB=history)
    watch(dap, "tile", condition="id == 21", hitCondition="1")
    dap.resume()
    assert "tile[21] changed from 0 to 21" in dap.console() and dap.value("id") == 21


def test_a_data_breakpoint_focuses_the_lane_whose_value_stays(dap):
    source = FIXTURES / "checks/kernels.cl"
    arguments = (source, "same_cell", 64, 32, "--options=-cl-std=CL2.0 -DFIXED=0", "int:64", "int:64")
    stop_in(dap, kernel(source, "same_cell").with_args(*arguments), "same_cell", "true")
    watch(dap, "out[36]")
    dap.resume()
    assert "from 0 to 37" in dap.console() and dap.value("$global.x") == 37


def test_a_data_breakpoint_stops_for_each_wave_s_write_before_the_next(dap, helped):
    stop_in(dap, helped, "helped-first", "true")
    watch(dap, "tickets[0]")
    width = len(dap.lanes("$global.x"))
    for before in range(0, 96, width):
        dap.resume()
        assert (changes(dap)[-1], dap.value("tickets[0]", depth=-1)) == ((before, before + width), before + width)
    for after in range(96 - width, 0, -width):
        go_back(dap)
        assert (changes(dap)[-1], dap.value("tickets[0]", depth=-1)) == ((after - width, after), after)


@pytest.mark.parametrize(("expression", "item"), [("out[1]", 1), ("tile[80]", 70)], ids=["its wave", "at a barrier"])
def test_a_step_ends_at_another_work_item_s_access(dap, helped, expression, item):
    stop_in(dap, helped, "helped-first", "true")
    watch(dap, expression)
    while dap.wait_stop(dap.go("next"))["reason"] == "step":
        assert dap.value("$global.x") == 0
    assert (dap.stop["reason"], dap.value("$global.x"), len(changes(dap))) == ("data breakpoint", item, 1)
    assert dap.wait_stop(dap.go("next"))["reason"] == "step"
    assert len(changes(dap)) == 1


def test_a_write_to_several_elements_shows_those(dap):
    stop_in(dap, kernel("history", "helped", "96 96 int:96 int:8"), "helped-first", "true")
    watch(dap, "tile")
    dap.resume()
    assert "tile, in elements 80 to 83, changed from {0, 0, 0, 0} to {1, 2, 3, 4}" in dap.console()


def test_an_atomic_in_a_runtime_s_header_counts_as_the_line_that_called_it(dap):
    program = hip.program("history", "helped")
    stop_in(dap, program, "helped-first", "true")
    watch(dap, "tickets[0]", condition="id == 40 && sum == 3 * (3 * id + 18)")
    dap.resume()
    assert dap.value("$global.x") == 40 and "condition" not in dap.console()
    dap.request("setDataBreakpoints", breakpoints=[])
    dap.break_at("helped-out")
    dap.resume()
    place = f"(95,0,0) at history.hip:{program.line('helped-ticket')},"
    assert place in go_to_origin(dap, "tickets[0]")
    dap.clear_breakpoints()
    dap.break_at("host-after")
    dap.resume()
    assert place in dap.command("/origin tickets[0]")


def test_a_data_breakpoint_on_a_local_ends_with_its_function(dap, helped):
    stop_in(dap, helped, "add_two", "$global.x == 37")
    wanted = watch(dap, "total")
    dap.resume()
    dap.break_at("helped-out")
    assert dap.resume()["reason"] == "breakpoint"
    assert changes(dap) == [(10, 12)]
    assert "total is no longer watched" in dap.console()
    # An editor sends its whole list whenever that changes.
    (resent,) = dap.request("setDataBreakpoints", breakpoints=wanted)["breakpoints"]
    assert not resent["verified"] and "has returned" in resent["message"]


def test_the_first_write_to_a_local_has_no_old_value(dap):
    stop_in(dap, kernel("history", "helped", "96 96 int:96 int:8"), "triple", "start == 37")
    watch(dap, "product")
    dap.resume()
    dap.resume()
    assert changes(dap) == [(None, 111), (111, 116)]


def test_going_backwards_a_watched_local_is_not_taken_for_another_function_s(dap, helped):
    stop_in(dap, helped, "add_two", "$global.x == 37 && start == 11")
    watch(dap, "total")
    while go_back(dap)["reason"] == "data breakpoint":
        assert dap.functions()[0] == "add_two"
    assert [new for _, new in changes(dap)] == [11, 12, 10]
    while len(changes(dap)) < 7:
        dap.resume()
    assert [new for _, new in changes(dap)[3:]] == [10, 12, 11, 13]
    assert dap.continue_to_exit() == 0


def test_steps_back_retrace_the_steps_forward(dap, churn):
    stop_in(dap, churn(), "churn-tile", "id == 37 && turn == 1")
    visited = []
    for _ in range(12):
        visited.append((dap.where(), dap.text("value"), dap.text("out[37]")))
        dap.step()
    for expected in reversed(visited):
        assert (dap.step("stepBack"), dap.text("value"), dap.text("out[37]")) == expected
    assert dap.value("id") == 37


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_going_back_and_forward_restores_every_lane_and_byte(dap, churn, seed):
    # The seed picks both the order of the waves and the turns at which one work-item stops.
    chance = random.Random(seed)
    turns, item = chance.sample(range(churn.long // 2), 3), chance.randrange(96)
    dap.launch(churn(churn.long), scheduleSeed=seed)
    dap.break_at("churn-out", condition=f"id == {item} && ({' || '.join(f'turn == {turn}' for turn in turns)})")
    dap.run()
    first = dap.lanes("value")
    dap.resume()
    second = dap.lanes("value")
    dap.resume()
    last = everything(dap)
    for expected in (second, first):
        go_back(dap)
        assert (dap.where(), dap.value("id"), dap.lanes("value")) == ("churn-out", item, expected)
    assert everything(dap) != last
    dap.resume()
    assert dap.lanes("value") == second
    dap.resume()
    assert everything(dap) == last


def test_a_check_that_is_turned_on_late_says_what_it_misses_and_leaves_the_past_alone(dap, helped):
    stop_in(dap, helped, "helped-out", "true")
    before = dap.lanes("sum")
    dap.set_filters("gpu/race", "gpu/uninitialized", "gpu/nan")
    dap.wait_output("Restart to check all of it")
    dap.break_at("helped-out")
    go_back(dap)
    dap.resume()
    assert (dap.lanes("sum"), dap.value("tickets[0]")) == (before, 96)
    assert "replayed" not in dap.console()


def test_the_start_of_history_says_so_and_nothing_prints_twice(dap, churn):
    stop_in(dap, churn(), "churn-last", "id == 95")
    stop = go_back(dap)
    assert "history" in (stop.get("description", "") + stop.get("text", "") + dap.console()).lower()
    assert dap.continue_to_exit() == 0
    assert dap.output("stdout").count("turn 1") == 1


def test_reverse_continue_finds_the_write_that_a_data_breakpoint_watches(dap, churn):
    stop_in(dap, churn(churn.long), "churn-last", "id == 5")
    watch(dap, "out[9]")
    assert go_back(dap)["reason"] == "data breakpoint"
    dap.expect({"id": 9, "turn": churn.long - 1})


def test_changing_a_value_drops_the_future(dap, churn):
    stop_in(dap, churn(), "churn-last", "id == 5")
    dap.step()
    assert dap.step("stepBack") == "churn-last"
    dap.assign("out[5]", 4242)
    assert dap.continue_to_exit() == 0
    assert dap.printed("arg0")[5] == -4242


def test_it_goes_back_from_a_fault_to_mend_its_cause(dap):
    dap.run_to(kernel("machine", "late_fault", "64 32 --options=-cl-std=CL2.0 int:64"))
    while dap.step("stepBack") != "before_fault":
        pass
    assert dap.step() == "late_fault"
    dap.assign("index", 37)
    assert dap.continue_to_exit() == 0


@pytest.mark.parametrize(("expression", "item"), [("out[9]", 9), ("tile[20]", 20), ("slot", 5)])
def test_origin_goes_to_the_last_write(dap, churn, expression, item):
    stop_in(dap, churn(churn.long), "churn-last", "id == 5")
    value = dap.value(expression)
    go_to_origin(dap, expression)
    dap.expect({"id": item, expression: value})


def test_origin_does_not_take_another_function_s_write_for_that_of_a_local(dap, helped):
    stop_in(dap, helped, "triple", "start == 37")
    assert "has written it" in dap.command("/origin product")
    dap.step()
    assert f":{helped.line('triple')}," in go_to_origin(dap, "product")


def test_origin_names_the_copy_that_filled_a_buffer(dap):
    dap.run_to(TRANSFORM, "store")
    assert "clCreateBuffer" in dap.command("/origin in[3]")


def test_origin_from_the_host_names_the_work_item_and_its_line(dap):
    dap.run_to(FUNCTOR, "host-after")
    origin = dap.command("/origin y[21]")
    assert "(21,0,0)" in origin and f"functor.hpp:{FUNCTOR.line('add')}" in origin


def test_origin_follows_a_copy_that_was_read_back(dap):
    dap.run_to(TRANSFORM, "host-after")
    origin = dap.command("/origin output[37]")
    assert "(37,0,0)" in origin and f"transform.cl:{TRANSFORM.line('store')}" in origin
    assert "data breakpoint" in dap.refusal("evaluate", expression="/origin input[3]", context="repl")


def test_history_stays_within_its_budget_by_forgetting_its_start(dap, churn):
    stop_in(dap, churn(4 * churn.long), "churn-last", "id == 5", historyMiB=1)
    assert "historyMiB" in dap.command("/origin slot")
    go_back(dap)
    assert dap.value("out[5]", depth=-1) != 0


def test_with_no_history_it_says_how_to_get_some(dap):
    dap.run_to(TRANSFORM, "store", historyMiB=0)
    assert "historyMiB" in dap.response(dap.send("stepBack", threadId=dap.thread))["message"]


def test_a_seed_gives_an_order_of_its_own_and_always_the_same(new_debugger, churn):
    results = []
    for seed in (7, 7, 8):
        dap = new_debugger()
        dap.launch(churn(), scheduleSeed=seed)
        assert dap.run_to_exit() == 0
        results.append(dap.printed("arg0"))
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize("seed", [0, 7])
def test_a_breakpoint_that_never_stops_leaves_the_order_alone(new_debugger, churn, seed):
    plain, trapped = new_debugger(), new_debugger()
    for dap in (plain, trapped):
        dap.launch(churn(), scheduleSeed=seed)
    trapped.break_at("churn-ticket", condition="id == 1000")
    assert (plain.run_to_exit(), trapped.run_to_exit()) == (0, 0)
    assert plain.printed("arg0") == trapped.printed("arg0")


def test_with_a_seed_a_stop_leaves_the_order_alone(new_debugger, churn):
    plain, stopped = new_debugger(), new_debugger()
    plain.launch(churn(), scheduleSeed=7)
    stop_in(stopped, churn(), "churn-tile", "id == 37 && turn == 1", scheduleSeed=7)
    assert (plain.run_to_exit(), stopped.continue_to_exit()) == (0, 0)
    assert plain.printed("arg0") == stopped.printed("arg0")


def test_origin_looks_through_a_mapping_and_notices_the_host_s_stores(dap):
    sources = (FIXTURES / "opencl/mapped.c", FIXTURES / "kernels/history.cl")
    dap.run_to(Program("mapped", BUILT / "opencl/mapped", sources), "mapped", "copied", "answered")
    assert "work-item (5,0,0)" in dap.command("/origin view[5]")
    assert "the host has changed it" in dap.command("/origin view[7]")
    dap.resume()
    assert "work-item (5,0,0)" in dap.command("/origin copy[5]")
    assert "the host has changed it" in dap.refusal("evaluate", expression="/origin copy[7]", context="repl")
    dap.resume()
    assert dap.value("words[2]") == 42
    assert "the host has changed it" in dap.command("/origin words[2]")


def test_history_ends_where_the_host_changed_what_the_dispatch_read(dap):
    stop_in(dap, FUNCTOR, "add", "id == 5")
    wave, main = dap.thread, dap.host_threads()[0]["id"]
    depth = next(depth for depth, name in enumerate(dap.functions(main)) if name.startswith("run"))
    dap.request("setExpression", expression="x[5]", value="100", frameId=dap.frame_id(depth, main))
    dap.wait_stop(dap.go("stepBack", threadId=wave))
    assert "cannot be replayed" in dap.console()
    assert (dap.value("scaled"), dap.finish()) == (15, 0)


def test_a_breakpoint_in_machine_code_comes_after_the_lines_above_it(dap):
    # The compiler labels a constant that both lines use with the second.
    stop_in(dap, hip.program("window"), "window-sum", "id == 37")
    assert dap.value("tile[slot]") == 37
    assert dap.steps(3, "stepBack") == ["window-wait", "window-load", "window-from"]
    assert dap.steps(3) == ["window-load", "window-wait", "window-sum"]


def test_a_hit_count_picks_the_same_passes_in_both_directions(dap, churn):
    dap.launch(churn(12))
    dap.break_at("churn-out", condition="id == 37", hitCondition="% 3")
    dap.run()
    turns = [dap.value("turn")]
    for command in ["continue"] * 2 + ["reverseContinue"] * 2 + ["continue"] * 3:
        dap.wait_stop(dap.go(command))
        turns.append(dap.value("turn"))
    assert turns == [2, 5, 8, 5, 2, 5, 8, 11]


def test_passes_in_a_dropped_future_are_not_counted(dap, churn):
    dap.launch(churn(12))
    dap.break_at("churn-out", condition="id == 37", hitCondition="% 3")
    dap.run()
    dap.resume()
    while dap.value("turn") > 3:
        dap.step("stepBack")
    dap.assign("value", 1)
    dap.resume()
    assert dap.value("turn") == 5


def test_a_hit_count_that_is_set_in_the_past_counts_from_there(dap, churn):
    stop_in(dap, churn(12), "churn-last", "id == 37")
    go_back(dap)
    dap.break_at("churn-out", condition="id == 37", hitCondition="4")
    dap.resume()
    dap.expect({"id": 37, "turn": 3})


@pytest.mark.parametrize("program", [programs.FLOW["uneven"], *hip.roles("")["uneven"]], ids=["spirv", "gfx12"])
def test_a_step_back_stops_once_on_the_head_of_a_loop(dap, program):
    stop_in(dap, program, "uneven-end", "id == 2")
    visited = [(dap.step("stepBack"), dap.value("turns")) for _ in range(5)]
    test, body = "uneven-test", "uneven-body"
    assert visited == [(test, 2), (body, 1), (test, 1), (body, 0), (test, 0)]


def test_old_checkpoints_are_thinned_before_the_start_is_forgotten(dap):
    # It passes some forty checkpoints, and the budget holds five.
    program = kernel("history", "ponder", "16 16 int:16 int=600000")
    stop_in(dap, program, "ponder-last", "first == 6", historyMiB=1)
    go_to_origin(dap, "first")
    dap.expect({"first": 6, "$global.x": 5})
    assert dap.frames()[0]["line"] - program.line("ponder-first") in range(3)
    assert dap.continue_to_exit() == 0
    assert dap.printed("arg0") == [599999 // 1024 * 1024] * 16


@pytest.mark.parametrize("program", [programs.ENDLESS, *hip.roles("")["endless"]], ids=["spirv", "gfx12"])
def test_a_kernel_that_never_ends_is_paused_and_goes_back(dap, program):
    dap.run_to(program, "first", historyMiB=1)
    dap.clear_breakpoints()
    dap.go("continue")
    dap.pause()
    dap.wait_stop(dap.go("reverseContinue", threadId=dap.waves()[0]["id"]))
    assert "history" in str(dap.stop).lower() + dap.console().lower()


@pytest.mark.parametrize("language", ["sycl", "hip"])
def test_the_walk_from_a_wrong_output_to_its_cause(dap, language):
    """As docs/checks.md tells it. The kernel sums neighbours, and one work-item has loaded the wrong one."""
    program = (
        hip.program("window")
        if language == "hip"
        else Program("window", BUILT / language / "window", (FIXTURES / language / "window.cpp",))
    )
    dap.run_to(program, "host-after")
    assert dap.value("sums[37]") == 43

    origin = dap.command("/origin sums[37]")
    assert f":{program.line('window-sum')}" in origin
    launch, item = re.findall(r"launch (\d+)", origin)[0], re.findall(r"\((\d+),0,0\)", origin)[0]
    dap.clear_breakpoints()
    dap.break_at("window-sum", condition=f"$dispatch == {launch} && $global.x == {item}")
    since = len(dap.events)
    dap.request("restart")
    dap.wait_stop(since)
    dap.expect({"id": 37, "tile[slot]": 37, "tile[slot + 1]": 6})

    go_to_origin(dap, "tile[slot + 1]")
    dap.expect({"id": 38, "from": 6})
    go_to_origin(dap, "from")
    assert dap.step("stepBack") == "window-from"


def test_in_a_dump_going_backwards_says_which_gpu_can(tmp_path):
    dump = tmp_path / "core.nvcudmp"
    dump.write_bytes(lzma.decompress((ROOT / "tests/cuda/dumps/ledger.nvcudmp.xz").read_bytes()))
    commands = ["--ex=reverse-next", "--ex=reverse-continue", "--ex=/origin *(int *)0x1000"]
    result = programs.execute([LANESCOPE, "debug", "--batch", "--core", dump, *commands])
    assert (result.stdout + result.stderr).count('launch with `"gpu": "builtin"`') == len(commands)
