//! Checks the encodings against Intel's own disassembler, on real code. `make -C fixtures/intel` compiles it.

use std::path::PathBuf;
use std::process::Command;

use lanescope_target::Pc;
use object::{Object, ObjectSection};

use super::{Generation, Instruction, barrier_wait, disassemble, instructions};
use crate::zebin::tests::fixture;

const GENERATIONS: [(Generation, &str); 3] =
    [(Generation::XeHpg, "hpg"), (Generation::XeHpc, "hpc"), (Generation::Xe2, "xe2")];

/// The kernels of a module, one after the other, without their padding.
fn code_of(name: &str, generation: Generation) -> Vec<u8> {
    let zebin = fixture(&format!("{name}.zebin"));
    let file = object::File::parse(&*zebin).unwrap();
    let sections = file.sections().filter(|section| section.name().unwrap().starts_with(".text."));
    let all = sections.flat_map(|section| instructions(section.data().unwrap(), generation));
    all.filter(|instruction| instruction.opcode() != 0).flat_map(Instruction::bytes).copied().collect()
}

fn iga(generation: Generation, options: &[&str], input: &[u8]) -> Vec<u8> {
    let cache = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache/lanescope");
    let tools = std::env::var_os("LANESCOPE_TOOLS").map_or_else(cache, PathBuf::from);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let mut command = Command::new(tools.join("igc/bin/iga64"));
    command
        .current_dir(&folder)
        .arg(format!("-p={generation:?}").to_lowercase())
        .args(options)
        .args(["in", "-o", "out"]);
    let output = command.output().expect("iga64 is missing; run `tests/run --setup-only`");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join("out")).unwrap()
}

/// The offset and the words of each instruction, without its comment.
fn listing(generation: Generation, code: &[u8]) -> Vec<(u64, Vec<String>)> {
    let text = String::from_utf8(iga(generation, &["-d", "-n", "-Xprint-pc"], code)).unwrap();
    let lines = text.lines().filter_map(|line| {
        let (offset, rest) = line.strip_prefix("/* [")?.split_once(']')?;
        Some((u64::from_str_radix(offset, 16).ok()?, words(rest.split_once("*/")?.1)))
    });
    lines.collect()
}

fn words(line: &str) -> Vec<String> {
    let words = line.split("//").next().unwrap().split([' ', ',', '{', '}']);
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn real_code() -> impl Iterator<Item = (Generation, Vec<u8>)> {
    GENERATIONS.into_iter().map(|(generation, device)| {
        let names = [format!("features-{device}"), format!("features-{device}-optimised")];
        (generation, names.iter().flat_map(|name| code_of(name, generation)).collect())
    })
}

#[test]
fn lengths_branches_calls_barriers_and_ends_are_those_that_iga_finds() {
    for (generation, code) in real_code() {
        let (listed, mut offset, mut seen) = (listing(generation, &code), 0, [0; 5]);
        assert_eq!(listed.len(), instructions(&code, generation).count());
        for (instruction, (at, words)) in instructions(&code, generation).zip(listed) {
            let has = |names: &[&str]| words.iter().any(|word| names.contains(&word.as_str()));
            let ours = [
                instruction.is_compact(),
                instruction.ends_thread(),
                instruction.is_call(),
                instruction.waits_at_barrier(),
                instruction.is_branch(),
            ];
            let branches = ["goto", "goto.b", "join", "jmpi", "while", "call", "ret"];
            let theirs = [has(&["Compacted"]), has(&["EOT"]), has(&["call"]), has(&["sync.bar"]), has(&branches)];
            assert_eq!((offset, ours), (at, theirs), "{words:?}");
            let distance = words.iter().find_map(|word| word.parse().ok()).filter(|_| has(&["call"]));
            assert_eq!(instruction.call_target(at), distance.map(|distance| at.wrapping_add_signed(distance)));
            seen.iter_mut().zip(ours).for_each(|(count, is_one)| *count += usize::from(is_one));
            offset += instruction.bytes().len() as u64;
        }
        assert!(!seen.contains(&0), "{generation:?} lacks a kind: {seen:?}");
    }
}

#[test]
fn a_breakpoint_changes_nothing_else_in_a_full_or_a_compact_instruction() {
    for (generation, code) in real_code() {
        let trapped: Vec<u8> = instructions(&code, generation).flat_map(Instruction::with_breakpoint).collect();
        assert!(!instructions(&code, generation).any(Instruction::has_breakpoint));
        assert!(instructions(&trapped, generation).all(Instruction::has_breakpoint));
        let mut listed = listing(generation, &trapped);
        for (_, words) in &mut listed {
            assert_eq!(words.extract_if(.., |word| word == "Breakpoint").count(), 1, "{words:?}");
        }
        assert_eq!(listed, listing(generation, &code));
    }
}

#[test]
fn a_wait_for_a_barrier_starts_with_the_loop_that_polls() {
    let (generation, code) = (Generation::XeHpc, code_of("reduce-hpc", Generation::XeHpc));
    let listed = listing(generation, &code);
    let poll = listed.iter().position(|(_, words)| words.iter().any(|word| word.starts_with("n0.0"))).unwrap();
    let waits = listed[poll - 1..][..6].iter().map(|(at, _)| barrier_wait(&code[*at as usize..], generation));
    assert_eq!(waits.collect::<Vec<_>>(), [None, Some(64), Some(48), None, Some(16), None]);
}

#[test]
fn atomic_instructions_are_known_in_both_lengths() {
    for (generation, _) in GENERATIONS {
        // The compact instruction that can be atomic, and where its index of controls is.
        let (width, compact, start, count) = match generation {
            Generation::XeHpg => (8, "mad (8|M0) r0.0<1>:f r12.0<1;0>:f r14.0<1;0>:f r16.0<1>:f", 24, 32),
            _ => (16, "dpas.8x8 (16|M0) r10:f r10:f r30:bf r50.0:bf", 18, 16),
        };
        let full = format!("dpas.8x8 ({width}|M0) r10:f r10:f r30:bf r50.0:bf");
        let mut code = iga(generation, &["-a"], format!("{full} {{Atomic}}\n{full}\n").as_bytes());
        let one = iga(generation, &["-a"], format!("{compact} {{Compacted}}\n").as_bytes());
        let others = u64::from_le_bytes(*one.first_chunk().unwrap()) & !((count - 1) << start);
        code.extend((0..count).flat_map(|index| (others | index << start).to_le_bytes()));

        let theirs: Vec<_> =
            listing(generation, &code).iter().map(|(_, words)| words.contains(&"Atomic".into())).collect();
        assert_eq!(instructions(&code, generation).map(Instruction::is_atomic).collect::<Vec<_>>(), theirs);
        assert!(theirs[0] && theirs[2..].contains(&true));
    }
}

#[test]
fn the_library_disassembles_as_the_tool_does() {
    for (generation, device) in &GENERATIONS[..2] {
        let code = code_of(&format!("features-{device}-optimised"), *generation);
        let (ours, theirs) = (disassemble(*generation, Pc(0x1000), &code), listing(*generation, &code));
        assert_eq!(ours.len(), theirs.len());
        // Versions differ in how they spell operands.
        let name = |words: &[String]| words.iter().find(|word| !word.starts_with('(')).cloned();
        for (instruction, (offset, listed)) in ours.iter().zip(&theirs) {
            assert_eq!((instruction.pc, name(&words(&instruction.text))), (Pc(0x1000 + offset), name(listed)));
        }
    }
}

#[test]
fn what_cannot_be_disassembled_is_hex_with_the_reason() {
    let listed = disassemble(Generation::XeHpg, Pc(0), &[0x7f, 0, 0, 0x20, 1, 0, 0, 0, 0x7f]);
    let texts: Vec<_> = listed.iter().map(|instruction| &instruction.text).collect();
    assert_eq!(texts, [".word 0x2000007f, 0x00000001 // not an instruction"]);
}
