"""The scopes of a GPU frame."""

import base64
import struct

import pytest

from harness.debugger import by_lane, number, numbers
from harness.programs import TRANSFORMED

role = pytest.mark.role
SCOPES = ["Locals", "Work-item", "Lanes", "Across Lanes", "Shared Memory", "Registers"]


@role("transform", every=True)
def test_scope_names_never_change_and_only_two_are_cheap(gpu, program):
    gpu.run_to(program, "before")
    assert list(gpu.scopes()) == SCOPES
    assert [name for name, scope in gpu.scopes().items() if not scope["expensive"]] == ["Locals", "Work-item"]
    gpu.command("/lane 3")
    assert list(gpu.scopes()) == SCOPES


@role("transform", every=True)
def test_locals_are_the_focused_lanes_with_arguments_and_captures(gpu, program):
    gpu.run_to(program, "store")
    gpu.command("/lane 11")
    found = gpu.locals()
    assert {"id": "11", "element": "111", "result": "-118", "bias": "7"}.items() <= found.items()
    assert "in" in found
    assert not [name for name in found if name.startswith(".")]


@role("geometry")
def test_the_work_item_scope(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("store", condition="x == 6 && y == 1 && z == 3")
    gpu.run()
    item = gpu.values(gpu.scopes()["Work-item"])
    assert [numbers(item[name]) for name in ("global", "local", "group")] == [[6, 1, 3], [2, 1, 1], [1, 0, 1]]
    assert number(item["lane"]) == (2 + 4 * 1 + 16 * 1) % width
    assert "geometry" in item["kernel"] and item["device"]
    assert {(8, 8, 4), (4, 4, 2)} <= {tuple(numbers(value)) for value in item.values()}
    assert any(value.lower().startswith(f"{2**width - 1:#x}") for value in item.values())


@role("transform", every=True)
def test_the_lanes_scope_gives_each_lanes_state_and_locals(gpu, program, width):
    gpu.launch(program)
    gpu.break_at("even", condition="id == 4")
    gpu.run()
    lanes = gpu.scope("Lanes")
    states = ["hit" if lane == 4 else "inactive" if lane % 2 else "active" for lane in range(width)]
    assert [value.split()[0].rstrip(",:") for value in by_lane(lanes)] == states
    for index, lane in enumerate(lanes.values()):
        assert index in numbers(lane["value"])
        assert number(gpu.values(lane)["element"]) == 100 + index


@role("transform")
def test_across_lanes_summarises_and_expands(gpu, program, width):
    gpu.run_to(program, "store")
    across = gpu.scope("Across Lanes")
    assert across["bias"]["value"] == "7 in all lanes"
    assert across["element"]["value"] == f"100..{99 + width} step 1"
    assert {min(TRANSFORMED[:width]), max(TRANSFORMED[:width])} <= set(numbers(across["result"]["value"]))
    assert by_lane(gpu.children(across["result"])) == [str(value) for value in TRANSFORMED[:width]]


@role("types")
def test_across_lanes_counts_nans(gpu, program, width):
    gpu.run_to(program, "types")
    summary = gpu.scope("Across Lanes")["holes"]["value"]
    assert "NaN" in summary
    assert {1, width - 1, width // 4} <= set(numbers(summary))


@role("shadow")
def test_a_shadowed_variable_carries_its_declaration_line(gpu, program):
    gpu.run_to(program, "shadow-inner", "shadow-after")
    gpu.command("/lane 2")
    found = {name: value for name, value in gpu.locals().items() if name.startswith("value")}
    assert found.pop("value") == "1002"
    ((name, value),) = found.items()
    assert (numbers(name), value) == ([program.line("shadow-outer")], "2")
    assert gpu.value("value") == 1002
    gpu.resume()
    assert [name for name in gpu.locals() if name.startswith("value")] == ["value"]


@role("shadow")
def test_shadowed_variables_can_be_hidden(gpu, program):
    gpu.run_to(program, "shadow-inner", showShadowed=False)
    assert {name: value for name, value in gpu.locals().items() if name.startswith("value")} == {"value": "1000"}


@role("shared")
@pytest.mark.parametrize("group", [0, 1])
def test_shared_arrays_agree_by_name_and_by_every_pointer(gpu, program, group):
    gpu.run_to(program, "read")
    gpu.command(f"/focus {32 * group + 5}")
    fixed = [1000 + 32 * group + slot for slot in range(32)]
    for expression in ("fixed", "near@32", "anywhere@32"):
        assert gpu.elements(gpu.evaluate(expression)) == fixed, expression
    shared = gpu.scope("Shared Memory")
    assert gpu.elements(shared["fixed"]) == fixed
    assert number(shared["leader"]["value"]) == 32 * group
    assert gpu.elements(gpu.scope()["dynamic"]) == [value + 1000 for value in fixed]


@role("shared")
def test_shared_memory_is_read_and_written_per_group(gpu, program):
    gpu.run_to(program, "read")
    gpu.command("/focus 32")
    reference = gpu.scope("Shared Memory")["fixed"]["memoryReference"]
    data = gpu.request("readMemory", memoryReference=reference, offset=4, count=8)["data"]
    assert struct.unpack("<2i", base64.b64decode(data)) == (1033, 1034)
    gpu.assign("leader", 0)
    assert gpu.finish() == 0
    low = [1000 + (31 - slot) + 1000 + slot + 2000 + (31 - slot) for slot in range(32)]
    assert gpu.printed("arg0") == low + [value + 3 * 32 for value in low]


@role("transform")
def test_a_device_pointer_expands_to_its_allocation(gpu, program):
    gpu.run_to(program, "store")
    assert gpu.elements(gpu.scope()["in"]) == list(range(100, 164))


@role("fill many")
def test_the_server_splits_a_large_buffer_into_ranges(gpu, program):
    del gpu.client_arguments["supportsVariablePaging"]
    gpu.run_to(program, "store")
    node = gpu.scope()["out"]
    while node["variablesReference"]:
        children = gpu.children(node)
        assert len(children) <= 1100
        *_, node = children.values()
    assert node["name"] == "[1048575]"


@role("transform")
def test_global_memory_is_read_and_written(gpu, program):
    gpu.run_to(program, "load")
    reference = gpu.scope()["in"]["memoryReference"]
    data = gpu.request("readMemory", memoryReference=reference, count=256)["data"]
    assert list(struct.unpack("<64i", base64.b64decode(data))) == list(range(100, 164))
    data = base64.b64encode(struct.pack("<i", 3)).decode()
    gpu.request("writeMemory", memoryReference=reference, offset=8, data=data)
    assert gpu.finish() == 1
    assert gpu.printed("output") == [*TRANSFORMED[:2], 20, *TRANSFORMED[3:]]


@role("transform")
def test_a_private_variables_memory_is_its_lanes(gpu, program):
    gpu.run_to(program, "store")
    for lane in (0, 9):
        reference = gpu.children(gpu.scope("Lanes")[f"[{lane}]"])["element"]["memoryReference"]
        data = gpu.request("readMemory", memoryReference=reference, count=4)["data"]
        assert struct.unpack("<i", base64.b64decode(data)) == (100 + lane,)


@role("transform")
def test_a_vector_register_expands_by_lane(gpu, program, width):
    gpu.run_to(program, "store")
    registers = [entry for group in gpu.scope("Registers").values() for entry in gpu.children(group).values()]
    columns = [gpu.values(entry) for entry in registers if entry["variablesReference"]]
    elements = {f"[{lane}]": str(100 + lane) for lane in range(width)}
    assert elements in columns


@role("transform")
def test_integers_are_decimal_unless_hex_is_asked_for(gpu, program):
    gpu.run_to(program, "store")
    scope = gpu.scopes()["Locals"]
    assert gpu.children(scope)["element"]["value"] == "100"
    assert gpu.children(scope, format={"hex": True})["element"]["value"] == "0x64"
    assert gpu.evaluate("element", format={"hex": True})["result"] == "0x64"


@role("transform")
def test_each_way_to_write_changes_the_lane_that_it_names(gpu, program):
    gpu.run_to(program, "store")
    gpu.command("/lane 1")
    gpu.set_variable(gpu.scopes()["Locals"], "result", 1001)
    gpu.set_variable(gpu.scope("Lanes")["[2]"], "result", "element + 900")
    gpu.set_variable(gpu.scope("Across Lanes")["result"], "[3]", 1003)
    gpu.set_variable(gpu.evaluate("$lanes(result)"), "[4]", 1004)
    gpu.command("/lane 5")
    assert gpu.assign("result", "1000 + id") == "1005"
    gpu.command("/lane 6")
    gpu.command("result = 1006")
    assert gpu.finish() == 1
    assert gpu.printed("output") == [TRANSFORMED[0], *range(1001, 1007), *TRANSFORMED[7:]]


@role("transform")
def test_an_evaluate_name_never_names_another_lanes_value(gpu, program):
    gpu.run_to(program, "store")
    variables = [*gpu.scope().values(), *gpu.children(gpu.scope("Lanes")["[7]"]).values()]
    variables += gpu.children(gpu.scope("Across Lanes")["result"]).values()
    named = [variable for variable in variables if "evaluateName" in variable]
    assert len(named) >= len(gpu.scope())
    assert [gpu.text(variable["evaluateName"]) for variable in named] == [variable["value"] for variable in named]
