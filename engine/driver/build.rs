//! Links the library so that it can serve behind an OpenCL loader, in a loader's place, and as the HIP runtime.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    // Without -Bsymbolic the dispatch table binds to the loader's functions of the same names, which call it again.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic,-soname,libOpenCL.so.1,-z,nodelete");
    // GNU ld refuses a second version script. With no versions at all, the dynamic linker only warns.
    if links_with_lld() {
        let script = Path::new(&env::var_os("OUT_DIR").expect("set by cargo")).join("versions.map");
        std::fs::write(&script, versions()).expect("the build folder can be written");
        println!("cargo::rustc-cdylib-link-arg=-Xlinker");
        println!("cargo::rustc-cdylib-link-arg=--version-script={}", script.display());
    }
    println!("cargo::rerun-if-changed=build.rs");
}

/// Programs ask for these versions. Unversioned symbols satisfy any version that exists.
fn versions() -> String {
    let opencl = ["1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "3.0"].map(|version| format!("OPENCL_{version}"));
    let hip = (4..=7).flat_map(|major| (0..32).map(move |minor| format!("hip_{major}.{minor}")));
    opencl.into_iter().chain(hip).map(|name| name + " {};\n").collect()
}

fn links_with_lld() -> bool {
    let rustc = env::var_os("RUSTC").expect("set by cargo");
    let output = Command::new(rustc).args(["--print", "target-libdir"]).output().expect("rustc runs");
    PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()).join("../bin/gcc-ld/ld.lld").exists()
}
