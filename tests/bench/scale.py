"""Times Lanescope beside itself: with more cores, with a condition, with more waves, and on ten times the input."""

import functools
import lzma
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .common import KERNELS, LAUNCH, ROOT, Session, in_turns, kernel_seconds, option_parser, print_conditions, ratio

MILLION = 1 << 20
STEPS = 100
STORE = "out[id] = 2.0f"
FULL_DUMP = ROOT / "tests/cuda/dumps/crowded.nvcudmp.xz"
SM_TABLE, BLOCK_TABLE = 0x8000000B, 0x8000000D

Cost = tuple[float, float]
"""Seconds, and the server's peak memory in MiB."""


def stream(count: int, elements: int) -> list[str]:
    return [str(KERNELS), "stream", str(count), "64", "--time", *[f"float:{elements}=0"] * 3]


def launched(lanescope: str, arguments: list[str], **keys: object) -> Session:
    session = Session([lanescope, "dap"])
    session.open("launch", program=str(LAUNCH), args=arguments, gpu="builtin", **keys)
    return session


def plain_run(lanescope: str, cores: Sequence[int]) -> float:
    chosen = ",".join(map(str, cores))
    kernel = [str(LAUNCH), str(KERNELS), "collatz", "262144", "64", "--time", "int:262144"]
    return kernel_seconds(subprocess.check_output(["taskset", "-c", chosen, lanescope, "run", *kernel], text=True))


def side_by_side(lanescope: str, cores: Sequence[int]) -> float:
    """A separate run on each core at once, for each run's share of the time. It shows what the machine allows."""
    with ThreadPoolExecutor() as pool:
        return statistics.mean(pool.map(lambda core: plain_run(lanescope, [core]), cores)) / len(cores)


def debug_run(lanescope: str, count: int, condition: str | None = None) -> Cost:
    """A condition must hold in the last work-item alone."""
    session = launched(lanescope, stream(count, count))
    if condition:
        session.break_at(KERNELS, STORE, condition=condition)
        thread = session.run_to_stop()
        if session.locals(thread)["id"] != str(count - 1):
            sys.exit("The condition stopped in the wrong work-item")
        session.request("continue", threadId=thread)
    else:
        session.request("configurationDone")
    session.receive("event", "exited")
    return kernel_seconds(session.output), session.close()


def stop_among(lanescope: str, waves: int) -> float:
    """What an editor waits for after a step: the stop, the threads, a stack and its locals."""
    arguments = [str(KERNELS), "multiply", f"{16 * waves},1", "16,1", *[f"int:{1 << 18}"] * 3, "int=256"]
    session = launched(lanescope, arguments, maxResidentWaves=waves)
    session.break_at(KERNELS, "int sum = 0")
    thread = session.run_to_stop()
    if session.request("lanescope/waves", count=1)["resident"] != waves:
        sys.exit(f"{waves} waves were not resident")
    start = time.perf_counter()
    for _ in range(STEPS):
        session.move("next", thread)
        session.request("threads")
        session.locals(thread)
    seconds = (time.perf_counter() - start) / STEPS
    session.close()
    return seconds


def save_buffer(lanescope: str, folder: Path, elements: int) -> Cost:
    session = launched(lanescope, stream(64, elements))
    session.break_at(KERNELS, STORE)
    frame = session.request("stackTrace", threadId=session.run_to_stop())["stackFrames"][0]["id"]
    start = time.perf_counter()
    session.request("evaluate", expression=f"/save *x@{elements} {folder / 'x'}", frameId=frame, context="repl")
    seconds = time.perf_counter() - start
    if (folder / "x").stat().st_size != 4 * elements:
        sys.exit("The buffer was not saved whole")
    return seconds, session.close()


@functools.cache
def program_of(folder: Path, functions: int) -> Path:
    source = folder / f"program{functions}.c"
    bodies = (f"struct s{n} {{ int a; }};\nint f{n}(struct s{n} *s) {{\nreturn s->a;\n}}\n" for n in range(functions))
    source.write_text("".join(bodies) + "int main(void) {\nint size = 7;\nreturn size;\n}\n")
    subprocess.run(["cc", "-g", source, "-o", source.with_suffix("")], check=True)
    return source


def first_stop(lanescope: str, folder: Path, functions: int) -> Cost:
    source = program_of(folder, functions)
    start = time.perf_counter()
    session = Session([lanescope, "dap"])
    session.open("launch", program=str(source.with_suffix("")))
    session.break_at(source, "return size")
    if session.locals(session.run_to_stop()) != {"size": "7"}:
        sys.exit("The program's local is wrong")
    return time.perf_counter() - start, session.close()


@functools.cache
def dump_of(folder: Path, sms: int) -> Path:
    """The dump of a full GPU, cut down to its first SMs. Their sections come in order, and three others follow."""
    dump = bytearray(lzma.decompress(FULL_DUMP.read_bytes()))
    (table,) = struct.unpack_from("<Q", dump, 40)
    kinds = [kind for (kind,) in struct.iter_unpack("<4xI56x", dump[table:])]
    end = [index for index, kind in enumerate(kinds) if kind == BLOCK_TABLE][sms]
    del dump[table + 64 * end : -64 * 3]
    struct.pack_into("<QI", dump, table + 32, end + 3, end + 2)
    header = table + 64 * kinds.index(SM_TABLE)
    struct.pack_into("<Q", dump, header + 32, sms * struct.unpack_from("<Q", dump, header + 56)[0])
    path = folder / f"{sms}.nvcudmp"
    path.write_bytes(dump)
    return path


def open_dump(lanescope: str, folder: Path, sms: int) -> Cost:
    dump = dump_of(folder, sms)
    start = time.perf_counter()
    session = Session([lanescope, "dap"])
    session.open("attach", coreFile=str(dump))
    session.locals(session.run_to_stop())
    if session.request("lanescope/waves", count=1)["total"] != 64 * sms:
        sys.exit("The dump lacks waves")
    return time.perf_counter() - start, session.close()


def main() -> None:
    options = option_parser(__doc__).parse_args()
    lanescope, runs = options.lanescope, options.runs
    print_conditions(runs)

    def compare(task: str, above: Callable[[], float], below: Callable[[], float]) -> None:
        times = in_turns(runs, [above, below])
        print(f"{task:44}", *(f"{statistics.median(it) * 1e3:9.2f} ms" for it in times), ratio(*times), flush=True)

    def tenfold(task: str, cost: Callable[[int], Cost], usual: int) -> None:
        large, small = in_turns(runs, [lambda: cost(10 * usual), lambda: cost(usual)])
        for part, name in enumerate(["seconds", "MiB"]):
            sides = [it[part] for it in large], [it[part] for it in small]
            print(f"{task + ', ' + name:44}", *(f"{statistics.median(it):12.3f}" for it in sides), ratio(*sides))

    cores = sorted(os.sched_getaffinity(0))[:2]
    one_core = functools.partial(plain_run, lanescope, cores[:1])
    compare("run: one core, two cores", one_core, lambda: plain_run(lanescope, cores))
    compare("run: one core, a run on each of two", one_core, lambda: side_by_side(lanescope, cores))
    compare(
        "1M work-items: a condition, no breakpoint",
        lambda: debug_run(lanescope, MILLION, f"x[id] == {MILLION - 1}")[0],
        lambda: debug_run(lanescope, MILLION)[0],
    )
    compare("A stop: 10,000 waves, 100", lambda: stop_among(lanescope, 10_000), lambda: stop_among(lanescope, 100))
    with tempfile.TemporaryDirectory() as name:
        tenfold("Program: 20,000 functions, 2,000", functools.partial(first_stop, lanescope, Path(name)), 2000)
        tenfold("Dump: 8,320 warps, 832", functools.partial(open_dump, lanescope, Path(name)), 13)
        tenfold("Dispatch: 10M work-items, 1M", functools.partial(debug_run, lanescope), MILLION)
        tenfold("Buffer: 10M floats saved, 1M", functools.partial(save_buffer, lanescope, Path(name)), MILLION)


if __name__ == "__main__":
    main()
