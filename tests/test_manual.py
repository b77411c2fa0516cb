"""The manual's sessions run as printed, and its commands and links lead somewhere."""

import os
import re
import shlex
import shutil

import pytest

from harness.paths import FIXTURES, LANESCOPE, ONEAPI, ROOT
from harness.programs import execute, require_oneapi, stdout_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.stem)
def test_a_pages_sessions(page, tmp_path):
    """They run among the fixtures that the page names. The lines after a command are a part of its output."""
    env = {"PATH": f"{LANESCOPE.parent}:{os.environ['PATH']}"}
    if "$ icpx" in page.read_text():
        require_oneapi()
        env = {"PATH": f"{env['PATH']}:{ONEAPI / 'bin'}", "LD_LIBRARY_PATH": str(ONEAPI / "lib")}
    for name in re.findall(r"`fixtures/(\S+\.\w+)`", page.read_text()):
        shutil.copy(FIXTURES / name, tmp_path)
    for step in "\n".join(["", *blocks(page, "console")]).split("\n$ ")[1:]:
        command, *shown = step.strip().split("\n")
        output = iter(stdout_of(execute(["sh", "-c", command], env, tmp_path)).splitlines())
        assert [line for line in shown if line not in output] == [], command


def test_every_command_line_is_one_that_lanescope_takes():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("lanescope ")]
    assert len(commands) > 10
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
