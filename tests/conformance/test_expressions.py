"""Expressions over lanes, and the types of kernel languages."""

import pytest

from harness.debugger import number, numbers
from harness.programs import TRANSFORMED

role = pytest.mark.role


@role("geometry")
def test_ids_have_our_names_and_the_vendors(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("store", condition="$global.x == 6 && $global.y == 5 && $global.z == 3")
    gpu.run()
    spellings = {
        (6, 5, 3): ["$global.{axis}", "get_global_id({index})", "$_workitem_global_id.{axis}"],
        (2, 1, 1): ["$local.{axis}", "threadIdx.{axis}", "get_local_id({index})", "$_workitem_local_id.{axis}"],
        (1, 1, 1): ["$group.{axis}", "blockIdx.{axis}", "get_group_id({index})", "$_thread_workgroup.{axis}"],
        (4, 4, 2): ["blockDim.{axis}", "get_local_size({index})"],
        (2, 2, 2): ["gridDim.{axis}", "get_num_groups({index})"],
        (8, 8, 4): ["get_global_size({index})"],
    }
    for values, names in spellings.items():
        for index, axis in enumerate("xyz"):
            gpu.expect({name.format(axis=axis, index=index): values[index] for name in names})
    gpu.expect(dict.fromkeys(["$lane", "$_lane", "$_simd_lane"], 22 % width) | {"code": 30506, "$dispatch": 1})
    assert gpu.text("$kernel").strip('"') == "geometry"


@role("geometry")
def test_x_varies_fastest_across_the_lanes(gpu, program, width):
    gpu.run_to(program, "store")
    assert gpu.lane_values("code") == [lane % 4 + 100 * (lane // 4 % 4) + 10000 * (lane // 16) for lane in range(width)]
    assert gpu.lane_values("$global.x + 100 * $global.y + 10000 * $global.z") == gpu.lane_values("code")


@role("types")
def test_every_lane_reads_every_type(gpu, program, width):
    gpu.run_to(program, "types")
    for expression, expected in {
        "(int)odd": lambda n: n % 2,
        "tiny": lambda n: -n,
        "narrow": lambda n: 65535 - n,
        "wide": lambda n: -5_000_000_000 * n,
        "huge": lambda n: 2**64 - 1 - n,
        "small": lambda n: n / 2,
        "pair.x + pair.y": lambda n: n / 2 + 1.5,
        "real": lambda n: n + 0.25,
        "precise": lambda n: n + 0.125,
        "quad.y": lambda n: n + 0.5,
        "triple.z": lambda n: 3 * n,
        "(int)colour": lambda n: n % 3,
        "shape.sides[2]": lambda n: n,
        "corner->x": lambda n: n,
        "pun.bits": lambda n: 0x3F800000,
        "table[1][2]": lambda n: 5 * n,
        "*mine": lambda n: n,
        "mine - in": lambda n: n,
        "primes[id % 4]": lambda n: (2, 3, 5, 7)[n % 4],
        "id % 2 ? real : -precise": lambda n: n + 0.25 if n % 2 else -n - 0.125,
        "(uchar)narrow": lambda n: 255 - n,
        "sizeof(Shape)": lambda n: 16,
    }.items():
        assert gpu.lane_values(expression) == [expected(lane) for lane in range(width)], expression


@role("types")
def test_vectors_halves_and_enums_read_as_values(gpu, program):
    gpu.run_to(program, "types")
    gpu.command("/lane 5")
    found = gpu.scope()
    assert (found["odd"]["value"], found["small"]["value"], found["colour"]["value"]) == ("true", "2.5", "blue")
    assert (found["quad"]["type"], found["small"]["type"]) == ("float4", "half")
    for name, expected in {"quad": [5, 5.5, -1, 2], "pair": [2.5, 1.5], "triple": [5, 10, 15]}.items():
        assert numbers(found[name]["value"]) == gpu.elements(found[name]) == expected
    for swizzle, expected in {"quad.wzyx": [2, -1, 5.5, 5], "quad.hi": [-1, 2], "quad.s01": [5, 5.5]}.items():
        assert numbers(gpu.text(swizzle)) == expected
    assert gpu.elements(gpu.evaluate("mine@3")) == [5, 6, 7]


@role("types")
def test_parts_of_values_are_written_in_one_lane(gpu, program):
    gpu.run_to(program, "types")
    gpu.command("/lane 2")
    for target in ("quad.y", "small", "shape.sides[2]", "table[1][2]"):
        expected = gpu.lane_values(target)
        expected[2] = 77
        gpu.assign(target, 77)
        assert gpu.lane_values(target) == expected, target


@role("calls")
def test_a_lane_outside_the_frame_says_so(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("inner", condition="value == 20")
    gpu.run()
    assert gpu.functions() == ["inner", "outer", "calls"]
    for depth, expression, expected in [(0, "plus", lambda n: 10 * n + 1), (1, "value", lambda n: n)]:
        lanes = gpu.lanes(expression, depth)
        assert [number(text) for text in lanes[::2]] == [expected(lane) for lane in range(0, width, 2)]
        assert all("frame" in text for text in lanes[1::2])
    assert gpu.lane_values("id", depth=2) == list(range(width))


@role("transform")
def test_an_error_in_one_lane_leaves_the_others_their_values(gpu, program):
    gpu.run_to(program, "store")
    lanes = gpu.lanes("60 / (id - 2)")
    assert "zero" in lanes[2]
    assert [lanes[0], lanes[1], lanes[3]] == ["-30", "-60", "60"]


@role("transform")
def test_workgroup_and_resident_reach_other_waves(gpu, program):
    gpu.run_to(program, "store")
    gpu.command("/focus 40")
    for expression, expected in [("$workgroup(result)", TRANSFORMED[32:]), ("$resident(result)", TRANSFORMED)]:
        assert [number(leaf["value"]) for leaf in gpu.leaves(gpu.evaluate(expression))] == expected


@role("fill many")
def test_resident_comes_in_pages(gpu, program):
    del gpu.client_arguments["supportsVariablePaging"]
    gpu.run_to(program, "store")
    node = gpu.evaluate("$resident(square)")
    while (children := list(gpu.children(node).values()))[0]["variablesReference"]:
        assert len(children) <= 1100
        node = children[0]
    assert len(children) <= 1100
    assert [number(child["value"]) for child in children[:10]] == [item * item for item in range(10)]


@role("transform")
def test_hover_watch_and_repl_agree(gpu, program):
    gpu.run_to(program, "odd")
    results = {gpu.evaluate("in[id] + bias", context=context)["result"] for context in ("hover", "watch", "repl")}
    assert results == {"108"}


@role("transform")
def test_reading_past_a_buffer_is_an_error_and_not_a_value(gpu, program):
    gpu.run_to(program, "store")
    response = gpu.response(gpu.send("evaluate", expression="in[64]", frameId=gpu.frame_id(), context="watch"))
    assert not response["success"] or response["body"]["result"].startswith("<")
    assert gpu.finish() == 0
