"""An installed executable needs nothing from the checkout. The extension's own tests install the `.vsix`."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.paths import LANESCOPE, ROOT
from harness.programs import execute, stdout_of


def assert_stops_in_a_kernel(prefix, tmp_path):
    folder = tmp_path / "my work"
    folder.mkdir()
    assert "(0,0,0) w0" in stdout_of(execute([prefix / "bin" / "lanescope", "demo"], cwd=folder))
    assert list(folder.glob("**/*.cl"))


def test_the_archive_holds_the_manual_the_licences_and_an_executable_that_works(tmp_path):
    archive = stdout_of(execute([ROOT / "adapter/package", tmp_path], {"LANESCOPE": str(LANESCOPE)})).strip()
    subprocess.run(["tar", "-C", tmp_path, "-xf", archive], check=True)
    prefix = Path(archive.removesuffix(".tar.gz"))
    assert (prefix / "docs/launch.md").is_file() and (prefix / "LICENSE-MIT").is_file()
    assert "COSEINC" in (prefix / "LICENSE-THIRD-PARTY").read_text(), "Capstone's notice is missing"
    assert_stops_in_a_kernel(prefix, tmp_path)


def test_every_crate_has_the_text_of_its_licence():
    parts = re.split(r"^==== (\S+) v.*$", stdout_of(execute([ROOT / "adapter/notices"])), flags=re.MULTILINE)
    grants = re.compile(
        r"Permission\s+(is hereby granted|is granted|to use)|Grant of Copyright License|Redistribution and use"
    )
    assert {"dap", "spirv", "yaml-rust2"} <= set(parts[1::2])
    assert [name for name, text in zip(parts[1::2], parts[2::2], strict=True) if not grants.search(text)] == []


@pytest.mark.install
@pytest.mark.timeout(1800)
def test_the_installed_demo_works_outside_the_checkout_in_a_folder_with_spaces(tmp_path):
    prefix = tmp_path / "my tools"
    # The debug profile and the workspace's build folder spare a second build of the dependencies. The target folder
    # is apart, or this would replace the executable that the other tests are running.
    options = ["--debug", "--root", str(prefix), "--target-dir", str(tmp_path / "target")]
    env = os.environ | {"CARGO_BUILD_BUILD_DIR": str(ROOT / "target")}
    subprocess.run(["cargo", "install", "--locked", "--git", ROOT.as_uri(), "lanescope", *options], env=env, check=True)
    assert_stops_in_a_kernel(prefix, tmp_path)
