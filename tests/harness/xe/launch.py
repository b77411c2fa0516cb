"""Lays out a launch's payload as Intel's driver does, and starts its threads as the hardware does."""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

from .binary import IMPLICIT_ARGUMENTS_SIZE, Kernel
from .memory import GENERAL_STATE_BASE, Memory, aligned
from .thread import Group, Thread

Triple = tuple[int, int, int]

SLOTS = 4096
# The bits of sr0.0 that number a thread's slot. On Xe2 the rest of the number is in msg0.0.
SLOT_BITS = {"hpg": 0x3FB7, "hpc": 0x7F37, "xe2": 0x77}


class Launch:
    """An argument is its bytes, or for a local pointer the size of its block. `walk_order` names the fastest first."""

    def __init__(
        self,
        memory: Memory,
        kernel: Kernel,
        global_size: Triple,
        group_size: Triple,
        args: Sequence[bytes | int],
        offset: Triple = (0, 0, 0),
        walk_order: Triple = (0, 1, 2),
        version: int = 0,
    ) -> None:
        self.memory, self.kernel = memory, kernel
        self.global_size, self.group_size, self.offset = global_size, group_size, offset
        self.group_count = [whole // part for whole, part in zip(global_size, group_size, strict=True)]
        self.slm_size: int = kernel.info["execution_env"].get("slm_size", 0)
        self._free_slots = itertools.cycle(range(SLOTS))

        buffers = kernel.info.get("per_thread_memory_buffers", [])
        private = sum(buffer["size"] * kernel.width for buffer in buffers if buffer["type"] == "global")
        self._private = memory.allocate(private * SLOTS)
        self._scratch_size = sum(buffer["size"] for buffer in buffers if buffer["type"] == "scratch")
        self._scratch = memory.allocate(self._scratch_size * SLOTS)
        self._surfaces = {
            entry["bti_value"]: word(args[entry["arg_index"]]) for entry in kernel.info.get("binding_table_indices", [])
        }

        slowest_first = walk_order[::-1]
        points = itertools.product(*(range(group_size[axis]) for axis in slowest_first))
        ids = [[point[slowest_first.index(axis)] for axis in range(3)] for point in points]
        self._ids = [ids[start : start + kernel.width] for start in range(0, len(ids), kernel.width)]

        payload = self._payload(args)
        inline = kernel.info["execution_env"].get("inline_data_payload_size", 0)
        self._inline = payload[:inline]
        own_size = sum(entry["size"] for entry in kernel.info.get("per_thread_payload_arguments", []))
        per_thread = b"".join(self._id_rows(ids, kernel.grf_bytes)[:own_size] for ids in self._ids)
        heap = payload[inline:] + per_thread
        table = b"".join(self._id_rows(ids, 32) for ids in self._ids) if kernel.has_implicit_arguments else b""
        table = table.ljust(aligned(len(table), 64), b"\0")
        start = memory.allocate(len(table) + IMPLICIT_ARGUMENTS_SIZE + len(heap) + 256, above=GENERAL_STATE_BASE)
        memory.write(start, table + (self._implicit_arguments(version, start) if table else b"") + heap)
        self._r0_0 = start + len(table) - GENERAL_STATE_BASE

    def group(self, group_id: Triple, slots: Sequence[int] | None = None) -> list[Thread]:
        """Threads that run at the same time need different slots, since a slot has its own private memory."""
        kernel, group = self.kernel, Group(bytearray(self.slm_size), self._surfaces)
        for index, ids in enumerate(self._ids):
            slot = slots[index] if slots else next(self._free_slots)
            thread = Thread(self.memory, kernel, group, self._scratch + slot * self._scratch_size)
            x, y, z = group_id
            struct.pack_into("<3I12x2I", thread.grf, 0, self._r0_0, x, len(self._ids) << 24 | index, y, z)
            thread.grf[kernel.grf_bytes : kernel.grf_bytes + len(self._inline)] = self._inline
            bits = [bit for bit in range(32) if SLOT_BITS[kernel.device] >> bit & 1]
            position = sum((slot >> place & 1) << bit for place, bit in enumerate(bits))
            struct.pack_into("<I4xI", thread.sr0, 0, position, (1 << len(ids)) - 1)
            struct.pack_into("<I", thread.msg0, 0, slot >> len(bits))
            group.threads.append(thread)
        return list(group.threads)

    def _id_rows(self, ids: list[list[int]], least: int) -> bytes:
        rows = (struct.pack(f"<{len(ids)}H", *axis) for axis in zip(*ids, strict=True))
        return b"".join(row.ljust(max(least, 2 * self.kernel.width), b"\0") for row in rows)

    def _implicit_arguments(self, version: int, table: int) -> bytes:
        dimensions = max([1] + [axis + 1 for axis, size in enumerate(self.global_size) if size > 1])
        heading = ([112, 140, 132][version], version, dimensions, self.kernel.width if version < 2 else 0)
        fields = (*heading, *self.group_size, *self.global_size, 0, *self.offset, table, *self.group_count)
        return struct.pack("<4B3I8Q3I", *fields).ljust(IMPLICIT_ARGUMENTS_SIZE, b"\0")

    def _payload(self, args: Sequence[bytes | int]) -> bytes:
        entries = self.kernel.info.get("payload_arguments", [])
        size = max((entry["offset"] + entry["size"] for entry in entries), default=0)
        payload = bytearray(aligned(size, 32))
        for entry in entries:
            value = self._value(entry, args)[: entry["size"]]
            payload[entry["offset"] : entry["offset"] + len(value)] = value
        return bytes(payload)

    def _value(self, entry: dict[str, Any], args: Sequence[bytes | int]) -> bytes:
        given = args[entry["arg_index"]] if "arg_index" in entry else b""
        match entry["arg_type"], entry.get("addrmode"):
            case "buffer_offset", _:
                return b""
            case _ if isinstance(given, int):
                start = aligned(self.slm_size, 16)
                self.slm_size = start + given
                return struct.pack("<Q", start)
            case _, "bindless":
                handle = 1 + len(self._surfaces) << 12
                self._surfaces[handle] = word(given or self._value({"arg_type": entry["arg_type"]}, args))
                return struct.pack("<Q", handle)
            case _ if given:
                return given[entry.get("source_offset", 0) :]
            case "private_base_stateless", _:
                return struct.pack("<Q", self._private)
            case "const_base" | "global_base" as kind, _:
                return struct.pack("<Q", self.kernel.data_addresses.get(".data." + kind.removesuffix("_base"), 0))
            case "work_dimensions", _:
                return self._implicit_arguments(0, 0)[2:3]
        triples: dict[str, Sequence[int]] = {
            "global_id_offset": self.offset,
            "global_size": self.global_size,
            "group_count": self.group_count,
            "local_size": self.group_size,
            "enqueued_local_size": self.group_size,
        }
        return struct.pack("<3I", *triples[entry["arg_type"]])


def word(pointer: bytes | int) -> int:
    assert isinstance(pointer, bytes)
    return int.from_bytes(pointer, "little")
