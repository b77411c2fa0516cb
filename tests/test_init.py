"""What `lanescope init` prints, in a real Emacs with dap-mode and as data for the other editors."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from harness.paths import LANESCOPE, ROOT
from harness.programs import TRANSFORM, TRANSFORMED, execute, printed, stdout_of


@pytest.fixture(scope="module")
def oddly_placed(tmp_path_factory):
    """The executable, under a path that each configuration has to quote."""
    return Path(shutil.copy(LANESCOPE, tmp_path_factory.mktemp('a "b" \\c é')))


def test_emacs_reaches_a_work_item_and_reads_a_variable_across_lanes(oddly_placed, tmp_path):
    if not list(Path("/usr/share/emacs/site-lisp/elpa").glob("dap-mode-*")):
        pytest.skip("Debian's elpa-dap-mode is missing; tests/run installs it")
    configuration = tmp_path / "lanescope.el"
    configuration.write_text(stdout_of(execute([oddly_placed, "init", "emacs"])))
    (tmp_path / ".emacs.d").mkdir()
    line = TRANSFORM.line("store")
    script = ROOT / "tests/editors/session.el"
    command: list[str | Path] = [
        "emacs",
        "--batch",
        "-l",
        script,
        configuration,
        TRANSFORM.path,
        TRANSFORM.source,
        str(line),
    ]
    output = stdout_of(execute(command, {"HOME": str(tmp_path)}))
    assert re.findall(r"^at transform.cl:(\d+)", output, re.MULTILINE) == [str(line), str(line), str(line + 1)]
    for item in range(32, 48):
        assert re.search(rf"\b{item} +{100 + item} +{TRANSFORMED[item]}$", output, re.MULTILINE), output
    assert f"\n{TRANSFORMED[37] * 1000}\n" in output
    assert printed(output, "output") == TRANSFORMED
    assert "launch key" not in output


def test_the_helix_template_stops_in_a_kernel(oddly_placed, dap):
    languages = tomllib.loads(stdout_of(execute([oddly_placed, "init", "helix"])))["language"]
    debugger = next(language["debugger"] for language in languages if language["name"] == "opencl")
    assert [debugger["command"], *debugger["args"]] == [str(oddly_placed), "dap"]
    keys = debugger["templates"][1]["args"]
    dap.run_to(TRANSFORM, "odd", **{key: text.format(TRANSFORM.path, "") for key, text in keys.items()})
    # `:debug-eval` names no context.
    dap.request("evaluate", expression="/focus 37", frameId=dap.frame_id())
    dap.threads()
    assert dap.value("element") == 137


def test_the_vscode_configuration_stops_in_a_kernel(dap, tmp_path):
    text = stdout_of(execute([LANESCOPE, "init", "vscode"]))
    (asked,) = json.loads(text)["inputs"]
    text = text.replace(f"${{input:{asked['id']}}}", str(TRANSFORM.path)).replace("${workspaceFolder}", str(tmp_path))
    (keys,) = json.loads(text)["configurations"]
    dap.run_to(TRANSFORM, "odd", **keys)
    assert dap.where() == "odd" and "launch key" not in dap.console()
