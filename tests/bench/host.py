"""Times host debugging through DAP, beside the DAP server of gdb 14 or later, and checks what both show."""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from .common import Session, in_turns, option_parser, print_conditions, ratio

SOURCE = Path(__file__).resolve().with_name("host.cpp")
HITS = 20_000
STEPS = 200
ROWS = ["start to first stop, ms", "a conditional hit, us", "a step, stack and locals, ms", "peak memory, MiB"]


def measure(command: list[str], program: Path) -> list[float]:
    """One figure for each of ROWS."""
    start = time.perf_counter()
    session = Session(command)
    session.open("launch", program=str(program))
    session.break_at(SOURCE, "@start")
    thread = session.run_to_stop()
    first_stop = time.perf_counter() - start

    session.break_at(SOURCE, "@hot", condition=f"turn == {HITS}")
    start = time.perf_counter()
    session.move("continue", thread)
    hit = (time.perf_counter() - start) / HITS
    session.request("setBreakpoints", source={"path": str(SOURCE)}, breakpoints=[])

    start = time.perf_counter()
    for _ in range(STEPS):
        session.move("next", thread)
        shown = session.locals(thread)
    step = (time.perf_counter() - start) / STEPS
    if int(shown["total"]) != sum(range(HITS + STEPS // 2)):
        sys.exit(f"{command[0]} showed wrong values: {shown}")
    return [first_stop * 1e3, hit * 1e6, step * 1e3, session.close()]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--gdb", default="gdb")
    options = parser.parse_args()
    version = subprocess.check_output([options.gdb, "--version"], text=True).splitlines()[0]
    if int(version.split()[-1].split(".")[0]) < 14:
        sys.exit(f"{version} has no DAP server. Get one with: micromamba create -p DIR -c conda-forge gdb=18.1")

    # Both sides then read the system's debug info, wherever this gdb was installed.
    same_files = ["-iex", "set debug-file-directory /usr/lib/debug"]
    servers = [options.lanescope, "dap"], [options.gdb, "-nx", "-q", *same_files, "-i", "dap"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "host"
        subprocess.run(["g++", "-g", SOURCE, "-o", program], check=True)
        sides = in_turns(options.runs, [partial(measure, server, program) for server in servers])
    print_conditions(options.runs)
    print(f"{'':32}{'lanescope':>10}{'gdb':>10}  ratio to {version}")
    for row, task in enumerate(ROWS):
        ours, theirs = ([figures[row] for figures in side] for side in sides)
        print(f"{task:32}{statistics.median(ours):10.2f}{statistics.median(theirs):10.2f}  {ratio(theirs, ours)}")


if __name__ == "__main__":
    main()
