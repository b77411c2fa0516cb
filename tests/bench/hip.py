"""Times optimised matrix multiplication on one core: in HIP on the built-in GPU, and in OpenCL on Oclgrind.

Both check every memory access. The time runs from the launch until the kernel has ended.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

from .common import KERNELS, LAUNCH, ROOT, kernel_seconds, option_parser, print_conditions, ratio

HIP = ROOT / "target/fixtures/hip/multiply"


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def one_round(lanescope: str, size: int) -> tuple[float, float]:
    ours = output_of(lanescope, "run", "--", HIP, size)
    product = array("i", map(int, ours.split("product:")[1].split())).tobytes()
    matrix = f"int:{size * size}={-size * size // 2}"
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result"
        result.write_bytes(bytes(len(product)))
        launch = LAUNCH, KERNELS, "multiply", f"{size},{size}", "16,4", "--time"
        theirs = output_of("oclgrind", "--num-threads", 1, *launch, f"file:{result}", matrix, matrix, f"int={size}")
        if result.read_bytes() != product:
            sys.exit("The two products differ")
    return kernel_seconds(ours), kernel_seconds(theirs)


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--size", type=int, default=128, help="of the matrices, a multiple of 16 (default: 128)")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print_conditions(options.runs)
    ours, theirs = zip(*(one_round(options.lanescope, options.size) for _ in range(options.runs)), strict=True)
    print(
        f"lanescope {statistics.median(ours):.3f} s, Oclgrind {statistics.median(theirs):.3f} s:", ratio(theirs, ours)
    )


if __name__ == "__main__":
    main()
