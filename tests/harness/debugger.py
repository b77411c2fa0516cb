"""What a user does in an editor, as short calls over the DAP client."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .client import Client
from .paths import markers
from .programs import Program, printed
from .schema import Json

VS_CODE = {
    "clientID": "vscode",
    "adapterID": "lanescope",
    "linesStartAt1": True,
    "columnsStartAt1": True,
    "pathFormat": "path",
    "supportsVariableType": True,
    "supportsVariablePaging": True,
    "supportsRunInTerminalRequest": True,
    "supportsMemoryReferences": True,
    "supportsProgressReporting": True,
    "supportsInvalidatedEvent": True,
    "supportsMemoryEvent": True,
}


def number(text: str) -> float:
    """The number that a value starts with, as in `113 'q'`, `0x5555` or `1.5 (inactive)`."""
    word = text.split()[0]
    return int(word, 0) if re.fullmatch(r"-?(0x[\da-fA-F]+|\d+)", word) else float(word)


def numbers(text: str) -> list[float]:
    """Every decimal number in a text that is not part of a word."""
    return [float(word) for word in re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?(?!\w)", text)]


def by_lane(children: Mapping[str, Json]) -> list[str]:
    assert list(children) == [f"[{lane}]" for lane in range(len(children))]
    return [child["value"] for child in children.values()]


class Debugger(Client):
    """Frames are counted from the top of the thread that the last `stopped` event named."""

    program: Program

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        super().__init__(env)
        self.client_arguments: Json = dict(VS_CODE)
        self.launch_keys: Json = {}
        self.capabilities: Json = {}
        self._wanted: dict[Path, list[Json]] = {}

    # Starting and ending

    def initialize(self) -> Json:
        self.capabilities = self.capabilities or self.request("initialize", **self.client_arguments)
        return self.capabilities

    def configuration(self, program: Program, /, **keys: Any) -> Json:
        base = {"program": str(program.path), "args": list(program.args), "env": dict(program.env)}
        return base | self.launch_keys | keys

    def launch(self, program: Program, /, **keys: Any) -> None:
        """Launches with the default exception filters. The program waits for `start`."""
        program.require()
        self.program = program
        filters = self.initialize()["exceptionBreakpointFilters"]
        self._launch = self.send("launch", **self.configuration(program, **keys))
        self.until(lambda: self.seen("initialized") or self._launch in self.responses, "the event initialized")
        if self._launch in self.responses:
            self.body(self._launch)
        self.wait("initialized")
        self.set_filters(*(entry["filter"] for entry in filters if entry.get("default")))

    def start(self) -> int:
        """Lets the program run, and returns the position in `events` from which that shows."""
        self.request("configurationDone")
        self.body(self._launch)
        return 0

    def run_to(self, program: Program, /, *marks: str, **keys: Any) -> Json:
        self.launch(program, **keys)
        for marker in marks:
            self.break_at(marker)
        return self.run()

    def run(self) -> Json:
        return self.wait_stop(self.start())

    def wait_stop(self, since: int) -> Json:
        self.until(lambda: self.seen("stopped", since) or self.seen("terminated", since), "a stop")
        assert self.seen("stopped", since), f"the program ended instead of stopping:\n{self.output()}"
        return self.seen("stopped", since)[0]

    def wait_exit(self, since: int) -> int:
        self.until(lambda: self.seen("stopped", since) or self.seen("terminated", since), "the program's end")
        assert not self.seen("stopped", since), f"stopped at {self.where()}: {self.stop}"
        return int(self.seen("exited", since)[0]["exitCode"])

    def run_to_exit(self) -> int:
        return self.wait_exit(self.start())

    def continue_to_exit(self) -> int:
        return self.wait_exit(self.go("continue"))

    def finish(self) -> int:
        """Drops the line breakpoints and runs to the end."""
        self.clear_breakpoints()
        return self.continue_to_exit()

    # Breakpoints

    def set_breakpoints(self, source: Path, breakpoints: Sequence[Json]) -> list[Json]:
        self._wanted[source] = list(breakpoints)
        return list(
            self.request("setBreakpoints", source={"path": str(source)}, breakpoints=breakpoints)["breakpoints"]
        )

    def break_at(self, marker: str, **options: str) -> Json:
        """Adds a breakpoint to those that the file has. `options` are DAP's, such as `condition`."""
        source, line = self.program.locate(marker)
        return self.set_breakpoints(source, [*self._wanted.get(source, []), {"line": line, **options}])[-1]

    def clear_breakpoints(self) -> None:
        for source in self._wanted:
            self.set_breakpoints(source, [])

    def latest(self, breakpoint: Json) -> Json:
        """A breakpoint as the editor now shows it."""
        changes = (event["breakpoint"] for event in reversed(self.seen("breakpoint")))
        return next((change for change in changes if change["id"] == breakpoint["id"]), breakpoint)

    def set_filters(self, *filters: str) -> None:
        self.request("setExceptionBreakpoints", filters=list(filters))

    # Running

    def go(self, command: str, /, **arguments: Any) -> int:
        since = len(self.events)
        self.request(command, **{"threadId": self.thread} | arguments)
        return since

    def resume(self) -> Json:
        return self.wait_stop(self.go("continue"))

    def step(self, command: str = "next", /, **arguments: Any) -> str:
        """Takes one step, which must end in the same thread, and returns where."""
        thread = arguments.get("threadId", self.thread)
        stop = self.wait_stop(self.go(command, **arguments))
        assert stop["threadId"] == thread, f"{command} moved the focus: {stop}"
        return self.where()

    def steps(self, count: int, command: str = "next") -> list[str]:
        return [self.step(command) for _ in range(count)]

    def pause(self) -> Json:
        since = len(self.events)
        self.request("pause", threadId=self.threads()[0]["id"])
        return self.wait_stop(since)

    # Threads and stacks

    @property
    def stop(self) -> Json:
        return self.seen("stopped")[-1]

    @property
    def thread(self) -> int:
        return int(self.stop["threadId"])

    def threads(self) -> list[Json]:
        return list(self.request("threads")["threads"])

    def waves(self) -> list[Json]:
        return [thread for thread in self.threads() if "GPU" in thread["name"]]

    def host_threads(self) -> list[Json]:
        return [thread for thread in self.threads() if "GPU" not in thread["name"]]

    def thread_name(self) -> str:
        (name,) = (thread["name"] for thread in self.threads() if thread["id"] == self.thread)
        return str(name)

    def frames(self, thread: int | None = None) -> list[Json]:
        return list(self.request("stackTrace", threadId=thread or self.thread)["stackFrames"])

    def functions(self, thread: int | None = None) -> list[str]:
        """The names in a stack, with no parameter lists."""
        return [frame["name"].split("(")[0] for frame in self.frames(thread)]

    def frame_id(self, depth: int = 0, thread: int | None = None) -> int:
        return int(self.frames(thread)[depth]["id"])

    def where(self, depth: int = 0, thread: int | None = None) -> str:
        """The marker on a frame's line, or else `file:line`."""
        frame = self.frames(thread)[depth]
        path = Path(frame.get("source", {}).get("path", frame["name"]))
        names = markers(path) if path.is_file() else {}
        return next((name for name, line in names.items() if line == frame["line"]), f"{path.name}:{frame['line']}")

    # Values

    def scopes(self, depth: int = 0, thread: int | None = None) -> dict[str, Json]:
        scopes = self.request("scopes", frameId=self.frame_id(depth, thread))["scopes"]
        return {scope["name"]: scope for scope in scopes}

    def children(self, parent: Json, **arguments: Any) -> dict[str, Json]:
        assert parent["variablesReference"], f"it does not expand: {parent}"
        variables = self.request("variables", variablesReference=parent["variablesReference"], **arguments)["variables"]
        named = {variable["name"]: variable for variable in variables}
        assert len(named) == len(variables), "two children have the same name"
        return named

    def values(self, parent: Json) -> dict[str, str]:
        return {name: child["value"] for name, child in self.children(parent).items()}

    def elements(self, parent: Json) -> list[float]:
        return [number(value) for value in self.values(parent).values()]

    def scope(self, name: str = "Locals", depth: int = 0, thread: int | None = None) -> dict[str, Json]:
        return self.children(self.scopes(depth, thread)[name])

    def locals(self, depth: int = 0, thread: int | None = None) -> dict[str, str]:
        return self.values(self.scopes(depth, thread)["Locals"])

    def evaluate(self, expression: str, depth: int = 0, thread: int | None = None, **arguments: Any) -> Json:
        arguments = {"context": "watch"} | arguments
        return self.request("evaluate", expression=expression, frameId=self.frame_id(depth, thread), **arguments)

    def text(self, expression: str, depth: int = 0, thread: int | None = None) -> str:
        return str(self.evaluate(expression, depth, thread)["result"])

    def value(self, expression: str, depth: int = 0, thread: int | None = None) -> float:
        return number(self.text(expression, depth, thread))

    def expect(self, expected: Mapping[str, float], depth: int = 0, thread: int | None = None) -> None:
        """Asserts the value of each expression."""
        frame = self.frame_id(depth, thread)
        found: dict[str, float | str] = {}
        for expression in expected:
            response = self.response(self.send("evaluate", expression=expression, frameId=frame, context="watch"))
            text = response["body"]["result"] if response["success"] else f"<{response['message']}>"
            found[expression] = number(text) if re.match(r"-?\d", text) else text
        assert found == expected

    def lanes(self, expression: str, depth: int = 0, thread: int | None = None) -> list[str]:
        return by_lane(self.children(self.evaluate(f"$lanes({expression})", depth, thread)))

    def lane_values(self, expression: str, depth: int = 0, thread: int | None = None) -> list[float]:
        return [number(value) for value in self.lanes(expression, depth, thread)]

    def leaves(self, parent: Json) -> Iterable[Json]:
        """The children of a value, through however many levels of ranges or pages."""
        for child in self.children(parent).values():
            yield from self.leaves(child) if child["variablesReference"] else [child]

    def set_variable(self, parent: Json, name: str, value: object) -> str:
        reference = parent["variablesReference"]
        return str(self.request("setVariable", variablesReference=reference, name=name, value=str(value))["value"])

    def assign(self, expression: str, value: object) -> str:
        body = self.request("setExpression", expression=expression, value=str(value), frameId=self.frame_id())
        return str(body["value"])

    # The console

    def command(self, text: str) -> str:
        """Types into the debug console. Returns all that this printed, once its events have arrived."""
        frame = self.frame_id()
        since = len(self.events)
        result = self.request("evaluate", expression=text, frameId=frame, context="repl")["result"]
        self.threads()
        return self.console(since) + str(result)

    def output(self, *categories: str, since: int = 0) -> str:
        events = self.seen("output", since)
        return "".join(e["output"] for e in events if not categories or e.get("category", "console") in categories)

    def console(self, since: int = 0) -> str:
        return self.output("console", "important", since=since)

    def wait_output(self, text: str) -> None:
        self.until(lambda: text in self.output(), f"the output {text!r}")

    def printed(self, label: str) -> list[float]:
        return printed(self.output("stdout"), label)
