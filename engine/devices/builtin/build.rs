//! Builds the driver library, so that it can be embedded: `cargo install` installs nothing but the executable.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"));
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../../..");
    let folder = PathBuf::from(variable("OUT_DIR")).join("driver");
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .current_dir(&workspace)
        .args(["build", "--package", "lanescope-driver", "--locked", "--profile", "driver", "--target", &target])
        .env("CARGO_PROFILE_DRIVER_OPT_LEVEL", variable("OPT_LEVEL"))
        // In the outer build's folders, this build would wait for ever for the outer one's lock.
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        // Neither lints nor coverage belong in a library that other programs load.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the driver library did not build");

    let library = folder.join(target).join("driver/liblanescope_driver.so");
    println!("cargo::rustc-env=DRIVER_LIBRARY={}", library.display());
    for input in ["engine/driver", "engine/link", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}
