//! What the dynamic linker leaves in an x86-64 image: PLT stubs, and the addresses of objects and thread-local blocks.

use std::collections::HashMap;
use std::ops::Range;

use lanescope_target::{Inspect, Lane, LaneMask, Register, Space, Unavailable, WaveId};
use object::read::elf::{ProgramHeader, SectionHeader};
use object::{
    LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget, elf,
};

use super::{Elf, File, span};
use crate::symbol_table::{Symbol, SymbolKind};

const FS_BASE: Register = Register(58);

/// `jmp *offset(%rip)`.
const JUMP_THROUGH_SLOT: [u8; 2] = [0xff, 0x25];

/// The slots of the global offset table.
#[derive(Default)]
pub(super) struct Slots {
    names: HashMap<u64, Box<str>>,
    objects: HashMap<Box<str>, u64>,
    thread_local: Option<ThreadLocal>,
}

/// How to find the image's block of thread-local variables.
#[derive(Clone, Copy)]
enum ThreadLocal {
    /// It starts this far below the thread pointer, as the program's own does.
    Below(u64),
    /// A slot holds the distance from the thread pointer to some offset in the block.
    Distance { slot: u64, offset: u64 },
    /// A slot holds the block's index in the thread's table of them.
    Indexed { slot: u64 },
}

impl Slots {
    fn read(file: &File<'_>) -> Self {
        let mut slots = Self { thread_local: block_of_program(file), ..Self::default() };
        let table = file.dynamic_symbol_table();
        for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
            let symbol = match (relocation.target(), &table) {
                (RelocationTarget::Symbol(index), Some(table)) => table.symbol_by_index(index).ok(),
                _ => None,
            };
            let is_own = symbol.as_ref().is_none_or(|symbol| !symbol.is_undefined());
            let offset = symbol.as_ref().map_or(0, ObjectSymbol::address).wrapping_add_signed(relocation.addend());
            match (r_type, symbol.as_ref().and_then(|symbol| symbol.name().ok())) {
                (elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT, Some(name)) => {
                    slots.names.insert(slot, name.into());
                    slots.objects.insert(name.into(), slot);
                }
                (elf::R_X86_64_TPOFF64, _) if is_own => {
                    slots.thread_local.get_or_insert(ThreadLocal::Distance { slot, offset });
                }
                (elf::R_X86_64_DTPMOD64, _) if is_own => {
                    slots.thread_local.get_or_insert(ThreadLocal::Indexed { slot });
                }
                _ => {}
            }
        }
        slots
    }
}

fn thread_local_segment(file: &File<'_>) -> Option<elf::ProgramHeader64<LittleEndian>> {
    file.elf_program_headers().iter().find(|segment| segment.p_type(LittleEndian) == elf::PT_TLS).copied()
}

fn block_of_program(file: &File<'_>) -> Option<ThreadLocal> {
    let is_pie = |entry: object::read::elf::Dynamic| entry.tag == elf::DT_FLAGS_1 && entry.val & elf::DF_1_PIE.0 != 0;
    if file.kind() != ObjectKind::Executable && !file.elf_dynamic_table().ok()?.iter().any(is_pie) {
        return None;
    }
    let segment = thread_local_segment(file)?;
    let size = segment.p_memsz(LittleEndian).checked_next_multiple_of(segment.p_align(LittleEndian).max(1))?;
    Some(ThreadLocal::Below(size))
}

impl Elf {
    /// Whether other images can refer to something by this identifier.
    pub fn exports(&self, identifier: &str) -> bool {
        let is_it = |name: &str| name == identifier || name.starts_with("_Z") && name.contains(identifier);
        self.file().is_some_and(|file| file.dynamic_symbols().any(|symbol| symbol.name().is_ok_and(is_it)))
    }

    /// Where the image has the first values of its thread-local variables.
    pub fn thread_local_image(&self) -> Option<Range<u64>> {
        let segment = thread_local_segment(&self.file()?)?;
        Some(span(segment.p_vaddr(LittleEndian), segment.p_memsz(LittleEndian)))
    }

    fn slots(&self) -> &Slots {
        self.dynamic.get_or_init(|| {
            self.file().filter(|_| self.machine == elf::EM_X86_64).map(|file| Slots::read(&file)).unwrap_or_default()
        })
    }

    /// The slot that holds the address of an exported object. The program may have its own copy, which is the one in use.
    pub fn slot_of(&self, linkage_name: &str) -> Option<u64> {
        self.slots().objects.get(linkage_name).copied()
    }

    pub(super) fn plt_stubs(&self) -> Vec<Symbol> {
        let Some(file) = self.file() else { return Vec::new() };
        let mut stubs = Vec::new();
        for section in
            [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| file.section_by_name(name))
        {
            let size = if section.elf_section_header().sh_entsize(LittleEndian) == 8 { 8 } else { 16 };
            for (index, code) in section.data().unwrap_or_default().chunks(size).enumerate() {
                let start = section.address().wrapping_add((index * size) as u64);
                let slot = code.windows(6).enumerate().find_map(|(at, bytes)| {
                    let distance = i32::from_le_bytes(bytes.strip_prefix(&JUMP_THROUGH_SLOT)?.try_into().ok()?);
                    Some(start.wrapping_add(at as u64 + 6).wrapping_add_signed(distance.into()))
                });
                let name = slot.and_then(|slot| self.slots().names.get(&slot)).map_or("??", |name| name);
                let (name, range) = (format!("{name}@plt").into(), span(start, code.len() as u64));
                stubs.push(Symbol { name, range, kind: SymbolKind::Trampoline });
            }
        }
        stubs
    }

    pub fn thread_local_block(&self, base: u64, state: &dyn Inspect, thread: WaveId) -> Result<u64, Unavailable> {
        let lane = Lane(0);
        let word = |address| {
            let column = state.read_memory(thread, LaneMask::only(lane), Space::Generic, &[address], 8);
            column.word(lane)
        };
        let absent = || Unavailable::other("this thread has not used the library's thread-local variables yet");
        let pointer = state.read_register(thread, LaneMask::only(lane), FS_BASE).word(lane)?;
        match self.slots().thread_local.ok_or(Unavailable::OptimizedOut)? {
            ThreadLocal::Below(size) => Ok(pointer.wrapping_sub(size)),
            ThreadLocal::Distance { slot, offset } => {
                Ok(pointer.wrapping_add(word(base.wrapping_add(slot))?).wrapping_sub(offset))
            }
            // glibc's table has entries of two words, and its length in the entry before the first.
            ThreadLocal::Indexed { slot } => {
                let (index, table) = (word(base.wrapping_add(slot))?, word(pointer.wrapping_add(8))?);
                if index == 0 || index > word(table.wrapping_sub(16))? {
                    return Err(absent());
                }
                let block = word(table.wrapping_add(index.wrapping_mul(16)))?;
                Some(block).filter(|&block| block != 0 && block != u64::MAX).ok_or_else(absent)
            }
        }
    }
}
