"""Core dumps that driver 580 wrote on an H100 and an H200, of fixtures/cuda/ledger.cu and faults.cu."""

import json
import lzma
import random
import struct

import pytest

from harness import cuda
from harness.debugger import numbers
from harness.paths import LANESCOPE, ROOT
from harness.programs import execute

LEDGER = cuda.program("ledger")
FAULTS = cuda.program("faults")
SOURCE_MAP = {"/src/lanescope": str(ROOT)}
GLOBAL_MEMORY, REGISTERS, IMAGE, BACKTRACE, CONTEXTS = 0x80000002, 0x80000005, 0x80000007, 0x80000008, 0x8000000A


def unpacked(name):
    return bytearray(lzma.decompress((cuda.HERE / "dumps" / f"{name}.nvcudmp.xz").read_bytes()))


def section_headers(dump, kind):
    (table,), (count,) = struct.unpack_from("<Q", dump, 40), struct.unpack_from("<H", dump, 60)
    return [at for at in range(table, table + 64 * count, 64) if struct.unpack_from("<I", dump, at + 4)[0] == kind]


@pytest.fixture
def attach(new_debugger, tmp_path):
    """Opens a dump, given by name or as bytes. With `refused`, returns the reason instead."""

    def open_dump(dump, env=None, refused=False):
        path = tmp_path / "core.nvcudmp"
        path.write_bytes(unpacked(dump) if isinstance(dump, str) else dump)
        dap = new_debugger(env)
        dap.initialize()
        if refused:
            return dap.refusal("attach", coreFile=str(path))
        request = dap.send("attach", coreFile=str(path), sourceMap=SOURCE_MAP)
        dap.wait("initialized")
        dap.request("configurationDone")
        dap.body(request)
        dap.wait_stop(0)
        return dap

    return open_dump


def finding(dap):
    return json.dumps(dap.request("exceptionInfo", threadId=dap.thread))


def due(item):
    return (500 + item) * (3, 5, 7, 11)[item % 4]


@pytest.mark.parametrize("name", ["ledger", "ledger-lines"])
def test_the_thread_that_faulted_is_focused_with_its_line_and_stack(attach, name):
    dap = attach(name)
    depth = dap.functions().index("post")
    assert dap.stop["reason"] == "exception"
    dap.expect({"blockIdx.x": 1, "threadIdx.x": 37}, depth)
    assert dap.functions()[depth:] == ["post", "settle", "audit"]
    assert [dap.where(depth + level) for level in range(3)] == ["fence", "post", "settle"]
    assert f"ledger.cu:{LEDGER.line('fault')}" in finding(dap)
    assert "Illegal Address" in finding(dap)


def test_a_caller_keeps_its_own_64_bit_values_where_cuda_gdb_shows_the_callees_registers(attach):
    """The program is dumps/crash.cu."""
    dap = attach("crash_G")
    depth = dap.functions().index("deposit")
    dap.expect({"blockIdx.x": 1, "threadIdx.x": 37, "slot": 68719476837, "dst": 0x7F1773E00400}, depth)
    assert dap.locals(depth)["p"] == "<optimized out>"


def test_every_frame_has_its_own_values_in_every_lane(attach):
    dap = attach("ledger")
    settle, audit = (dap.functions().index(name) for name in ("settle", "audit"))
    dap.expect({"row": 2**36 + 101, "amount": due(101) - 5}, settle)
    dap.expect({"id": 101, "slot": 37, "share": 101 / 8, "account.rates[0]": 50.5, "account.fee": 5}, audit)
    rows = dap.lanes("row", settle)
    assert rows[1:28:2] == [str(item + 2**36 * (item == 101)) for item in range(97, 124, 2)]
    assert all("frame" in text for text in rows[0:28:2])
    assert all("exited" in text for text in rows[28:])
    assert [numbers(text)[0] for text in dap.lanes("account.number", audit)[:28]] == list(range(96, 124))


def test_shared_constant_and_global_memory(attach):
    dap = attach("ledger")
    audit = dap.functions().index("audit")
    assert dap.elements(dap.scope("Shared Memory", audit)["dues"]) == [due(item) for item in range(64, 128)]
    assert dap.elements(dap.evaluate("weights", audit)) == [3, 5, 7, 11]
    dap.expect({"ready": 180}, audit)
    dap.expect({"book[99]": (due(99) - 3) * 5 // 4}, dap.functions().index("post"))


def test_the_other_warps_are_threads_with_their_own_places(attach):
    dap = attach("ledger")
    others = [wave["id"] for wave in dap.waves() if wave["id"] != dap.thread]
    assert len(others) == 5
    assert {dap.where(thread=wave) for wave in others} <= {"odd-wait", "even-wait"}
    assert [dap.value("id - $lane", thread=wave) for wave in others] == [0, 32, 64, 128, 160]


def test_the_registers_hold_the_wild_address(attach):
    dap = attach("ledger")
    general = dap.children(dap.scope("Registers")["General"])
    low, high = (int(dap.values(general[name])["[5]"]) % 2**32 for name in ("R4", "R5"))
    assert f"{high << 32 | low:#x}" in finding(dap)
    assert high << 32 | low == dap.value("(long)book + 4 * row", dap.functions().index("post"))


def test_a_dead_variable_is_unavailable_and_nothing_can_be_changed(attach):
    dap = attach("ledger")
    assert dap.locals(dap.functions().index("settle"))["dues"] == "<optimized out>"
    assert "dump" in dap.refusal("continue", threadId=dap.thread)
    assert "dump" in dap.refusal("setExpression", expression="ready", value="1", frameId=dap.frame_id(1))


def test_a_build_without_g_says_why_it_has_no_variables(attach):
    dap = attach("ledger-lines")
    assert "-G" in dap.console() + str(dap.locals())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("wild_pointer", "writes 4 bytes"),
        ("null_pointer", "null pointer"),
        ("misaligned", "misaligned"),
        ("shared_overrun", "outside shared"),
        ("shared_overrun-lines", "0x40400 of shared memory"),
        ("last_store", "illegal address"),
        ("trap", "trap"),
        ("failed_assert", "assert"),
    ],
)
def test_each_kind_of_fault_names_thread_37_and_its_line(attach, name, words):
    dap = attach(name)
    assert dap.value("$global.x") == 37
    assert words in finding(dap)
    assert f"faults.cu:{FAULTS.line(name.split('-')[0])}" in finding(dap)


def test_half_an_address_can_be_enough(attach):
    dap = attach("wild_atomic")
    assert dap.value("$global.x") == 37
    assert "low half" in finding(dap)


@pytest.mark.parametrize(("name", "why"), [("chase", "overwritten"), ("ledger-light", "not in the dump")])
def test_no_thread_is_blamed_without_evidence(attach, name, why):
    dap = attach(name)
    assert "cannot be told" in finding(dap) and why in finding(dap)
    assert not [lane for lane in dap.scope("Lanes").values() if lane["value"].startswith("hit")]


def test_a_lightweight_dump_has_registers_and_says_what_it_lacks(attach):
    dap = attach("ledger-light")
    dap.command("/lane 5")
    assert dap.value("row", dap.functions().index("post")) == 2**36 + 101
    assert "not in this dump" in dap.lanes("account.number", dap.functions().index("audit"))[5]
    assert "holds no memory" in dap.console()


def test_a_full_gpu_with_846000_sections(attach):
    dap = attach("crowded")
    assert dap.request("lanescope/waves")["total"] == 132 * 64
    assert (dap.where(), dap.lane_values("id")) == ("crowded", list(range(32, 64)))
    dap.command(f"/focus {132 * 2048 - 1}")
    assert dap.functions()[-1] == "crowded"


def test_without_nvdisasm_instructions_are_hex_with_a_hint(attach, tmp_path):
    dap = attach("null_pointer", {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)})
    here = dap.frames()[0]["instructionPointerReference"]
    (entry,) = dap.request("disassemble", memoryReference=here, instructionCount=1)["instructions"]
    assert entry["instruction"].startswith("0x" + bytes.fromhex(entry["instructionBytes"])[::-1].hex())
    assert "nvdisasm" in entry["instruction"]


def test_a_dump_cut_in_its_table_shows_what_is_whole(attach):
    dap = attach(unpacked("ledger")[: -64 * 300])
    assert "truncated" in dap.console() and 300 in numbers(dap.console())
    assert 2 <= len(dap.waves()) < 6
    assert dap.value("row", dap.functions().index("settle")) == 2**36 + 101


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda dump: dump[:1_000_000], "truncated"), (lambda dump: dump[:30], "truncated"), (lzma.compress, "unpack")],
)
def test_a_file_that_cannot_be_opened_says_why(attach, change, words):
    assert words in attach(change(unpacked("ledger-light")[:390_000]), refused=True)


@pytest.mark.parametrize(
    ("kind", "words"), [(GLOBAL_MEMORY, "global memory"), (REGISTERS, "registers"), (IMAGE, "code")]
)
def test_lost_sections_are_named_and_no_thread_is_blamed_for_them(attach, kind, words):
    dump = unpacked("ledger")
    for header in section_headers(dump, kind)[: 1 if kind == GLOBAL_MEMORY else None]:
        struct.pack_into("<Q", dump, header + 24, len(dump))
    dap = attach(dump)
    assert "damaged" in dap.console() and words in dap.console()
    assert len(dap.waves()) == 6
    assert "cannot be told" in finding(dap)


def test_global_memory_just_above_the_shared_window_stays_global(attach):
    dump = unpacked("ledger")
    lowest = min(struct.unpack_from("<Q", dump, header + 16)[0] for header in section_headers(dump, GLOBAL_MEMORY))
    (context,) = struct.unpack_from("<Q", dump, section_headers(dump, CONTEXTS)[0] + 24)
    struct.pack_into("<Q", dump, context + 8, lowest - (1 << 24))
    dap = attach(dump)
    dap.expect({"blockIdx.x": 1, "threadIdx.x": 37}, dap.functions().index("post"))


def test_a_stack_whose_callers_are_lost_says_so(attach):
    dump = unpacked("ledger")
    for header in section_headers(dump, BACKTRACE):
        (size,), (row,) = struct.unpack_from("<Q", dump, header + 32), struct.unpack_from("<Q", dump, header + 56)
        struct.pack_into("<Q", dump, header + 32, max(0, size - row))
    assert attach(dump).functions()[-3:] == ["post", "settle", "<unknown callers>"]


def test_a_dump_does_not_know_how_often_its_kernel_had_run(attach):
    assert "not counted" in attach("ledger").text("$dispatch")


@pytest.mark.parametrize("seed", [0, 3, 5, 7])
def test_random_damage_never_harms_the_debugger(tmp_path, seed):
    dump, chance = unpacked("ledger-light"), random.Random(seed)
    for _ in range(20 << seed):
        dump[chance.randrange(64, len(dump))] = chance.choice([0, 255, chance.randrange(256)])
    (tmp_path / "core").write_bytes(dump)
    commands = [word for command in ("bt", "/lanes", "/stacks", "/kernels") for word in ("--ex", command)]
    result = execute([LANESCOPE, "debug", "--batch", "--core", tmp_path / "core", *commands])
    assert result.returncode in (0, 1) and "panicked" not in result.stdout + result.stderr


def test_the_terminal_client_opens_a_dump(tmp_path):
    (tmp_path / "core").write_bytes(unpacked("ledger"))
    result = execute(
        [LANESCOPE, "debug", "--batch", "--core", tmp_path / "core", "--ex", "frame 2", "--ex", "print row"]
    )
    assert f"row = {2**36 + 101}" in result.stdout
