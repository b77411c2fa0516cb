#!/usr/bin/env python3
"""Times optimised matrix multiplication on one core: in HIP on the built-in GPU, and in OpenCL on Oclgrind.

Both check every memory access. The time runs from the launch until the kernel has ended.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HIP = ROOT / "target/fixtures/hip/multiply"
OPENCL = ROOT / "target/fixtures/opencl/launch"
KERNELS = Path(__file__).resolve().with_name("kernels.cl")


def timed(*command: object) -> tuple[float, str]:
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(re.findall(r"seconds: (\S+)", output)[0]), output


def one_round(lanescope: str, size: int) -> tuple[float, float]:
    ours, output = timed(lanescope, "run", "--", HIP, size)
    product = array("i", map(int, output.split("product:")[1].split())).tobytes()
    matrix = f"int:{size * size}={-size * size // 2}"
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result"
        result.write_bytes(bytes(len(product)))
        launch = OPENCL, KERNELS, "multiply", f"{size},{size}", "16,4", "--time"
        theirs, _ = timed("oclgrind", "--num-threads", 1, *launch, f"file:{result}", matrix, matrix, f"int={size}")
        if result.read_bytes() != product:
            sys.exit("The two products differ")
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanescope", default=str(ROOT / "target/release/lanescope"), help="a release build")
    parser.add_argument("--runs", type=int, default=3, help="runs on each side (default: 3)")
    parser.add_argument("--size", type=int, default=128, help="of the matrices, a multiple of 16 (default: 128)")
    options = parser.parse_args()
    if not all(path.exists() for path in (Path(options.lanescope), HIP, OPENCL)):
        sys.exit("First run: cargo build --release && make -C fixtures opencl && make -C fixtures/hip")

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rounds = [one_round(options.lanescope, options.size) for _ in range(options.runs)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"One core, load {os.getloadavg()[0]:.1f}; medians of {options.runs} runs")
    print(f"lanescope {ours:.3f} s, Oclgrind {theirs:.3f} s, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
