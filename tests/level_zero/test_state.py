"""What a stopped EU thread shows: masks, ids, locals, shared local memory and registers."""

import pytest
from level_zero.stand_in import Model

from harness.debugger import number, numbers
from harness.level_zero import program, transform
from harness.programs import TRANSFORMED


def model_of(variant):
    return Model(variant.split("-")[0])


def work_item(dap, thread=None):
    return dap.values(dap.scopes(thread=thread)["Work-item"])


@pytest.mark.parametrize(
    ("variant", "width", "options"),
    [
        ("hpg", 8, ""),
        ("hpc", 16, ""),
        ("xe2", 16, ""),
        ("hpg-simd16", 16, ""),
        ("xe2-simd32", 32, ""),
        ("hpc-large", 16, ""),
        ("hpg-old", 8, "--per-kernel"),
        ("hpc-old", 16, "--per-kernel"),
    ],
)
def test_a_compiled_kernel_stops_shows_its_lanes_takes_a_write_steps_and_is_left(machine, variant, width, options):
    dap, card = machine(model_of(variant))
    dap.launch(kernel := transform(variant, options))
    breakpoint = dap.break_at("odd")
    assert dap.run()["hitBreakpointIds"] == [breakpoint["id"]]
    assert (dap.latest(breakpoint)["verified"], dap.latest(breakpoint)["line"]) == (True, kernel.line("odd"))
    assert "not yet verified on Intel hardware" in dap.console()

    waves = dap.waves()
    assert [wave["name"] for wave in waves] == [
        f"({group},0,0) w{index} GPU transform" for group in range(2) for index in range(32 // width)
    ]
    for first, wave in zip(range(0, 64, width), waves, strict=True):
        assert dap.value("$active_mask", thread=wave["id"]) == 0xAAAA_AAAA % 2**width
        assert dap.lane_values("element", thread=wave["id"]) == [100 + first + lane for lane in range(width)]
    assert {"id": "3", "result": "110", "bias": "7"}.items() <= dap.values(dap.scope("Lanes")["[3]"]).items()

    dap.set_variable(dap.scope("Lanes")["[3]"], "result", 4242)
    assert dap.step() == "store"
    assert dap.lane_values("result") == [*TRANSFORMED[:3], -4242, *TRANSFORMED[4:width]]

    dap.request("disconnect", terminateDebuggee=False)
    assert card.wait_for_output().splitlines()[1].split()[1:] == [
        str(-4242 if item == 3 else result) for item, result in enumerate(TRANSFORMED)
    ]
    assert not card.sessions


def test_a_thread_shows_its_slot_and_a_device_its_pci_address(machine):
    dap, card = machine(Model("xe2"))
    dap.run_to(transform("xe2"), "store")
    occupants = card.gpus[0].tiles[0].occupants
    slots = {
        ".".join(map(str, slot)): own.thread.grf[4] * 32 + own.thread.grf[8] * 16 for slot, own in occupants.items()
    }
    shown = {work_item(dap, w["id"])["hardware thread"]: dap.value("id", thread=w["id"]) for w in dap.waves()}
    assert shown == slots
    assert [wave["slot"] for wave in dap.request("lanescope/waves")["waves"]] == list(shown)
    (device,) = dap.request("lanescope/devices")["devices"]
    assert (device["pciAddress"], device["architecture"], device["maxResidentWaves"]) == ("0000:03:00.0", "Xe2", 64)
    assert "Stand-in xe2 at 0000:03:00.0" in dap.command("/devices")


@pytest.mark.parametrize("variant", ["hpg", "hpc"])
@pytest.mark.parametrize("options", ["--version=1", "--version=2 --walk=1,0,2", "--walk=2,1,0"])
def test_ids_come_from_the_implicit_arguments_in_the_hardwares_order(machine, variant, options):
    dap, _ = machine(model_of(variant))
    dap.launch(program(f"geometry-{variant} geometry 6,4,4 3,2,2 int:96 {options}"))
    dap.break_at("store", condition="z >= 2")
    dap.run()
    for wave in dap.waves():
        for axis in "xyz":
            assert dap.lanes(f"$global.{axis}", thread=wave["id"]) == dap.lanes(axis, thread=wave["id"])
    dap.command("/focus 4,1,3")
    assert dap.value("code") == 30104
    item = work_item(dap)
    found = [numbers(item[name]) for name in ("local", "group", "local size", "global size")]
    assert found == [[1, 1, 1], [1, 0, 1], [3, 2, 2], [6, 4, 4]]


def test_a_global_offset_and_a_partly_filled_thread(machine):
    dap, _ = machine(Model("hpg"))
    dap.run_to(program("fill-hpg fill 12 12 --offset=100 int:112"), "store")
    last = dap.waves()[1]["id"]
    assert dap.value("$active_mask", thread=last) == 0xF
    assert dap.lane_values("$global.x", thread=last) == dap.lane_values("id", thread=last) == [108, 109, 110, 111]


def test_without_implicit_arguments_the_ids_are_missing_and_not_wrong(machine):
    dap, _ = machine(Model("hpg"))
    dap.run_to(transform("hpg-old", "--per-kernel"), "store")
    assert "no implicit arguments" in dap.console()
    assert {"global", "local", "global size"}.isdisjoint(work_item(dap))
    for unknown in ("$global.x", "get_local_size(0)", "$dispatch"):
        answer = dap.response(dap.send("evaluate", expression=unknown, frameId=dap.frame_id(), context="watch"))
        assert not answer["success"] or answer["body"]["result"].startswith("<")
    assert dap.value("$group.x", thread=dap.waves()[-1]["id"]) == 1


@pytest.mark.parametrize("variant", ["hpg", "hpc", "xe2"])
def test_shared_local_memory_by_name_by_local_pointer_and_by_generic_pointer(machine, variant):
    dap, _ = machine(model_of(variant))
    dap.launch(program(f"features-{variant} neighbours 64 32 int:64=100 int:64 int=7"))
    dap.break_at("shared", condition="id == 33")
    dap.run()
    dap.expect({"tile[5]": 144, "*near": 139, "*any": 139, "arrived": 32})
    assert dap.lane_values("*any")[:4] == [0, 139, 2, 141]
    assert dap.lanes("near[4096]")[0].startswith("<cannot access")
    dap.assign("*any", 1000)
    assert dap.finish() == 0
    assert dap.printed("arg1")[33] == 1000 + 1000 + 32


def test_shared_local_memory_by_sycl_accessor(machine):
    dap, _ = machine(Model("hpc"))
    dap.launch(program("sycl_reduce-hpc main 128 64 local:256 long=64 long=64 long=0 int:128=1 int:2"))
    dap.break_at("filled", condition="id == 70")
    dap.run()
    dap.expect({"tile[slot]": 71, "tile[63]": 128, "$global.x": 70})


@pytest.mark.parametrize(("variant", "count", "words"), [("hpg", 128, 8), ("hpc-large", 256, 16)])
def test_registers_are_in_three_groups_and_large_grf_mode_has_more(machine, variant, count, words):
    dap, card = machine(model_of(variant))
    dap.run_to(transform(variant), "store")
    thread = card.gpus[0].tiles[0].occupants[0, 0, 0, 0].thread
    groups = {name: dap.children(group) for name, group in dap.scope("Registers").items()}
    assert list(groups) == ["grf", "arf", "virtual"]
    assert list(groups["grf"]) == [f"r{index}" for index in range(count)]
    assert {"a0", "f0", "ce", "sr0", "cr0", "acc0"} <= set(groups["arf"])
    pc = int(dap.frames()[0]["instructionPointerReference"], 0)
    assert number(groups["virtual"]["isabase"]["value"]) + number(groups["virtual"]["ip"]["value"]) == pc

    last = groups["grf"][f"r{count - 1}"]
    assert len(dap.children(last)) == words
    dap.set_variable(last, "[2]", 12345)
    assert int.from_bytes(thread.grf[(count - 1) * words * 4 + 8 :][:4], "little") == 12345
    arf = dap.scope("Registers")["arf"]["variablesReference"]
    assert "only be read" in dap.refusal("setVariable", variablesReference=arf, name="ce", value="0")


def test_a_driver_before_level_zero_1_5_is_enough(machine):
    dap, _ = machine(Model("hpg", is_old=True))
    dap.launch(transform("hpg"))
    dap.break_at("before", condition="id == 20")
    dap.run()
    assert dap.step() == "branch"
    assert len(dap.children(dap.scope("Registers")["grf"])) == 128
    assert dap.finish() == 0
