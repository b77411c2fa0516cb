//! Code that a program compiles while it runs, and announces through the JIT interface that LLVM and others use.
//!
//! A compiler keeps a list of ELF objects in memory. After each change it notes the entry in a descriptor and calls an
//! empty function.

use std::collections::HashMap;
use std::ops::Range;

use lanescope_target::{Image, ImageData, ModuleId};
use object::{Object, ObjectSection, SectionKind};

use crate::memory::Memory;

pub const HOOK: &[u8] = b"__jit_debug_register_code";
pub const DESCRIPTOR: &[u8] = b"__jit_debug_descriptor";

const REGISTER: u64 = 1;
const UNREGISTER: u64 = 2;
const MAX_OBJECT: u64 = 1 << 30;
const MAX_OBJECTS: usize = 100_000;

pub struct JitObject {
    pub id: ModuleId,
    pub code: Vec<Range<u64>>,
}

pub enum Change {
    Added(u64),
    Removed(u64),
}

/// By the address of their entry in a list.
#[derive(Default)]
pub struct JitObjects(pub HashMap<u64, JitObject>);

fn words<const N: usize>(memory: &Memory, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; 8]; N];
    memory.read(address, words.as_flattened_mut()).ok()?;
    Some(words.map(u64::from_le_bytes))
}

/// What the compiler has just done, when its hook is called.
pub fn latest_change(memory: &Memory, descriptor: u64) -> Option<Change> {
    let [version_and_action, entry] = words(memory, descriptor)?;
    match version_and_action >> 32 {
        REGISTER => Some(Change::Added(entry)),
        UNREGISTER => Some(Change::Removed(entry)),
        _ => None,
    }
}

/// The entries that were there before we looked.
pub fn entries(memory: &Memory, descriptor: u64) -> Vec<u64> {
    let first = words(memory, descriptor).map(|[_, _, first]| first);
    let list = std::iter::successors(first, |entry| words(memory, *entry).map(|[next]| next));
    list.take_while(|entry| *entry != 0).take(MAX_OBJECTS).collect()
}

impl JitObjects {
    pub fn add(&mut self, memory: &Memory, entry: u64, id: ModuleId) -> Option<Image> {
        let [_, _, address, size] = words(memory, entry).filter(|_| !self.0.contains_key(&entry))?;
        let mut bytes = vec![0; Some(size).filter(|size| *size <= MAX_OBJECT)? as usize];
        memory.read(address, &mut bytes).ok()?;
        let elf = object::File::parse(&*bytes).ok()?;
        let sections = elf.sections().filter(|section| section.kind() == SectionKind::Text && section.size() > 0);
        let code: Vec<_> =
            sections.map(|section| section.address()..section.address().saturating_add(section.size())).collect();
        let name = format!("[jit {:#x}]", code.first().map_or(address, |range| range.start));
        self.0.insert(entry, JitObject { id, code });
        Some(Image { id, name, base: 0, data: ImageData::Elf(bytes.into()), sources: Vec::new() })
    }
}
