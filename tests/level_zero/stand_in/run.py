"""What a program asks of the GPU: load a module, launch one of its kernels, and print the buffers.

A command is `BINARY KERNEL GLOBAL LOCAL [--OPTION[=VALUE]]... [ARGUMENT]...`, with the sizes and arguments of
fixtures/opencl/launch.c. BINARY is a name in fixtures/intel/Makefile.
"""

import itertools
import math
import struct
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field

from harness import xe

from .tile import INSTRUCTION_BASE, Dispatch, Event, Kind, Model, Tile

ELF_SPACE = 0x1234_0000_0000
MAX_PRINTED = 1024
# Where the driver's own kernels are, which have no image.
BUILT_IN = Event(Kind.MODULE_LOAD, (0, 0, INSTRUCTION_BASE + 0x7000_0000), needs_acknowledgement=True)

# Yields while it waits for the GPU or the debugger.
Task = Generator[None, None, tuple[bool, str]]


@dataclass
class Gpu:
    model: Model
    complaints: list[str]
    memory: xe.Memory = field(default_factory=xe.Memory)
    # By where each image can be read.
    modules: dict[int, xe.Module] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.tiles = [Tile(self.model, self.memory, self.complaints) for _ in range(self.model.tiles)]

    def module_event(self, kind: Kind, image: int, needs_acknowledgement: bool = False) -> Event:
        module = self.modules[image]
        return Event(kind, (image, image + len(module.elf), module.address), needs_acknowledgement)

    def tell(self, event: Event) -> None:
        for tile in self.tiles:
            tile.tell(event)


def triple(text: str, rest: int) -> tuple[int, int, int]:
    x, y, z = [*map(int, text.split(",")), rest, rest][:3]
    return x, y, z


def run(gpus: list[Gpu], command: str) -> Task:
    """Returns whether it went well, and the output."""
    binary, name, global_size, group_size, *words = command.split()
    options = dict(word[2:].partition("=")[::2] for word in words if word.startswith("--"))
    gpu = gpus[int(options.get("device", 0))]

    modules = xe.Binary(binary).load(gpu.memory, INSTRUCTION_BASE, per_kernel="per-kernel" in options)
    first = max(gpu.modules, default=ELF_SPACE)
    images = {first + (number << 28): module for number, module in enumerate(modules, 1)}
    if "damaged" in options:
        modules[0].elf = modules[0].elf[:100]
    if "atomic" in options:
        make_atomic(gpu.memory, modules[0].kernels[name], [int(part, 0) for part in options["atomic"].split(",")])
    gpu.modules |= images
    gpu.tell(Event(Kind.PROCESS_ENTRY))
    for event in [BUILT_IN, *(gpu.module_event(Kind.MODULE_LOAD, image, True) for image in images)]:
        gpu.tell(event)
    while any(tile.unacknowledged for tile in gpu.tiles):
        yield

    kernels = {own: kernel for module in modules for own, kernel in module.kernels.items()}
    kernel = kernels.get(name) or next(kernel for mangled, kernel in kernels.items() if name in mangled)
    given = [word for word in words if not word.startswith("--")]
    arguments = [argument(gpu.memory, word) for word in given]
    sizes = triple(global_size, 1), triple(group_size, 1)
    layout = triple(options.get("offset", "0"), 0), triple(options.get("walk", "0,1,2"), 0)
    went_well = True
    for _ in range(int(options.get("repeat", 1))):
        launch = xe.Launch(gpu.memory, kernel, *sizes, arguments, *layout, int(options.get("version", 0)))
        dispatches = spread(gpu, launch)
        while any(part.waiting or part.resident for part in dispatches) and not gpu.tiles[0].is_lost:
            yield
        went_well &= not any(part.has_failed for part in dispatches) and not gpu.tiles[0].is_lost

    if "keep" not in options:
        for image in images:
            gpu.tell(gpu.module_event(Kind.MODULE_UNLOAD, image))
            del gpu.modules[image]
        for tile in gpu.tiles:
            tile.breakpoints -= kernel.code.listing.keys()
        gpu.tell(Event(Kind.PROCESS_EXIT))
    if not went_well:
        return False, "ZE_RESULT_ERROR_DEVICE_LOST\n"
    lines = (printed(gpu.memory, number, *pair) for number, pair in enumerate(zip(given, arguments, strict=True)))
    return True, "".join(lines)


def make_atomic(memory: xe.Memory, kernel: xe.Kernel, offsets: list[int]) -> None:
    """Binds these instructions to the next ones. The compiler does that only for matrix code."""
    for ip in (kernel.ip + offset for offset in offsets):
        memory.write(INSTRUCTION_BASE + ip + 4, bytes([memory.read(INSTRUCTION_BASE + ip + 4, 1)[0] | 1]))


def spread(gpu: Gpu, launch: xe.Launch) -> list[Dispatch]:
    """Each tile gets a share of the groups."""
    groups = [(x, y, z) for z, y, x in itertools.product(*map(range, launch.group_count[::-1]))]
    threads = math.ceil(math.prod(launch.group_size) / launch.kernel.width)
    shares = [deque(groups[number :: len(gpu.tiles)]) for number in range(len(gpu.tiles))]
    dispatches = [Dispatch(launch, share, threads) for share in shares]
    for tile, dispatch in zip(gpu.tiles, dispatches, strict=True):
        tile.dispatches.append(dispatch)
    return dispatches


def argument(memory: xe.Memory, word: str) -> bytes | int:
    head, _, start = word.partition("=")
    kind, _, count = head.partition(":")
    if kind == "local":
        return int(count)
    if kind == "freed":
        return struct.pack("<Q", 0xDEAD_0000)
    code, convert = {"int": "i", "long": "q", "float": "f"}[kind], float if kind == "float" else int
    if not count:
        return struct.pack("<" + code, convert(start))
    # It ends with its last page, so that an access past it faults.
    address = memory.allocate(4 * int(count)) + -4 * int(count) % 4096
    if start:
        memory.write(address, struct.pack(f"<{count}{code}", *(convert(start) + n for n in range(int(count)))))
    return struct.pack("<Q", address)


def printed(memory: xe.Memory, number: int, word: str, pointer: bytes | int) -> str:
    kind, _, count = word.partition("=")[0].partition(":")
    if kind not in ("int", "float") or not count or isinstance(pointer, int):
        return ""
    shown = min(int(count), MAX_PRINTED)
    values = struct.unpack(f"<{shown}{kind[0]}", memory.read(int.from_bytes(pointer, "little"), 4 * shown))
    return f"arg{number}: {' '.join(map(str, values))}\n"
