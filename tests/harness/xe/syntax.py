"""Parses a line of iga64's listing."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .thread import Thread

LINE = re.compile(
    r"(?:\((?P<no_mask>W)?&?(?:(?P<inverse>~)?(?P<flag>f\d\.\d)(?:\.(?P<across>any|all)\w*)?)?\) +)?"
    r"(?P<name>\w+)(?:\.(?P<function>\S+))? *(?:\((?P<size>\d+)\|M(?P<first>\d+)\))? *"
    r"(?:\((?P<condition>[a-z]{2})\)(?P<target>f\d\.\d))?(?P<operands>[^{/]*)(?:\{(?P<options>.*)\})? *(?://(?P<note>.*))?"
)


def flag_position(name: str) -> int:
    return int(name[1]) * 32 + int(name[3]) * 16


class Instruction:
    def __init__(self, ip: int, text: str, length: int, grf_bytes: int) -> None:
        found = LINE.fullmatch(text.strip())
        assert found, text
        self.ip, self.next, self.text, self.grf_bytes = ip, ip + length, text, grf_bytes
        self.name, self.function = found["name"], found["function"] or ""
        self.size, self.first = int(found["size"] or 1), int(found["first"] or 0)
        self.all = (1 << self.size) - 1
        self.no_mask = bool(found["no_mask"])
        self.condition = found["condition"]
        self.condition_bit = flag_position(found["target"]) + self.first if self.condition else 0
        self.operands = found["operands"].replace(", ", ",").split()
        self.options, self.note = found["options"] or "", found["note"] or ""
        self.is_predicated = bool(found["flag"])
        self._flag = flag_position(found["flag"]) + self.first if self.is_predicated else 0
        self._inverse, self._across = bool(found["inverse"]), found["across"]

    def enabled(self, thread: "Thread") -> int:
        """Its channels that the execution mask lets run, from bit 0."""
        return self.all if self.no_mask else (thread.ce & thread.dispatch_mask) >> self.first & self.all

    def predicate(self, thread: "Thread") -> int:
        if not self.is_predicated:
            return self.all
        flags = int.from_bytes(thread.flags, "little") >> self._flag
        if self._across:
            lanes = (1 << thread.kernel.width) - 1
            flags = -1 if (flags & lanes != 0 if self._across == "any" else flags & lanes == lanes) else 0
        return (~flags if self._inverse else flags) & self.all

    def channels(self, thread: "Thread") -> int:
        return self.enabled(thread) & self.predicate(thread)
