"""Makes the core files that the fuzzer changes, and the folder of AMD's stand-in: python -m fuzz.cores FOLDER."""

import dataclasses
import json
import shutil
import sys
from pathlib import Path

from harness import amd, hip
from harness.cores import dump_of, made_up
from harness.paths import LANESCOPE
from harness.programs import execute, host, stdout_of


def make_host_cores(folder: Path) -> None:
    dump_of(host("signals", "crash"), folder).rename(folder / "host")
    wide_registers = {2: (576, bytes(256)), 5: (1088, bytes(64)), 6: (1152, bytes(512)), 7: (1664, bytes(1024))}
    (folder / "host-registers").write_bytes(made_up(wide_registers, True, [0x401111, 0x402222]))


def make_amd_core(folder: Path) -> None:
    """Its code object lies in the core itself, where it can be changed too."""
    (folder / "settings.json").write_text(json.dumps(dataclasses.asdict(amd.Settings(loads_from_memory=True))))
    (folder / "librocm-dbgapi.so.0").symlink_to(amd.LIBRARY)
    own = {"STAND_IN_FOLDER": str(folder)}
    env = own | {"LD_LIBRARY_PATH": str(folder / "hip"), "LD_PRELOAD": str(amd.runtime())}
    options = ["--set=gpu=hardware", f"--set=env={json.dumps(env)}"]
    options += [f"--ex={command}" for command in ("break add", "run", f"/dump {folder / 'amd'}")]
    debug: list[str | Path] = [LANESCOPE, "debug", "--batch", *options, "--", hip.program("add").path]
    stdout_of(execute(debug, own | {"LD_LIBRARY_PATH": str(folder)}))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    make_host_cores(target)
    make_amd_core(target)
