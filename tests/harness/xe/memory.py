"""A GPU's address space."""

import bisect

PAGE = 4096
ADDRESS_MASK = (1 << 48) - 1
GENERAL_STATE_BASE = 0x7000_0000_0000
HEAP = 0x5000_0000_0000


class PageFault(Exception):
    def __init__(self, address: int) -> None:
        super().__init__(f"page fault at {address:#x}")
        self.address = address


def aligned(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Memory:
    """Blocks are whole pages, with a gap after each. A page takes room when it is first used."""

    def __init__(self) -> None:
        self._blocks: list[tuple[int, int]] = []
        self._pages: dict[int, bytearray] = {}

    def allocate(self, size: int, at: int | None = None, above: int = HEAP) -> int:
        """With no `at`, the block follows the last one in the 4 GiB from `above`."""
        if at is None:
            low = above & ADDRESS_MASK
            before = bisect.bisect(self._blocks, (low + (1 << 32), 0))
            at = above + max(self._blocks[before - 1][1] - low if before else 0, 0) + PAGE
        start = at & ADDRESS_MASK
        bisect.insort(self._blocks, (start // PAGE * PAGE, aligned(start + max(size, 1), PAGE)))
        return at

    def read(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            page, offset = self._page(address + len(data))
            data += page[offset : offset + size - len(data)]
        return data

    def write(self, address: int, data: bytes) -> None:
        while data:
            page, offset = self._page(address)
            part = data[: PAGE - offset]
            page[offset : offset + len(part)] = part
            address, data = address + len(part), data[len(part) :]

    def _page(self, address: int) -> tuple[bytearray, int]:
        number, offset = divmod(address & ADDRESS_MASK, PAGE)
        if number not in self._pages:
            before = bisect.bisect(self._blocks, (number * PAGE + 1, 0))
            if not before or number * PAGE >= self._blocks[before - 1][1]:
                raise PageFault(address)
            self._pages[number] = bytearray(PAGE)
        return self._pages[number], offset
