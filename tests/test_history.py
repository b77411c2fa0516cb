"""Data breakpoints, going backwards, origins and the order of waves, on the built-in GPU."""

import random

import pytest

from harness.programs import FUNCTOR, TRANSFORM, kernel

# Long enough for several checkpoints.
LONG = 4000


def churn(turns=6):
    return kernel("history", "churn", f"96 32 int:96 int:8 int={turns}")


def watch(dap, expression, access="write", **options):
    info = dap.request("dataBreakpointInfo", name=expression, frameId=dap.frame_id())
    wanted = [{"dataId": info["dataId"], "accessType": access, **options}]
    assert dap.request("setDataBreakpoints", breakpoints=wanted)["breakpoints"][0]["verified"]


def stop_in(dap, program, marker, condition, **keys):
    dap.launch(program, **keys)
    dap.break_at(marker, condition=condition)
    dap.run()
    dap.clear_breakpoints()


def memory(dap, expression, count):
    reference = dap.evaluate(expression)["memoryReference"]
    return dap.request("readMemory", memoryReference=reference, count=count)["data"]


def everything(dap):
    """Where every wave is, what its lanes hold, and all of memory."""
    waves = [wave["id"] for wave in dap.waves()]
    places = [dap.frames(wave)[0]["instructionPointerReference"] for wave in waves]
    values = [dap.lanes(name, thread=wave) for wave in waves for name in ("value", "turn", "tile[slot]")]
    return places, values, memory(dap, "out", 4 * 96), memory(dap, "tickets", 4 * 8)


@pytest.mark.parametrize(("expression", "item"), [("out[70]", 70), ("tile[20]", 52), ("value", 37)])
def test_a_data_breakpoint_focuses_the_writer(dap, expression, item):
    dap.run_to(churn(), "churn-value")
    dap.clear_breakpoints()
    dap.command("/focus 37")
    watch(dap, expression)
    assert dap.resume()["reason"] == "data breakpoint"
    assert dap.value("id") == item
    assert dap.value(expression) == dap.value("value")


def test_a_data_breakpoint_on_reading_takes_a_condition(dap):
    dap.run_to(churn(), "churn-value")
    dap.clear_breakpoints()
    watch(dap, "out[70]", "read", condition="turn == 4")
    assert dap.resume()["reason"] == "data breakpoint"
    dap.expect({"id": 70, "turn": 4})


def test_steps_back_retrace_the_steps_forward(dap):
    stop_in(dap, churn(), "churn-tile", "id == 37 && turn == 1")
    visited = []
    for _ in range(12):
        visited.append((dap.where(), dap.text("value"), dap.text("out[37]")))
        dap.step()
    for expected in reversed(visited):
        assert (dap.step("stepBack"), dap.text("value"), dap.text("out[37]")) == expected
    assert dap.value("id") == 37


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_going_back_and_forward_restores_every_lane_and_byte(dap, seed):
    # The seed picks both the order of the waves and the turns at which one work-item stops.
    chance = random.Random(seed)
    turns, item = chance.sample(range(LONG // 2), 3), chance.randrange(96)
    dap.launch(churn(LONG), scheduleSeed=seed)
    dap.break_at("churn-out", condition=f"id == {item} && ({' || '.join(f'turn == {turn}' for turn in turns)})")
    dap.run()
    first = dap.lanes("value")
    dap.resume()
    second = dap.lanes("value")
    dap.resume()
    last = everything(dap)
    for expected in (second, first):
        dap.wait_stop(dap.go("reverseContinue"))
        assert (dap.where(), dap.value("id"), dap.lanes("value")) == ("churn-out", item, expected)
    assert everything(dap) != last
    dap.resume()
    assert dap.lanes("value") == second
    dap.resume()
    assert everything(dap) == last


def test_the_start_of_history_says_so_and_nothing_prints_twice(dap):
    stop_in(dap, churn(), "churn-last", "id == 95")
    stop = dap.wait_stop(dap.go("reverseContinue"))
    assert "history" in (stop.get("description", "") + stop.get("text", "") + dap.console()).lower()
    assert dap.continue_to_exit() == 0
    assert dap.output("stdout").count("turn 1") == 1


def test_reverse_continue_finds_the_write_that_a_data_breakpoint_watches(dap):
    stop_in(dap, churn(LONG), "churn-last", "id == 5")
    watch(dap, "out[9]")
    assert dap.wait_stop(dap.go("reverseContinue"))["reason"] == "data breakpoint"
    dap.expect({"id": 9, "turn": LONG - 1})


def test_changing_a_value_drops_the_future(dap):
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
def test_origin_goes_to_the_last_write(dap, expression, item):
    stop_in(dap, churn(LONG), "churn-last", "id == 5")
    value, since = dap.value(expression), len(dap.events)
    dap.request("evaluate", expression=f"/origin {expression}", frameId=dap.frame_id(), context="repl")
    dap.wait_stop(since)
    dap.expect({"id": item, expression: value})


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


def test_history_stays_within_its_budget_by_forgetting_its_start(dap):
    stop_in(dap, churn(4 * LONG), "churn-last", "id == 5", historyMiB=1)
    assert "historyMiB" in dap.command("/origin slot")
    dap.wait_stop(dap.go("reverseContinue"))
    assert dap.value("out[5]") != 0


def test_with_no_history_it_says_how_to_get_some(dap):
    dap.run_to(TRANSFORM, "store", historyMiB=0)
    assert "historyMiB" in dap.response(dap.send("stepBack", threadId=dap.thread))["message"]


def test_a_seed_gives_an_order_of_its_own_and_always_the_same(new_debugger):
    results = []
    for seed in (7, 7, 8):
        dap = new_debugger()
        dap.launch(churn(), scheduleSeed=seed)
        assert dap.run_to_exit() == 0
        results.append(dap.printed("arg0"))
    assert results[0] == results[1] != results[2]


def test_history_ends_where_the_host_changed_what_the_dispatch_read(dap):
    stop_in(dap, FUNCTOR, "add", "id == 5")
    wave, main = dap.thread, dap.host_threads()[0]["id"]
    depth = next(depth for depth, name in enumerate(dap.functions(main)) if name.startswith("run"))
    dap.request("setExpression", expression="x[5]", value="100", frameId=dap.frame_id(depth, main))
    dap.wait_stop(dap.go("stepBack", threadId=wave))
    assert "cannot be replayed" in dap.console()
    assert (dap.value("scaled"), dap.finish()) == (15, 0)
