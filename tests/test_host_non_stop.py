"""Non-stop mode on the host: threads stop, step and go one by one, and the others are left alone."""

import re

from harness.programs import host

BYSTANDER = host("bystander")


def stop_both(dap):
    """Returns the threads that take and give the token."""
    dap.launch(BYSTANDER, nonStop=True)
    dap.break_at("take")
    dap.break_at("give")
    dap.break_at("turn", logMessage="turn {round}")
    dap.start()
    dap.until(lambda: len(dap.seen("stopped")) == 2, "two stops")
    threads = {dap.where(thread=stop["threadId"]): stop["threadId"] for stop in dap.seen("stopped")}
    return threads["take"], threads["give"]


def finish(dap):
    assert dap.wait_exit(dap.go("continue", singleThread=False)) == 0
    assert dap.printed("results") == [42, 100]
    return dap.printed("disturbances")[0]


def test_running_threads_are_not_stopped_by_hits_reads_writes_calls_or_steps(dap):
    taker, giver = stop_both(dap)
    assert re.findall(r"turn (\d+)", dap.console()) == [str(turn) for turn in range(100)]
    dap.expect({"twice(4)": 8, "turns": 100}, thread=taker)
    dap.assign("turns", 100)
    assert dap.step(threadId=giver) == "given"
    assert dap.step(threadId=taker) == "taken"
    dap.step("stepIn", threadId=taker)
    dap.step("stepOut", threadId=taker)
    assert finish(dap) == 0


def test_a_step_can_wait_for_a_step_in_another_thread(dap):
    taker, giver = stop_both(dap)
    since = dap.go("next", threadId=taker)
    assert "running" in dap.refusal("next", threadId=taker)
    assert dap.where(thread=giver) == "give"
    dap.go("next", threadId=giver)
    dap.until(lambda: len(dap.seen("stopped", since)) == 2, "the ends of both steps")
    assert [dap.where(thread=thread) for thread in (taker, giver)] == ["taken", "given"]
    assert finish(dap) == 0


def test_a_pause_stops_one_thread_and_ends_its_step(dap):
    taker, giver = stop_both(dap)
    dap.go("next", threadId=taker)
    stop = dap.wait_stop(dap.go("pause", threadId=taker))
    assert (stop["threadId"], stop["reason"]) == (taker, "pause")
    assert "main" in dap.functions(taker) and dap.where(thread=giver) == "give"
    assert finish(dap) == 0


def test_the_sleeper_notices_when_it_is_stopped(dap):
    taker, giver = stop_both(dap)
    (sleeper,) = {thread["id"] for thread in dap.threads()} - {taker, giver}
    while True:
        dap.wait_stop(dap.go("pause", threadId=sleeper))
        if "epoll_wait" in dap.functions(sleeper) and dap.value("(long)$rax", thread=sleeper) < 0:
            break
        dap.go("continue", threadId=sleeper)
    assert finish(dap) > 0
