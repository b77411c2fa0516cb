"""Crowds of threads, non-stop mode, data breakpoints, calls, and leaving a line other than by its end."""

import pytest

from harness.programs import host

CROWD = host("crowd")
LEAPS = host("leaps")


def test_200_threads_each_stop_once(dap):
    dap.launch(CROWD)
    dap.break_at("arrive")
    since, tickets = dap.start(), []
    for _ in range(200):
        dap.wait_stop(since)
        tickets.append(dap.value("ticket"))
        since = dap.go("continue")
    assert (dap.wait_exit(since), sorted(tickets)) == (0, list(range(200)))


def test_200_threads_stop_and_go_one_by_one_in_non_stop_mode(dap):
    dap.launch(CROWD, nonStop=True)
    dap.break_at("arrive")
    dap.start()
    dap.until(lambda: len(dap.seen("stopped")) == 200, "200 stops")
    stops = dap.seen("stopped")
    assert not any(stop.get("allThreadsStopped") for stop in stops)
    threads = {dap.value("ticket", thread=stop["threadId"]): stop["threadId"] for stop in stops}
    assert sorted(threads) == list(range(200))

    since = dap.go("continue", threadId=threads.pop(7), singleThread=True)
    dap.wait("thread", since)
    dap.expect({"seats[7]": 7, "seats[8]": 0}, thread=threads[8])
    assert dap.step(threadId=threads[150]) != "arrive"
    for thread in threads.values():
        since = dap.go("continue", threadId=thread, singleThread=True)
    assert (dap.wait_exit(since), len(dap.seen("stopped"))) == (0, 201)
    assert dap.printed("total") == [sum(range(200))]


def watch(dap, *expressions, access="write"):
    infos = [dap.request("dataBreakpointInfo", name=name, frameId=dap.frame_id()) for name in expressions]
    wanted = [{"dataId": info["dataId"], "accessType": access} for info in infos]
    return dap.request("setDataBreakpoints", breakpoints=wanted)["breakpoints"]


def test_a_data_breakpoint_covers_later_threads(dap):
    dap.run_to(CROWD, "start")
    watch(dap, "last")
    assert dap.resume()["reason"] == "data breakpoint"
    dap.expect({"ticket": 150, "last": 150})
    assert dap.continue_to_exit() == 0


def test_a_read_breakpoint_passes_writes(dap):
    dap.run_to(CROWD, "start")
    watch(dap, "seats[9]", access="read")
    dap.resume()
    assert (dap.functions()[0], dap.value("i")) == ("main", 9)


def test_a_fifth_data_breakpoint_is_refused_with_the_reason(dap):
    dap.run_to(CROWD, "start")
    *taken, fifth = watch(dap, *(f"seats[{seat}]" for seat in range(5)))
    assert all(breakpoint["verified"] for breakpoint in taken)
    assert not fifth["verified"] and "4 debug registers" in fifth["message"]


def test_calls_pass_every_kind_of_value(dap):
    dap.run_to(host("callees"), "ready", "twice")
    dap.expect({"twice(21)": 42, "digits(1, 2, 3, 4, 5, 6, 7, 8)": 87654321, 'length("lanes")': 5, "halved(5)": 2.5})
    dap.expect({"scaled(pair, 2).weight": 40, "reversed(row).items[0]": 4, "sum(3, 1.5, kept, 2.0)": 103.5})
    assert dap.continue_to_exit() == 0
    assert (dap.printed("ready"), dap.printed("calls")) == ([121], [1])


def test_a_call_that_faults_or_hangs_is_undone_and_a_hover_makes_none(dap):
    dap.run_to(host("callees"), "ready")
    assert "SIGSEGV" in dap.refusal("evaluate", expression="crash()", frameId=dap.frame_id(), context="repl")
    assert dap.refusal("evaluate", expression="twice(1)", frameId=dap.frame_id(), context="hover")
    hanging = dap.send("evaluate", expression="hang()", frameId=dap.frame_id(), context="repl")
    dap.wait("progressStart", len(dap.events))
    dap.request("cancel", requestId=hanging)
    assert not dap.response(hanging)["success"]
    assert (dap.where(), dap.continue_to_exit()) == ("ready", 0)
    assert (dap.printed("ready"), dap.printed("calls")) == ([121], [0])


def test_the_throw_filter_shows_the_thrower_and_the_type(dap):
    dap.launch(LEAPS)
    dap.set_filters("cpp/throw")
    assert dap.run()["reason"] == "exception"
    assert dap.where(dap.functions().index("refuse")) == "throw"
    assert "range_error" in str(dap.request("exceptionInfo", threadId=dap.thread))


def test_a_step_over_a_throw_ends_in_the_handler(dap):
    dap.run_to(LEAPS, "try")
    assert dap.step() in {"catch", "caught"}


def test_a_step_over_a_longjmp_ends_where_it_lands(dap):
    dap.run_to(LEAPS, "call-leap")
    assert dap.step() in {"setjmp", "nested"}


def test_a_step_enters_the_chosen_call(dap):
    dap.run_to(LEAPS, "nested")
    targets = dap.request("stepInTargets", frameId=dap.frame_id())["targets"]
    assert [target["label"].split("(")[0] for target in targets] == ["inner", "outer"]
    assert (dap.step("stepIn", targetId=targets[1]["id"]), dap.value("value")) == ("outer", 4)


def test_a_step_out_shows_the_returned_value(dap):
    dap.run_to(LEAPS, "outer")
    dap.step("stepOut")
    assert [value for name, value in dap.locals().items() if "return" in name.lower()] == ["40"]


def test_a_thread_that_is_taken_away_from_its_fault_lives_on(dap):
    dap.launch(host("signals", "crash"), signals={"SIGUSR1": "pass"})
    assert dap.run()["text"] == "SIGSEGV"
    dap.command("/return")
    assert (dap.continue_to_exit(), dap.printed("handled")) == (0, [1])


def test_a_jump_skips_a_line(dap):
    dap.run_to(LEAPS, "skipped")
    (target,) = dap.request("gotoTargets", source={"path": str(LEAPS.source)}, line=LEAPS.line("print"))["targets"]
    assert (dap.step("goto", targetId=target["id"]), dap.continue_to_exit()) == ("print", 0)
    assert dap.printed("results") == [1, 40]


@pytest.mark.parametrize(("marker", "nested"), [("inner", 70), ("outer", 7)])
def test_a_forced_return_gives_the_caller_the_value(dap, marker, nested):
    dap.run_to(LEAPS, marker)
    dap.command("/return 7")
    assert (dap.where(), dap.continue_to_exit()) == ("nested", 0)
    assert dap.printed("results") == [1001, nested]


def test_a_write_beside_a_watched_bit_field_does_not_stop(dap):
    dap.run_to(LEAPS, "bits")
    watch(dap, "flags.high")
    assert "changed from 2 to 3" in dap.resume()["description"]
