"""Sources, settings and paths as people really have them give the same session as clean ones."""

import subprocess
from pathlib import Path

import pytest

from harness.programs import Program, kernel

HOST = """\
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    // größe
    int size = atoi(getenv("SIZE"));
    printf("%d %s\\n", size, getenv("GREETING"));
    return 0;
}
"""
KERNEL = """\
// größe
kernel void square(global int *out) {
    int id = get_global_id(0);

    out[id] = id * id;
}
"""
SAVED = {
    "clean": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip().encode(),
    "latin-1": lambda text: text.encode("latin-1"),
}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "Zoë's projet à 100% (v2)"
    path.mkdir()
    return path


def other_name(path):
    link = path.parent.with_name("lien symbolique")
    link.symlink_to(path.parent)
    return link / path.name


def assert_stops(dap, source, line):
    assert dap.set_breakpoints(source, [{"line": line}])[0]["line"] == line
    dap.run()
    frame = dap.frames()[0]
    # An editor opens a second tab for a second spelling of the path.
    assert (Path(frame["source"]["path"]), frame["line"]) == (source, line)


@pytest.mark.parametrize("linked", ["", "editor", "build"])
@pytest.mark.parametrize("saved", SAVED)
def test_a_host_source(dap, folder, saved, linked):
    source, settings = folder / "maïn file.c", folder / "my .env"
    source.write_bytes(SAVED[saved](HOST))
    settings.write_bytes(SAVED[saved]("\nexport SIZE=12\n\n# a remark\nGREETING = 'good day'  \n"))
    built = other_name(source) if linked == "build" else source
    subprocess.run(["cc", "-g", built, "-o", built.with_name("l'app")], check=True)
    dap.launch(Program("app", built.with_name("l'app"), ()), envFile=settings.name, cwd=str(folder))
    assert_stops(dap, other_name(source) if linked == "editor" else source, 6)
    assert dap.value("size") == 12
    assert dap.finish() == 0
    assert dap.output("stdout") == "12 good day\n"


@pytest.mark.parametrize("linked", ["", "editor", "program"])
@pytest.mark.parametrize("saved", SAVED)
def test_a_kernels_source(dap, folder, saved, linked):
    source = folder / "carré.cl"
    source.write_bytes(SAVED[saved](KERNEL))
    dap.launch(kernel(other_name(source) if linked == "program" else source, "square", "16 16 int:16"))
    assert_stops(dap, other_name(source) if linked == "editor" else source, 5)
    assert dap.lane_values("id") == list(range(16))
    assert dap.finish() == 0
