//! Debug info, with its location expressions and its tables of frames.

#[allow(dead_code)]
#[path = "../../../engine/devices/level_zero/src/zebin/mod.rs"]
mod zebin;

use crate::images::{ask_everything, cubin, fixture, load, scrambled_zebin, stops_in};
use crate::patches::{Original, choose};
use crate::{Target, expressions, kernels};

/// So many places are asked about in each.
const STOPS: usize = 4;

fn debug_info(originals: Vec<(Original, &str)>, also: fn(&[u8])) -> Target {
    let with_stops = |(original, source): (Original, &str)| {
        let stops = stops_in(&load(&original.bytes).unwrap(), source);
        (original, stops.iter().rev().step_by(stops.len().div_ceil(STOPS)).copied().collect())
    };
    let originals: Vec<(Original, Vec<_>)> = originals.into_iter().map(with_stops).collect();
    Box::new(move |input| {
        let ((original, stops), changes) = choose(&originals, input);
        let bytes = original.changed(changes);
        also(&bytes);
        if let Some(module) = load(&bytes) {
            ask_everything(&module, stops);
            stops.iter().for_each(|&pc| expressions::show_locals(&module, pc));
        }
    })
}

pub fn host_dwarf() -> Target {
    let originals = [
        ("values-gcc-2", ".debug_info", "values.c"),
        ("values-clang-5", ".debug_info", "values.c"),
        ("objects-clang-5", ".debug_info", "objects.cpp"),
        ("optimised-gcc", ".debug_loclists", "optimised.c"),
        ("optimised-clang", ".eh_frame", "optimised.c"),
        ("arrays", ".debug_info", "arrays.f90"),
    ];
    let original = |(name, favourite, source)| (Original::elf(fixture(&format!("host/{name}")), favourite), source);
    debug_info(originals.map(original).into(), |_| ())
}

pub fn gpu_dwarf() -> Target {
    let originals = [
        (cubin("ledger.nvcudmp.xz"), ".debug_frame", "ledger.cu"),
        (cubin("ledger.nvcudmp.xz"), ".debug_info", "ledger.cu"),
        (cubin("ledger-lines.nvcudmp.xz"), ".debug_line", "ledger.cu"),
        (kernels::code_object("hip/transform"), ".debug_info", "transform.hip"),
        (kernels::code_object("hip/transform-amd"), ".debug_frame", "transform.hip"),
    ];
    debug_info(originals.map(|(bytes, favourite, source)| (Original::elf(bytes, favourite), source)).into(), |_| ())
}

pub fn zebins() -> Target {
    let originals = [
        (scrambled_zebin("intel/features-xe2.zebin"), ".ze_info"),
        (scrambled_zebin("intel/features-xe2.zebin"), ".debug_frame"),
        (fixture("intel/features-hpg-old.calls.elf"), ".debug_info"),
    ];
    let originals = originals.map(|(bytes, favourite)| (Original::elf(bytes, favourite), "features.cl"));
    debug_info(originals.into(), |bytes| drop(zebin::read(bytes, 1 << 20)))
}

pub fn spirv() -> Target {
    let original = |name| (Original::whole(fixture(name)), "transform.cl");
    debug_info(["spirv/transform.spv", "spirv/transform-lines.spv"].map(original).into(), |_| ())
}
