"""Dependencies point one way, as docs/architecture.md has them."""

import json

from harness.paths import ROOT
from harness.programs import execute, stdout_of

HARDWARE = {"target", "common"}
MAY_USE = {
    "lanescope": {"engine", "doctor", "builtin"},
    "engine": {"eval", "symbols", "target", "host", "builtin", "cuda", "amd", "level-zero"},
    "doctor": {"builtin", "cuda", "amd", "level-zero", "host", "symbols", "target"},
    "eval": {"symbols", "target"},
    "symbols": {"spirv", "target"},
    "host": {"target"},
    "builtin": {"simt", "link", "spirv", "target"},
    "cuda": HARDWARE,
    "amd": HARDWARE,
    "level-zero": HARDWARE,
    "common": {"target"},
    "simt": {"link", "spirv", "target"},
    "driver": {"link"},
    "link": set(),
    "spirv": set(),
    "target": set(),
}
ONLY_USERS = {
    "tokio": {"lanescope"},
    "dap": {"lanescope"},
    "libloading": {"cuda", "amd", "level-zero", "doctor"},
}


def dependencies():
    """What each crate of the product uses outside its tests."""
    metadata = json.loads(stdout_of(execute(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT)))
    product = (it for it in metadata["packages"] if not it["manifest_path"].startswith(str(ROOT / "tests")))
    return {
        package["name"].removeprefix("lanescope-"): {it["name"] for it in package["dependencies"] if not it["kind"]}
        for package in product
    }


def test_each_crate_uses_only_those_below_it():
    found = dependencies()
    assert set(found) == set(MAY_USE)
    ours = {
        crate: {name.removeprefix("lanescope-") for name in names if name.startswith("lanescope")}
        for crate, names in found.items()
    }
    assert {crate: names - MAY_USE[crate] for crate, names in ours.items() if names - MAY_USE[crate]} == {}


def test_the_protocol_and_vendors_libraries_each_stay_in_their_layer():
    found = dependencies()
    for library, allowed in ONLY_USERS.items():
        users = {crate for crate, names in found.items() if library in names}
        assert users and users <= allowed, library
