"""The driver's side of the socket, and the calls that need no debug session."""

import atexit
import contextlib
import functools
import selectors
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import traceback
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness import xe
from harness.paths import PATIENCE_SECONDS

from .run import Gpu, Task, run
from .session import Refused, Reply, Session, Status, listed, pack, register_sets
from .tile import PCI_IDS, Event, Kind, Model

HERE = Path(__file__).parent
BUILT = Path(tempfile.gettempdir()) / f"lanescope-level-zero-{uuid.uuid4().hex}"
REQUEST, ANSWER = struct.Struct("<48s12QQ"), struct.Struct("<Q12QQ")
DRIVER, FIRST_BUS = 1, 3


@functools.cache
def compile_all() -> None:
    BUILT.mkdir()
    atexit.register(shutil.rmtree, BUILT)
    loader, shared = BUILT / "libze_loader.so.1", ["-shared", "-fPIC"]
    recipes: list[list[str | Path]] = [
        [loader, HERE / "loader.c", *shared, "-pthread", f"-Wl,-soname,{loader.name}"],
        [BUILT / "bus.so", HERE / "bus.c", *shared],
        [BUILT / "program", HERE / "program.c", loader],
        [BUILT / "transform", HERE / "transform.c", loader],
    ]
    for recipe in recipes:
        subprocess.run(["gcc", "-g", "-Wall", "-Werror", "-o", *recipe], check=True)


class Card:
    """It serves on a thread of its own. Hold `lock` to change it."""

    def __init__(self, models: Sequence[Model]) -> None:
        compile_all()
        self.complaints: list[str] = []
        self.calls: Counter[str] = Counter()
        self.gpus = [Gpu(model, self.complaints) for model in models]
        self.sessions: dict[int, Session] = {}
        self.lock = threading.Condition()
        # The calls that fail, with their statuses.
        self.refusals: dict[str, Status] = {}
        self._stalled: set[str] = set()
        self._withheld: list[tuple[socket.socket, str, list[int], bytes]] = []
        # What the program has been given to print.
        self._outputs: list[str] = []
        self._folder = Path(tempfile.mkdtemp(prefix="lanescope-card-"))
        # The process of each connection that has called zeInit, and whether it asked for debugging.
        self._started: dict[socket.socket, tuple[int, bool]] = {}
        self._tasks: dict[socket.socket, Task] = {}
        self._debugged_pid = 0
        self._is_closed = False
        self._write_bus()
        self._listener = socket.create_server(str(self._folder / "socket"), family=socket.AF_UNIX)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def environment(self) -> dict[str, str]:
        return {
            "LD_LIBRARY_PATH": str(BUILT),
            "LD_PRELOAD": str(BUILT / "bus.so"),
            "STAND_IN_CARD": str(self._folder / "socket"),
            "STAND_IN_BUS": str(self._folder / "bus"),
        }

    def close(self) -> None:
        self._is_closed = True
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.data.close() if key.data else self._listener.close()
        shutil.rmtree(self._folder)

    def wait_until(self, holds: Callable[[], object]) -> None:
        with self.lock:
            assert self.lock.wait_for(holds, PATIENCE_SECONDS)

    def wait_for_output(self) -> str:
        self.wait_until(lambda: self._outputs)
        return self._outputs[-1]

    @contextlib.contextmanager
    def stalling(self, *calls: str) -> Iterator[Callable[[], object]]:
        """These calls block meanwhile. Gives a function that waits until one does."""
        with self.lock:
            self._stalled = set(calls)
        try:
            yield lambda: self.wait_until(lambda: self._withheld)
        finally:
            with self.lock:
                self._stalled = set()

    def _write_bus(self) -> None:
        files = {"0000:00:00.0/vendor": "0x8086", "0000:00:00.0/class": "0x060000"}
        for bus, gpu in enumerate(self.gpus, FIRST_BUS):
            own = {"vendor": "0x8086", "class": "0x030000", "device": f"{PCI_IDS[gpu.model.generation]:#06x}"}
            own["drm/card0/card0-DP-1/status"] = "connected" if gpu.model.drives_display else "disconnected"
            if gpu.model.switch is not None:
                own["drm/card0/prelim_enable_eu_debug"] = gpu.model.switch
            files |= {f"0000:{bus:02x}:00.0/{name}": text for name, text in own.items()}
        for name, text in files.items():
            (self._folder / "bus" / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / "bus" / name).write_text(text + "\n")

    def _serve(self) -> None:
        """Calls come first, and the GPUs work in the gaps."""
        is_busy = False
        while not self._is_closed:
            ready = self._selector.select(0 if is_busy else 0.002)
            with self.lock:
                try:
                    for key, _ in ready:
                        self._take(key.data) if key.data else self._accept()
                    while self._withheld and not self._stalled:
                        self._carry_out(*self._withheld.pop(0))
                    # No wait follows a call, or a client that polls would leave no gap.
                    is_busy = bool(ready) or self._work()
                except Exception:
                    self.complaints.append(traceback.format_exc())
                    self.lose()
                self.lock.notify_all()

    def _accept(self) -> None:
        client, _ = self._listener.accept()
        self._selector.register(client, selectors.EVENT_READ, client)

    def _work(self) -> bool:
        for client, task in list(self._tasks.items()):
            try:
                next(task)
            except StopIteration as end:
                went_well, output = end.value
                del self._tasks[client]
                self._outputs.append(output)
                self._answer(client, Status.SUCCESS if went_well else Status.DEVICE_LOST, Reply(data=output.encode()))
        return sum(tile.work() for gpu in self.gpus for tile in gpu.tiles if not tile.is_lost) > 0

    def lose(self) -> None:
        """As when the kernel driver resets the GPUs."""
        for tile in (tile for gpu in self.gpus for tile in gpu.tiles):
            tile.is_lost = True

    def _hang_up(self, client: socket.socket) -> None:
        self._selector.unregister(client)
        client.close()
        self._tasks.pop(client, None)
        self._withheld = [call for call in self._withheld if call[0] is not client]
        if self._started.pop(client, (None,))[0] != self._debugged_pid:
            return
        for gpu in self.gpus:
            gpu.modules.clear()
            for tile in gpu.tiles:
                for kept in (tile.occupants, tile.dispatches, tile.breakpoints, tile.unacknowledged, tile.events):
                    kept.clear()
                tile.tell(Event(Kind.DETACHED, (1,)))

    def _take(self, client: socket.socket) -> None:
        try:
            name, *words, size = REQUEST.unpack(client.recv(REQUEST.size, socket.MSG_WAITALL))
            data = client.recv(size, socket.MSG_WAITALL) if size else b""
        except (struct.error, ConnectionError):
            self._hang_up(client)
            return
        call = name.rstrip(b"\0").decode()
        self.calls[call] += 1
        if call == "standInRun":
            self._tasks[client] = run(self.gpus, data.decode())
        elif call in self._stalled:
            self._withheld.append((client, call, words, data))
        else:
            self._carry_out(client, call, words, data)

    def _carry_out(self, client: socket.socket, call: str, words: list[int], data: bytes) -> None:
        try:
            self._answer(client, Status.SUCCESS, self._call(client, call, words, data))
        except Refused as refusal:
            self.complaints += [f"{call}: {refusal.complaint}"] if refusal.complaint else []
            self._answer(client, refusal.status, Reply())
        except Exception as error:
            self._answer(client, Status.UNKNOWN, Reply())
            if not isinstance(error, xe.PageFault):
                raise

    def _answer(self, client: socket.socket, status: Status, reply: Reply) -> None:
        try:
            client.sendall(ANSWER.pack(status, *[*reply.words, *[0] * 12][:12], len(reply.data)) + reply.data)
        except ConnectionError:
            self._hang_up(client)

    def _call(self, client: socket.socket, call: str, words: list[int], data: bytes) -> Reply:
        if call == "complain":
            raise Refused(Status.INVALID_ARGUMENT, f"{data.decode()} does not hold")
        if call in self.refusals:
            raise Refused(self.refusals[call])
        if call == "zeInit":
            self._started.setdefault(client, (words[1], bool(words[2])))
        if client not in self._started:
            raise Refused(Status.UNINITIALIZED, "zeInit has not been called")
        # With debugging asked for, the driver hides a GPU whose switch is off.
        wants_debugging = self._started[client][1]
        shown = [number for number, gpu in enumerate(self.gpus) if gpu.model.switch == "1" or not wants_debugging]
        match call:
            case "zeInit" | "zeDriverGet" if not shown:
                raise Refused(Status.UNINITIALIZED)
            case "zeInit" | "zeDriverGet":
                return Reply(data=pack([DRIVER]))
            case "zeDeviceGet":
                return Reply(data=pack([number + 1 << 8 for number in shown]))
            case _ if "Device" in call or call in ("zetDebugGetRegisterSetProperties", "zetDebugAttach"):
                return self._device_call(call, words, wants_debugging)
        return self._session_call(call, words, data)

    def _device_call(self, call: str, words: list[int], wants_debugging: bool) -> Reply:
        """A GPU's handle is its number from 1 times 256, and those of its tiles follow."""
        number, part = divmod(words[0] - 256, 256)
        gpu = self.gpus[number]
        model, is_whole = gpu.model, part == 0 and gpu.model.tiles > 1
        match call:
            case "zeDeviceGetSubDevices":
                return Reply(data=pack([words[0] + 1 + tile for tile in range(model.tiles * is_whole)]))
            case "zeDeviceGetProperties":
                name = f"Stand-in {model.generation}"
                return Reply([PCI_IDS[model.generation], *model.extent], name.encode())
            case "zeDevicePciGetPropertiesExt":
                return Reply([FIRST_BUS + number])
            case "zetDeviceGetDebugProperties":
                return Reply([wants_debugging and not is_whole])
            case "zetDebugGetRegisterSetProperties":
                return listed(register_sets(model))
        tile = gpu.tiles[max(part - 1, 0)]
        if is_whole or not wants_debugging:
            raise Refused(Status.UNSUPPORTED_FEATURE, "this device has not offered an attach")
        if model.has_other_debugger or tile.is_attached:
            raise Refused(Status.NOT_AVAILABLE)
        if (words[1], True) not in self._started.values():
            raise Refused(Status.NOT_READY)
        tile.is_attached, self._debugged_pid = True, words[1]
        for image in gpu.modules:
            tile.tell(gpu.module_event(Kind.MODULE_LOAD, image))
        self.sessions[handle := self.calls[call]] = Session(gpu, tile)
        return Reply([handle])

    def _session_call(self, call: str, words: list[int], data: bytes) -> Reply:
        if words[0] not in self.sessions:
            raise Refused(Status.INVALID_ARGUMENT, "there is no such session")
        session = self.sessions.pop(words[0]) if call == "zetDebugDetach" else self.sessions[words[0]]
        if call == "registerSize":
            return Reply([register_sets(session.tile.model)[words[1]][1]])
        if session.tile.is_lost and call != "zetDebugDetach":
            raise Refused(Status.DEVICE_LOST)
        if (
            not session.gpu.modules
            and not session.tile.occupants
            and call in ("zetDebugResume", "zetDebugAcknowledgeEvent")
        ):
            # The program has gone, which the tool may not know yet.
            raise Refused(Status.NOT_AVAILABLE)
        reply: Reply = getattr(session, call.removeprefix("zetDebug"))(words[1:], data)
        return reply
