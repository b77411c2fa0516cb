"""Breaks each rule of amd-dbgapi once, on the endless kernel that its arguments start, and prints what it is told."""

import ctypes
import json
import os
import socket
import subprocess
import sys
from ctypes import CFUNCTYPE, byref, c_int, c_uint32, c_uint64, c_void_p
from typing import Any

WAVE_STOP, PC, V0, GLOBAL, NO_LANE = 1, 10, 1536, 1, 2**32 - 1
TRAP = (0xBF900001).to_bytes(4, "little")

libc, library = ctypes.CDLL(None), ctypes.CDLL("librocm-dbgapi.so.0")
program = subprocess.Popen(sys.argv[2:], env=os.environ | json.loads(sys.argv[1]))
with socket.socket(socket.AF_UNIX) as probe:
    probe.connect(os.environ["STAND_IN_FOLDER"] + "/busy")
    probe.recv(1)
memory = os.open(f"/proc/{program.pid}/mem", os.O_RDWR)


def call(name: str, *arguments: Any) -> int:
    wide = [c_uint64(argument) if isinstance(argument, int) else argument for argument in arguments]
    return int(getattr(library, f"amd_dbgapi_{name}")(*wide))


def give_pid(_client: int, _query: int, _size: int, answer: int) -> int:
    c_uint32.from_address(answer).value = program.pid
    return 0


def transfer(_client: int, address: int, size: int, into: int | None, source: int) -> int:
    length = c_uint64.from_address(size).value
    if into:
        ctypes.memmove(into, os.pread(memory, length, address), length)
    else:
        os.pwrite(memory, ctypes.string_at(source, length), address)
    return 0


ignore = CFUNCTYPE(c_int)(lambda: 0)
functions = [libc.malloc, libc.free, CFUNCTYPE(c_int, c_void_p, c_uint32, c_uint64, c_void_p)(give_pid), ignore, ignore]
functions += [CFUNCTYPE(c_int, c_void_p, c_uint64, c_void_p, c_void_p, c_void_p)(transfer), ignore]
process, count, waves, event, pc, buffer = c_uint64(), c_uint64(), c_void_p(), c_uint64(), c_uint64(), c_uint64()
kind, word, told = c_uint32(), ctypes.create_string_buffer(4), {}

call("initialize", (c_void_p * 7)(*(ctypes.cast(function, c_void_p) for function in functions)))
call("process_attach", 1, byref(process))
call("process_wave_list", process, byref(count), byref(waves), 0)
wave = c_uint64.from_address(waves.value or 0)
told["read while running"] = call("read_register", wave, V0, 0, 4, word)
call("wave_stop", wave)
told["stop twice"] = call("wave_stop", wave)
told["resume before the event"] = call("wave_resume", wave, 0, 0)
while kind.value != WAVE_STOP:
    call("process_next_pending_event", process, byref(event), byref(kind))
told["resume before the acknowledgement"] = call("wave_resume", wave, 0, 0)
call("event_processed", event)
told["acknowledge twice"] = call("event_processed", event)
told["wrong size"] = call("wave_get_info", wave, PC, 4, byref(pc))
told["freeze while running"] = call("process_freeze", process)

call("wave_get_info", wave, PC, 8, byref(pc))
call("read_memory", process, 0, NO_LANE, GLOBAL, pc, byref(c_uint64(4)), word)
call("write_memory", process, 0, NO_LANE, GLOBAL, pc, byref(c_uint64(4)), TRAP)
told["displace the trap itself"] = call("displaced_stepping_start", wave, TRAP, byref(buffer))
call("displaced_stepping_start", wave, word, byref(buffer))
told["run while displaced"] = call("wave_resume", wave, 0, 0)
told["write while displaced"] = call("write_register", wave, V0, 0, 4, word)
call("process_detach", process)

print(json.dumps(told))
program.kill()
program.wait()
