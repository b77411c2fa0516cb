"""The instructions that compute in registers."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .operands import Operand
from .syntax import Instruction

if TYPE_CHECKING:
    from .thread import Thread

Function = Callable[..., Any]

OPERATIONS: dict[str, Function] = {
    "mov": lambda a: a,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "add": operator.add,
    "addc": operator.add,
    "subb": operator.sub,
    "add3": lambda a, b, c: a + b + c,
    "mul": operator.mul,
    # These two finish a product that `mul` began in the accumulator. Starting again gives the same.
    "macl": operator.mul,
    "mach": lambda a, b: a * b >> 32,
    "mad": lambda a, b, c: a + b * c,
    "cbit": lambda a: (a & 0xFFFFFFFF).bit_count(),
    "lzd": lambda a: 32 - (a & 0xFFFFFFFF).bit_length(),
    "fbl": lambda a: (a & -a).bit_length() - 1,
    "rndd": lambda a: float(math.floor(a)),
    "rndz": lambda a: float(math.trunc(a)),
    "rnde": lambda a: float(round(a)),
    "math.inv": lambda a: 1 / a if a else math.copysign(math.inf, a),
    "math.sqt": lambda a: math.sqrt(a) if a >= 0 else math.nan,
}
# What they leave in the accumulator, when asked to.
ACCUMULATED: dict[str, Function] = {
    "addc": lambda a, b: a + b >> 32,
    "subb": lambda a, b: int(a < b),
    "mach": operator.mul,
}
CONDITIONS: dict[str, Function] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def operation(instruction: Instruction, target: Operand, source: Operand) -> Function:
    bits = max(32, target.bits, source.bits)
    source_mask = (1 << source.bits) - 1
    match instruction.name:
        case "shl":
            return lambda a, b: a << b % bits
        case "shr":
            return lambda a, b: (a & source_mask) >> b % bits
        case "asr":
            return lambda a, b: a >> b % bits
        # Xe-HPG has no `macl`, and spells it so.
        case "mach" if instruction.grf_bytes == 32 and "AccWrEn" not in instruction.options:
            return operator.mul
        case "cmp":
            return lambda a, b: -CONDITIONS[instruction.condition](a, b)
        case "sel":
            return min if instruction.condition in ("lt", "le") else max
        case "bfn":
            formula: Function = eval(f"lambda s0, s1, s2: {instruction.function}", {"__builtins__": {}})
            return formula
    return OPERATIONS[".".join(filter(None, (instruction.name, instruction.function)))]


def decode(instruction: Instruction) -> Callable[["Thread"], None]:
    texts = instruction.operands
    is_choice = instruction.name == "sel" and not instruction.condition
    is_plain = len({text.rsplit(":")[-1] for text in texts}) == 1 and not any(text[0] in "-(" for text in texts)
    is_copy = is_plain and (is_choice or instruction.name == "mov") and not instruction.condition
    target = Operand(instruction, texts[0], as_bits=is_copy or instruction.name == "cmp")
    inputs = [Operand(instruction, text, as_bits=is_copy) for text in texts[1:]]
    readers, compute = [source.reader() for source in inputs], operation(instruction, target, inputs[0])
    accumulator = Operand(instruction, "acc0.0<1>:ud")

    def run(thread: "Thread") -> None:
        sources = [read(thread) for read in readers]
        if is_choice:
            channels, predicate = instruction.enabled(thread), instruction.predicate(thread)
            values = [sources[~predicate >> index & 1][index] for index in range(instruction.size)]
        else:
            channels, values = instruction.channels(thread), list(map(compute, *sources))
        if instruction.name in ACCUMULATED:
            kept = list(map(ACCUMULATED[instruction.name], *sources))
            accumulator.write(thread, channels, accumulator.converted(thread, kept))
        results = values if is_copy else target.converted(thread, values)
        target.write(thread, channels, results)
        if instruction.condition and instruction.name != "sel":
            holds = CONDITIONS["ne" if instruction.name == "cmp" else instruction.condition]
            found = sum(holds(result, 0) << index for index, result in enumerate(results))
            flags = int.from_bytes(thread.flags, "little") & ~(channels << instruction.condition_bit)
            thread.flags[:] = (flags | (found & channels) << instruction.condition_bit).to_bytes(16, "little")

    return run
