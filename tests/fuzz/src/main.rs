//! Feeds the target that `LANESCOPE_FUZZ_TARGET` names. A panic, a hang or a huge allocation is a finding.

#![no_main]

mod cores;
mod dumps;
mod expressions;
#[allow(dead_code)]
#[path = "../../../engine/symbols/tests/images/mod.rs"]
mod images;
mod kernels;
mod messages;
mod modules;
mod patches;

use std::cell::LazyCell;

type Target = Box<dyn Fn(&[u8])>;

fn target() -> Target {
    match std::env::var("LANESCOPE_FUZZ_TARGET").unwrap().as_str() {
        "expressions" => expressions::target(),
        "host-dwarf" => modules::host_dwarf(),
        "gpu-dwarf" => modules::gpu_dwarf(),
        "spirv-debug-info" => modules::spirv(),
        "zebins" => modules::zebins(),
        "spirv-decoder" => kernels::spirv(),
        "code-objects" => kernels::code_objects(),
        "bundles" => kernels::bundles(),
        "dumps" => dumps::target(),
        "host-cores" => cores::host(),
        "amd-cores" => cores::amd(),
        "dap" => Box::new(messages::dap),
        "socket" => Box::new(messages::socket),
        other => panic!("there is no target {other}"),
    }
}

thread_local!(static TARGET: LazyCell<Target> = LazyCell::new(target));

libfuzzer_sys::fuzz_target!(init: TARGET.with(|target| _ = LazyCell::force(target)), |input: &[u8]| {
    TARGET.with(|target| target(input));
});
