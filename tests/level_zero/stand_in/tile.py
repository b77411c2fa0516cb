"""The hardware: thread slots, the breakpoint bit, and the exceptions of cr0."""

import enum
import itertools
import struct
from collections import deque
from dataclasses import dataclass, field

from harness import xe

Slot = tuple[int, ...]
ALL: Slot = (0xFFFF_FFFF,) * 4
INSTRUCTION_BASE = 0xFFFF_8000_0000_0000

SUPPRESS = 1 << 15
BREAKPOINT, HALT, SOFTWARE, ILLEGAL, FORCED, PAGE_FAULT = (1 << bit for bit in (31, 30, 29, 28, 26, 16))
# So many instructions make a thread's turn, and so many turns are given before a stop is told.
TURN, SETTLING_TURNS = 100, 20

PCI_IDS = {"hpg": 0x56A0, "hpc": 0x0BD5, "xe2": 0xE20B, "xelp": 0x9A49}


@dataclass(frozen=True)
class Model:
    generation: str = "hpg"
    tiles: int = 1
    # Slices, subslices in each, EUs in each, and threads in each.
    extent: Slot = (2, 2, 2, 8)
    # What the kernel driver's switch holds, if it has one.
    switch: str | None = "1"
    drives_display: bool = False
    has_other_debugger: bool = False
    # Level Zero 1.5 added the register sets of a thread.
    is_old: bool = False


class Kind(enum.IntEnum):
    DETACHED = 0
    PROCESS_ENTRY = 1
    PROCESS_EXIT = 2
    MODULE_LOAD = 3
    MODULE_UNLOAD = 4
    THREAD_STOPPED = 5
    THREAD_UNAVAILABLE = 6
    PAGE_FAULT = 7


@dataclass(frozen=True)
class Event:
    kind: Kind
    info: tuple[int, ...] = ()
    needs_acknowledgement: bool = False


@dataclass
class Dispatch:
    launch: xe.Launch
    waiting: deque[tuple[int, int, int]]
    threads_per_group: int
    resident: int = 0
    has_failed: bool = False


@dataclass
class Occupant:
    thread: xe.Thread
    dispatch: Dispatch
    is_stopped: bool = False
    # The driver lets a stopped thread be touched only once the tool has been told of it.
    is_reported: bool = False
    is_stepping: bool = False
    has_faulted: bool = False

    def word(self, index: int) -> int:
        return int(struct.unpack_from("<I", self.thread.cr0, 4 * index)[0])

    def change(self, index: int, on: int = 0, off: int = 0) -> None:
        struct.pack_into("<I", self.thread.cr0, 4 * index, self.word(index) & ~off | on)


def covers(wanted: Slot, slot: Slot) -> bool:
    return all(part in (own, ALL[0]) for part, own in zip(wanted, slot, strict=True))


@dataclass
class Tile:
    model: Model
    memory: xe.Memory
    complaints: list[str]
    is_attached: bool = False
    is_lost: bool = False
    occupants: dict[Slot, Occupant] = field(default_factory=dict)
    dispatches: list[Dispatch] = field(default_factory=list)
    # Each tile has its own copy of the code. These are the instructions whose breakpoint bit is set in it.
    breakpoints: set[int] = field(default_factory=set)
    # `None` is a moment at which the driver has not yet queued the next.
    events: deque[Event | None] = field(default_factory=deque)
    unacknowledged: list[Event] = field(default_factory=list)
    interrupts: list[Slot] = field(default_factory=list)
    # The exceptions that the next threads to run will raise.
    planned_exceptions: list[int] = field(default_factory=list)
    _untold: list[Slot] = field(default_factory=list)
    _turns_untold: int = 0
    _queue: deque[Slot] = field(default_factory=deque)
    _has_moved: bool = False

    def __post_init__(self) -> None:
        self.slots: list[Slot] = list(itertools.product(*map(range, self.model.extent)))

    def tell(self, event: Event) -> None:
        if self.is_attached:
            self.events.append(event)
            self.unacknowledged += [event] * event.needs_acknowledgement

    def stopped(self) -> list[Slot]:
        return [slot for slot, occupant in self.occupants.items() if occupant.is_stopped]

    def _has_bit(self, ip: int, bit: int) -> bool:
        return bool(self.memory.read(INSTRUCTION_BASE + ip, 8)[bit // 8] >> bit % 8 & 1)

    def length(self, ip: int) -> int:
        return 8 if self._has_bit(ip, 29) else 16

    def is_atomic(self, ip: int) -> bool:
        return self.length(ip) == 16 and self._has_bit(ip, 32)

    def resume(self, occupant: Occupant) -> None:
        if occupant.word(1) & ~BREAKPOINT:
            self.complaints.append(f"a thread was resumed with {occupant.word(1):#x} in cr0.1")
        occupant.is_stopped = occupant.is_reported = False
        occupant.is_stepping = bool(occupant.word(1) & BREAKPOINT)
        if occupant.is_stepping and self.is_atomic(occupant.thread.ip):
            self.complaints.append(f"a single step into the atomic sequence at {occupant.thread.ip:#x}")
        occupant.dispatch.has_failed |= occupant.has_faulted

    def work(self) -> bool:
        """Gives some threads a turn. Returns whether there is more to do."""
        if self.interrupts:
            self._interrupt(self.interrupts.pop(0))
            return True
        if not self._queue:
            self._dispatch()
            self._queue.extend(slot for slot, occupant in self.occupants.items() if not occupant.is_stopped)
            self._has_moved = False
        for _ in range(min(4, len(self._queue))):
            slot = self._queue.popleft()
            self._has_moved |= slot in self.occupants and self._turn(slot, self.occupants[slot])
        if self._queue:
            return True
        self._turns_untold += bool(self._untold)
        if not self._has_moved or self._turns_untold > SETTLING_TURNS:
            self._tell_stops()
        return self._has_moved

    def _dispatch(self) -> None:
        for dispatch in self.dispatches:
            if dispatch.has_failed:
                dispatch.waiting.clear()
        self.dispatches = [dispatch for dispatch in self.dispatches if dispatch.waiting]
        room = self.model.extent[2] * self.model.extent[3]
        for dispatch, start in itertools.product(self.dispatches, range(0, len(self.slots), room)):
            # A group stays in one subslice.
            free = [number for number in range(start, start + room) if self.slots[number] not in self.occupants]
            while dispatch.waiting and len(free) >= dispatch.threads_per_group:
                for thread in dispatch.launch.group(dispatch.waiting.popleft(), list(free)):
                    self.occupants[self.slots[free.pop(0)]] = Occupant(thread, dispatch)
                    dispatch.resident += 1

    def _turn(self, slot: Slot, occupant: Occupant) -> bool:
        thread, has_moved = occupant.thread, False
        for _ in range(TURN):
            if occupant.is_stopped:
                break
            if thread.ended or occupant.dispatch.has_failed:
                occupant.dispatch.resident -= 1
                del self.occupants[slot]
                return True
            if thread.ip in self.breakpoints and not occupant.word(0) & SUPPRESS:
                self._raise(slot, BREAKPOINT)
            elif self.planned_exceptions and not occupant.is_stepping:
                self._raise(slot, self.planned_exceptions.pop(0))
            elif not self._execute(slot, occupant):
                break
            has_moved = True
        return has_moved

    def _execute(self, slot: Slot, occupant: Occupant) -> bool:
        thread = occupant.thread
        try:
            if not thread.step():
                return False
        except xe.PageFault:
            thread.ip += self.length(thread.ip)
            occupant.has_faulted = True
            if self.is_attached:
                self._raise(slot, PAGE_FAULT)
            else:
                occupant.dispatch.has_failed = True
        if thread.cr0[1] & SUPPRESS >> 8:
            occupant.change(0, off=SUPPRESS)
        if occupant.is_stepping and not thread.ended and not occupant.is_stopped:
            self._raise(slot, BREAKPOINT)
        return True

    def _raise(self, slot: Slot, reason: int) -> None:
        self.occupants[slot].change(1, on=reason)
        self.occupants[slot].is_stopped = True
        self._untold.append(slot)

    def _tell_stops(self) -> None:
        for slot in self._untold:
            self.tell(Event(Kind.THREAD_STOPPED, slot))
        self._untold, self._turns_untold = [], 0

    def _interrupt(self, wanted: Slot) -> None:
        """As Intel's driver does, it answers first and then tells of those that have reasons of their own."""
        running = [(slot, own) for slot, own in self.occupants.items() if covers(wanted, slot) and not own.is_stopped]
        running = [(slot, own) for slot, own in running if not own.thread.ended and not own.dispatch.has_failed]
        for slot, occupant in running:
            if occupant.is_stepping:
                self._raise(slot, HALT | FORCED)
            else:
                occupant.change(1, on=HALT | FORCED)
                occupant.is_stopped = occupant.is_reported = True
        is_answered = any(not occupant.is_stepping for _, occupant in running)
        self.tell(Event(Kind.THREAD_STOPPED if is_answered else Kind.THREAD_UNAVAILABLE, wanted))
        self.events.append(None)
        self._tell_stops()
