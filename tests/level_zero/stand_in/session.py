"""The calls of a debug session with one tile."""

import enum
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from harness import xe

from .run import Gpu
from .tile import ALL, INSTRUCTION_BASE, Kind, Model, Occupant, Slot, Tile, covers

GRF, ADDRESS, FLAG, CE, SR, CR, ACC, BASES, DBG = 1, 2, 3, 4, 5, 6, 8, 11, 12
SLM_MARK = 1 << 28


class Status(enum.IntEnum):
    SUCCESS = 0
    NOT_READY = 1
    DEVICE_LOST = 0x7000_0001
    NOT_AVAILABLE = 0x7001_0001
    UNINITIALIZED = 0x7800_0001
    UNSUPPORTED_FEATURE = 0x7800_0003
    INVALID_ARGUMENT = 0x7800_0004
    UNKNOWN = 0x7FFF_FFFE


class Refused(Exception):
    """With a complaint, the call is one that a correct tool never makes."""

    def __init__(self, status: Status, complaint: str | None = None) -> None:
        self.status, self.complaint = status, complaint


@dataclass(frozen=True)
class Reply:
    words: Sequence[int] = ()
    data: bytes = b""


def pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}Q", *words)


def register_sets(model: Model, grf_count: int = 128) -> dict[int, tuple[int, int, bool]]:
    """The count and the size of each set's registers, and whether they can be written."""
    size = 32 if model.generation == "hpg" else 64
    writable = {GRF: (grf_count, size), ADDRESS: (1, 32), FLAG: (4, 4), SR: (1, 16), CR: (1, 16), ACC: (8, size)}
    fixed = {CE: (1, 4), BASES: (9, 8), DBG: (1, 4)}
    return {kind: (*shape, kind in writable) for kind, shape in sorted((writable | fixed).items())}


def listed(sets: dict[int, tuple[int, int, bool]]) -> Reply:
    return Reply(data=b"".join(pack([kind, *rest]) for kind, rest in sets.items()))


def registers(thread: xe.Thread, kind: int) -> bytearray:
    if kind == BASES:
        return bytearray(pack([xe.GENERAL_STATE_BASE, 0, 0, 0, INSTRUCTION_BASE, 0, 0, 0, thread.scratch_base]))
    if kind in (CE, DBG):
        return bytearray(struct.pack("<I", thread.ce if kind == CE else thread.kernel.ip))
    return {GRF: thread.grf, ADDRESS: thread.a0, FLAG: thread.flags, SR: thread.sr0, CR: thread.cr0, ACC: thread.acc}[
        kind
    ]


def with_breakpoint(instruction: bytes) -> bytes:
    bits = int.from_bytes(instruction, "little")
    return (bits | 1 << (7 if bits >> 29 & 1 else 30)).to_bytes(len(instruction), "little")


class Session:
    """Each method is named as its call is, without `zetDebug`. It takes the call's numbers, and then its bytes."""

    def __init__(self, gpu: Gpu, tile: Tile) -> None:
        self.gpu, self.tile = gpu, tile
        # The slots whose registers have been read.
        self.read_slots: set[Slot] = set()

    def Detach(self, _: list[int], __: bytes) -> Reply:
        tile = self.tile
        left = {"stopped threads": tile.stopped(), "breakpoints": tile.breakpoints, "events": tile.unacknowledged}
        tile.complaints += [f"a detach left {what}: {some}" for what, some in left.items() if some and not tile.is_lost]
        tile.is_attached = False
        tile.events.clear()
        tile.unacknowledged.clear()
        return Reply()

    def ReadEvent(self, _: list[int], __: bytes) -> Reply:
        event = self.tile.events.popleft() if self.tile.events else None
        if not event:
            raise Refused(Status.NOT_READY)
        if event.kind == Kind.THREAD_STOPPED and event.info in self.tile.occupants:
            self.tile.occupants[event.info].is_reported = True
        return Reply([event.kind, event.needs_acknowledgement, *event.info])

    def AcknowledgeEvent(self, words: list[int], _: bytes) -> Reply:
        owed = [event for event in self.tile.unacknowledged if event.info == tuple(words[:3])]
        if not owed:
            raise Refused(Status.UNINITIALIZED, "an event was acknowledged that needs it no more")
        self.tile.unacknowledged.remove(owed[0])
        return Reply()

    def Interrupt(self, words: list[int], _: bytes) -> Reply:
        wanted, occupants = tuple(words[:4]), self.tile.occupants
        if all(slot in occupants and occupants[slot].is_reported for slot in self.tile.slots if covers(wanted, slot)):
            raise Refused(Status.NOT_AVAILABLE)
        if wanted in self.tile.interrupts:
            raise Refused(Status.NOT_READY)
        self.tile.interrupts.append(wanted)
        return Reply()

    def Resume(self, words: list[int], _: bytes) -> Reply:
        wanted = tuple(words[:4])
        slots = [wanted] if wanted in self.tile.occupants else [s for s in self.tile.occupants if covers(wanted, s)]
        stopped = [self.tile.occupants[slot] for slot in slots if self.tile.occupants[slot].is_reported]
        if not stopped:
            raise Refused(Status.NOT_AVAILABLE, f"{wanted} was resumed, but is running or unavailable")
        for occupant in stopped:
            self.tile.resume(occupant)
        return Reply()

    def _stopped(self, words: list[int]) -> Occupant:
        slot = tuple(words[:4])
        if any(part >= count for part, count in zip(slot, self.tile.model.extent, strict=True)):
            raise Refused(Status.INVALID_ARGUMENT, f"{slot} is not one thread")
        if slot not in self.tile.occupants or not self.tile.occupants[slot].is_reported:
            raise Refused(Status.NOT_AVAILABLE)
        return self.tile.occupants[slot]

    def GetThreadRegisterSetProperties(self, words: list[int], _: bytes) -> Reply:
        if self.tile.model.is_old:
            raise Refused(Status.UNSUPPORTED_FEATURE)
        return listed(register_sets(self.tile.model, self._stopped(words).thread.kernel.grf_count))

    def _registers(self, words: list[int], writes: bool) -> memoryview:
        thread, (kind, first, count) = self._stopped(words).thread, words[4:7]
        total, size, is_writable = register_sets(self.tile.model, thread.kernel.grf_count).get(kind, (0, 0, False))
        if first >= total or first + count > total or (writes and not is_writable):
            raise Refused(Status.INVALID_ARGUMENT, f"set {kind} does not allow that of {count} registers from {first}")
        return memoryview(registers(thread, kind))[first * size : (first + count) * size]

    def ReadRegisters(self, words: list[int], _: bytes) -> Reply:
        data = bytes(self._registers(words, writes=False))
        self.read_slots.add(tuple(words[:4]))
        return Reply(data=data)

    def WriteRegisters(self, words: list[int], data: bytes) -> Reply:
        self._registers(words, writes=True)[:] = data
        return Reply()

    def _slm(self, words: list[int]) -> tuple[bytearray, int] | None:
        """Checks the thread and the address of any access."""
        is_slm, address = words[4:6]
        thread = None if tuple(words[:4]) == ALL and not is_slm else self._stopped(words).thread
        if thread and is_slm:
            if not address & SLM_MARK:
                raise Refused(Status.INVALID_ARGUMENT, f"the SLM address {address:#x} lacks bit 28")
            return thread.slm, address % SLM_MARK
        if address >> 48 not in (0, 0xFFFF):
            raise Refused(Status.INVALID_ARGUMENT)
        return None

    def _instructions(self) -> set[int]:
        kernels = (kernel for module in self.gpu.modules.values() for kernel in module.kernels.values())
        listings = {id(kernel.code): kernel.code.listing for kernel in kernels}
        return {ip for listing in listings.values() for ip in listing}

    def ReadMemory(self, words: list[int], _: bytes) -> Reply:
        address, size = words[5:7]
        if slm := self._slm(words):
            return Reply(data=bytes(slm[0][slm[1] :][:size]).ljust(size, b"\0"))
        for start, module in self.gpu.modules.items():
            if start <= address and address + size <= start + len(module.elf):
                return Reply(data=module.elf[address - start :][:size])
        data, first = bytearray(self.gpu.memory.read(address, size)), (address - INSTRUCTION_BASE) % (1 << 48)
        for ip in (ip for ip in self.tile.breakpoints if first <= ip <= first + size - 4):
            data[ip - first : ip - first + 4] = with_breakpoint(bytes(data[ip - first : ip - first + 4]))
        return Reply(data=bytes(data))

    def WriteMemory(self, words: list[int], data: bytes) -> Reply:
        address = words[5]
        ip = (address - INSTRUCTION_BASE) % (1 << 48)
        if slm := self._slm(words):
            room = memoryview(slm[0])[slm[1] :][: len(data)]
            room[:] = data[: len(room)]
        elif ip < 1 << 32:
            self._write_code(ip, data)
        else:
            self.gpu.memory.write(address, data)
        return Reply()

    def _write_code(self, ip: int, data: bytes) -> None:
        listing = self._instructions()
        if not listing or not min(listing) <= ip <= max(listing):
            raise Refused(Status.UNKNOWN)
        original = self.gpu.memory.read(INSTRUCTION_BASE + ip, len(data))
        if ip not in listing or len(data) > self.tile.length(ip) or data not in (original, with_breakpoint(original)):
            raise Refused(Status.UNKNOWN, f"a write at {ip:#x} is no change of one breakpoint bit")
        if data == original:
            self.tile.breakpoints.discard(ip)
        elif ip - 16 in listing and self.tile.is_atomic(ip - 16):
            raise Refused(Status.UNKNOWN, f"a breakpoint at {ip:#x}, inside an atomic sequence")
        else:
            self.tile.breakpoints.add(ip)
