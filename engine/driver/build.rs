//! Links the library so that it can serve behind an OpenCL loader and also in a loader's place.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    // Without -Bsymbolic the dispatch table binds to the loader's functions of the same names, which call it again.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic,-soname,libOpenCL.so.1,-z,nodelete");
    // GNU ld refuses a second version script. With no versions at all, the dynamic linker only warns.
    if links_with_lld() {
        let script = Path::new(&env::var_os("CARGO_MANIFEST_DIR").expect("set by cargo")).join("opencl.map");
        println!("cargo::rustc-cdylib-link-arg=-Xlinker");
        println!("cargo::rustc-cdylib-link-arg=--version-script={}", script.display());
    }
    println!("cargo::rerun-if-changed=opencl.map");
}

fn links_with_lld() -> bool {
    let rustc = env::var_os("RUSTC").expect("set by cargo");
    let output = Command::new(rustc).args(["--print", "target-libdir"]).output().expect("rustc runs");
    PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()).join("../bin/gcc-ld/ld.lld").exists()
}
