"""The manual's examples run as printed, and its links lead somewhere. harness/manual.py lists those that cannot run."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import hip, mpi, programs
from harness.manual import EXAMPLES, NOT_RUN, PAGES
from harness.paths import BUILT, FIXTURES, LANESCOPE, ONEAPI, PATIENCE_SECONDS, ROOT
from harness.programs import Program, execute, require_oneapi, stdout_of
from harness.sshd import sshd as sshd

LANGUAGES = {"sh", "console", "json", "dotenv", "sshconfig", "python"}
APP_SOURCE, KERNEL = FIXTURES / "manual/app.c", FIXTURES / "manual/kernel.cl"


def examples(language):
    """Runs a test once for each page, with its examples in this language."""
    found = {
        page: [it.text for it in EXAMPLES if (it.page, it.language) == (page, language) and it.is_run] for page in PAGES
    }
    return pytest.mark.parametrize(
        ("page", "texts"), [pytest.param(page, texts, id=page.stem) for page, texts in found.items() if texts]
    )


@pytest.fixture
def folder(tmp_path):
    """The reader's project, with the files that the examples take for granted."""
    folder = tmp_path / "project"
    (folder / "build").mkdir(parents=True)
    stdout_of(execute(["cc", "-g", APP_SOURCE, "-o", folder / "app", "-lOpenCL"]))
    shutil.copy(folder / "app", folder / "build")
    shutil.copy(KERNEL, folder)
    (folder / "input.dat").touch()
    (folder / "bind-to-gpu.sh").write_text('#!/bin/sh\nexec "$@"\n')
    (folder / "bind-to-gpu.sh").chmod(0o755)
    return folder


@pytest.fixture
def env(request, folder, tmp_path, texts):
    """The reader has a new home folder, and every other machine is an sshd of ours."""
    wanted = "\n".join(texts)
    (tmp_path / "home").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "XDG_RUNTIME_DIR": str(tmp_path)}
    if "remote" in wanted:
        far = request.getfixturevalue("sshd")
        shutil.copy(folder / "app", far.home)
        env |= far.env
    if "mpirun" in wanted:
        mpi.require_mpich()
        env |= mpi.NO_NETWORK
    if "icpx" in wanted:
        require_oneapi()
        env |= {"PATH": f"{env['PATH']}:{ONEAPI / 'bin'}", "LD_LIBRARY_PATH": str(ONEAPI / "lib")}
    return env | {"PATH": f"{LANESCOPE.parent}:{env['PATH']}"}


def test_every_example_is_run_or_has_a_reason():
    assert [it for it in EXAMPLES if it.is_run and it.language not in LANGUAGES] == []
    assert [pattern for pattern in NOT_RUN if not any(it.matches(pattern) for it in EXAMPLES)] == []
    assert [
        page.name for page in PAGES if re.search(r"\n\n {4}\S", re.sub(r"(?s)```.*?```", "", page.read_text()))
    ] == []


def serve_and_end(command, env):
    with subprocess.Popen(["sh", "-c", f"exec {command}"], env=env, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        ready = server.stdout.readline()
        server.terminate()
        assert ready.startswith("Listening on ") and server.wait(PATIENCE_SECONDS) == 0, command


@examples("sh")
def test_commands_succeed(page, texts, folder, env):
    (folder / "fixtures").symlink_to(FIXTURES)
    (folder / "target").symlink_to(BUILT.parent)
    for command in texts:
        if "--listen" in command:
            serve_and_end(command, env)
        else:
            stdout_of(execute(["sh", "-c", command], env, folder))


def copy_named_files(page, folder):
    """A HIP source is replaced by its executable, since there is no hipcc to build it."""
    for name in re.findall(r"`((?:fixtures|tests)/\S+\.\w+)`", page.read_text()):
        file = ROOT / name
        if file.suffix == ".hip":
            built = hip.program(file.stem)
            built.require()
            file = built.path
        shutil.copy(file, folder)


@examples("console")
def test_sessions_print_what_is_shown(page, texts, folder, env):
    """The lines after a command are a part of its output, in order."""
    copy_named_files(page, folder)
    for step in "\n".join(["", *texts]).split("\n$ ")[1:]:
        command, *shown = step.strip().split("\n")
        output = stdout_of(execute(["sh", "-c", f"exec 2>&1; {command}"], env, folder))
        lines = iter(output.splitlines())
        assert [line for line in shown if line not in lines] == [], f"{command}\n{output}"


@examples("json")
def test_configurations_stop_in_a_kernel(page, texts, folder, env, new_debugger):
    for text in texts:
        keys = json.loads(text.replace("${workspaceFolder}", str(folder)))
        if "findings" in keys:
            found = json.loads(execute([LANESCOPE, "doctor", "--json", "missing"], env, folder).stdout)
            assert set(found) == set(keys) and set(keys["findings"][0]) in map(set, found["findings"])
            continue
        dap = new_debugger(env)
        dap.client_arguments["supportsStartDebuggingRequest"] = True
        # VS Code starts the server in the workspace's folder.
        dap.launch(Program("app", folder / "app", (folder / KERNEL.name,)), **{"cwd": str(folder)} | keys)
        dap.break_at("store")
        dap.start()
        ranks = mpi.open_ranks(dap, len(keys.get("ranks", [])), lambda: new_debugger(env))
        for session in ranks.values() or [dap]:
            session.wait_stop(0)
            assert session.lane_values("sum")[:16] == [lane * lane for lane in range(16)]
            assert "launch key" not in session.console()


@examples("dotenv")
def test_the_env_file_gives_its_values(page, texts, tmp_path, new_debugger):
    (tmp_path / ".env").write_text("".join(texts))
    dap = new_debugger({"LD_LIBRARY_PATH": "/old"})
    dap.launch(Program("env", Path("/usr/bin/env"), ()), envFile=str(tmp_path / ".env"), gpu="none")
    assert dap.run_to_exit() == 0
    expected = {"MODE=fast", "FLAGS=-O0 -g", "LD_LIBRARY_PATH=/opt/lib:/old", "PATTERN=$kept as it is"}
    assert expected <= set(dap.output("stdout").splitlines())


@examples("sshconfig")
def test_ssh_takes_the_settings(page, texts, tmp_path):
    """With -G it prints its settings, and connects to nothing."""
    (tmp_path / "config").write_text("".join(texts))
    assert "controlmaster auto" in stdout_of(execute(["ssh", "-G", "-F", tmp_path / "config", "gpu-box"]))


@examples("python")
def test_the_sample_tests_pass(page, texts, new_debugger):
    for text in texts:
        names = dict(vars(programs))
        exec(text, names)
        (test,) = (value for name, value in names.items() if name.startswith("test_"))
        test(new_debugger())


def test_a_command_that_is_not_run_has_only_flags_that_lanescope_takes():
    commands = [it.text.split() for it in EXAMPLES if it.text.startswith("lanescope ") and not it.is_run]
    assert commands
    for words in commands:
        own = words[1 : words.index("--")] if "--" in words else words[1:]
        flags = set(re.findall(r"--[\w-]+", stdout_of(execute([LANESCOPE, own[0], "--help"]))))
        assert {word for word in own if word.startswith("--")} <= flags, words


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    def leads_nowhere(page, link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text())]
    assert len(links) > 50
    assert [(page.name, link) for page, link in links if leads_nowhere(page, link)] == []
