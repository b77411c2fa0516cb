"""Branches, calls and barriers."""

import struct
from typing import TYPE_CHECKING

from .syntax import Instruction

if TYPE_CHECKING:
    from .thread import Thread

NAMES = {"nop", "sync", "jmpi", "goto", "join", "while", "if", "else", "endif", "break", "call", "ret"}


def run(instruction: Instruction, thread: "Thread") -> bool:
    if (instruction.name, instruction.function) == ("sync", "bar") and not thread.n0[0]:
        return False
    thread.ip = destination(instruction, thread)
    return True


def destination(instruction: Instruction, thread: "Thread") -> int:
    def target(index: int) -> int:
        return instruction.ip + int(instruction.operands[index])

    def park(lanes: int, ip: int) -> None:
        thread.ce &= ~lanes
        thread.waiting[-1][ip] = thread.waiting[-1].get(ip, 0) | lanes

    def wake(ip: int) -> None:
        thread.ce |= thread.waiting[-1].pop(ip, 0)

    def return_register() -> int:
        number, word = instruction.operands[0][1:].split(".")
        return int(number) * instruction.grf_bytes + int(word) * 4

    predicate = instruction.predicate(thread) if instruction.size > 1 else -instruction.predicate(thread)
    taken = thread.active & predicate
    match instruction.name:
        case "nop" | "sync":
            return instruction.next
        case "jmpi":
            return target(0) if predicate else instruction.next
        case "call":
            struct.pack_into("<II", thread.grf, return_register(), instruction.next, thread.ce)
            thread.waiting.append({})
            return target(1)
        case "ret":
            thread.waiting.pop()
            return int(struct.unpack_from("<I", thread.grf, return_register())[0])
        case "goto" | "while" if target(-1) <= instruction.ip:
            if taken:
                park(thread.active & ~taken, instruction.next)
                return target(-1)
            wake(instruction.next)
            return instruction.next
        case "goto":
            park(taken, target(1))
        case "break":
            park(taken, target(1) + 16)
        case "if":
            park(thread.active & ~taken, target(0))
            wake(target(0) if not thread.active else 0)
            return instruction.next if taken else target(0)
        case "else":
            park(thread.active, target(0))
            wake(instruction.next)
        case "join" | "endif":
            wake(instruction.ip)
    return instruction.next if thread.active else target(0)
