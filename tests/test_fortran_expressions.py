"""In a frame of gfortran's, expressions and values are Fortran's."""

from harness.programs import host
from harness.texts import expect_texts, outcome

ARRAYS = host("arrays")
MODERN = host("modern")


def test_operators_and_scalars(dap):
    dap.run_to(ARRAYS, "filled")
    dap.expect({"-2**2": -4, "2**3**2": 512, "2**(-1)": 0, "7/2*2.0": 6, "GRAVITY * 2d0": 19.5, "one + 1": 8})
    dap.expect({"physics::gravity": 9.75, "mod(-7, 4)": -3, "max(1, 5, 3)": 5, "aimag(z)": -2, "len(grown)": 5})
    expect_texts(dap, {"Done": ".true.", "z": "1.5 - 2i", "name": '"lane    "', "grown": '"scope"'})
    expect_texts(dap, {"name(2:3)": '"an"', "words(2)(2:)": '"de"', "name == 'lane'": "true", "name /= 'lan'": "true"})
    expect_texts(dap, {".not. 1.eq.2 .AND. done": "true", "associated(nowhere) .or. allocated(never)": "false"})


def test_arrays_have_their_own_bounds(dap):
    dap.run_to(ARRAYS, "filled")
    dap.expect({"grid(2, 3)": 23, "FIELD(-1, 2)": 2, "backwards(3)": 4, "size(grid)": 12, "lbound(field, 1)": -1})
    dap.expect({"swarm(2)%position(3)": 3, "Swarm(2)%Trail(2)": 5, "ubound(swarm(2)%trail, 1)": 2})
    expect_texts(dap, {"field": "(-1:1,1:2) {0.5, 1, 1.5, 2, 2.5, 3}", "backwards": "(1:3) {36, 16, 4}"})
    expect_texts(dap, {"grid(2, :)": "(1:4) {20, 21, 22, 23}", "grid(3:1:-2, ::3)": "(1:2,1:2) {30, 10, 33, 13}"})
    expect_texts(dap, {"shape(grid)": "{3, 4}", "row(3:2)": "(1:0) {}"})
    assert "outside 0:3" in outcome(dap, "grid(1, 4)") and "rank 2" in outcome(dap, "grid(1)")
    assert dap.locals()["never"] == "<not allocated>"
    assert dap.values(dap.scope()["grid"]) == {f"({i},{j})": str(10 * i + j) for j in range(4) for i in (1, 2, 3)}
    for child in dap.children(dap.children(dap.scope()["swarm"])["(2)"]).values():
        assert dap.text(child["evaluateName"]) == child["value"]


def test_dummy_arguments(dap):
    dap.run_to(ARRAYS, "dummies")
    expect_texts(dap, {"part": "(0:1,1:2) {20, 30, 22, 32}", "fixed": "(1:3,1:2) {10, 20, 30, 11, 21, 31}"})
    expect_texts(dap, {"rest(2:3)": "(1:2) {4, 9}", "title": '"lan"', "n": "3"})
    assert "assumed size" in dap.locals()["rest"]


def test_conditions_and_assignments(dap):
    dap.launch(ARRAYS)
    dap.break_at("fill", condition="I .eq. 2 .and. j /= 0")
    dap.break_at("filled")
    dap.run()
    assert ".ne." in outcome(dap, "i /= 2", "repl")
    dap.expect({"i": 2, "j": 1})
    dap.clear_breakpoints()
    dap.break_at("filled")
    dap.resume()
    dap.assign("backwards(2)", -1)
    outcome(dap, "name = 'it''s'", "repl")
    assert dap.finish() == 0
    assert dap.printed("row") == [1, 4, 9, -1, 25, 36] and "<it's    >" in dap.output("stdout")


def test_a_contained_procedure_sees_its_hosts_variables(dap):
    dap.launch(MODERN)
    dap.break_at("inner", condition="kept == 30")
    dap.run()
    assert "Stopped" not in dap.console()
    expect_texts(dap, {"kept": "30", "sized": "(1:2) {10, 20}", "n": "2", "text": '"deferred"'})
    assert dap.locals() == {"passed": '"deferred"', "absent": "<not allocated, associated or present>"}


def test_modules_extended_types_and_deferred_lengths(dap):
    """gfortran also gives the last statement's line to code that runs ahead of the first."""
    dap.run_to(MODERN, "end")
    dap.expect({"total": 5, "rival": 1, "other": 2, "plain": 4, "renamed": 3, "quad": 1.25, "z%im": -2})
    dap.expect({"circles(2)%id": 3, "one%id": 2, "many(2)%id": 3, "len(circles(1)%label)": 6, "radii(3)": 3.5})
    expect_texts(dap, {"circles%radius": "(1:3) {1.5, 2.5, 3.5}", "circles(1:2)%id": "(1:2) {2, 3}"})
    expect_texts(dap, {"circles(1)%label(2:3)": '"id"', "allocated(circles(0)%label)": "false"})
    middle = '{shape = {id = 2}, radius = 2.5, label = "middle"}'
    shown = dap.locals()
    assert (shown["scalar"], shown["text"], shown["one"], dap.text("one")) == ("9", '"deferred"', middle, middle)
    assert [*dap.values(dap.evaluate("many")).values()][1] == middle
    assert "not allocated" in shown["never"]
