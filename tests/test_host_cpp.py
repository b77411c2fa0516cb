"""Names mean what they mean to the C++ compiler, and values read as what they stand for."""

import pytest

from harness.programs import host
from harness.texts import expect_texts, outcome


@pytest.fixture(params=["gcc", "clang", "libcxx"])
def program(request):
    return host(f"idioms-{request.param}")


def test_names_follow_using_classes_and_templates(dap, program):
    dap.run_to(program, "using", "method", "template")
    dap.expect({"used": 3, "rival": 4, "::rival": 1, "hidden": 6, "::hidden": 2, "next(1)": 2})
    dap.expect({"versioned": 5, "library::versioned": 5, "shorter::used": 3})
    dap.expect({"rival": 1}, depth=1)
    assert "no `used`" in dap.refusal("evaluate", expression="used", frameId=dap.frame_id(1))
    dap.resume()
    dap.expect({"made": 7, "this->made": 7, "Both::made": 7})
    dap.resume()
    dap.expect({"N": 3, "K": -2, "sizeof(T)": 2, "sizeof(U)": 8, "(T)2.5": 2})
    # The maths library has a table of this name to itself.
    assert "no `T`" in dap.refusal("evaluate", expression="T", frameId=dap.frame_id(1))


def test_pointers_to_bases_compare_convert_and_show_their_objects(dap, program):
    dap.run_to(program, "end")
    expect_texts(dap, {"virtual_base == &both": "true", "&second == second_base": "true", "&both != to_typed": "true"})
    dap.expect({"((Base *)&both)->base": 1, "(Base *)(Both *)0": 0, "both.made": 7})
    dap.expect({"(0 ? second_base : &second)->other": 2, "(1 ? &both : to_typed)->base": 1})
    expect_texts(dap, {"member": "&Other::other", "no_member": "nullptr"})
    assert dap.text("method").endswith("<Both::own>")
    assert dap.values(dap.evaluate("to_typed")) == {"base": "1", "typed": "8"}
    assert dap.values(dap.evaluate("to_private")) == {"base": "1", "secret": "9"}


def test_a_pointer_to_a_base_is_assigned_the_address_of_that_base(dap, program):
    dap.run_to(program, "end")
    for assignment in ("second_base = nullptr", "second_base = &second", "to_typed = (Base *)&both"):
        dap.evaluate(assignment, context="repl")
    dap.expect({"second_base->other": 2, "to_typed->base": 1})
    refusal = dap.refusal("evaluate", expression="to_private = &both", frameId=dap.frame_id(), context="repl")
    assert "virtual base" in refusal


def test_wide_strings_wide_floats_and_iterators(dap, program):
    dap.run_to(program, "end")
    expect_texts(dap, {"narrow": '"lane"', "wide": 'L"wide é"', "utf16": 'u"pair 😀"', "nothing": "{}"})
    assert dap.text("utf32").endswith(' U"€"')
    expect_texts(dap, {"nested": "{nullopt}", "third": "0.33333333333333333334", "huge": "1e4000"})
    assert dap.text("quad").startswith("1." + f"{10**33 >> 73:033}"[:32])
    dap.expect({"*shared": 1, "in_map->first": ord("a"), "in_map->second": 2.5, "*in_set": 5, "*in_list": 7})
    expect_texts(dap, {"in_hashed->second": '"one"', "*in_deque": "9"})
    assert dap.locals()["in_list"].endswith("-> 7")
    assert "cannot be moved" in outcome(dap, "*(in_list + 1)")
    assert dap.continue_to_exit() == 0
