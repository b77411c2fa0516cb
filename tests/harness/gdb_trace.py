"""Runs inside gdb: stops at a function, takes steps, and writes the stack and its integers at each stop as JSON."""

import json
import os
from pathlib import Path

import gdb  # type: ignore[import-not-found, import-untyped, unused-ignore]


def integers(frame: gdb.Frame) -> dict[str, int | None]:
    """`None` stands for a value that gdb does not have."""
    found: dict[str, int | None] = {}
    block = frame.block()
    while block:
        for symbol in block:
            # Up to the end of its declaration, a variable holds whatever its memory did.
            is_set = symbol.is_argument or (symbol.is_variable and symbol.line < frame.find_sal().line)
            if is_set and symbol.type.strip_typedefs().code == gdb.TYPE_CODE_INT:
                value = symbol.value(frame)
                found.setdefault(symbol.name, None if value.is_optimized_out else int(value))
        block = None if block.function else block.superblock
    return found


def stack() -> list[tuple[str, int, dict[str, int | None]]]:
    frames = []
    frame = gdb.newest_frame()
    while frame:
        if frame.find_sal().symtab:
            frames.append((frame.name(), frame.find_sal().line, integers(frame)))
        frame = frame.older()
    return frames


plan = json.loads(os.environ["TRACE_PLAN"])
# With the C library's debug info, `step` would enter it.
for command in ("set debug-file-directory", "set debuginfod enabled off", f"tbreak {plan['start']}", "run"):
    gdb.execute(command)
stops = [stack()]
while len(stops) < plan["limit"] and stops[-1] and stops[-1][0][1] != plan["last_line"]:
    gdb.execute(plan["command"])
    stops.append(stack())
Path(plan["output"]).write_text(json.dumps(stops))
