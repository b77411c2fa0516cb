"""Reads a zebin, and relocates it as Intel's driver does before it shows it to a debugger."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

SYMTAB, RELA, REL = 2, 4, 9
ALLOC = 2
EXECUTABLE, LOAD = 2, 1
ADDRESS, ADDRESS_LOW, ADDRESS_HIGH = 1, 2, 3
SECTION = struct.Struct("<IIQQQQII16x")
SYMBOL = struct.Struct("<I2xHQ8x")


@dataclass
class Section:
    name: str
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    header: int
    address: int = 0


@dataclass
class Relocation:
    section: Section
    offset: int
    kind: int
    symbol: str
    value: int


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        table, count, names = struct.unpack_from("<Q12xHH", data, 40)
        places = [table + index * SECTION.size for index in range(count)]
        headers = [SECTION.unpack_from(data, place) for place in places]
        self._strings = headers[names][4]
        self.sections = [
            Section(self._text(name), kind, flags, offset, size, link, info, place)
            for (name, kind, flags, _, offset, size, link, info), place in zip(headers, places, strict=True)
        ]

    def __getitem__(self, name: str) -> Section:
        return next(section for section in self.sections if section.name == name)

    def contents(self, section: Section) -> bytes:
        if section.name.startswith(".bss"):
            return bytes(section.size)
        return bytes(self.data[section.offset : section.offset + section.size])

    def relocate(self, undefined: dict[str, int]) -> list[Relocation]:
        """Puts the sections' addresses into the headers, the symbols, the code and the debug info."""
        loaded = [section for section in self.sections if section.address]
        struct.pack_into("<H", self.data, 16, EXECUTABLE)
        struct.pack_into("<Q", self.data, 32, len(self.data))
        struct.pack_into("<HH", self.data, 54, 56, len(loaded))
        for section in loaded:
            struct.pack_into("<Q", self.data, section.header + 16, section.address)
            self.data += struct.pack("<II6Q", LOAD, 0, section.offset, section.address, 0, *[section.size] * 2, 8)
        relocations = list(self._relocations(list(self._symbols(undefined))))
        for found in relocations:
            form = "<Q" if found.kind == ADDRESS else "<I"
            struct.pack_into(form, self.data, found.section.offset + found.offset, found.value)
        return relocations

    def _symbols(self, undefined: dict[str, int]) -> Iterator[tuple[str, int]]:
        table = self[".symtab"]
        for place in range(table.offset, table.offset + table.size, SYMBOL.size):
            name_offset, index, value = SYMBOL.unpack_from(self.data, place)
            name, home = self._text(name_offset), self.sections[index]
            # The debug sections refer to code through symbols of their own that are named after its section.
            value += (self[name] if home.name.startswith(".debug_") and name.startswith(".text.") else home).address
            struct.pack_into("<Q", self.data, place + 8, value)
            yield name, undefined[name] if name and not index else value

    def _relocations(self, symbols: list[tuple[str, int]]) -> Iterator[Relocation]:
        for table in (section for section in self.sections if section.kind in (REL, RELA)):
            for offset, kind, symbol, *addend in struct.iter_unpack(
                "<QIIq" if table.kind == RELA else "<QII", self.contents(table)
            ):
                name, value = symbols[symbol]
                value += sum(addend)
                value = {ADDRESS: value, ADDRESS_LOW: value & 0xFFFFFFFF, ADDRESS_HIGH: value >> 32}[kind]
                yield Relocation(self.sections[table.info], offset, kind, name, value)

    def _text(self, offset: int) -> str:
        start = self._strings + offset
        return self.data[start : self.data.index(0, start)].decode()
