"""Where the executable, the fixtures and the tools are, and which line a marker names."""

import functools
import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "fixtures"
BUILT = ROOT / "target" / "fixtures"
LANESCOPE = Path(os.environ.get("LANESCOPE") or ROOT / "target" / "debug" / "lanescope").absolute()
TOOLS = Path(os.environ.get("LANESCOPE_TOOLS") or Path.home() / ".cache" / "lanescope")
ONEAPI = TOOLS / "oneapi"

# Bounds every wait, so that a hang is a failure with a transcript. It measures nothing.
PATIENCE_SECONDS = float(os.environ.get("LANESCOPE_TEST_PATIENCE", "90"))


def markers_in(text: str) -> dict[str, int]:
    """Maps each `// @name` comment to its line number."""
    found = ((re.search(r"// @([\w-]+)", line), number) for number, line in enumerate(text.split("\n"), 1))
    return {match[1]: number for match, number in found if match}


@functools.cache
def markers(source: Path) -> dict[str, int]:
    return markers_in(source.read_text())
