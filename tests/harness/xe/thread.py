"""One hardware thread of an execution unit."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field

from . import arithmetic, flow, messages
from .binary import Kernel
from .memory import Memory
from .syntax import Instruction

Action = Callable[["Thread"], bool]
WORD = struct.Struct("<I")


@dataclass
class Group:
    slm: bytearray
    # The buffer behind each binding table index or bindless handle.
    surfaces: dict[int, int]
    threads: list["Thread"] = field(default_factory=list)


class Thread:
    def __init__(self, memory: Memory, kernel: Kernel, group: Group, scratch_base: int) -> None:
        self.memory, self.kernel, self.group, self.scratch_base = memory, kernel, group, scratch_base
        self.slm = group.slm
        # Registers start with what the last thread left in them.
        self.grf = bytearray(kernel.grf_bytes) + b"\xcd" * (kernel.grf_bytes * (kernel.grf_count - 1))
        self.acc = bytearray(kernel.grf_bytes * 8)
        self.a0, self.flags = bytearray(32), bytearray(16)
        self.sr0, self.cr0, self.msg0 = bytearray(16), bytearray(16), bytearray(16)
        # Lanes that were not dispatched are enabled here too.
        self.ce = 0xFFFFFFFF
        self.ip = kernel.ip
        self.ended = False
        self.barriers_signalled = 0
        # For each open call, the lanes that wait at each instruction.
        self.waiting: list[dict[int, int]] = [{}]

    @property
    def ip(self) -> int:
        return int(WORD.unpack_from(self.cr0, 8)[0])

    @ip.setter
    def ip(self, value: int) -> None:
        WORD.pack_into(self.cr0, 8, value)

    @property
    def dispatch_mask(self) -> int:
        return int(WORD.unpack_from(self.sr0, 8)[0])

    @property
    def active(self) -> int:
        return self.ce & self.dispatch_mask & (1 << self.kernel.width) - 1

    @property
    def n0(self) -> bytes:
        """Bit 0 says that the barrier has opened."""
        others = (other for other in self.group.threads if not other.ended)
        return WORD.pack(all(other.barriers_signalled >= self.barriers_signalled for other in others))

    def step(self) -> bool:
        """Runs one instruction, whatever its breakpoint bit. Stays put at a PageFault, and at a closed `sync.bar`."""
        ip, code = self.ip, self.kernel.code
        if ip not in code.decoded:
            code.decoded[ip] = decode(Instruction(ip, *code.listing[ip], code.grf_bytes))
        return code.decoded[ip](self)


def decode(instruction: Instruction) -> Action:
    if instruction.name in flow.NAMES:
        return lambda thread: flow.run(instruction, thread)
    effect = (messages if instruction.name in ("send", "sendc") else arithmetic).decode(instruction)

    def run(thread: Thread) -> bool:
        effect(thread)
        thread.ip = instruction.next
        return True

    return run
