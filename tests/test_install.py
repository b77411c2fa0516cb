"""The executable that `cargo install` makes needs nothing from the checkout."""

import os
import subprocess

import pytest

from harness.paths import ROOT
from harness.programs import execute, stdout_of


@pytest.mark.install
@pytest.mark.timeout(1800)
def test_the_installed_demo_works_outside_the_checkout_in_a_folder_with_spaces(tmp_path):
    prefix, folder = tmp_path / "my tools", tmp_path / "my work"
    folder.mkdir()
    # The debug profile and the workspace's build folder spare a second build of the dependencies. The target folder
    # is apart, or this would replace the executable that the other tests are running.
    options = ["--debug", "--root", str(prefix), "--target-dir", str(tmp_path / "target")]
    env = os.environ | {"CARGO_BUILD_BUILD_DIR": str(ROOT / "target")}
    subprocess.run(["cargo", "install", "--locked", "--git", ROOT.as_uri(), "lanescope", *options], env=env, check=True)

    output = stdout_of(execute([prefix / "bin" / "lanescope", "demo"], cwd=folder))
    assert "(0,0,0) w0" in output
    assert list(folder.glob("**/*.cl"))
