"""The fixtures as programs to launch, and how to run one with no debugger."""

import dataclasses
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from .paths import BUILT, FIXTURES, LANESCOPE, ONEAPI, PATIENCE_SECONDS, markers


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    path: Path
    sources: tuple[Path, ...]
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def source(self) -> Path:
        """The file that holds the kernel, if there is one."""
        return self.sources[0]

    def locate(self, marker: str) -> tuple[Path, int]:
        source = next(source for source in self.sources if marker in markers(source))
        return source, markers(source)[marker]

    def line(self, marker: str) -> int:
        return self.locate(marker)[1]

    def with_args(self, *args: object) -> "Program":
        return dataclasses.replace(self, args=tuple(map(str, args)))

    def require(self) -> None:
        if self.path.parent.name in {"sycl", "openmp"}:
            require_oneapi()


def require_oneapi() -> None:
    if not (ONEAPI / "bin" / "icpx").exists():
        pytest.skip("the SYCL, OpenMP and Intel CPU suites need icpx, which tests/run installs")


def _built(name: str, *sources: str) -> Program:
    return Program(name.replace("/", "-"), BUILT / name, tuple(FIXTURES / source for source in sources))


def host(name: str, *args: object) -> Program:
    """A host program. Whatever follows a `-` in its name says how it was compiled."""
    (source,) = (FIXTURES / "host").glob(f"{name.split('-')[0]}.*")
    return _built(f"host/{name}", str(source)).with_args(*args)


def kernel(file: str | Path, name: str, arguments: str = "64 32 int:64") -> Program:
    """A kernel under the general host. `arguments` are the sizes and the rest, as in fixtures/opencl/launch.c."""
    source = file if isinstance(file, Path) else FIXTURES / "kernels" / f"{file}.cl"
    program = _built("opencl/launch", str(source), "opencl/launch.c").with_args(source, name, *arguments.split())
    return dataclasses.replace(program, name=name)


def unsupported(chosen: int) -> Program:
    module = BUILT / "spirv" / "unsupported.spv"
    return kernel("unsupported", "unsupported").with_args(module, "unsupported", 16, 16, "int:16", f"int={chosen}")


TRANSFORM = _built("opencl/transform", "opencl/transform.cl", "opencl/transform.c")
SYCL_TRANSFORM = _built("sycl/transform", "sycl/transform.cpp")
OPENMP_TRANSFORM = _built("openmp/transform", "openmp/transform.cpp")
REDUCE = _built("opencl/reduce", "opencl/reduce.cl", "opencl/reduce.c")
SYCL_REDUCE = _built("sycl/reduce", "sycl/reduce.cpp")
OPENMP_REDUCE = _built("openmp/reduce", "openmp/reduce.cpp")
FUNCTOR = _built("sycl/functor", "sycl/functor.hpp", "sycl/functor.cpp")
FEATURES = _built("sycl/features", "sycl/features.cpp")
RUNTIMES = [
    _built(f"{language}/runtime{variant}", f"{language}/runtime.cpp")
    for language in ("sycl", "openmp")
    for variant in ("", "-optimised")
]
FAILED_LAUNCH = _built("opencl/failed_launch", "kernels/fill.cl", "opencl/failed_launch.c")
DAMAGED = _built("opencl/damaged", "kernels/fill.cl")
CALLBACK = dataclasses.replace(
    _built("opencl/callback", "kernels/fill.cl", "opencl/plugin.c"), env={"LD_LIBRARY_PATH": str(BUILT / "opencl")}
)
PYOPENCL = Program("pyopencl", Path(sys.executable), (FIXTURES / "python/flip.py",), env={"PYOPENCL_NO_CACHE": "1"})
PYOPENCL = PYOPENCL.with_args(PYOPENCL.source)
PYOPENCL_ARRAYS = dataclasses.replace(PYOPENCL.with_args(FIXTURES / "python/arrays.py"), name="pyopencl-arrays")

FILL = kernel("fill", "fill")
GEOMETRY = kernel("geometry", "geometry", "8,8,4 4,4,2 int:256")
TYPES = kernel("types", "types", "32 32 float:32=0 float:32")
SHARED = kernel("shared", "shared", "64 32 --options=-cl-std=CL2.0 int:64 local:128")
ENDLESS = kernel("endless", "endless")
ASSUMES_32 = kernel("width", "assumes_32", "64 64 --options=-cl-std=CL2.0 int:64")
REQUIRES_8 = kernel("width", "requires_8", "64 64 --options=-cl-std=CL2.0 int:64")
FLOW = {name: kernel("flow", name) for name in ["loop", "uneven", "early", "calls", "choice", "shadow", "halves"]}
FAULTS = {
    name: kernel("faults", name, "64 32 int:64" + " freed:256" * (name == "use_after_free"))
    for name in markers(FIXTURES / "kernels/faults.cl")
    if name not in {"call", "approach", "barrier"}
}

TRANSFORMED = [(107 + item) * (-1 if item % 2 else 2) for item in range(64)]

INTEL_CPU = {
    "OCL_ICD_VENDORS": str(ONEAPI / "etc/OpenCL/vendors"),
    "LD_LIBRARY_PATH": f"{ONEAPI / 'lib'}:{BUILT / 'opencl'}",
    "OMP_TARGET_OFFLOAD": "MANDATORY",
    "LIBOMPTARGET_PLUGIN": "opencl",
    "LIBOMPTARGET_DEVICETYPE": "cpu",
}
POCL = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd"}


def execute(
    command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )


def stdout_of(result: subprocess.CompletedProcess[str]) -> str:
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout[-2000:]}\n{result.stderr[-4000:]}"
    return result.stdout


def run_builtin(program: Program, width: int | None = None) -> subprocess.CompletedProcess[str]:
    program.require()
    options = ["--simd-width", str(width)] if width else []
    return execute([LANESCOPE, "run", *options, "--", program.path, *program.args], program.env)


def run_peer(program: Program, peer: Mapping[str, str]) -> str:
    if peer is INTEL_CPU:
        require_oneapi()
    return stdout_of(execute([program.path, *program.args], {**program.env, **peer}))


def printed(output: str, label: str) -> list[float]:
    """The numbers on the line `label: 1 2 3`."""
    lines = [line for line in output.splitlines() if line.startswith(f"{label}:")]
    assert len(lines) == 1, f"expected one line with {label!r} in {output!r}"
    return [float(word) for word in lines[0].split()[1:]]
