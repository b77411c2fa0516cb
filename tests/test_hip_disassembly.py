"""Every instruction of the HIP fixtures, as the built-in GPU decodes it and as LLVM does."""

import re
import struct

import pytest

from harness.hip import program
from harness.paths import BUILT
from harness.programs import execute, stdout_of

FIXTURES = [
    *(program(name) for name in ("add", "multiply", "narrow", "transform", "transform-amd", "reduce", "reduce-amd")),
    *(program(name + build) for name in ("arithmetic", "features") for build in ("", "-optimised")),
    *(program(name, "fill", 64, 32) for name in ("launch", "launch-amd")),
    program("runtime", BUILT / "hip/module.co", "mistakes"),
]

# LLVM spells out the fields of these hints and patterns, which we show as one number.
NUMERIC = re.compile(r"s_delay_alu|s_wait_alu|s_sendmsg|s_barrier_wait|ds_swizzle_b32 v\d+, v\d+")

# Unoptimised programs all hold the same code for printing, so it is compared in one. LLVM cannot list `swap`.
LIBRARY = re.compile(r"^\w+ <(__ockl|__assert|_Z4swap)\w+>:\n(\t.*\n)+", re.MULTILINE)


def code_object(executable):
    data = executable.read_bytes()
    target = data.index(b"hipv4-amdgcn-amd-amdhsa--gfx1201")
    offset, size = struct.unpack_from("<2Q", data, target - 24)
    start = data.rindex(b"__CLANG_OFFLOAD_BUNDLE__", 0, target) + offset
    return data[start : start + size]


def comparable(text):
    found = NUMERIC.match(text)
    return found[0] if found else re.sub(r"lit\((\w+)\)", r"\1", text)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)
def test_disassembly_equals_llvms(dap, tmp_path, fixture):
    fixture.require()
    (tmp_path / "code").write_bytes(code_object(fixture.path))
    listing = stdout_of(execute(["llvm-objdump-22", "-d", tmp_path / "code"]))
    if not fixture.name.startswith("features"):
        listing = LIBRARY.sub("", listing)
    theirs = {int(address, 16): text for text, address in re.findall(r"^\t(\S.*?) *// (\w+):", listing, re.MULTILINE)}

    dap.launch(fixture, gpu="builtin")
    dap.set_filters("gpu/launch")
    dap.run()
    (module,) = [module for module in dap.request("modules")["modules"] if "GPU code" in module["name"]]
    base = int(module["addressRange"].split("-")[0], 0)
    ours: dict[int, str] = {}
    addresses = sorted({text: address for address, text in theirs.items() if text != "s_code_end"}.values())
    while missing := next((address for address in addresses if address not in ours), None):
        found = dap.request("disassemble", memoryReference=hex(base + missing), instructionCount=200)["instructions"]
        ours |= {missing: "nothing"} | {int(one["address"], 0) - base: one["instruction"] for one in found}

    assert len(addresses) > 20
    different = {(theirs[at], ours[at]) for at in addresses if comparable(theirs[at]) != comparable(ours[at])}
    lacking = {pair for pair in different if pair[0].startswith("v_cubeid_f32 ")}
    assert {text for _, text in lacking} <= {"v_cubeid_f32 (not supported)"}
    assert not (wrong := sorted(different - lacking)), "\n".join(map(str, wrong[:30]))
