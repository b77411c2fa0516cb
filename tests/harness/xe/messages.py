"""The `send` instructions: loads, stores, atomics, barriers and the end of a thread. iga64 names each in a comment."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .memory import GENERAL_STATE_BASE, aligned
from .syntax import Instruction

if TYPE_CHECKING:
    from .thread import Thread

SLM_INDEX, STATELESS_INDICES = 254, (253, 255)
SLM_OFFSET_MASK = 0xFFFFF
LOAD_STORE_CACHE = re.compile(
    r"(?P<kind>load|store|atomic_\w+)\.(?P<unit>\w+)\.d(?P<bits>\d+)(?P<widened>u32)?(?:x(?P<count>\d+))?(?P<block>t)?"
    r"\.a(?P<address>\d+)(?:\.\w\w\.\w\w\b)?(?:\.(?P<surface>bti|ss|bss)\[(?:a0\.)?(?P<index>\d+)\]|\.flat)?"
    r"(?:\[A(?P<offset>[-+]\w+)\])?"
)
ATOMICS: dict[str, Callable[[int, int], int]] = {
    "atomic_iadd": operator.add,
    "atomic_isub": operator.sub,
    "atomic_iinc": lambda old, _: old + 1,
    "atomic_idec": lambda old, _: old - 1,
    "atomic_or": operator.or_,
    "atomic_store": lambda _, new: new,
}


@dataclass
class Access:
    kind: str
    # Of an element in memory, and of its place in a register.
    size: int
    stride: int
    count: int
    address_size: int
    # One address for elements that follow each other in the register too.
    is_block: bool = False
    surface: str = "flat"
    index: int = 0
    offset: int = 0
    # Where the address is in the first register.
    header: int = 0


def decode(instruction: Instruction) -> Callable[["Thread"], None]:
    def end(thread: "Thread") -> None:
        thread.ended = True

    def signal(thread: "Thread") -> None:
        thread.barriers_signalled += 1

    if "EOT" in instruction.options:
        return end
    if "signal barrier" in instruction.note:
        return signal
    if "fence" in instruction.note:
        return lambda _: None
    found = LOAD_STORE_CACHE.search(instruction.note)
    access = cached_access(found) if found else data_port_access(instruction)
    return lambda thread: transfer(instruction, access, thread)


def cached_access(found: re.Match[str]) -> Access:
    size = int(found["bits"]) // 8
    return Access(
        found["kind"],
        size,
        4 if found["widened"] else size,
        int(found["count"] or 1),
        int(found["address"]) // 8,
        is_block=bool(found["block"]),
        surface="slm" if found["unit"] == "slm" else found["surface"] or "flat",
        index=int(found["index"] or 0),
        offset=int(found["offset"] or "0", 0),
    )


def data_port_access(instruction: Instruction) -> Access:
    """The messages of older generations, which Xe-HPG still takes."""
    note, descriptor = instruction.note.split(";")[1].strip(), int(instruction.operands[-1], 16)
    kind = "atomic_iadd" if note.endswith("integer add") else "store" if "write" in note else "load"
    address_size = 8 if note.startswith("a64") else 4
    index, count = descriptor & 0xFF, 1 << (descriptor >> 10 & 3)
    surface = "flat" if address_size == 8 else "slm" if index == SLM_INDEX else "bti"
    access = Access(kind, 4, 4, 1, address_size, surface=surface, index=index)
    if "oword" in note:
        access.is_block, access.header = True, 0 if address_size == 8 else 8
        access.count = 4 * int(note.rsplit("x")[-1])
    elif "byte" in note:
        access.size = count
    elif "word" in note:
        access.size = access.stride = 8 if "qword" in note else 4
        access.count = count
    elif "untyped surface" in note:
        access.count = len(note.rsplit()[-1])
    else:
        assert kind in ATOMICS, instruction.text
    return access


def transfer(instruction: Instruction, access: Access, thread: "Thread") -> None:
    grf, size = thread.grf, access.size
    result, addresses, data = (
        None if name.startswith("null") else int(name[1:].split(":")[0]) * instruction.grf_bytes
        for name in instruction.operands[:3]
    )
    assert addresses is not None
    base, channels = surface_base(access, thread), instruction.channels(thread)
    row = aligned(instruction.size * access.stride, instruction.grf_bytes)
    # Each element's address, and its place in the data or the result.
    moves = []
    for channel in range(1 if access.is_block else instruction.size):
        if channels >> channel & 1:
            start = addresses + access.header + channel * access.address_size
            address = int.from_bytes(grf[start : start + access.address_size], "little") + access.offset
            moves += [
                (address + element * size, element * row + channel * access.stride)
                for element in range(1 if access.is_block else access.count)
            ]
    size, stride = (size * access.count,) * 2 if access.is_block else (size, access.stride)

    def read(address: int) -> bytes:
        if base is None:
            return bytes(thread.slm[address & SLM_OFFSET_MASK :][:size]).ljust(size, b"\0")
        return thread.memory.read(base + address, size)

    def write(address: int, value: bytes) -> None:
        if base is not None:
            thread.memory.write(base + address, value)
        elif (start := address & SLM_OFFSET_MASK) + size <= len(thread.slm):
            thread.slm[start : start + size] = value

    for address, place in moves:
        given = b"" if data is None else bytes(grf[data + place : data + place + size])
        if access.kind == "store":
            write(address, given)
            continue
        old = read(address)
        if access.kind in ATOMICS:
            new = ATOMICS[access.kind](int.from_bytes(old, "little"), int.from_bytes(given, "little"))
            write(address, (new % (1 << 8 * size)).to_bytes(size, "little"))
        else:
            assert access.kind == "load", instruction.text
        if result is not None:
            grf[result + place : result + place + stride] = old.ljust(stride, b"\0")


def surface_base(access: Access, thread: "Thread") -> int | None:
    """`None` for shared local memory, where an access out of bounds does nothing."""
    match access.surface:
        case "slm":
            return None
        case "ss":
            return thread.scratch_base
        case "bss":
            return thread.group.surfaces[int.from_bytes(thread.a0[4 * access.index :][:4], "little")]
        case "bti":
            return GENERAL_STATE_BASE if access.index in STATELESS_INDICES else thread.group.surfaces[access.index]
    return 0
