"""Reads and writes the regions of registers that an instruction names."""

import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .syntax import Instruction

if TYPE_CHECKING:
    from .thread import Thread

# Integers or floats, one for each channel.
Values = Sequence[Any]

FORMATS = dict(zip(["ub", "b", "uw", "w", "ud", "d", "uq", "q", "hf", "f", "df"], "BbHhIiQqefd", strict=True))
RAW = {"hf": "uw", "f": "ud", "df": "uq"}
FILES = {"r": "grf", "acc": "acc", "a": "a0", "f": "flags", "sr": "sr0", "cr": "cr0", "msg": "msg0", "n": "n0"}
REGISTER = re.compile(
    r"(?P<modifier>[-~]?(?:\(abs\))?)(?P<file>[a-z]+)(?P<number>\d*)(?:\.(?P<element>\d+))?"
    r"(?:\[a0\.(?P<pointer>\d+)(?:,(?P<distance>-?\d+))?\])?<(?P<region>.*)>"
)
TOWARD_ZERO = 0x30


class Operand:
    def __init__(self, instruction: Instruction, text: str, as_bits: bool = False) -> None:
        """`as_bits` takes a float for the integer that has its bits."""
        self.saturates = text.startswith("(sat)")
        self._text, written_type = text.removeprefix("(sat)").rsplit(":", 1)
        self.type = RAW.get(written_type, written_type) if as_bits else written_type
        self.is_float, self.count = self.type in RAW, instruction.size
        self._one = struct.Struct("<" + FORMATS.get(self.type, "h"))
        self.bits = self._one.size * 8
        self._found = REGISTER.fullmatch(self._text)
        if self._found:
            self._file = FILES.get(self._found["file"], self._found["file"])
            self._offsets = self._region(self._found, instruction.grf_bytes)
            is_packed = self._offsets == list(range(self._offsets[0], self._offsets[-1] + 1, self._one.size))
            is_packed &= self._found["pointer"] is None
            self._all = struct.Struct(f"<{self.count}{self._one.format[1]}") if is_packed else None

    def _region(self, found: re.Match[str], grf_bytes: int) -> list[int]:
        is_flag = self._file == "flags"
        start = int(found["number"] or 0) * (4 if is_flag else grf_bytes) + int(found["distance"] or 0)
        start += int(found["element"] or 0) * (2 if is_flag else self._one.size)
        match [int(number) for number in re.split("[;,]", found["region"])]:
            case [rows, width, columns]:
                elements = [index // width * rows + index % width * columns for index in range(self.count)]
            case [_, _] if "," in found["region"]:
                elements = [0] * self.count
            case strides:
                elements = [index * (strides[-1] or strides[0]) for index in range(self.count)]
        return [start + element * self._one.size for element in elements]

    def _places(self, thread: "Thread") -> list[int]:
        assert self._found
        if self._found["pointer"] is None:
            return self._offsets
        pointers = struct.unpack_from("<16H", thread.a0)[int(self._found["pointer"]) :]
        is_scattered = ";" not in self._found["region"] and "," in self._found["region"]
        return [offset + pointers[index * is_scattered] for index, offset in enumerate(self._offsets)]

    def reader(self) -> Callable[["Thread"], Values]:
        if not self._found:
            constant = self._immediate()
            return lambda _: constant
        modifier = self._found["modifier"]
        if not modifier:
            return self._read

        def modified(thread: "Thread") -> Values:
            values = [abs(value) for value in self._read(thread)] if "abs" in modifier else self._read(thread)
            return [~value if "~" in modifier else -value if "-" in modifier else value for value in values]

        return modified

    def _immediate(self) -> Values:
        if self.type in ("v", "uv"):
            nibbles = [int(self._text, 16) >> 4 * (index % 8) & 15 for index in range(self.count)]
            return [nibble - 16 if self.type == "v" and nibble > 7 else nibble for nibble in nibbles]
        return self._one.unpack((int(self._text, 0) % (1 << self.bits)).to_bytes(self._one.size, "little")) * self.count

    def _read(self, thread: "Thread") -> Values:
        if self._file == "ce":
            return [thread.ce] * self.count
        file = getattr(thread, self._file)
        if self._all:
            return self._all.unpack_from(file, self._offsets[0])
        return [self._one.unpack_from(file, offset)[0] for offset in self._places(thread)]

    def converted(self, thread: "Thread", values: Values) -> Values:
        if self.is_float:
            return [self._rounded(value, thread.cr0[0] & TOWARD_ZERO == TOWARD_ZERO) for value in values]
        span = 1 << self.bits
        lowest = 0 if self.type.startswith("u") else -span // 2
        if self.saturates or isinstance(values[0], float):
            return [int(min(max(value, lowest), lowest + span - 1)) if value == value else 0 for value in values]
        return [(value - lowest) % span + lowest for value in values]

    def _rounded(self, value: float, toward_zero: bool) -> float:
        value = min(max(value, 0.0), 1.0) if self.saturates else value
        try:
            packed = self._one.pack(value)
        except OverflowError:
            return math.copysign(math.inf, value)
        if toward_zero and abs(self._one.unpack(packed)[0]) > abs(value):
            packed = (int.from_bytes(packed, "little") - 1).to_bytes(len(packed), "little")
        return float(self._one.unpack(packed)[0])

    def write(self, thread: "Thread", channels: int, values: Values) -> None:
        if self._file == "null":
            return
        file = getattr(thread, self._file)
        if self._all and channels + 1 == 1 << self.count:
            self._all.pack_into(file, self._offsets[0], *values)
            return
        for index, offset in enumerate(self._places(thread)):
            if channels >> index & 1:
                self._one.pack_into(file, offset, values[index])
