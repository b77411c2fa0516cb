//! Damages real images at random, and asks each everything. `make -C fixtures` and `make -C fixtures/intel` build them.

mod images;

use images::{ask_everything, cubin, fixture, load, scrambled_zebin, stops_in, unwound_in_zeros};
use lanescope_symbols::Frame;
use lanescope_target::Pc;
use object::{Object, ObjectSection};

/// The parts of an image that are worth damaging, each as likely as the next.
fn targets(bytes: &[u8]) -> Vec<(u64, u64)> {
    let Ok(file) = object::File::parse(bytes) else { return vec![(20, bytes.len() as u64 - 20)] };
    let sections = file.sections().filter(|section| !section.name().unwrap().starts_with(".text"));
    let entries = file.section_by_name(".debug_info").and_then(|section| section.file_range());
    let headers = [(0, 1024), (bytes.len() as u64 - 2048, 2048)];
    let all =
        sections.filter_map(|section| section.file_range()).chain(headers).chain([entries; 16].into_iter().flatten());
    all.filter(|&(_, size)| size > 0).collect()
}

fn survives_damage(whole: &[u8], source: &str) {
    let module = load(whole).unwrap();
    let pcs = stops_in(&module, source);
    assert_eq!(module.take_warnings(), Vec::<String>::new());
    assert!(ask_everything(&module, &pcs) > 0);

    let (targets, mut seed) = (targets(whole), 1_u64);
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 24) % below
    };
    let rounds = std::env::var("LANESCOPE_DAMAGE_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let mut still_useful = 0;
    for round in 0..rounds {
        let mut bytes = whole.to_vec();
        for _ in 0..=random(12) {
            let (start, size) = targets[random(targets.len() as u64) as usize];
            let at = (start + random(size)) as usize;
            match random(4) {
                0 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                1 => bytes[at] = bytes[at].wrapping_add(1),
                _ => bytes[at] = random(256) as u8,
            }
        }
        if round % 25 == 0 {
            bytes.truncate(random(bytes.len() as u64) as usize);
        }
        still_useful += load(&bytes).map_or(0, |module| ask_everything(&module, &pcs).min(1));
    }
    assert!(still_useful > 0, "no damaged copy got as far as a line");
}

#[test]
fn gcc_dwarf_2() {
    survives_damage(&fixture("host/values-gcc-2"), "values.c");
}

#[test]
fn clang_dwarf_5() {
    survives_damage(&fixture("host/objects-clang-5"), "objects.cpp");
}

#[test]
fn optimised_dwarf() {
    survives_damage(&fixture("host/optimised-gcc"), "optimised.c");
}

#[test]
fn spirv() {
    survives_damage(&fixture("spirv/transform.spv"), "transform.cl");
}

#[test]
fn cubin_with_variables() {
    survives_damage(&cubin("ledger.nvcudmp.xz"), "ledger.cu");
}

#[test]
fn cubin_with_lines() {
    survives_damage(&cubin("ledger-lines.nvcudmp.xz"), "ledger.cu");
}

#[test]
fn zebin() {
    let bytes = scrambled_zebin("intel/features-xe2.zebin");
    let (module, file) = (load(&bytes).unwrap(), object::File::parse(&*bytes).unwrap());
    for kernel in ["calls", "values", "neighbours"] {
        let start = file.section_by_name(&format!(".text.{kernel}")).unwrap().address();
        let frames = module.frames_at(Pc(start));
        assert!(&*frames[0].function == kernel && frames[0].location.is_some(), "{kernel}");
    }
    let stack = unwound_in_zeros(&module, module.function_entries("inner")[0]);
    assert_eq!(stack.iter().map(Frame::is_unknown_caller).collect::<Vec<_>>(), [false, true]);
    survives_damage(&bytes, "features.cl");
}

#[test]
fn intel_kernel_in_the_older_format() {
    survives_damage(&fixture("intel/features-hpg-old.calls.elf"), "features.cl");
}
