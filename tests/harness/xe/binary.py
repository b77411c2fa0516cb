"""Loads what fixtures/intel has compiled."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from harness.paths import BUILT

from .elf import ADDRESS, ALLOC, Elf
from .memory import Memory

if TYPE_CHECKING:
    from .thread import Action

PAYLOAD_OFFSET = "__INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0"
# Room for the largest version.
IMPLICIT_ARGUMENTS_SIZE = 192
SHARED_FUNCTIONS = "Intel_Symbol_Table_Void_Program"


@dataclass
class Code:
    """A module's instructions, by their offsets from the instruction base."""

    grf_bytes: int
    # The text and the length of each.
    listing: dict[int, tuple[str, int]] = field(default_factory=dict)
    decoded: dict[int, "Action"] = field(default_factory=dict)

    def add(self, text: str, start: int) -> None:
        for offset, line in re.findall(r"\[(\w+)\] +\*/ *(.*)", text):
            self.listing[start + int(offset, 16)] = line, 8 if "Compacted" in line else 16


@dataclass
class Kernel:
    name: str
    device: str
    code: Code
    ip: int
    # Its entry in .ze_info.
    info: dict[str, Any]
    data_addresses: dict[str, int]
    has_implicit_arguments: bool

    @property
    def width(self) -> int:
        return int(self.info["execution_env"]["simd_size"])

    @property
    def grf_count(self) -> int:
        return int(self.info["execution_env"]["grf_count"])

    @property
    def grf_bytes(self) -> int:
        return self.code.grf_bytes


@dataclass
class Module:
    # As the driver gives it to a debugger.
    elf: bytes
    address: int
    kernels: dict[str, Kernel]


class Binary:
    def __init__(self, name: str) -> None:
        self.path = BUILT / "intel" / f"{name}.zebin"
        self.device = name.split("-")[1]

    def load(self, memory: Memory, instruction_base: int, per_kernel: bool = False) -> list[Module]:
        """`per_kernel` asks for the format before zebin, which only the old compiler's fixtures have."""
        elf = Elf(self.path.read_bytes())
        loaded = [section for section in elf.sections if section.flags & ALLOC]
        for section in loaded:
            is_code = section.name.startswith(".text.")
            section.address = memory.allocate(section.size, **({"above": instruction_base} if is_code else {}))
        relocations = elf.relocate({PAYLOAD_OFFSET: IMPLICIT_ARGUMENTS_SIZE})
        for section in loaded:
            memory.write(section.address, elf.contents(section))

        code = Code(32 if self.device == "hpg" else 64)
        for name, text in re.findall(r"^(\.text\.\S+)\n((?:/.*\n)*)", self.path.with_suffix(".asm").read_text(), re.M):
            code.add(text, elf[name].address - instruction_base)
        for found in (found for found in relocations if found.section in loaded):
            ip = found.section.address - instruction_base + found.offset - (8 if found.kind == ADDRESS else 12)
            if ip in code.listing:
                line, length = code.listing[ip]
                code.listing[ip] = re.sub(r" -?(0x\w+|\d+):", f" {found.value:#x}:", line), length

        kernels = {}
        for info in parse_yaml(elf.contents(elf[".ze_info"]).decode())["kernels"]:
            section = elf[f".text.{info['name']}"]
            kernels[info["name"]] = Kernel(
                info["name"],
                self.device,
                code,
                section.address - instruction_base,
                info,
                {section.name: section.address for section in loaded},
                any(found.section is section and found.symbol == PAYLOAD_OFFSET for found in relocations),
            )
        kernels.pop(SHARED_FUNCTIONS, None)
        if per_kernel:
            return [self._load_alone(memory, instruction_base, kernel) for kernel in kernels.values()]
        return [Module(bytes(elf.data), min(section.address for section in loaded), kernels)]

    def _load_alone(self, memory: Memory, instruction_base: int, kernel: Kernel) -> Module:
        """Its code differs from the zebin's, but not its payload."""
        elf = Elf(self.path.with_suffix(f".{kernel.name}.elf").read_bytes())
        address = memory.allocate(elf[".text"].size, above=instruction_base)
        memory.write(address, elf.contents(elf[".text"]))
        kernel.ip = address - instruction_base
        kernel.code.add(self.path.with_suffix(f".{kernel.name}.asm").read_text(), kernel.ip)
        return Module(bytes(elf.data), address, {kernel.name: kernel})


def parse_yaml(text: str) -> dict[str, Any]:
    """As much of YAML as .ze_info uses: maps, and lists of maps."""
    root: dict[str, Any] = {}
    open_maps = [(0, root)]
    for indent, dash, key, value in re.findall(r"^( *)(- )?(\w+): *(.*)", text, re.M):
        depth = len(indent + dash)
        while open_maps[-1][0] > depth or (dash and open_maps[-1][0] == depth):
            open_maps.pop()
        if open_maps[-1][0] < depth:
            parent, child = open_maps[-1][1], dict[str, Any]()
            last = next(reversed(parent))
            parent[last] = [*parent[last], child] if dash else child
            open_maps.append((depth, child))
        open_maps[-1][1][key] = int(value) if value.isdigit() else value.strip("'")
    return root
