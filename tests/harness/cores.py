"""Core files: the kernel's, and made-up ones for registers that this processor may lack."""

import resource
import struct
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest

from .paths import PATIENCE_SECONDS
from .programs import Program


def dump_of(program: Program, folder: Path) -> Path:
    """Runs a program that crashes."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    _, limit = resource.getrlimit(resource.RLIMIT_CORE)
    if not pattern.startswith("core") or limit == 0:
        pytest.skip("the kernel writes no core file here; set kernel.core_pattern to `core` and raise `ulimit -Hc`")
    command: list[str | Path] = ["sh", "-c", 'ulimit -c "$(ulimit -Hc)"; exec "$@"', "sh", program.path, *program.args]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, timeout=PATIENCE_SECONDS, check=False)
    (core,) = folder.glob("core*")
    return core


def _note(owner: bytes, kind: int, body: bytes) -> bytes:
    return struct.pack("<3I8s", len(owner) + 1, len(body), kind, owner) + body + bytes(-len(body) % 4)


def made_up(components: Mapping[int, tuple[int, bytes]], records_layout: bool, shadow_stack: list[int]) -> bytes:
    """One thread. `components` gives the offset and the bytes of each XSAVE component, by its number."""
    area = bytearray(max(offset + len(data) for offset, data in components.values()))
    for offset, data in components.values():
        area[offset : offset + len(data)] = data
    for mask_at in (464, 512):
        struct.pack_into("<Q", area, mask_at, sum(1 << number for number in [0, 1, *components]))
    status = bytearray(336)
    struct.pack_into("<h18xi", status, 12, 11, 1234)
    notes = _note(b"CORE", 1, bytes(status)) + _note(b"LINUX", 0x202, bytes(area))
    if records_layout:
        rows = (struct.pack("<4I", number, len(data), offset, 0) for number, (offset, data) in components.items())
        notes += _note(b"LINUX", 0x205, b"".join(rows))
    stack = struct.pack(f"<{len(shadow_stack)}Q", *shadow_stack)
    stack_at = 0x8000 - len(stack)
    if shadow_stack:
        notes += _note(b"LINUX", 0x204, struct.pack("<Q", stack_at))
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56, 2)
    note_segment = struct.pack("<II6Q", 4, 0, 176, 0, 0, len(notes), 0, 4)
    load_segment = struct.pack("<II6Q", 1, 6, 176 + len(notes), stack_at, 0, len(stack), len(stack), 1)
    return header + note_segment + load_segment + notes + stack
