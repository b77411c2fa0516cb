"""The examples in the manual, and why some of them are not run."""

import dataclasses
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from .paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Each pattern is a page, and then a command or a block's language. Every run prints these.
NOT_RUN = {
    "*: tests/run*": "it is what runs these tests",
    "*: .ci/run": "it is what runs these tests",
    "*: tests/bench/run*": "a benchmark needs a release build and a quiet machine",
    "*: cargo *": "it builds in the checkout; test_install.py tries the executable that each way installs",
    "*: .ci/release": "it makes a release build; test_install.py and vscode-extension/ci run its two halves",
    "opencl.md: * clinfo": "tests/run does not install clinfo",
    "vscode.md: code *": "it needs desktop VS Code; vscode-extension/ci installs the same file into code-server",
    "*: hipcc *": "it needs ROCm; fixtures/hip builds with clang in its place",
    "amd.md: *": "it needs an AMD card",
    "intel.md: *": "it needs an Intel card",
    "cuda.md: *": "it needs an NVIDIA card",
    "doctor.md: text": "the findings differ from machine to machine; test_doctor.py checks each",
    "editors.md: text": "it is drawn by Neovim, which tests/run does not install",
}


@dataclasses.dataclass(frozen=True)
class Example:
    """A line of an `sh` block, a command in the running text, or the whole of any other block."""

    page: Path
    language: str
    text: str

    def matches(self, pattern: str) -> bool:
        """A session shows its output, so nothing excuses it."""
        name = self.text if self.language == "sh" else self.language
        return self.language != "console" and fnmatchcase(f"{self.page.name}: {name}", pattern)

    @property
    def is_run(self) -> bool:
        return not any(map(self.matches, NOT_RUN))


def _examples(page: Path) -> Iterator[Example]:
    for match in re.finditer(r"^```(\S*)\n(.*?)^```|`([^`\n]+)`", page.read_text(), re.MULTILINE | re.DOTALL):
        language, block, span = match.groups()
        if language == "sh":
            yield from (Example(page, "sh", re.sub(r" +# .*", "", line)) for line in block.splitlines() if line)
        elif block:
            yield Example(page, language, block)
        # With fewer words it only names a command, and one in capitals stands for the reader's own.
        elif span and re.fullmatch(r"lanescope \w+ [^A-Z]*\w", span):
            yield Example(page, "sh", span)


EXAMPLES = [example for page in PAGES for example in _examples(page)]
